"""An async call, answered from a tape or recorded on it by one more interceptor, the last."""

import asyncio
from collections.abc import AsyncIterable, AsyncIterator, Callable, Generator
from contextlib import suppress
from copy import copy
from functools import partial
from typing import Any

from grpc import aio

from llmtape._adapters.grpc import status
from llmtape._adapters.grpc.rpc import Rpc
from llmtape._adapters.grpc.status import Ended
from llmtape._errors import LLMTapeError
from llmtape._exchange.async_streams import is_loop_ending
from llmtape._exchange.responses import TapedResponse
from llmtape._exchange.streams import LiveResponse

_POLL = 0.05  # seconds


def start(rpc: Rpc, unwrapped: Any, args: Any, kwargs: Any) -> Any:
    method = copy(rpc.method)
    method._interceptors = [*(method._interceptors or ()), _Interceptor(rpc)]
    return unwrapped(method, *args, **kwargs)


class _Interceptor:
    def __init__(self, rpc: Rpc) -> None:
        self._rpc = rpc

    async def intercept_unary_unary(self, send: Any, details: Any, request: Any) -> "TapedCall":
        rpc, call = self._rpc, TapedCall()
        if rpc.sends_stream:
            is_async = isinstance(request, AsyncIterable)
            request = [each async for each in request] if is_async else list(request)
        live = partial(_send, rpc, partial(send, details, request))
        try:
            sent = rpc.sent(request, details.timeout, details.metadata)
            await call.begin(rpc, await rpc.call.respond_to_async(sent, live, status.ERRORS))
        except Ended as ended:
            call.end(ended)
        except Exception as error:  # If it were raised here, older gRPC would raise it in __del__.
            call.end(Ended("INTERNAL", str(error)), error)
        return call

    intercept_unary_stream = intercept_stream_unary = intercept_unary_unary


async def _send(rpc: Rpc, send: Any) -> LiveResponse:
    async def chunks(chunk: bytes, has_more: bool = False) -> AsyncIterator[bytes]:
        yield chunk
        try:
            while has_more and (message := await call._read()) is not aio.EOF:
                yield rpc.write(message)
            if has_more:
                await _check_status(rpc, call)
        except aio.AioRpcError as error:
            yield status.write(error, in_stream=True)

    async def close() -> None:
        call.cancel()

    try:
        with rpc.sending():
            call = await send()
            first = await (call.read() if rpc.gets_stream else call)
    except aio.AioRpcError as error:
        return LiveResponse(status.head(error), chunks(status.write(error, False)), close)
    body = chunks(b"") if first is aio.EOF else chunks(rpc.write(first), rpc.gets_stream)
    return LiveResponse(rpc.head(await call.initial_metadata()), body, close, rpc.method._channel)


async def _check_status(rpc: Rpc, call: Any) -> None:
    """A loop that ends cancels gRPC's task for the status, just as llmtape reads the rest."""
    arrived = asyncio.ensure_future(call.code())
    while not (arrived.done() or is_loop_ending()):
        await asyncio.wait([arrived], timeout=_POLL)
    arrived.cancel()
    if call.done():
        await call.read()  # which raises an error's status
    elif not rpc.has_api:  # Only a known API's messages show whether they are all there.
        raise LLMTapeError("The event loop ended before the call's status came.")


class TapedCall(aio.UnaryUnaryCall, aio.UnaryStreamCall):  # type: ignore[misc]
    def __init__(self) -> None:
        self._ended: asyncio.Future[Ended] = asyncio.get_running_loop().create_future()
        self._instead: BaseException | None = None
        self._metadata = aio.Metadata()

    async def begin(self, rpc: Rpc, taped: TapedResponse) -> None:
        self._taped, self._metadata = taped, aio.Metadata(*status.metadata_of(taped.head))
        self._chunks, self._read = aiter(taped), partial(rpc.read, taped.head)
        if not rpc.gets_stream or taped.head.status >= 400:
            self._response = self._read(b"".join([chunk async for chunk in self._chunks]))
            self.end(Ended("OK"))

    def end(self, ended: Ended, instead: BaseException | None = None) -> None:
        """`instead` is raised in place of the status."""
        if not self.done():
            self._instead = instead
            with suppress(RuntimeError):  # The garbage collector may come after the loop's end.
                self._ended.set_result(ended.with_traceback(None))

    async def read(self) -> Any:
        try:
            while not self.done():
                if (chunk := await anext(self._chunks, None)) is None:
                    self.end(Ended("OK"))
                elif chunk:
                    return self._read(chunk)
        except Ended as ended:
            await self._taped.aclose()
            self.end(ended)
        except asyncio.CancelledError:
            self.cancel()
            raise
        await self.wait_for_connection()
        return aio.EOF

    async def __aiter__(self) -> AsyncIterator[Any]:
        while (message := await self.read()) is not aio.EOF:
            yield message

    def __await__(self) -> Generator[Any, None, Any]:
        yield from self.wait_for_connection().__await__()
        return self._response

    async def wait_for_connection(self) -> None:
        if self._instead:
            raise self._instead
        if self.done() and (ended := self._ended.result()).code.name != "OK":
            trailers = await self.trailing_metadata()
            raise aio.AioRpcError(ended.code, self._metadata, trailers, ended.details, "")

    def cancel(self) -> bool:
        if self.done():
            return False
        self._taped.close()
        self.end(Ended("CANCELLED", "Locally cancelled by application!"), asyncio.CancelledError())
        return True

    def cancelled(self) -> bool:
        return isinstance(self._instead, asyncio.CancelledError)

    def done(self) -> bool:
        return self._ended.done()

    def add_done_callback(self, callback: Callable[[Any], object]) -> None:
        self._ended.add_done_callback(lambda _: callback(self))

    def time_remaining(self) -> None:
        return None

    async def initial_metadata(self) -> Any:
        return self._metadata

    async def trailing_metadata(self) -> Any:
        return aio.Metadata(*(await asyncio.shield(self._ended)).trailers)

    async def code(self) -> Any:
        return (await asyncio.shield(self._ended)).code

    async def details(self) -> str:
        return (await asyncio.shield(self._ended)).details

    async def debug_error_string(self) -> str:
        return ""
