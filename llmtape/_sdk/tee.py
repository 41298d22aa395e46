"""A live response on its way to the caller and, once it is complete, to the cassette.

Each chunk reaches the caller as it arrives. What the caller leaves unread is read for it: when
it closes the stream or the client, before the next live call, when the tape exits, or as the
program ends.
"""

from __future__ import annotations

import threading
import time
import weakref
from typing import TYPE_CHECKING, Any

from llmtape._errors import LLMTapeError
from llmtape._http.messages import Answer
from llmtape._sdk import bodies, open_streams
from llmtape._sdk.reach import can_reach
from llmtape._tape.session import Session

if TYPE_CHECKING:
    from llmtape._sdk.exchange import Exchange
    from llmtape._tape.recording import Recording

_IDLE = 0.25  # seconds without a read, after which a waiting recorder reads a stream ahead


class Tee:
    """What sync and async share."""

    def __init__(self, exchange: Exchange, recording: Recording, upstream: Any) -> None:
        self._recording, self._upstream, self._timeout = recording, upstream, exchange.timeout
        self.http_client = exchange.http_client
        self._session = recording.session
        self._chunks: list[bytes] = []
        self._error: BaseException | None = None
        self._read_at = time.monotonic()
        self._started = self._reading = self.done = self._left = False
        self.thread = threading.get_ident()

    @classmethod
    def around(cls, exchange: Exchange, recording: Recording, upstream: Any) -> Any:
        kind: type = cls
        tee = bodies.as_stream(exchange.library, kind)(exchange, recording, upstream)
        streams = recording.session.streams
        streams[:] = [*(stream for stream in streams if not stream.done), tee]
        open_streams.tees.add(tee)
        response = exchange.passed_on(upstream, tee)
        weakref.finalize(response, tee._leave).atexit = False
        return response

    @property
    def is_idle(self) -> bool:
        return not self._reading and (self._left or time.monotonic() - self._read_at > _IDLE)

    @property
    def is_left(self) -> bool:
        return self._left and not self._reading

    def finish_now(self, error: BaseException | None = None) -> None:
        """Read the rest if sync code can. `error` is what is being raised just now."""
        raise NotImplementedError

    async def finish_here(self, error: BaseException | None = None) -> None:
        """Read the rest if this event loop can."""
        self.finish_now(error)

    def at_exit(self, error: BaseException | None, kept: object) -> bool:
        if not self._outlives_tape(error, kept):
            self.finish_now(error)
        return self.done

    async def at_async_exit(self, error: BaseException | None, kept: object) -> bool:
        if not self._outlives_tape(error, kept):
            await self.finish_here(error)
        return self.done

    def give_up(self) -> None:
        self._drop(SystemExit())

    def _leave(self) -> None:
        """The caller is gone. While the tape lasts, its exit will tell whether by Ctrl-C."""
        self._left = True
        if not self.done and self._session.exited:
            self._finish_soon()

    def _finish_soon(self) -> None:
        raise NotImplementedError

    def _outlives_tape(self, error: BaseException | None, kept: object) -> bool:
        """At the exit of a tape: whether someone may still be reading along."""
        if self.done or self._left or is_interruption(error):
            return False
        if kept is None:  # a `with` block, whose variables live on
            return self._reading or not self._started
        return self._reading or can_reach(kept, self, (Session,))

    def _arrived(self, chunk: bytes) -> None:
        self._recording.chunk_arrived()
        self._chunks.append(chunk)

    def _has_ended(self) -> bool:
        """OpenAI's last event says so, and the SDK does not wait for the body's end."""
        return b"".join(self._chunks[-16:]).rstrip().endswith(b"\ndata: [DONE]")

    def _answer(self, cut: bool = False) -> Answer:
        headers = dict(self._upstream.headers.items())
        return Answer(self._upstream.status_code, headers, b"".join(self._chunks), cut=cut)

    def _end(self) -> None:
        self.done = True
        open_streams.tees.discard(self)

    def _save(self) -> None:
        if self.done:
            return
        self._end()
        try:
            self._recording.finish(self._answer())
        except LLMTapeError as error:
            # Raised here, an SDK could take it for a broken connection and pay again.
            self._session.report(error)
            if all(session.exited for session in self._session.chain()):
                raise

    def _drop(self, error: BaseException) -> None:
        if self.done:
            return
        if self._has_ended():
            self._save()
            return
        self._end()
        self._error = error if isinstance(error, Exception) else LLMTapeError(_INTERRUPTED)
        reason = f"its stream broke off or was cancelled ({type(error).__name__})"
        self._recording.drop(self._answer(cut=True), reason)


_INTERRUPTED = "This stream was interrupted while it was being recorded."


def is_interruption(error: BaseException | None) -> bool:
    return error is not None and not isinstance(error, (Exception, GeneratorExit, SystemExit))
