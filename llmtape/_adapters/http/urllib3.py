"""The adapter for urllib3, and so for requests.

It stands in for one attempt of a pool. Retries and redirects stay urllib3's own work.
"""

import http.client
import io
import sys
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from types import ModuleType, SimpleNamespace
from typing import Any

from llmtape._adapters.http import http1
from llmtape._adapters.shared.other_mocks import RECORDERS, Place
from llmtape._adapters.shared.patch import Target, apply, skipped_when
from llmtape._adapters.shared.retries import RetryLoop
from llmtape._adapters.shared.sdk_call import SdkCall
from llmtape._exchange.responses import PassedOn
from llmtape._exchange.sending import Escape
from llmtape._exchange.streams import LiveResponse
from llmtape._http.messages import Answer
from llmtape._http.network_errors import NetworkErrors, Row
from llmtape._routing import router
from llmtape._util.context import assigned

_POOLS = "urllib3.connectionpool"
_PARAMETERS = ("method", "url", "body", "headers")
_BLOCK = 1 << 16
_MOCK_PLACES = [
    Place("urllib3", "HTTPConnectionPool", "urlopen"),
    Place("urllib3", "HTTPConnectionPool", "ConnectionCls"),
    Place("requests", "Session", "send", RECORDERS),
]


def patch(urllib3: ModuleType) -> None:
    library = http1.Library("urllib3", urllib3.__version__, _MOCK_PLACES, "PoolManager.urlopen")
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
    method, before = given["method"].upper(), _attempt.get()
    url = http1.whole_url(pool.scheme, pool.host, pool.port, given["url"])
    attempt, loop = None, before.loop if before else RetryLoop()
    if call := library.call_for(method, url, given.get("headers"), loop):
        content = _content(body := given.get("body"))
        attempt = _Attempt(urllib3, pool, loop, call, method, url, given["url"], content)
        if not isinstance(body, str | bytes | None):  # It may be readable only once.
            if len(args) > 2:
                args = (*args[:2], content, *args[3:])
            else:
                kwargs = kwargs | {"body": content}
    try:
        with assigned(_attempt, attempt), nullcontext() if attempt else router.sending(url):
            return wrapped(*args, **kwargs)
    except Escape as escape:
        if not attempt:
            raise
        error = escape.error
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
    with assigned(_attempt, None):
        return attempt.make(partial(wrapped, *args), args[0], kwargs)


@dataclass
class _Attempt:
    urllib3: Any
    pool: Any
    loop: RetryLoop
    call: SdkCall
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
        headers = http1.joined((options.get("headers") or {}).items())
        timeout, errors = _seconds(options.get("timeout")), self._errors(connection)
        sent = self.call.describe(self.method, self.url, headers, self.content, timeout)
        try:
            taped = self.call.respond_to(sent, partial(self._send, send, options), errors)
        except BaseException as error:
            if error is self.call.error:
                raise Escape(error) from None  # The pool would retry some kinds.
            if self.call.was_offline:
                connection._has_connected_to_proxy = True  # or the pool blames the proxy
            raise
        if taped.head.cut:
            connection.close()
        close = taped.close
        if isinstance(taped, PassedOn) and self._is_old:
            # The pool will close the connection next, so the rest can't wait.
            close = lambda: taped.stream.finish(sys.exc_info()[1])  # noqa: E731
        elif isinstance(taped, PassedOn):
            # The rest may be read after the app closes its response, so that gets no connection.
            taped.original._connection = options.get("response_conn")
            options = options | {"response_conn": None}
        return self._response(http1.Wire(http1.written(taped), close), options)

    def _send(self, send: Callable[..., Any], options: dict[str, Any]) -> LiveResponse:
        def close() -> None:
            live.close()
            live.release_conn()

        if self.open_tunnel:
            self.open_tunnel()
        if self._is_old:
            unread = {"preload_content": False, "enforce_content_length": True}
            live = self.urllib3.HTTPResponse.from_httplib(send(**options), pool=self.pool, **unread)
        else:
            live = send(**options | {"preload_content": False, "response_conn": None})
        head = Answer(live.status, http1.joined(live.headers.items()), reason=live.reason)
        return LiveResponse(head, as_they_arrive(live), close, original=live)

    def _errors(self, connection: Any) -> NetworkErrors:
        errors = self.urllib3.exceptions
        timed_out = partial(errors.ReadTimeoutError, self.pool, self.url)
        table: dict[str, Row] = {
            "connect timeout": (partial(errors.ConnectTimeoutError, connection), ""),
            "timeout": (lambda _: timed_out("Read timed out."), ""),
            "tls": (errors.SSLError, ""),
            "hung up": (http.client.RemoteDisconnected, ""),
            "connection": (partial(errors.NewConnectionError, connection), "Connection failed"),
            "cut": (errors.ProtocolError, "Response ended prematurely"),
        }
        return NetworkErrors((errors.HTTPError, http.client.HTTPException, OSError), table)

    def _response(self, wire: http1.Wire, options: dict[str, Any]) -> Any:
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
_no_sleep = skipped_when(lambda: bool((attempt := _attempt.get()) and attempt.call.was_offline))


def as_they_arrive(live: Any) -> Iterator[bytes]:
    if hasattr(live, "read1"):  # since 2.2
        return iter(lambda: live.read1(_BLOCK, decode_content=True) or b"", b"")
    chunks: Iterator[bytes] = live.stream(_BLOCK if live.chunked else 512, decode_content=True)
    return chunks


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
