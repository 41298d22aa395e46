"""A request on its way out and what comes back, in terms that name no HTTP library."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal

from llmtape._http.compression import unpacked
from llmtape._http.framing import WHOLE, Framing, framing_for
from llmtape._http.kinds import TOOL, Kind, kind_of

Failure = Literal["timeout", "connection"]
SERVER_ARGUMENTS = "server_arguments"  # in the body of a tool's call, if an MCP server takes it
# Between two cookies, once their headers are joined. The comma in a date is followed by no name.
COOKIE_START = r", (?=[^;,=\s]+=)"
_RENAMED_STATUSES = (413, 414, 416, 422)  # Libraries differ in the standard phrase of these.


@dataclass(slots=True)
class SocketTurn:
    """What makes a request stand for one response on a connection."""

    name: str  # the same for each attempt
    recorded: "Answer | None"
    is_taken: bool = False  # The recorded response is not left for a retry.


@dataclass(slots=True)
class SentRequest:
    """A request at the moment when it would leave the process."""

    provider: str
    method: str
    url: str
    path: str
    headers: dict[str, str]  # names in lower case
    content: bytes  # decompressed, where that can be done
    timeout: float | None = None  # the client's, for a read
    kwargs: dict[str, object] | None = None  # as passed to the client's method
    sdk_version: str = ""
    lacks_key: bool = False  # the client says so
    may_repeat: bool = False  # it gets the last answer again, as under the option `repeat`
    key_advice: str = ""  # what to do about that, if setting the key would not help
    # What is not stored: a tool's object, closure and context, or a service's port and credentials.
    hidden: tuple[object, ...] = ()
    signer: str = ""  # who will sign it, where the client does that only for a live request
    packed: bytes | None = None  # the body on the wire, if that is not `content`
    has_turns: bool = False  # It opens a socket. Each response there is a call, and this is none.
    turn: SocketTurn | None = None
    kind: Kind = field(init=False)

    def __post_init__(self) -> None:
        self.kind = kind_of(self.provider, self.method)
        if self.packed is None and (encoding := self.headers.get("content-encoding")):
            with suppress(ValueError):
                self.content, self.packed = unpacked(self.content, encoding.lower()), self.content

    @property
    def is_tool(self) -> bool:
        return self.method == TOOL

    @property
    def is_poll(self) -> bool:
        """Whether it asks how something stands, which time alone can change."""
        return self.method == "GET" or self.path.endswith(":fetchPredictOperation")

    @property
    def patience(self) -> float:
        """Seconds for llmtape's own waits, which are limited even if the client's are not."""
        return self.timeout or 600.0


@dataclass(slots=True)
class Answer:
    """From a provider, a cassette or a script."""

    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)  # names in lower case
    content: bytes = b""  # decompressed
    failure: Failure | None = None  # the transport fails, and no response arrives
    exception: BaseException | None = None  # reaches the app as it is, in place of a response
    cut: bool = False  # the connection drops after `content`
    raised: tuple[str, str] | None = None  # for those two: the HTTP library's class and message
    # A stream that has no end, as the app left it: between two reads, or waiting in one.
    left: Literal["reading", "waiting"] | None = None
    is_file: bool = field(default=False, compare=False)  # a download, whose every byte counts
    retry: bool = False  # a scripted error: the client's retry loop takes the next reply
    delay: float = 0.0  # seconds before the response
    pace: tuple[float, float] | None = None  # seconds until a stream's first and last event
    reason: str | None = field(default=None, compare=False)  # the phrase after the status
    audio: dict[str, bytes] = field(default_factory=dict, compare=False, repr=False)  # a socket's

    @classmethod
    def failed(cls, error: BaseException) -> "Answer":
        """For an HTTP library's error that came in place of a response."""
        is_timeout = "Timeout" in type(error).__name__  # as every library names its own
        return cls(failure="timeout" if is_timeout else "connection", raised=named(error))

    @property
    def has_own_reason(self) -> bool:
        """Whether an error's message would differ with the standard phrase in place of its own."""
        if self.status < 300 or self.reason is None or not self.reason.isprintable():
            return False
        from http.client import responses  # slow to import

        return self.reason != responses.get(self.status) or self.status in _RENAMED_STATUSES

    @property
    def header_lines(self) -> list[tuple[str, str]]:
        """Clients read only one cookie from a line."""
        return [
            (name, line)
            for name, value in self.headers.items()
            for line in (re.split(COOKIE_START, value) if name == "set-cookie" else [value])
        ]

    @property
    def declared_length(self) -> int | None:
        length = self.headers.get("content-length", "")
        return int(length) if length.isdecimal() else None

    @property
    def media_type(self) -> str:
        return self.headers.get("content-type", "").partition(";")[0].strip().lower()

    @property
    def framing(self) -> Framing:
        return WHOLE if self.is_file else framing_for(self.media_type)


def named(error: BaseException) -> tuple[str, str]:
    """An error in the form of an answer's `raised`."""
    return type(error).__name__, str(error)
