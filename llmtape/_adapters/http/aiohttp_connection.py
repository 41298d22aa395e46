"""The connection that aiohttp is given for a taped request. It has no socket.

What aiohttp writes to it is dropped. When aiohttp reads, the tape answers, or a copy of the request
goes out over a real connection. That one is ours, so it can be read after the app has let go.
"""

import asyncio
import copy
import errno
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import ExitStack
from importlib import import_module
from types import SimpleNamespace
from typing import Any

from llmtape._adapters.http import http1
from llmtape._adapters.shared.sdk_call import SdkCall
from llmtape._exchange.responses import TapedResponse
from llmtape._exchange.streams import LiveResponse, is_interruption
from llmtape._http.messages import Answer, SentRequest
from llmtape._http.network_errors import NetworkErrors, Row

aiohttp: Any = import_module("aiohttp")
_NETWORK_ERRORS: Any = aiohttp.ClientError, asyncio.TimeoutError, OSError
_ConnectionTimeout = getattr(aiohttp, "ConnectionTimeoutError", aiohttp.ServerTimeoutError)
_SocketTimeout = getattr(aiohttp, "SocketTimeoutError", aiohttp.ServerTimeoutError)
_Connect = Callable[[], Awaitable[Any]]


def make(connector: Any, request: Any, connect: _Connect, call: SdkCall, sent: SentRequest) -> Any:
    loop, protocol = asyncio.get_running_loop(), _Protocol(request, connect, call, sent)
    connection = aiohttp.connector.Connection(connector, request.connection_key, protocol, loop)
    connection.add_callback(protocol.released)
    return connection


class _Nowhere(asyncio.Transport):
    def is_closing(self) -> bool:
        return False

    def _nothing(self, *args: object) -> None:
        pass

    write = writelines = close = abort = pause_reading = resume_reading = _nothing  # type: ignore[assignment]


class _Protocol(aiohttp.client_proto.ResponseHandler):  # type: ignore[misc]
    def __init__(self, request: Any, connect: _Connect, call: SdkCall, sent: SentRequest) -> None:
        super().__init__(asyncio.get_running_loop())
        self.transport = _Nowhere()
        self.force_close()  # or the connector would keep it for another request
        self._request, self._connect, self._call, self._sent = request, connect, call, sent
        self._body: _Body | None = None

    def set_response_params(self, **params: Any) -> None:
        self._params = params
        super().set_response_params(**params | {"read_timeout": None})

    def released(self) -> None:
        if self._body:
            self._body.released()

    async def read(self) -> tuple[Any, Any]:
        """The response's head and its body."""
        # aiohttp cancels a request that is still being written when its response ends.
        if (writing := self._request._writer) and not self._request.headers.get("expect"):
            await asyncio.wait([writing])
        taped = await self._call.respond_to_async(self._sent, self._send, self._errors())
        self._body = _Body(taped, self._params)
        self.data_received(http1.head_of(taped, "utf-8"))
        message, _ = await super().read()
        return message, self._body

    async def _send(self) -> LiveResponse:
        async def close() -> None:
            live.release()

        live = await self._start(await self._real_connection())
        # Its `headers` have surrogates for what is not UTF-8, which no cassette can hold.
        head = Answer(live.status, http1.joined(live.raw_headers), reason=live.reason)
        return LiveResponse(head, _chunks_of(live.content), close, self._request._session, live)

    async def _real_connection(self) -> Any:
        with self._params["timer"]:
            try:
                return await self._connect()
            except asyncio.TimeoutError as error:  # as a session reports it
                message = f"Connection timeout to host {self._request.url}"
                raise _ConnectionTimeout(message) from error

    async def _start(self, connection: Any) -> Any:
        request = copy.copy(self._request)
        request._traces, request._upload_tracker = [], None  # They have seen the request sent.
        # The session's own timer stops when the app lets go.
        ours = {"auto_decompress": True, "read_timeout": self._sent.patience}
        with ExitStack() as on_error:
            on_error.callback(connection.close)
            connection.protocol.set_response_params(**self._params | ours)
            live = await request.send(connection)
            on_error.callback(live.close)
            started = await live.start(connection)
            on_error.pop_all()
        return started

    def _errors(self) -> NetworkErrors:
        def refused(message: str) -> Any:
            cause = OSError(errno.ECONNREFUSED, message)
            return aiohttp.ClientConnectorError(self._request.connection_key, cause)

        table: dict[str, Row] = {
            "TimeoutError": (asyncio.TimeoutError, ""),  # the total one
            "connect timeout": (_ConnectionTimeout, "Connection timeout"),
            "timeout": (_SocketTimeout, "Timeout on reading data from socket"),
            "hung up": (aiohttp.ServerDisconnectedError, ""),
            "connection": (refused, "Connection failed"),
            "cut": (aiohttp.ClientPayloadError, "Response payload is not completed"),
        }
        return NetworkErrors(_NETWORK_ERRORS, table)


async def _chunks_of(content: Any) -> AsyncIterator[bytes]:
    try:
        async for chunk in content.iter_any():
            yield chunk
    except _NETWORK_ERRORS:
        # aiohttp raises before it hands out what had arrived.
        if rest := b"".join(getattr(content, "_buffer", ())):
            yield rest
        raise


class _Body(aiohttp.StreamReader):  # type: ignore[misc]
    """Fetches a chunk only when the app waits for one, as an error would empty the buffer."""

    def __init__(self, taped: TapedResponse, params: dict[str, Any]) -> None:
        limit, timer = params["read_bufsize"], params["timer"]
        super().__init__(_NO_FLOW_CONTROL, limit, timer=timer, loop=asyncio.get_running_loop())
        self._taped, self._chunks = taped, aiter(taped)
        self._fetching: asyncio.Task[None] | None = None
        if taped.length is not None:
            self.feed_data(taped.head.content)
            self.feed_eof()

    async def _wait(self, func_name: str) -> None:
        if self._taped.is_at_hand:
            await self._fetch()
        else:
            # In a task, since an app may give up on one read and still go on reading.
            if self._fetching is None or self._fetching.done():
                self._fetching = asyncio.create_task(self._fetch())
            await super()._wait(func_name)
        if error := self.exception():
            raise error

    async def _fetch(self) -> None:
        try:
            while (chunk := await anext(self._chunks, None)) == b"":
                pass
        except Exception as error:
            self.set_exception(error)
            return
        if chunk is None:
            self.feed_eof()
        else:
            self.begin_http_chunk_receiving()
            self.feed_data(chunk)
            self.end_http_chunk_receiving()

    def released(self) -> None:
        self._taped.close()
        if self._fetching and is_interruption(sys.exc_info()[1]):
            self._fetching.cancel()


_NO_FLOW_CONTROL = SimpleNamespace(
    connected=True,
    _reading_paused=False,
    pause_reading=lambda: None,
    resume_reading=lambda **_: None,
)
