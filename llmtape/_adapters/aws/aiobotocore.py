"""The adapter for the Bedrock clients of aiobotocore, and so of aioboto3."""

import sys
import threading
import weakref
from collections.abc import AsyncIterator, Callable
from functools import partial
from importlib import import_module
from types import ModuleType
from typing import Any

from llmtape._adapters.aws import bedrock, credentials
from llmtape._adapters.http import closers
from llmtape._adapters.shared.patch import Target, apply
from llmtape._exchange import streams
from llmtape._exchange.exchange import Exchange
from llmtape._http.messages import Answer


def patch(package: ModuleType) -> None:
    release = bedrock.BotoPackage("aiobotocore", package.__version__, "aiohttp")
    endpoint, session = "aiobotocore.endpoint", "aiobotocore.session"
    client, buckets = "aiobotocore.client", "aiobotocore.retries.bucket"
    table = [
        Target(endpoint, "AioEndpoint._send_request", partial(_send_request, release), vital=True),
        Target(endpoint, "AioEndpoint._send", partial(_send, release), vital=True),
        Target(endpoint, "AioEndpoint._needs_retry", bedrock.no_retry, None),
        Target(endpoint, "first_non_none_response", bedrock.no_retry_delay, None),
        Target(buckets, "{Async,Anyio}TokenBucket.acquire", bedrock.no_rate_limit, None),
        Target(client, "AioBaseClient._make_api_call", _make_api_call, None),
        Target(client, "AioBaseClient.{close,__aexit__}", _closing, None),
        Target("aiobotocore.signers", "AioRequestSigner.get_auth_instance", bedrock.sign_later),
        Target(session, "AioSession._create_client", credentials.create_client_async, None),
        Target(session, "AioSession.get_credentials", credentials.get_credentials_async, None),
    ]
    apply(table, release)


async def _make_api_call(wrapped: Any, client: Any, args: Any, kwargs: Any) -> Any:
    with bedrock.keeping_arguments(client, args):
        return await wrapped(*args, **kwargs)


async def _send_request(
    release: bedrock.BotoPackage, wrapped: Any, endpoint: Any, args: Any, kwargs: Any
) -> Any:
    with release.calling(endpoint, *args, **kwargs):
        return await wrapped(*args, **kwargs)


async def _closing(wrapped: Any, client: Any, args: Any, kwargs: Any) -> Any:
    """Its streams belong to its endpoint."""
    return await closers.close_async(wrapped, getattr(client, "_endpoint", None), args, kwargs)


async def _send(
    release: bedrock.BotoPackage, wrapped: Any, endpoint: Any, args: Any, kwargs: Any
) -> Any:
    request = args[0] if args else kwargs["request"]
    if (call := bedrock.current.get()) is None:
        release.check_stray(endpoint, request)
        return await wrapped(*args, **kwargs)
    exchange = call.exchange_for(request)
    if exchange is None or (answer := await exchange.answer_async()) is None:
        with call.going_live(exchange):
            if call.signature:
                call.signature.put_on(request, await call.signature.make_signer())
            with call.sending(exchange, request):
                live = await wrapped(*args, **kwargs)
            if exchange is None:
                return live
            if bedrock.is_passed_on(head := bedrock.head_of(live)):
                return _streamed(exchange, endpoint, head, live)
            try:
                answer = bedrock.whole(head, await live.content)
            except _aiohttp().ClientError as error:
                answer = bedrock.cut(head, error)
        answer = exchange.save(answer) or answer
    call.raise_if_failed(answer, request)
    return _response(answer, _played(exchange, answer, request.url))


def _streamed(exchange: Exchange, endpoint: Any, head: Answer, live: Any) -> Any:
    async def close() -> None:
        live.raw.close()

    async def watched() -> AsyncIterator[bytes]:
        async for chunk in stream:
            yield watch.passed(chunk)

    chunks = live.raw.content.iter_any()
    stream = exchange.tee_async(
        streams.LiveResponse(head, chunks, close, endpoint, _aiohttp().ClientError)
    )
    watch = bedrock.ErrorWatch(stream)
    body = _Body(live.url, watched(), lambda: stream.finish(sys.exc_info()[1]))
    weakref.finalize(body, stream.abandon).atexit = False
    return _response(head, body)


def _played(exchange: Exchange, answer: Answer, url: str) -> "_Body":
    async def at_once() -> AsyncIterator[bytes]:
        for piece in bedrock.pieces(answer):
            yield piece

    closed = threading.Event()
    if not answer.is_played:
        return _Body(url, at_once(), closed.set)
    if bedrock.timed_out(answer):
        kind = getattr(_aiohttp(), "SocketTimeoutError", _aiohttp().ServerTimeoutError)
        dropped = kind("Timeout on reading data from socket")
    else:
        dropped = _aiohttp().ClientPayloadError("Response payload is not completed")
    return _Body(url, exchange.play_async(answer, dropped, closed), closed.set)


def _response(answer: Answer, body: "_Body") -> Any:
    kind = import_module("aiobotocore.awsrequest").AioAWSResponse
    headers = bedrock.headers_for(answer)
    body.raw_headers = [(name.encode(), value.encode()) for name, value in headers.items()]
    return kind(body.url, answer.status, headers, body)


def _aiohttp() -> Any:
    return import_module("aiohttp")


class _Body:
    """What aiobotocore uses of aiohttp's response, and of that response's `content`."""

    def __init__(self, url: str, chunks: AsyncIterator[bytes], close: Callable[[], None]) -> None:
        self.url, self._chunks, self._close = url, chunks, close
        self._rest, self._has_ended = b"", False
        self.raw_headers: list[tuple[bytes, bytes]] = []  # which older releases read

    @property
    def content(self) -> "_Body":
        return self

    async def read(self, n: int = -1) -> bytes:
        if n < 0:
            return b"".join([chunk async for chunk, _ in self.iter_chunks()])
        chunk = await self._next()
        self._rest = chunk[n:]
        return chunk[:n]

    async def iter_chunks(self) -> AsyncIterator[tuple[bytes, bool]]:
        while chunk := await self._next():
            yield chunk, False

    def at_eof(self) -> bool:
        return self._has_ended

    def close(self) -> None:
        self._has_ended = True
        self._close()

    async def __aenter__(self) -> "_Body":
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()

    async def _next(self) -> bytes:
        if self._has_ended:
            return b""
        chunk, self._rest = self._rest or await anext(self._chunks, b""), b""
        self._has_ended = self._has_ended or not chunk
        return chunk
