"""A live response on its way to the caller and, once it is complete, to the cassette.

Each chunk reaches the caller as it arrives. What the caller leaves unread is read for it: when
it closes the stream, before the next live call, when the tape exits, or as the program ends.
"""

from __future__ import annotations

import asyncio
import atexit
import os
import sys
import threading
import time
import weakref
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import anyio

from .._cassette import locks
from .._errors import LLMTapeError
from .._http.answer import Answer
from .._tape.claims import Claim
from .._tape.session import Session
from . import bodies
from .reach import can_reach

if TYPE_CHECKING:
    from .._tape.recording import Recording
    from .exchange import Exchange

_IDLE = 0.25  # seconds without a read, after which a waiting recorder reads a stream ahead
_open: set[Tee] = set()


class Tee:
    """What sync and async share."""

    def __init__(self, exchange: Exchange, recording: Recording, upstream: Any) -> None:
        self._recording, self._upstream, self._timeout = recording, upstream, exchange.timeout
        self._session = recording.session
        self._chunks: list[bytes] = []
        self._error: BaseException | None = None
        self._read_at = time.monotonic()
        self._started = self._reading = self.done = self._left = False
        self._thread = threading.get_ident()

    @classmethod
    def around(cls, exchange: Exchange, recording: Recording, upstream: Any) -> Any:
        kind: type = cls
        tee = bodies.as_stream(exchange.library, kind)(exchange, recording, upstream)
        recording.stream = tee
        streams = recording.session.streams
        streams[:] = [*(stream for stream in streams if not stream.done), tee]
        _open.add(tee)
        response = exchange.passed_on(upstream, tee)
        weakref.finalize(response, tee._leave).atexit = False
        return response

    @property
    def is_idle(self) -> bool:
        return not self._reading and (self._left or time.monotonic() - self._read_at > _IDLE)

    def _leave(self) -> None:
        """The caller is gone. While the tape lasts, its exit will tell whether by Ctrl-C."""
        self._left = True
        if not self.done and self._session.exited:
            self._finish_soon()

    def _finish_soon(self) -> None:
        raise NotImplementedError

    def _is_wanted(self, kept: object) -> bool:
        """At the exit of a tape: whether someone may still be reading along."""
        if self._left:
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
        _open.discard(self)

    def _save(self) -> None:
        if self.done:
            return
        self._end()
        try:
            self._recording.finish(self._answer())
        except LLMTapeError as error:
            # Raised here, an SDK could take it for a broken connection and pay again.
            self._session.report(error)
            if not any(not session.exited for session in self._session.chain()):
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


def _is_interruption(error: BaseException | None) -> bool:
    return error is not None and not isinstance(error, (Exception, GeneratorExit, SystemExit))


class SyncTee(Tee):
    def __init__(self, exchange: Exchange, recording: Recording, upstream: Any) -> None:
        super().__init__(exchange, recording, upstream)
        self._source = upstream.iter_bytes()
        self._lock = threading.RLock()

    def __iter__(self) -> Iterator[bytes]:
        if self._started:
            return
        self._started, given = True, 0
        while given < len(self._chunks) or not self.done:
            if given == len(self._chunks):
                self._pull(given)
                continue
            given += 1
            yield self._chunks[given - 1]
        if self._error:
            raise self._error

    def close(self) -> None:
        unwinding = sys.exc_info()[1]
        if _is_interruption(unwinding):
            self._abort(unwinding)
        elif isinstance(unwinding, GeneratorExit) and not self._has_ended():
            self._leave()
        else:
            self._finish_soon()

    def finish(self) -> None:
        deadline = time.monotonic() + self._timeout
        while not self.done:
            if self._has_ended() or time.monotonic() > deadline:
                self._abort(TimeoutError())
            else:
                self._pull(len(self._chunks))

    def at_exit(self, error: BaseException | None, kept: object) -> bool:
        if _is_interruption(error):
            self._abort(error)
        elif not (self.done or self._is_wanted(kept)):
            self._finish_soon()
        return self.done

    async def at_async_exit(self, error: BaseException | None, kept: object) -> bool:
        return self.at_exit(error, kept)

    def _finish_soon(self) -> None:
        if locks.held_by_this_thread():  # The garbage collector called us in the middle of a save.
            threading.Thread(target=self.finish).start()
        else:
            self.finish()

    def _abort(self, error: Any) -> None:
        self._drop(error)
        self._upstream.close()

    def _pull(self, have: int) -> None:
        with self._lock:
            if self.done or len(self._chunks) > have:
                return
            self._reading = True
            try:
                self._arrived(next(self._source))
                return
            except StopIteration:
                pass
            except BaseException as error:
                self._abort(error)
                if isinstance(error, Exception):
                    return
                raise
            finally:
                self._reading, self._read_at = False, time.monotonic()
            self._save()


class AsyncTee(Tee):
    def __init__(self, exchange: Exchange, recording: Recording, upstream: Any) -> None:
        super().__init__(exchange, recording, upstream)
        self._source = self._read_upstream()
        self._complete = False
        self._lock = anyio.Lock()
        self._loop = _running_asyncio_loop()
        if self._loop:
            self._wake = self._loop.create_future()
            self._watcher = self._loop.create_task(self._watch())
            self._watcher.add_done_callback(lambda _: self._drop(asyncio.CancelledError()))

    async def __aiter__(self) -> AsyncIterator[bytes]:
        if self._started:  # openai iterates again at the end, and cancels that after a moment
            return
        self._started, given = True, 0
        while given < len(self._chunks) or not self.done:
            if given == len(self._chunks):
                await self._pull(given)
                continue
            given += 1
            yield self._chunks[given - 1]
        if self._error:
            raise self._error

    async def aclose(self) -> None:
        unwinding = sys.exc_info()[1]
        if _is_interruption(unwinding):
            await self._abort(unwinding)
        elif isinstance(unwinding, GeneratorExit) and not self._session.exited:
            self._leave()
        else:
            await self.finish()

    @property
    def is_on_this_loop(self) -> bool:
        return self._thread == threading.get_ident() and self._loop is _running_asyncio_loop()

    async def finish(self) -> None:
        deadline = time.monotonic() + self._timeout
        while not self.done:
            if self._has_ended() or time.monotonic() > deadline:
                await self._abort(TimeoutError())
            else:
                await self._pull(len(self._chunks))

    def at_exit(self, error: BaseException | None, kept: object) -> bool:
        """Sync code can't wait for the rest, so the watcher reads it."""
        if error is not None and _is_interruption(error):
            self._drop(error)
        elif not (self.done or self._is_wanted(kept)):
            self._left = True
            self._finish_soon()
        return self.done

    async def at_async_exit(self, error: BaseException | None, kept: object) -> bool:
        if not self.is_on_this_loop:
            return self.at_exit(error, kept)
        if _is_interruption(error):
            await self._abort(error)
        elif not (self.done or self._is_wanted(kept)):
            await self.finish()
        return self.done

    def _finish_soon(self) -> None:
        if self._loop:
            with suppress(RuntimeError):  # the loop is closed
                self._loop.call_soon_threadsafe(self._wake_watcher)

    def _wake_watcher(self) -> None:
        if not self._wake.done():
            self._wake.set_result(None)

    def _end(self) -> None:
        super()._end()
        self._wake_watcher() if self._loop and self.is_on_this_loop else self._finish_soon()

    async def _watch(self) -> None:
        """`asyncio.run` cancels this as it ends, and waits: the last chance to read the rest."""
        with suppress(asyncio.CancelledError):
            await self._wake
        if not self._complete:
            await self.finish()
            await self._upstream.aclose()

    async def _read_upstream(self) -> AsyncIterator[bytes]:
        async for chunk in self._upstream.aiter_bytes():
            yield chunk
        self._complete = True

    async def _abort(self, error: Any) -> None:
        self._drop(error)
        with anyio.CancelScope(shield=True):
            await self._upstream.aclose()

    async def _pull(self, have: int) -> None:
        try:
            async with self._lock:
                if self.done or len(self._chunks) > have:
                    return
                self._reading = True
                try:
                    self._arrived(await anext(self._source))
                    return
                finally:
                    self._reading, self._read_at = False, time.monotonic()
        except BaseException as error:
            # A source that a closing loop shut down also just stops.
            if not self._complete:
                await self._abort(error)
                if isinstance(error, Exception):
                    return
                raise
        self._save()


def _running_asyncio_loop() -> asyncio.AbstractEventLoop | None:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None


def finish_those_left() -> None:
    """Before a live call, lest they use up the client's connections."""
    for tee in list(_open):
        if isinstance(tee, SyncTee) and tee._left and tee.is_idle:
            tee.finish()


async def finish_those_left_async() -> None:
    for tee in list(_open):
        if isinstance(tee, AsyncTee) and tee._left and tee.is_idle and tee.is_on_this_loop:
            await tee.finish()


def help_along(claim: Claim | None) -> bool:
    """Read ahead in the streams that we wait for. False if our waiting itself holds them up."""
    if claim is None:
        return True
    for tee in _streams(claim):
        if isinstance(tee, SyncTee) and (tee.is_idle or tee._thread == threading.get_ident()):
            tee.finish()
    return claim.thread != threading.get_ident() or not claim.recordings


async def help_along_async(claim: Claim | None) -> None:
    for tee in _streams(claim) if claim else ():
        if isinstance(tee, SyncTee) and tee.is_idle:
            tee.finish()
        elif isinstance(tee, AsyncTee) and tee.is_idle and tee.is_on_this_loop:
            await tee.finish()
        elif isinstance(tee, AsyncTee) and tee._loop and tee._loop.is_closed():
            tee._drop(RuntimeError())


def _streams(claim: Claim) -> list[Tee]:
    return [recording.stream for recording in claim.recordings if recording.stream]


@atexit.register
def _finish_all() -> None:
    for tee in list(_open):
        tee.finish() if isinstance(tee, SyncTee) else tee._drop(SystemExit())


if hasattr(os, "register_at_fork"):  # the connections are the parent's
    os.register_at_fork(after_in_child=_open.clear)
