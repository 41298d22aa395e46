"""The stream of an async client, under asyncio or trio."""

import asyncio
import sys
import threading
import time
from collections.abc import AsyncIterator, Awaitable
from contextlib import suppress
from typing import Literal

import anyio

from llmtape._tape import streams
from llmtape._tape.recording import Recording
from llmtape._tape.streams import Live, Stream, is_interruption


class AsyncStream(Stream):
    def __init__(
        self, recording: Recording, live: Live[AsyncIterator[bytes], Awaitable[None]]
    ) -> None:
        self._source, self._close, self._lock = self._read(live.chunks), live.close, anyio.Lock()
        self._is_complete = False
        self.loop = _running_asyncio_loop()
        if self.loop:
            self._wake = asyncio.Event()
            self._watcher = self.loop.create_task(self._watch())
            self._watcher.add_done_callback(lambda _: self.break_off(asyncio.CancelledError()))
        super().__init__(recording, live.head, live.client)

    async def __aiter__(self) -> AsyncIterator[bytes]:
        if self._started:  # openai iterates again at the end, and cancels that after a moment
            return
        self._started, given = True, 0
        while given < len(self._chunks) or self.is_open:
            if given == len(self._chunks):
                await self._pull(given)
                continue
            given += 1
            yield self._chunks[given - 1]
        if self._error:
            raise self._error

    async def close(self) -> None:
        unwinding = sys.exc_info()[1]
        if self.state != "abandoned" and not isinstance(unwinding, GeneratorExit):
            await self._read_rest(unwinding)
        elif not self._session.exited:
            self.abandon()
        else:
            # trio closes an abandoned generator in a scope that is already cancelled.
            with anyio.CancelScope(shield=True):
                await self._read_rest()

    def finish(self, error: BaseException | None = None) -> None:
        """Sync code can't wait for the rest, so the watcher reads it."""
        if error and is_interruption(error):
            self.break_off(error)
        elif self.loop and self.loop.is_closed():
            self.break_off(SystemExit())
        elif self.is_open:
            self.state = "abandoned"
            self._wake_watcher()

    async def finish_async(self, error: BaseException | None = None) -> None:
        if self._is_on_this_loop():
            await self._read_rest(error)
        else:
            self.finish(error)

    def _is_on_this_loop(self) -> bool:
        return self.thread == threading.get_ident() and self.loop is _running_asyncio_loop()

    async def _read_rest(self, error: BaseException | None = None) -> None:
        if error and is_interruption(error):
            self.break_off(error)
        deadline = time.monotonic() + self._recording.timeout
        try:
            while self._needs_more(deadline):
                await self._pull(len(self._chunks))
        finally:
            with anyio.CancelScope(shield=True):
                await self._close()

    async def _pull(self, have: int) -> None:
        try:
            async with self._lock:
                if not self.is_open or len(self._chunks) > have:
                    return
                self.idle_since = None
                try:
                    self._arrived(await anext(self._source))
                finally:
                    self.idle_since = time.monotonic()
        except BaseException as error:
            self._save() if self._is_complete else self.break_off(error)
            await self._read_rest()  # which now only closes the connection
            if not isinstance(error, Exception):
                raise

    async def _read(self, source: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
        async for chunk in source:
            yield chunk
        self._is_complete = True  # A source that a closing loop has shut down also just stops.

    async def _watch(self) -> None:
        """`asyncio.run` cancels this as it ends, and waits: the last chance to read the rest."""
        with suppress(asyncio.CancelledError):
            await self._wake.wait()
        await self._read_rest()

    def _wake_watcher(self) -> None:
        if self.loop and self._is_on_this_loop():
            self._wake.set()
        elif self.loop:
            with suppress(RuntimeError):  # the loop is closed
                self.loop.call_soon_threadsafe(self._wake.set)

    def _end(self, state: Literal["saved", "dropped"]) -> None:
        super()._end(state)
        self._wake_watcher()


async def close_dropped_generators() -> None:
    """The loop does that over its next turns. Until then, a stream in one still seems wanted."""
    for _ in range(100):
        await anyio.sleep(0)


def finish_streams_of(loop: asyncio.AbstractEventLoop) -> None:
    """For a loop that will be closed with its tasks pending, as older pytest-asyncio does."""
    if not (loop.is_closed() or loop.is_running()):
        loop.run_until_complete(streams.finish_async(lambda s: getattr(s, "loop", None) is loop))


def _running_asyncio_loop() -> asyncio.AbstractEventLoop | None:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None
