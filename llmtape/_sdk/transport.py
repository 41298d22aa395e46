"""The wire layer: answers a request from the tape, or tees the live response."""

from __future__ import annotations

import threading
import time
from collections.abc import Awaitable
from types import ModuleType
from typing import TYPE_CHECKING, Any

from llmtape._sdk import keys, open_streams
from llmtape._sdk.exchange import Exchange, arrives_whole, call_for
from llmtape._tape.claims import Busy
from llmtape._tape.outgoing import Served

if TYPE_CHECKING:
    from llmtape._tape.recording import Recording

_POLL = 0.01  # seconds between looks at another recorder's progress


class TapeTransport:
    def __init__(self, library: ModuleType, client: Any, transport: Any) -> None:
        self._library, self._client, self._transport = library, client, transport

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def handle_request(self, request: Any) -> Any:
        call = call_for(request, self._transport, self._library)
        if call is None:
            keys.refuse_to_send(request)
            return self._transport.handle_request(request)
        request.read()
        exchange = Exchange(self._library, self._client, call, request)
        while isinstance(decision := exchange.decide(), Busy):
            claim = decision.claim
            if claim and claim.thread == threading.get_ident():
                # Nobody else will read its streams, and a call on this thread's loop can't end.
                open_streams.finish(lambda tee: tee.thread == threading.get_ident())
                if claim.recordings:
                    exchange.stop_waiting()
            open_streams.finish(open_streams.IDLE)
            time.sleep(_POLL)
        if not isinstance(decision, Served):
            if not isinstance(decision, Awaitable):
                return self._record(exchange, decision)
            decision = _wait_for(_scripted(exchange, decision))
        if decision.answer.delay:
            time.sleep(decision.answer.delay)
        return exchange.respond(decision)

    async def handle_async_request(self, request: Any) -> Any:
        call = call_for(request, self._transport, self._library)
        if call is None:
            keys.refuse_to_send(request)
            return await self._transport.handle_async_request(request)
        await request.aread()
        exchange = Exchange(self._library, self._client, call, request)
        while isinstance(decision := exchange.decide(), Busy):
            await open_streams.finish_async(open_streams.IDLE)
            await _sleep(_POLL)
        if not isinstance(decision, Served):
            if not isinstance(decision, Awaitable):
                return await self._record_async(exchange, decision)
            decision = await _scripted(exchange, decision)
        if decision.answer.delay:
            await _sleep(decision.answer.delay)
        return exchange.respond(decision)

    def _record(self, exchange: Exchange, recording: Recording) -> Any:
        from llmtape._sdk.sync_tee import SyncTee

        with exchange.forwarding(recording):
            open_streams.finish(open_streams.LEFT)
            upstream = self._transport.handle_request(exchange.request)
            if not arrives_whole(upstream):
                return SyncTee.around(exchange, recording, upstream)
            try:
                upstream.read()
            finally:
                upstream.close()
        return exchange.whole(recording, upstream)

    async def _record_async(self, exchange: Exchange, recording: Recording) -> Any:
        from llmtape._sdk.async_tee import AsyncTee

        with exchange.forwarding(recording):
            await open_streams.finish_async(open_streams.LEFT)
            upstream = await self._transport.handle_async_request(exchange.request)
            if not arrives_whole(upstream):
                return AsyncTee.around(exchange, recording, upstream)
            try:
                await upstream.aread()
            finally:
                await upstream.aclose()
        return exchange.whole(recording, upstream)


async def _sleep(seconds: float) -> None:
    import anyio  # comes with httpx, and serves trio too

    await anyio.sleep(seconds)


async def _scripted(exchange: Exchange, reply: Awaitable[Served]) -> Served:
    try:
        return await reply
    except Exception as error:
        exchange.fail(error)


def _wait_for(coroutine: Any) -> Served:
    """Run an async reply for a sync call, in a thread, as this one may have a loop running."""
    import asyncio
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(1) as pool:
        served: Served = pool.submit(asyncio.run, coroutine).result()
    return served
