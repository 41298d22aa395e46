"""The adapter for http.client, and so for urllib.request, xmlrpc and httplib2.

For a request that a tape takes, the connection gets a stand-in for its socket. http.client writes
the request to that, and parses the answer that it reads from it.
"""

import io
import socket
from collections.abc import Iterator
from contextlib import suppress
from contextvars import ContextVar
from functools import lru_cache, partial
from http import client  # `http.client` is not set yet, as its import loads this module.
from importlib import import_module
from types import ModuleType, SimpleNamespace
from typing import Any

from llmtape._adapters.http import http1
from llmtape._adapters.shared import other_mocks, sdk_call
from llmtape._adapters.shared.other_mocks import Place
from llmtape._adapters.shared.patch import PYTHON, Target, apply, wrap
from llmtape._adapters.shared.sdk_call import SdkCall
from llmtape._config.endpoints import address_of
from llmtape._errors import TapeUnsupportedError
from llmtape._exchange.responses import TapedResponse
from llmtape._exchange.streams import LiveResponse
from llmtape._http.messages import Answer
from llmtape._http.network_errors import NetworkErrors
from llmtape._routing import router
from llmtape._util.context import assigned

_BLOCK = 1 << 16
_COMPRESSIONS = ("gzip", "x-gzip", "deflate", "br", "zstd")
_MOCK_PLACES = [Place("http.client", "HTTPConnection", "request")]
_must_connect: ContextVar[bool] = ContextVar("llmtape connecting", default=False)


class ConnectTimeout(TimeoutError):
    """By this name a cassette tells it from a timeout in waiting for the answer."""


# Python can be built without ssl.
_TLS_ERROR = getattr(getattr(client, "ssl", None), "SSLError", ConnectionRefusedError)
# What a replay raises while the request is sent. urllib makes a URLError only of such errors.
_OF_CONNECTING = (ConnectTimeout, ConnectionRefusedError, socket.gaierror, _TLS_ERROR)
_ERRORS = NetworkErrors(
    (client.HTTPException, OSError),
    {
        "connect timeout": (ConnectTimeout, "timed out"),
        "connection": (ConnectionRefusedError, "Connection refused"),
        "gaierror": (socket.gaierror, ""),
        "tls": (_TLS_ERROR, ""),
        "timeout": (TimeoutError, "timed out"),
        "hung up": (client.RemoteDisconnected, ""),
        "ConnectionResetError": (ConnectionResetError, ""),
        "BadStatusLine": (client.BadStatusLine, ""),
        "cut": (lambda _: client.IncompleteRead(b""), ""),
    },
)


def patch(_: ModuleType) -> None:
    library = http1.Library("http.client", PYTHON.version, _MOCK_PLACES, "HTTPConnection.request")
    table = [
        Target(
            "http.client", "HTTPConnection.putrequest", partial(_putrequest, library), vital=True
        ),
        Target("http.client", "HTTPConnection.__init__", _init),
        Target("http.client", "HTTP{,S}Connection.connect", _connect, since=None),
    ]
    apply(table, library)


@lru_cache(maxsize=64)
def _adopt(kind: type) -> bool:
    """False for the connections of urllib3 and botocore, whose own adapters see each request."""
    if any(base.__module__.startswith("urllib3.") for base in kind.__mro__):
        return False
    wrap(kind, "connect", _connect)  # httplib2's, for one, never calls that of its base class.
    return True


def _init(wrapped: Any, connection: Any, args: Any, kwargs: Any) -> Any:
    _adopt(connection.__class__)
    return wrapped(*args, **kwargs)


def _connect(wrapped: Any, connection: Any, args: Any, kwargs: Any) -> Any:
    """One that comes before the request is put off, if the tape takes calls to that host."""
    if _must_connect.get() or not (router.is_watching() and _adopt(connection.__class__)):
        return wrapped(*args, **kwargs)
    if connection._HTTPConnection__state != "Idle":  # The router has seen the request.
        with router.using(connection.host.lower().rstrip(".")):
            return wrapped(*args, **kwargs)
    url = _url(connection, "/")
    is_ours = not (sdk_call.current.get() or other_mocks.will_answer(_MOCK_PLACES))
    if not (url and is_ours and router.would_take_host(url)):
        return wrapped(*args, **kwargs)
    _StandIn.put_on(connection)
    return None


def _putrequest(
    library: http1.Library, wrapped: Any, connection: Any, args: Any, kwargs: Any
) -> Any:
    call = url = None
    if router.is_watching() and _adopt(connection.__class__):
        given = dict(zip(("method", "url"), args, strict=False)) | kwargs
        method = str(given.get("method")).upper()
        if method != "CONNECT" and (url := _url(connection, str(given.get("url") or "/"))):
            # Our server answers from the same tape, script included.
            call = None if router.is_server(url) else library.call_for(method, url)
    result = wrapped(*args, **kwargs)
    if call and url:
        _StandIn.put_on(connection).begin(_Request(call, method, url))
    elif type(connection.sock) is _StandIn:
        connection.sock.step_aside()
    return result


def _url(connection: Any, target: str) -> str | None:
    """None if it is malformed, which is for http.client or the server to say."""
    scheme = "https" if connection.default_port == client.HTTPS_PORT else "http"
    host = connection._tunnel_host or connection.host
    url = http1.whole_url(scheme, host, connection._tunnel_port or connection.port, target)
    try:
        address_of(url)
    except ValueError:
        return None
    return url


class _Request:
    """The bytes that http.client has written so far."""

    def __init__(self, call: SdkCall, method: str, url: str) -> None:
        self.call, self.method, self.url = call, method, url
        self.written = bytearray()
        self.headers: dict[str, str] = {}
        self._body_start = 0

    def whole_body(self) -> bytes | None:
        """None while more is to come."""
        if not self._body_start:
            head, blank_line, _ = self.written.partition(b"\r\n\r\n")
            if not blank_line:
                return None
            lines = io.BytesIO(head.partition(b"\r\n")[2])
            self.headers = http1.joined(client.parse_headers(lines).items())
            self._body_start = len(head + blank_line)
        if "chunked" in self.headers.get("transfer-encoding", "").lower():
            return self._without_chunks() if self.written.endswith(b"\r\n\r\n") else None
        length = self.headers.get("content-length", "").strip()
        end = self._body_start + (int(length) if length.isdecimal() else 0)
        return bytes(self.written[self._body_start : end]) if len(self.written) >= end else None

    def _without_chunks(self) -> bytes | None:
        """http.client parses chunks only in a response."""
        head = http1.written_head(200, None, [], None, "ascii")
        file = io.BytesIO(head + self.written[self._body_start :])
        holder: Any = SimpleNamespace(makefile=lambda _: file)
        with client.HTTPResponse(holder) as response, suppress(client.IncompleteRead):
            response.begin()
            return response.read()
        return None


class _StandIn:
    """A connection's socket. A real one is opened only for a request that goes out."""

    def __init__(self, connection: Any) -> None:
        self._connection, self._real = connection, connection.sock
        timeout = self._real.gettimeout() if self._real else connection.timeout
        is_given = isinstance(timeout, int | float | None)
        self._timeout: float | None = timeout if is_given else socket.getdefaulttimeout()
        self._request: _Request | None = None
        self._outcome: TapedResponse | Exception | None = None  # until the app asks for it
        self._is_sending = False

    @classmethod
    def put_on(cls, connection: Any) -> "_StandIn":
        stand_in = connection.sock if isinstance(connection.sock, cls) else cls(connection)
        connection.sock = stand_in
        return stand_in

    def begin(self, request: _Request) -> None:
        self._request, self._outcome = request, None

    def step_aside(self) -> None:
        """For a request that no tape takes."""
        self._connection.sock = self._real
        if not (self._real or self._connection.auto_open):
            self._connection.connect()

    def sendall(self, data: bytes) -> None:
        if (request := self._request) is None:
            self._opened().sendall(data)
        elif self._outcome is None:  # A server would not take more for this request either.
            request.written += data
            if (body := request.whole_body()) is not None:
                self._outcome = self._respond_to(request, body)

    def makefile(self, *args: Any, **kwargs: Any) -> Any:
        if self._request is None:
            return self._opened().makefile(*args, **kwargs)
        outcome = self._outcome or client.ResponseNotReady("The request's body is not whole.")
        self._request = self._outcome = None
        close = (lambda: None) if isinstance(outcome, Exception) else outcome.close
        return io.BufferedReader(http1.Wire(_on_the_wire(outcome), close))

    def settimeout(self, seconds: float | None) -> None:
        self._timeout = seconds
        if self._real:
            self._real.settimeout(seconds)

    def gettimeout(self) -> float | None:
        return self._timeout

    def close(self) -> None:
        real, self._real = self._real, None
        if real:
            real.close()

    def __getattr__(self, name: str) -> Any:
        """Any other use needs the real socket, which the guard on sockets may refuse."""
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._opened(), name)

    def _opened(self) -> Any:
        if self._real is None:
            connection, before = self._connection, self._connection.sock
            connection.sock = None
            try:
                with assigned(_must_connect, True):
                    connection.connect()
            finally:
                self._real, connection.sock = connection.sock, before
            self.settimeout(self._timeout)
        return self._real

    def _respond_to(self, request: _Request, body: bytes) -> TapedResponse | Exception:
        """An error in connecting or sending is raised now. Any other waits for `getresponse`."""
        call = request.call
        sent = call.describe(request.method, request.url, request.headers, body, self._timeout)
        self._is_sending = False
        try:
            return call.respond_to(sent, partial(self._send, request), _ERRORS)
        except Exception as error:
            is_early = isinstance(error, _OF_CONNECTING) if call.was_offline else self._is_sending
            if is_early and error is not call.error:
                raise
            return error

    def _send(self, request: _Request) -> LiveResponse:
        live, self._is_sending = None, True
        try:
            with router.using(self._connection.host.lower().rstrip(".")):
                self._opened().sendall(request.written)
            self._is_sending = False
            live = client.HTTPResponse(self._real, method=request.method)
            live.begin()
            head = Answer(live.status, http1.joined(live.headers.items()), reason=live.reason)
            chunks = _body_of(live, head, request.call) if live.length != 0 else iter(())
        except BaseException as error:
            if live:
                live.close()
            self.close()
            if self._is_sending and isinstance(error, TimeoutError):
                raise ConnectTimeout(*error.args) from None
            raise

        def close() -> None:
            if not (response.is_passed_on or live.isclosed() or live.length == 0):
                self.close()  # The rest of the body would start the next answer.
            live.close()

        response = LiveResponse(head, chunks, close, original=live, is_read_first=live.length == 0)
        # A stream may be read after the next request. Its file keeps the socket open until then.
        if live.will_close or response.is_passed_on:
            self.close()
        return response


def _on_the_wire(outcome: TapedResponse | Exception) -> Iterator[bytes]:
    if isinstance(outcome, Exception):
        raise outcome
    with suppress(client.IncompleteRead):  # http.client notices a missing end by itself.
        yield from http1.written(outcome)


def _body_of(live: client.HTTPResponse, head: Answer, call: SdkCall) -> Iterator[bytes]:
    """Decompressed, as a cassette holds it. The app gets it so too, with no header to say else."""

    def as_they_arrive() -> Iterator[bytes]:
        yield from iter(partial(live.read1, _BLOCK), b"")
        if live.length:  # `read1` doesn't check that.
            raise client.IncompleteRead(b"", live.length)

    chunks = as_they_arrive()
    for name in reversed(head.headers.get("content-encoding", "").lower().split(",")):
        if name.strip() in _COMPRESSIONS:
            chunks = _decompressed(chunks, _decoder(name.strip(), call))
    return chunks


def _decoder(name: str, call: SdkCall) -> Any:
    decoders = import_module("urllib3.response")
    name = name.removeprefix("x-")
    if name not in decoders.HTTPResponse.CONTENT_DECODERS:
        message = (
            f"An answer in the encoding {name} can't be recorded. Take {name} out of the request's "
            f"Accept-Encoding, or install urllib3[{'brotli' if name == 'br' else name}]."
        )
        raise call.session.report(TapeUnsupportedError(message))
    return decoders._get_decoder(name)


def _decompressed(chunks: Iterator[bytes], decoder: Any) -> Iterator[bytes]:
    yield from filter(None, map(decoder.decompress, chunks))
    yield from filter(None, [decoder.flush()])
