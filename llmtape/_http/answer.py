"""What comes back for a request, whether from a provider, a cassette or a script."""

from dataclasses import dataclass, field
from typing import Literal

Failure = Literal["timeout", "connection"]


@dataclass(slots=True)
class Answer:
    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)  # names in lower case
    content: bytes = b""  # decompressed
    failure: Failure | None = None  # the transport fails, and no response arrives

    # Only scripts set these.
    exception: BaseException | None = None  # reaches the app as it is
    cut: bool = False  # the connection drops after `content`
    delay: float = 0.0  # seconds before the response
    retry: bool = False  # the SDK's retry loop takes the next reply, not this one again

    @property
    def is_event_stream(self) -> bool:
        return self.headers.get("content-type", "").startswith("text/event-stream")
