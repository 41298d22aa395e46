"""The connection that aiohttp is given for a taped request. It has no socket.

What aiohttp writes to it is dropped. When aiohttp reads, the tape answers, or a copy of the request
goes out over a real connection. That one is ours, so it can be read after the app has let go.
"""

import asyncio
import copy
import errno
import sys
import threading
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import replace
from functools import partial
from importlib import import_module
from types import SimpleNamespace
from typing import Any

from llmtape._adapters.http import http1
from llmtape._exchange import streams
from llmtape._exchange.exchange import Exchange
from llmtape._http.messages import Answer, named
from llmtape._routing import router

aiohttp: Any = import_module("aiohttp")
_NETWORK_ERRORS: Any = aiohttp.ClientError, asyncio.TimeoutError, OSError
_Connect = Callable[[], Awaitable[Any]]


def make(
    connector: Any, request: Any, exchange: Exchange, connect: _Connect, timeout: float | None
) -> Any:
    loop = asyncio.get_running_loop()
    protocol = _Protocol(loop, request, exchange, connect, timeout)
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
    def __init__(
        self,
        loop: asyncio.AbstractEventLoop,
        request: Any,
        exchange: Exchange,
        connect: _Connect,
        timeout: float | None,
    ) -> None:
        super().__init__(loop)
        self.transport = _Nowhere()
        self.force_close()  # or the connector would keep it for another request
        self._request, self._exchange, self._connect = request, exchange, connect
        self._patience = timeout or 600.0
        self._on_release: list[Callable[[BaseException | None], None]] = []

    def set_response_params(self, **params: Any) -> None:
        self._params = params
        super().set_response_params(**params | {"read_timeout": None})

    def released(self) -> None:
        for callback in self._on_release:
            callback(sys.exc_info()[1])

    async def read(self) -> tuple[Any, Any]:
        """The response's head and its body."""
        # aiohttp cancels a request that is still being written when its response ends.
        if (writing := self._request._writer) and not self._request.headers.get("expect"):
            await asyncio.wait([writing])
        if (answer := await self._exchange.answer_async()) is not None:
            return await self._respond(answer)
        try:
            return await self._record(await self._send())
        except BaseException:
            self._exchange.cancel()
            raise

    async def _send(self) -> Any:
        try:
            with router.sending(str(self._request.url)):
                return await self._start(await self._real_connection())
        except _NETWORK_ERRORS as error:
            is_timeout = isinstance(error, asyncio.TimeoutError)
            instead = self._exchange.save(Answer.failed(error, is_timeout=is_timeout))
            if instead and instead.exception:
                raise instead.exception from None
            raise

    async def _real_connection(self) -> Any:
        with self._params["timer"]:
            try:
                return await self._connect()
            except asyncio.TimeoutError as error:  # as a session reports it
                kind = getattr(aiohttp, "ConnectionTimeoutError", aiohttp.ServerTimeoutError)
                raise kind(f"Connection timeout to host {self._request.url}") from error

    async def _start(self, connection: Any) -> Any:
        request = copy.copy(self._request)
        request._traces, request._upload_tracker = [], None  # They have seen the request sent.
        # The session's own timer stops when the app lets go.
        ours = {"auto_decompress": True, "read_timeout": self._patience}
        try:
            connection.protocol.set_response_params(**self._params | ours)
            live = await request.send(connection)
            try:
                return await live.start(connection)
            except BaseException:
                live.close()
                raise
        except BaseException:
            connection.close()
            raise

    async def _record(self, live: Any) -> tuple[Any, Any]:
        head = Answer(live.status, http1.joined(live.headers.items()))
        start = partial(http1.head_of, live.status, live.reason, live.headers.items())
        if head.is_passed_on:

            async def close() -> None:
                live.release()

            session = self._request._session
            body: Any = streams.LiveResponse(
                head, _chunks_of(live.content), close, session, _NETWORK_ERRORS
            )
            stream = self._exchange.tee_async(body)
            self._on_release.append(stream.finish)
            return await self._arriving(start(None, "utf-8"), aiter(stream))
        try:
            content = await live.read()
        except _NETWORK_ERRORS as error:
            cut = replace(head, cut=True, raised=named(error))
            return await self._respond(self._exchange.save(cut) or cut)
        if instead := self._exchange.save(replace(head, content=content)):
            return await self._respond(instead)
        return await self._complete(start(len(content), "utf-8"), content)

    async def _respond(self, answer: Answer) -> tuple[Any, Any]:
        if answer.exception is not None:
            raise answer.exception
        if answer.failure:
            raise self._network_error(answer)
        length = None if answer.framing.is_stream or answer.is_played else len(answer.content)
        head = http1.head_of(answer.status, None, answer.headers.items(), length, "utf-8")
        if not (answer.is_played or answer.framing.is_stream):
            return await self._complete(head, answer.content)
        closed = threading.Event()
        self._on_release.append(lambda _: closed.set())
        events = self._exchange.play_async(answer, self._network_error(answer), closed)
        return await self._arriving(head, events, may_wait=answer.is_played)

    def _network_error(self, answer: Answer) -> Any:
        """Of the kind that was recorded, perhaps through another library."""
        name, message = answer.raised or ("", "")
        if name == "TimeoutError":  # the total one
            return asyncio.TimeoutError()
        if answer.failure == "timeout" or "Timeout" in name:
            exact = "ConnectionTimeoutError" if name.startswith("Connect") else "SocketTimeoutError"
            kind = getattr(aiohttp, exact, aiohttp.ServerTimeoutError)
            return kind(message or "Timeout on reading data from socket")
        if not answer.failure:
            return aiohttp.ClientPayloadError(message or "Response payload is not completed")
        if name.startswith(http1.HUNG_UP):
            return aiohttp.ServerDisconnectedError(message)
        refused = OSError(errno.ECONNREFUSED, message or "Connection failed")
        return aiohttp.ClientConnectorError(self._request.connection_key, refused)

    async def _complete(self, head: bytes, content: bytes) -> tuple[Any, Any]:
        message, body = await self._arriving(head, None)
        body.feed_data(content)
        body.feed_eof()
        return message, body

    async def _arriving(
        self, head: bytes, chunks: AsyncIterator[bytes] | None, may_wait: bool = True
    ) -> tuple[Any, Any]:
        self.data_received(head)
        message, _ = await super().read()
        body = _Body(chunks, may_wait, self._params["read_bufsize"], self._params["timer"])
        self._on_release.append(body.released)
        return message, body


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

    def __init__(
        self, chunks: AsyncIterator[bytes] | None, may_wait: bool, limit: int, timer: Any
    ) -> None:
        super().__init__(_NO_FLOW_CONTROL, limit, timer=timer, loop=asyncio.get_running_loop())
        self._chunks, self._may_wait = chunks, may_wait
        self._fetching: asyncio.Task[None] | None = None

    async def _wait(self, func_name: str) -> None:
        if not self._may_wait:
            await self._fetch()
        else:
            # In a task, since an app may give up on one read and still go on reading.
            if self._fetching is None or self._fetching.done():
                self._fetching = asyncio.create_task(self._fetch())
            await super()._wait(func_name)
        if error := self.exception():
            raise error

    async def _fetch(self) -> None:
        assert self._chunks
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

    def released(self, error: BaseException | None) -> None:
        if self._fetching and streams.is_interruption(error):
            self._fetching.cancel()


_NO_FLOW_CONTROL = SimpleNamespace(
    connected=True,
    _reading_paused=False,
    pause_reading=lambda: None,
    resume_reading=lambda **_: None,
)
