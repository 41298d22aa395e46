"""The tee for an async client, under asyncio or trio."""

from __future__ import annotations

import asyncio
import sys
import threading
import time
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import anyio

from llmtape._sdk.tee import Tee, is_interruption

if TYPE_CHECKING:
    from llmtape._sdk.exchange import Exchange
    from llmtape._tape.recording import Recording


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
        if is_interruption(unwinding):
            await self._abort(unwinding)
        elif isinstance(unwinding, GeneratorExit) and not self._session.exited:
            self._leave()
        else:
            # trio closes an abandoned generator in a scope that is already cancelled.
            with anyio.CancelScope(shield=isinstance(unwinding, GeneratorExit)):
                await self.finish()

    @property
    def is_on_this_loop(self) -> bool:
        return self.thread == threading.get_ident() and self._loop is _running_asyncio_loop()

    async def finish(self) -> None:
        deadline = time.monotonic() + self._timeout
        while not self.done:
            if self._has_ended() or time.monotonic() > deadline:
                await self._abort(TimeoutError())
            else:
                await self._pull(len(self._chunks))

    def finish_now(self, error: BaseException | None = None) -> None:
        """Sync code can't wait for the rest, so the watcher reads it."""
        if error is not None and is_interruption(error):
            self._drop(error)
        elif self._loop and self._loop.is_closed():
            self.give_up()
        else:
            self._left = True
            self._finish_soon()

    async def finish_here(self, error: BaseException | None = None) -> None:
        if not self.is_on_this_loop:
            self.finish_now(error)
        elif is_interruption(error):
            await self._abort(error)
        else:
            await self.finish()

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
