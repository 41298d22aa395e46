"""The adapter for the Bedrock clients of aiobotocore, and so of aioboto3."""

import io
from collections.abc import AsyncIterator
from functools import partial
from importlib import import_module
from types import ModuleType
from typing import Any

from llmtape._adapters.aws import bedrock, credentials
from llmtape._adapters.http import closers
from llmtape._adapters.shared.other_mocks import Place
from llmtape._adapters.shared.patch import Target, apply, within_async
from llmtape._exchange.responses import TapedResponse
from llmtape._exchange.streams import LiveResponse
from llmtape._http.network_errors import NetworkErrors, Row
from llmtape._routing import router

_MOCK_PLACES = [
    Place("aiobotocore.httpsession", "AIOHTTPSession", "send"),
    Place("aiohttp", "ClientSession", "_request"),
]


def patch(package: ModuleType) -> None:
    release = bedrock.BotoPackage("aiobotocore", package.__version__, _MOCK_PLACES)
    endpoint, session = "aiobotocore.endpoint", "aiobotocore.session"
    client, buckets = "aiobotocore.client", "aiobotocore.retries.bucket"
    api_call = within_async(bedrock.keeping_arguments)
    create_client = within_async(credentials.building_client)
    table = [
        Target(endpoint, "AioEndpoint._send_request", within_async(release.calling), vital=True),
        Target(endpoint, "AioEndpoint._send", partial(_send, release), vital=True),
        Target(endpoint, "AioEndpoint._needs_retry", bedrock.no_retry, None),
        Target(endpoint, "first_non_none_response", bedrock.no_retry_delay, None),
        Target(buckets, "{Async,Anyio}TokenBucket.acquire", bedrock.no_rate_limit, None),
        Target(client, "AioBaseClient._make_api_call", api_call, None),
        Target(client, "AioBaseClient.{close,__aexit__}", _closing, None),
        Target("aiobotocore.signers", "AioRequestSigner.get_auth_instance", bedrock.sign_later),
        Target(session, "AioSession._create_client", create_client, None),
        Target(session, "AioSession.get_credentials", credentials.get_credentials_async, None),
    ]
    apply(table, release)


async def _closing(wrapped: Any, client: Any, args: Any, kwargs: Any) -> Any:
    """Its streams belong to its endpoint."""
    return await closers.close_async(wrapped, getattr(client, "_endpoint", None), args, kwargs)


async def _send(
    release: bedrock.BotoPackage, wrapped: Any, endpoint: Any, args: Any, kwargs: Any
) -> Any:
    request = args[0] if args else kwargs["request"]
    if (loop := bedrock.current.get()) is None:
        release.check_stray(endpoint, request)
        return await wrapped(*args, **kwargs)

    async def sign_and_send() -> Any:
        with loop.signing(request):
            if loop.signature:
                loop.signature.put_on(request, await loop.signature.make_signer())
        with router.sending(request.url):
            return await wrapped(*args, **kwargs)

    async def send() -> LiveResponse:
        return _live(await sign_and_send(), endpoint)

    if (taken := loop.taken(request)) is None:
        return await sign_and_send()
    call, sent = taken
    taped = await call.respond_to_async(sent, send, _errors(request))
    kind = import_module("aiobotocore.awsrequest").AioAWSResponse
    headers = bedrock.headers_for(taped)
    response = kind(request.url, taped.head.status, headers, _Body(request.url, headers, taped))
    if not request.stream_output:
        await response.content  # aiobotocore reads it within the attempt, to retry a cut one
    return response


def _live(live: Any, endpoint: Any) -> LiveResponse:
    async def whole() -> AsyncIterator[bytes]:
        yield await live.content

    async def close() -> None:
        if is_stream:
            live.raw.close()

    head = bedrock.head_of(live)
    is_stream = head.status < 300 and head.framing.is_stream
    chunks = live.raw.content.iter_any() if is_stream else whole()
    return LiveResponse(head, chunks, close, endpoint, is_read_first=not is_stream)


def _errors(request: Any) -> NetworkErrors:
    aiohttp = import_module("aiohttp")
    timeout = getattr(aiohttp, "SocketTimeoutError", aiohttp.ServerTimeoutError)
    table: dict[str, Row] = {
        "timeout": (timeout, "Timeout on reading data from socket"),
        "cut": (aiohttp.ClientPayloadError, "Response payload is not completed"),
    }
    return bedrock.network_errors(request, aiohttp.ClientError, table)


class _Body:
    """What aiobotocore uses of aiohttp's response, and of that response's `content`."""

    def __init__(self, url: str, headers: dict[str, str], taped: TapedResponse) -> None:
        self.url, self._taped, self._chunks = url, taped, aiter(taped)
        self._unread = io.BytesIO(taped.head.content if taped.is_at_hand else b"")
        self._watch, self._has_ended = bedrock.ErrorWatch(taped), False
        # Older releases read these.
        self.raw_headers = [(name.encode(), value.encode()) for name, value in headers.items()]

    @property
    def content(self) -> "_Body":
        return self

    async def read(self, n: int = -1) -> bytes:
        if n < 0:
            return b"".join([chunk async for chunk, _ in self.iter_chunks()])
        return await self._next(n)

    async def iter_chunks(self) -> AsyncIterator[tuple[bytes, bool]]:
        while chunk := await self._next():
            yield chunk, False

    def at_eof(self) -> bool:
        return self._has_ended

    def close(self) -> None:
        self._has_ended = True
        self._taped.close()

    async def __aenter__(self) -> "_Body":
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()

    async def _next(self, most: int = bedrock.PIECE) -> bytes:
        if self._has_ended or most == 0:
            return b""
        if not ((data := self._unread.read(most)) or self._taped.is_at_hand):
            self._unread = io.BytesIO(self._watch.passed(await anext(self._chunks, b"")))
            data = self._unread.read(most)
        self._has_ended = self._has_ended or not data
        return data
