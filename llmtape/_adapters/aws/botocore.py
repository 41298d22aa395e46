"""The adapter for the Bedrock clients of boto3 and botocore."""

import io
import threading
import weakref
from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from types import ModuleType
from types import SimpleNamespace as _Has
from typing import Any

from llmtape._adapters.aws import bedrock, credentials
from llmtape._adapters.http import closers
from llmtape._adapters.shared.patch import Target, apply
from llmtape._exchange import streams
from llmtape._exchange.exchange import Exchange
from llmtape._http.messages import Answer


def patch(package: ModuleType) -> None:
    release = bedrock.BotoPackage("botocore", package.__version__, "botocore")
    endpoint, session = "botocore.endpoint", "botocore.session"
    table = [
        Target(endpoint, "Endpoint._send_request", partial(_send_request, release), vital=True),
        Target(endpoint, "Endpoint._send", partial(_send, release), vital=True),
        Target(endpoint, "Endpoint._needs_retry", bedrock.no_retry, None),
        Target(endpoint, "first_non_none_response", bedrock.no_retry_delay, None),
        Target(endpoint, "Endpoint.close", closers.close, None),
        Target("botocore.retries.bucket", "TokenBucket.acquire", bedrock.no_rate_limit, None),
        Target("botocore.client", "BaseClient._make_api_call", _make_api_call, None),
        Target("botocore.signers", "RequestSigner.get_auth_instance", bedrock.sign_later),
        Target(session, "Session.create_client", credentials.create_client, None),
        Target(session, "Session.get_credentials", credentials.get_credentials, None),
    ]
    apply(table, release)


def _make_api_call(wrapped: Any, client: Any, args: Any, kwargs: Any) -> Any:
    with bedrock.keeping_arguments(client, args):
        return wrapped(*args, **kwargs)


def _send_request(
    release: bedrock.BotoPackage, wrapped: Any, endpoint: Any, args: Any, kwargs: Any
) -> Any:
    with release.calling(endpoint, *args, **kwargs):
        return wrapped(*args, **kwargs)


def _send(release: bedrock.BotoPackage, wrapped: Any, endpoint: Any, args: Any, kwargs: Any) -> Any:
    request = args[0] if args else kwargs["request"]
    if (call := bedrock.current.get()) is None:
        release.check_stray(endpoint, request)
        return wrapped(*args, **kwargs)
    exchange = call.exchange_for(request)
    if exchange is None or (answer := exchange.answer()) is None:
        with call.going_live(exchange):
            if call.signature:
                call.signature.put_on(request, call.signature.make_signer())
            with call.sending(exchange, request):
                live = wrapped(*args, **kwargs)
            if exchange is None:
                return live
            if bedrock.is_passed_on(head := bedrock.head_of(live)):
                return _streamed(exchange, endpoint, head, live)
            try:
                answer = bedrock.whole(head, live.content)
            except _errors().HTTPError as error:
                answer = bedrock.cut(head, error)
        answer = exchange.save(answer) or answer
    call.raise_if_failed(answer, request)
    return _response(request.url, answer, _played(exchange, answer, request.url))


def _streamed(exchange: Exchange, endpoint: Any, head: Answer, live: Any) -> Any:
    def close() -> None:
        live.raw.close()
        live.raw.release_conn()

    source = streams.LiveResponse(head, live.raw.stream(), close, endpoint, _errors().HTTPError)
    stream = exchange.tee(source)
    body = _Body(map(bedrock.ErrorWatch(stream).passed, stream), stream.close)
    weakref.finalize(body, stream.abandon).atexit = False
    return _response(live.url, head, body)


def _played(exchange: Exchange, answer: Answer, url: str) -> "_Body":
    closed = threading.Event()
    if not answer.is_played:
        return _Body(bedrock.pieces(answer), closed.set)
    if bedrock.timed_out(answer):
        dropped = _errors().ReadTimeoutError(None, url, "Read timed out.")
    else:
        dropped = _errors().ProtocolError("Response ended prematurely")
    return _Body(exchange.play(answer, dropped, closed), closed.set)


def _response(url: str, answer: Answer, body: "_Body") -> Any:
    kind = import_module("botocore.awsrequest").AWSResponse
    return kind(url, answer.status, bedrock.headers_for(answer), body)


def _errors() -> Any:
    return import_module("urllib3.exceptions")


class _Body(io.RawIOBase):
    """What botocore uses of urllib3's response."""

    # The way to the socket that `StreamingBody.set_socket_timeout` takes. Such a body is in memory.
    _fp = _Has(fp=_Has(raw=_Has(_sock=_Has(settimeout=lambda _: None))))

    def __init__(self, chunks: Iterator[bytes], close: Callable[[], None]) -> None:
        self._chunks, self._close = chunks, close
        self._rest, self._position = b"", 0

    def stream(self, *_: object, **__: object) -> Iterator[bytes]:
        while chunk := self._next():
            yield chunk

    def readable(self) -> bool:
        return True

    def read(self, amt: int | None = None) -> bytes:
        if amt is None or amt < 0:
            return b"".join(self.stream())
        data = self._next()
        while len(data) < amt and (more := self._next()):
            data += more
        self._rest = data[amt:]
        self._position -= len(self._rest)
        return data[:amt]

    def readinto(self, buffer: Any) -> int:
        data = self.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def tell(self) -> int:
        return self._position

    def close(self) -> None:
        super().close()
        self._close()

    def __del__(self) -> None:
        """`io` would close it, and so read the rest inside the garbage collector."""

    def _next(self) -> bytes:
        chunk, self._rest = self._rest or (b"" if self.closed else next(self._chunks, b"")), b""
        self._position += len(chunk)
        return chunk
