"""The adapter for urllib3, and so for requests.

It stands in for one attempt of a pool. Retries and redirects stay urllib3's own work.
"""

import http.client
import io
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import partial
from types import ModuleType, SimpleNamespace
from typing import Any

from llmtape._adapters.http import http1
from llmtape._adapters.shared.patch import Target, apply, skipped_when
from llmtape._adapters.shared.sdk_call import Escape
from llmtape._exchange import streams
from llmtape._exchange.exchange import Exchange
from llmtape._http.messages import Answer, named
from llmtape._routing import router

_POOLS = "urllib3.connectionpool"
_PARAMETERS = ("method", "url", "body", "headers")
_BLOCK = 1 << 16


def patch(urllib3: ModuleType) -> None:
    library = http1.Library("urllib3", urllib3.__version__, "urllib3", "PoolManager.urlopen")
    table = [
        Target(
            _POOLS, "HTTPConnectionPool.urlopen", partial(_urlopen, urllib3, library), vital=True
        ),
        Target(_POOLS, "HTTPConnectionPool._make_request", _make_request, vital=True),
        Target(_POOLS, "HTTPSConnectionPool._prepare_proxy", _prepare_proxy),
        Target("urllib3.util.retry", "Retry.{sleep,sleep_for_retry}", _no_sleep, since=None),
    ]
    apply(table, library)
    if hasattr(urllib3, "AsyncPoolManager"):  # a fork under the same name, without http.client
        library.lacks("support for urllib3-future")


def _urlopen(
    urllib3: Any, library: http1.Library, wrapped: Any, pool: Any, args: Any, kwargs: Any
) -> Any:
    """A retry or a redirect calls this again, from within."""
    if not router.is_watching():
        return wrapped(*args, **kwargs)
    given = dict(zip(_PARAMETERS, args, strict=False)) | kwargs
    method, url, before = given["method"].upper(), _whole_url(pool, given["url"]), _attempt.get()
    attempt = None
    if route := library.route(method, url, given.get("headers")):
        sender = before.sender if before else http1.sender.get() or http1.Sender(library.label)
        content = _content(body := given.get("body"))
        attempt = _Attempt(urllib3, pool, route, sender, method, url, given["url"], content)
        if not isinstance(body, str | bytes | None):  # It may be readable only once.
            if len(args) > 2:
                args = (*args[:2], content, *args[3:])
            else:
                kwargs = kwargs | {"body": content}
    token = _attempt.set(attempt)
    try:
        if attempt:
            return wrapped(*args, **kwargs)
        with router.sending(url):
            return wrapped(*args, **kwargs)
    except Escape as escape:
        if not attempt:
            raise
        error = escape.error
    finally:
        _attempt.reset(token)
    raise error


def _prepare_proxy(wrapped: Any, pool: Any, args: Any, kwargs: Any) -> Any:
    """It opens a tunnel, which only a live request needs."""
    if (attempt := _attempt.get()) is None or attempt.pool is not pool:
        return wrapped(*args, **kwargs)
    attempt.open_tunnel = partial(wrapped, *args, **kwargs)
    return None


def _make_request(wrapped: Any, pool: Any, args: Any, kwargs: Any) -> Any:
    if (attempt := _attempt.get()) is None or attempt.pool is not pool:
        return wrapped(*args, **kwargs)
    token = _attempt.set(None)
    try:
        return attempt.make(partial(wrapped, *args), args[0], kwargs)
    finally:
        _attempt.reset(token)


@dataclass
class _Attempt:
    urllib3: Any
    pool: Any
    route: router.Route
    sender: http1.Sender
    method: str
    url: str
    target: str  # as the pool was given it
    content: bytes
    open_tunnel: Callable[[], None] | None = None

    @property
    def _is_old(self) -> bool:
        """In 1.x an attempt gives http.client's response, and the pool builds its own from that."""
        return bool(self.urllib3.__version__.startswith("1."))

    def make(self, send: Callable[..., Any], connection: Any, options: dict[str, Any]) -> Any:
        headers = [(_text(k), _text(v)) for k, v in (options.get("headers") or {}).items()]
        timeout = _seconds(options.get("timeout"))
        exchange = self.sender.exchange(
            self.route, self.method, self.url, headers, self.content, timeout
        )
        if (answer := exchange.answer()) is not None:
            return self._respond(exchange, answer, connection, options)
        try:
            return self._record(exchange, self._send(exchange, send, options), connection, options)
        except BaseException:
            exchange.cancel()
            raise

    def _send(self, exchange: Exchange, send: Callable[..., Any], options: dict[str, Any]) -> Any:
        errors = self.urllib3.exceptions
        try:
            with router.sending(self.url):
                if self.open_tunnel:
                    self.open_tunnel()
                if not self._is_old:
                    return send(**options | {"preload_content": False, "response_conn": None})
                unread = {"preload_content": False, "enforce_content_length": True}
                raw = send(**options)
                return self.urllib3.HTTPResponse.from_httplib(raw, pool=self.pool, **unread)
        except (errors.HTTPError, http.client.HTTPException, OSError) as error:
            is_timeout = isinstance(error, errors.TimeoutError | TimeoutError)
            is_timeout &= not isinstance(error, errors.NewConnectionError)
            failed = Answer.failed(error, is_timeout=is_timeout)
            if (instead := exchange.save(failed)) and instead.exception:
                raise Escape(instead.exception) from None
            raise

    def _record(
        self, exchange: Exchange, live: Any, connection: Any, options: dict[str, Any]
    ) -> Any:
        head, base = Answer(live.status, http1.joined(live.headers.items())), self._network_errors
        start = partial(http1.head_of, live.status, live.reason, live.headers.items())
        if head.is_passed_on:
            return self._streamed(exchange, live, head, options)
        chunks: list[bytes] = []
        try:
            for chunk in live.stream(_BLOCK, decode_content=True):
                chunks.append(chunk)
        except base as error:
            connection.close()
            cut = replace(head, content=b"".join(chunks), cut=True, raised=named(error))
            return self._respond(exchange, exchange.save(cut) or cut, connection, options)
        content = b"".join(chunks)
        if instead := exchange.save(replace(head, content=content)):
            return self._respond(exchange, instead, connection, options)
        return self._response(_Wire([start(len(content), "latin-1"), content]), options)

    def _streamed(
        self, exchange: Exchange, live: Any, head: Answer, options: dict[str, Any]
    ) -> Any:
        def close_live() -> None:
            live.close()
            live.release_conn()

        start = http1.head_of(live.status, live.reason, live.headers.items(), None, "latin-1")
        body = streams.LiveResponse(
            head, _as_they_arrive(live), close_live, None, self._network_errors
        )
        stream = exchange.tee(body)
        if self._is_old:  # The pool will close the connection next, so the rest can't wait.
            wire = _Wire(_chunked(start, stream), lambda: stream.finish(sys.exc_info()[1]))
            return self._response(wire, options)
        # The rest may be read after the app has closed its response, so that gets no connection.
        live._connection = options.get("response_conn")
        wire = _Wire(_chunked(start, stream), stream.close)
        return self._response(wire, options | {"response_conn": None})

    @property
    def _network_errors(self) -> Any:
        return self.urllib3.exceptions.HTTPError

    def _respond(
        self, exchange: Exchange, answer: Answer, connection: Any, options: dict[str, Any]
    ) -> Any:
        if answer.exception is not None:
            raise Escape(answer.exception)  # The pool would retry some kinds.
        if answer.failure:
            connection._has_connected_to_proxy = True  # or the pool blames the proxy
            raise self._network_error(answer, connection)
        start = partial(http1.head_of, answer.status, None, answer.headers.items())
        if answer.is_played:
            closed = threading.Event()
            events = exchange.play(answer, self._network_error(answer, connection), closed)
            wire = _Wire(_chunked(start(None, "latin-1"), events), closed.set)
        elif answer.framing.is_stream:
            wire = _Wire(_chunked(start(None, "latin-1"), answer.framing.split(answer.content)))
        else:
            wire = _Wire([start(len(answer.content), "latin-1"), answer.content])
        return self._response(wire, options)

    def _network_error(self, answer: Answer, connection: Any) -> Any:
        """Of the kind that was recorded, perhaps through another library."""
        errors = self.urllib3.exceptions
        name, message = answer.raised or ("", "")
        if answer.failure and name.startswith("Connect") and "Timeout" in name:
            return errors.ConnectTimeoutError(connection, message)
        if answer.failure == "timeout" or "Timeout" in name:
            return errors.ReadTimeoutError(self.pool, self.url, "Read timed out.")
        if "SSL" in name:
            return errors.SSLError(message)
        if not answer.failure:
            return errors.ProtocolError(message or "Response ended prematurely")
        if name.startswith(http1.HUNG_UP):
            return http.client.RemoteDisconnected(message)
        return errors.NewConnectionError(connection, message or "Connection failed")

    def _response(self, wire: "_Wire", options: dict[str, Any]) -> Any:
        socket: Any = SimpleNamespace(makefile=lambda _: io.BufferedReader(wire))
        raw = http.client.HTTPResponse(socket, method=self.method)
        raw.begin()
        if self._is_old:
            return raw
        return self.urllib3.HTTPResponse(
            body=raw,
            headers=self.urllib3.HTTPHeaderDict(raw.msg.items()),
            status=raw.status,
            version=raw.version,
            reason=raw.reason,
            original_response=raw,
            pool=self.pool,
            connection=options.get("response_conn"),
            retries=options.get("retries"),
            preload_content=options.get("preload_content", True),
            decode_content=options.get("decode_content", True),
            request_method=self.method,
            request_url=self.target,
        )


_attempt: ContextVar[_Attempt | None] = ContextVar("llmtape urllib3", default=None)
_no_sleep = skipped_when(lambda: bool((attempt := _attempt.get()) and attempt.sender.was_offline))


class _Wire(io.RawIOBase):
    """In the place of a socket. A read waits for one piece at most."""

    def __init__(self, pieces: Iterable[bytes], on_close: Callable[[], None] | None = None) -> None:
        self._pieces, self._on_close = filter(None, pieces), on_close
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        rest = self._rest or memoryview(next(self._pieces, b""))
        size = min(len(buffer), len(rest))
        buffer[:size], self._rest = rest[:size], rest[size:]
        return size

    def close(self) -> None:
        super().close()
        on_close, self._on_close = self._on_close, None
        if on_close:
            on_close()


def _chunked(head: bytes, chunks: Iterable[bytes]) -> Iterator[bytes]:
    yield head
    for chunk in filter(None, chunks):
        yield b"%x\r\n%b\r\n" % (len(chunk), chunk)
    yield b"0\r\n\r\n"


def _as_they_arrive(live: Any) -> Iterator[bytes]:
    if hasattr(live, "read1"):  # since 2.2
        return iter(lambda: live.read1(_BLOCK, decode_content=True) or b"", b"")
    chunks: Iterator[bytes] = live.stream(_BLOCK if live.chunked else 512, decode_content=True)
    return chunks


def _whole_url(pool: Any, target: str) -> str:
    """A proxy that opens no tunnel is given the whole of it."""
    if target.lower().startswith(("http://", "https://")):
        return target
    host = f"[{pool.host.strip('[]')}]" if ":" in pool.host else pool.host
    is_usual = pool.port in (None, 443 if pool.scheme == "https" else 80)
    port = "" if is_usual else f":{pool.port}"
    return f"{pool.scheme}://{host}{port}/{target.removeprefix('/')}"


def _content(body: Any) -> bytes:
    if hasattr(body, "read"):
        body = body.read()
    if body is None or isinstance(body, str):
        return (body or "").encode()
    try:
        return bytes(memoryview(body))
    except TypeError:
        return b"".join(map(_content, body))


def _seconds(timeout: Any) -> float | None:
    """`Timeout.read_timeout` fails until the pool has started its clock."""
    limits = (timeout, getattr(timeout, "_read", None), getattr(timeout, "total", None))
    return min((limit for limit in limits if isinstance(limit, int | float)), default=None)


def _text(value: object) -> str:
    return value.decode("latin-1") if isinstance(value, bytes) else str(value)
