"""What the SDK layer hands to a tape, and what it gets back."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from llmtape._http.messages import Answer
from llmtape._wire.call import Call


@dataclass(slots=True)
class Outgoing:
    """A request at the moment when it would leave the process."""

    provider: str
    method: str
    url: str
    path: str
    headers: dict[str, str]
    content: bytes
    timeout: float | None  # the client's, for a read
    kwargs: dict[str, Any] | None
    sdk_version: str
    # Raises if the request can't go out live, for want of a key.
    check_key: Callable[[], None]

    def new_call(self) -> Call:
        content_type = self.headers.get("content-type", "")
        return Call(self.provider, self.method, self.path, self.content, content_type, self.kwargs)


class Served(NamedTuple):
    """An answer that needs no network."""

    answer: Answer
    scripted: bool = False
    first_chunk: float = 0.0  # seconds, for a stream that keeps its recorded pace
    duration: float = 0.0
