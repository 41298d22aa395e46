"""The stream of an async client, under asyncio or trio."""

import asyncio
import sys
import threading
import time
from collections.abc import AsyncIterator
from contextlib import suppress
from math import inf

from llmtape._cassette import disk
from llmtape._exchange import streams
from llmtape._exchange.recording import LiveCall
from llmtape._exchange.streams import LiveResponse, Stream, is_interruption
from llmtape._http.network_errors import NetworkErrors
from llmtape._util import event_loops


class _Finisher(asyncio.Task[None]):
    """`asyncio.run` cancels each task as it ends, and waits: the last chance to read the rest.

    A read that is cancelled closes its connection, so this task takes that as its cue instead.
    """

    cue: asyncio.Event
    loop_ends_well = False  # and not by Ctrl-C

    def cancel(self, msg: object = None) -> bool:
        if self.get_loop().is_running():  # such as the HTTP library's own timeout
            return super().cancel(msg)
        self.loop_ends_well = not is_interruption(sys.exc_info()[1])
        self.cue.set()
        return False


class AsyncStream(Stream):
    """Under asyncio a task of its own reads the rest, so no caller's cancellation can cut that."""

    def __init__(self, recording: LiveCall, live: LiveResponse, errors: NetworkErrors) -> None:
        self._source, self._lock = self._noting_the_end(live.chunks), event_loops.lock()
        self._is_complete = False
        self.loop = _running_asyncio_loop()
        if self.loop:
            self._finisher = _Finisher(self._finish_on_cue())
            self._finisher.cue = asyncio.Event()
            self._finisher.add_done_callback(lambda _: self.break_off(asyncio.CancelledError()))
        super().__init__(recording, live, errors)

    async def __aiter__(self) -> AsyncIterator[bytes]:
        if self.is_begun:  # openai iterates again at the end, and cancels that after a moment
            return
        self.is_begun, given = True, 0
        while given < len(self._chunks) or self.is_open:
            if given == len(self._chunks):
                await self._fetch_chunk(given)
                continue
            given += 1
            yield self._chunks[given - 1]
        if self._error:
            raise self._error

    def close(self) -> None:
        self.finish(sys.exc_info()[1])

    async def aclose(self) -> None:
        unwinding = sys.exc_info()[1]
        is_collected = isinstance(unwinding, GeneratorExit) or (self.is_abandoned and not self.loop)
        if not is_collected:
            await self.finish_async(unwinding)
        elif not self._session.exited:
            self.abandon()
        else:
            # trio closes an abandoned generator in a scope that is already cancelled.
            with event_loops.shielded():
                await self.finish_async()

    def finish(self, error: BaseException | None = None) -> None:
        """Sync code can't wait for the rest, so it only gives the cue."""
        is_routine = isinstance(error, asyncio.CancelledError) and self._is_loop_ending()
        if error and is_interruption(error) and not is_routine:
            self.break_off(error)
        elif self.loop and self.loop.is_closed():
            self.break_off(SystemExit())
        elif self._is_feed or self._has_last_event():
            if not disk.put_off_while_locked(self.finish):
                self._end_if_due(inf)
        elif self.is_open and self.loop:
            self.is_abandoned = True
            self._give_cue()

    async def finish_async(self, error: BaseException | None = None) -> None:
        self.finish(error)
        if not self._is_on_this_loop():
            return
        if not (self.loop and self.is_open):
            await self._read_rest()
            return
        try:
            await asyncio.shield(self._finisher)
        finally:
            if self._is_loop_ending():  # The caller may be about to close the client.
                await asyncio.shield(self._finisher)

    def _is_loop_ending(self) -> bool:
        """It then cancels each task, also those that close the generators which the app dropped."""
        return self.loop is not None and self._finisher.loop_ends_well

    def _is_on_this_loop(self) -> bool:
        return self.thread == threading.get_ident() and self.loop is _running_asyncio_loop()

    async def _read_rest(self) -> None:
        deadline = time.monotonic() + self._recording.timeout
        try:
            while not self._end_if_due(deadline):
                await self._fetch_chunk(len(self._chunks))
        finally:
            with event_loops.shielded():
                await self._close_connection()

    async def _fetch_chunk(self, number: int) -> None:
        try:
            async with self._lock:
                if self.is_open and len(self._chunks) == number:
                    self._idle_since = None
                    self._arrived(await anext(self._source))
                    self._idle_since = time.monotonic()
        except BaseException as error:
            self._save() if self._is_complete else self.break_off(error)
            await self._read_rest()  # which now only closes the connection
            if not isinstance(error, Exception):
                raise

    async def _noting_the_end(self, source: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
        async for chunk in source:
            yield chunk
        self._is_complete = True  # A source that a closing loop has shut down also just stops.

    async def _finish_on_cue(self) -> None:
        with suppress(asyncio.CancelledError):
            await self._finisher.cue.wait()
        await self._read_rest()

    def _give_cue(self) -> None:
        if self.loop and self._is_on_this_loop():
            self._finisher.cue.set()
        elif self.loop:
            with suppress(RuntimeError):  # the loop is closed
                self.loop.call_soon_threadsafe(self._finisher.cue.set)

    def _end(self) -> None:
        super()._end()
        self._give_cue()


def is_loop_ending() -> bool:
    """Whether this task is reading a stream's rest after all others have been cancelled."""
    return getattr(asyncio.current_task(), "loop_ends_well", False)


def finish_streams_of(loop: asyncio.AbstractEventLoop) -> None:
    """For a loop that will be closed with its tasks pending, as older pytest-asyncio does."""
    if not (loop.is_closed() or loop.is_running()):
        loop.run_until_complete(
            streams.finish_all_async(lambda s: getattr(s, "loop", None) is loop)
        )


def _running_asyncio_loop() -> asyncio.AbstractEventLoop | None:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None
