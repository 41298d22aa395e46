"""The adapter for httpx and httpx2. It stands in for the transport that a client picks."""

import re
import threading
import weakref
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import (
    AbstractContextManager,
    aclosing,
    closing,
    contextmanager,
    nullcontext,
)
from dataclasses import replace
from functools import cache, partial
from types import ModuleType
from typing import Any

from llmtape._adapters.http import closers
from llmtape._adapters.shared import other_mocks, packages, releases, sdk_call
from llmtape._adapters.shared.patch import Package, Target, apply, wrap
from llmtape._adapters.shared.sdk_call import SdkCall
from llmtape._config.endpoints import SERVER_PATH, address_of
from llmtape._errors import LLMTapeError
from llmtape._exchange import streams
from llmtape._exchange.exchange import Exchange
from llmtape._http.messages import Answer, SentRequest
from llmtape._providers.apis import identify
from llmtape._routing import missing_keys, router, untaped
from llmtape._tape import scope

_TAG = "llmtape"
_USUAL_ERRORS = {
    "timeout": ("ReadTimeout", "The read operation timed out"),
    "connection": ("ConnectError", "Connection failed"),
    None: ("RemoteProtocolError", "peer closed connection without sending complete message body"),
}
_IN_PROCESS = re.compile(r"(?:Mock|ASGI|WSGI|TestClient)Transport$")  # names of classes


def patch(library: ModuleType) -> None:
    module = f"{library.__name__}._client"
    pick = partial(_transport_for_url, library)
    table = [
        Target(module, "{,Async}Client._transport_for_url", pick, vital=True),
        Target(module, "Client.{close,__exit__}", closers.close),
        Target(module, "AsyncClient.{aclose,__aexit__}", closers.close_async),
    ]
    apply(table, Package(library.__name__, library.__version__))


def tag(request: Any, call: SdkCall) -> None:
    """Tag the request, not the moment: a token exchange during the call must not be stored."""
    request.extensions[_TAG], call.tagged_path = call, request.url.path


def tag_built(wrapped: Any, builder: Any, args: Any, kwargs: Any) -> Any:
    """Wraps a method of an SDK's client, or of its httpx client, that returns a request."""
    request, call = wrapped(*args, **kwargs), sdk_call.current.get()
    if call and (builder is call.client or builder in call.http_clients):
        tag(request, call)
    return request


def tag_all_built_by(clients: tuple[object, ...], call: SdkCall) -> None:
    call.http_clients = clients
    for client in filter(None, clients):
        wrap(type(client), "build_request", tag_built)  # only now, as it costs each call


def _transport_for_url(library: Any, wrapped: Any, client: Any, args: Any, kwargs: Any) -> Any:
    transport = wrapped(*args, **kwargs)
    if not (router.is_watching() or missing_keys.placeholder_given):
        return transport
    return _Transport(library, client, transport)


class _Transport:
    def __init__(self, library: Any, client: Any, transport: Any) -> None:
        self._library, self._client, self._transport = library, client, transport

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def handle_request(self, request: Any) -> Any:
        if (call := self._call_for(request)) is None or _is_let_out(call, request):
            with self._left_alone(request):
                return self._transport.handle_request(request)
        request.read()
        exchange = _exchange(call, request)
        if (answer := exchange.answer()) is None:
            with self._sending(call, exchange, request):
                live = self._transport.handle_request(request)
                if (head := Answer(live.status_code, _headers(live))).is_passed_on:
                    body = streams.LiveResponse(
                        head,
                        live.iter_bytes(),
                        live.close,
                        self._client,
                        self._library.TransportError,
                    )
                    return self._streamed(live, exchange.tee(body))
                with closing(live):
                    live.read()
            if (answer := exchange.save(replace(head, content=live.content))) is None:
                return self._whole(live)
        return self._respond(call, request, answer, exchange.play)

    async def handle_async_request(self, request: Any) -> Any:
        if (call := self._call_for(request)) is None or _is_let_out(call, request):
            with self._left_alone(request):
                return (await self._send_async(call, request))[0]
        await request.aread()
        exchange = _exchange(call, request)
        if (answer := await exchange.answer_async()) is None:
            with self._sending(call, exchange, request):
                live, owner = await self._send_async(call, request)
                if (head := Answer(live.status_code, _headers(live))).is_passed_on:
                    body = streams.LiveResponse(
                        head, live.aiter_bytes(), live.aclose, owner, self._library.TransportError
                    )
                    return self._streamed(live, exchange.tee_async(body))
                async with aclosing(live):
                    await live.aread()
            if (answer := exchange.save(replace(head, content=live.content))) is None:
                return self._whole(live)
        return self._respond(call, request, answer, exchange.play_async)

    async def _send_async(self, call: SdkCall | None, request: Any) -> tuple[Any, object]:
        """The live response, and the client whose closing would cut it."""
        if call and call.single_use_connection:
            request.headers["connection"] = "close"
        if call is None or call.detour is None:
            return await self._transport.handle_async_request(request), self._client
        library, defaults = self._library, self._client.headers
        # httpx's own headers would take the place of the session's.
        headers = {k: v for k, v in _headers(request).items() if v != defaults.get(k)}
        del headers["host"]
        url, timeout = request.url, request.extensions.get("timeout", {}).get("read")
        sent = SentRequest(
            "", request.method, str(url), url.path, headers, request.content, timeout
        )
        errors = library.ReadTimeout, library.ConnectError, library.RemoteProtocolError
        live = await call.detour.send(sent, *errors, library.TransportError)
        body = _body_class(library)(live.chunks, live.close)
        received = {k: v.encode(errors="surrogateescape") for k, v in live.head.headers.items()}
        return library.Response(live.head.status, headers=received, stream=body), live.client

    def _call_for(self, request: Any) -> SdkCall | None:
        """The call that a request belongs to, or None for traffic that is left alone."""
        call: SdkCall | None = sdk_call.current.get()
        if _TAG in request.extensions:
            call = request.extensions[_TAG]
        elif call is None or call.tagged_path != request.url.path:  # or an auth flow rebuilt it
            call = self._call_for_untagged(request, call)
        if call is None:
            missing_keys.refuse_placeholder([str(request.url), *request.headers.values()])
        return call

    def _call_for_untagged(self, request: Any, during: SdkCall | None) -> SdkCall | None:
        sdk = releases.sender()
        package = packages.package_of(request.headers, sdk)
        if sdk is None or package:
            return None if during else self._routed_call(request, package)
        address = address_of(str(request.url))
        if identify(request.method, request.url.path, sdk.provider) is None:
            sdk.refuse(address)
            return None
        untaped.check(address)
        session = scope.taping()
        return during or (SdkCall(session, sdk.provider, sdk.label, None) if session else None)

    def _routed_call(self, request: Any, package: packages.HttpxPackage | None) -> SdkCall | None:
        route = self._route(request, package.provider if package else None)
        if package:
            return package.call_for(route)
        version = f"{self._library.__name__}=={self._library.__version__}"
        return SdkCall(route.session, route.provider, version, None) if route else None

    def _route(self, request: Any, package: str | None) -> router.Route | None:
        if self._is_in_process() or other_mocks.will_answer(self._library.__name__):
            return None
        return router.route(request.method, str(request.url), package)

    def _is_in_process(self) -> bool:
        return any(_IN_PROCESS.search(kind.__name__) for kind in type(self._transport).__mro__)

    def _left_alone(self, request: Any) -> AbstractContextManager[None]:
        """An app in this process may pass the request on, and that one is still to be taped."""
        return nullcontext() if self._is_in_process() else router.sending(str(request.url))

    @contextmanager
    def _sending(self, call: SdkCall, exchange: Exchange, request: Any) -> Iterator[None]:
        request.extensions[_TAG] = None  # A transport may send it through a client of its own.
        token, instead = sdk_call.current.set(call), None
        call.is_sending = True
        try:
            with router.sending(str(request.url)):
                yield
        except self._library.TransportError as error:
            is_timeout = isinstance(error, self._library.TimeoutException)
            instead = exchange.save(Answer.failed(error, is_timeout=is_timeout))
            raise
        except BaseException:
            exchange.cancel()
            raise
        finally:
            sdk_call.current.reset(token)
            request.extensions[_TAG], call.is_sending = call, False
            if instead and instead.exception:
                raise call.escaping(instead.exception)

    def _respond(
        self, call: SdkCall, request: Any, answer: Answer, play: Callable[..., Any]
    ) -> Any:
        if answer.exception is not None:
            raise call.escaping(answer.exception)
        if answer.failure:
            raise self._network_error(answer, request)
        # As bytes, since httpx takes only ASCII in text.
        headers = {name: value.encode() for name, value in answer.headers.items()}
        if answer.is_played:
            body = self._played(partial(play, answer, self._network_error(answer, request)))
            return self._library.Response(answer.status, headers=headers, stream=body)
        if not answer.framing.is_stream:
            headers["content-length"] = b"%d" % len(answer.content)
        body = self._library.ByteStream(answer.content)
        return self._library.Response(answer.status, headers=headers, stream=body)

    def _played(self, play: Callable[[threading.Event], Any]) -> Any:
        async def close_async() -> None:
            closed.set()

        closed = threading.Event()
        chunks = play(closed)
        close = close_async if isinstance(chunks, AsyncIterator) else closed.set
        return _body_class(self._library)(chunks, close)

    def _network_error(self, answer: Answer, request: Any) -> Any:
        """The one that was recorded. A cassette may name no other class."""
        name, message = answer.raised or ("", "")
        kind = getattr(self._library, name, None) if name in self._library.__all__ else None
        if not (isinstance(kind, type) and issubclass(kind, self._library.TransportError)):
            name, message = _USUAL_ERRORS[answer.failure]
        return getattr(self._library, name)(message, request=request)

    def _whole(self, live: Any) -> Any:
        response = self._decompressed(live, self._library.ByteStream(live.content))
        response.headers["content-length"] = str(len(live.content))
        return response

    def _streamed(self, live: Any, stream: Any) -> Any:
        response = self._decompressed(live, _body_class(self._library)(stream, stream.close))
        weakref.finalize(response, stream.abandon).atexit = False
        return response

    def _decompressed(self, live: Any, body: object) -> Any:
        headers = live.headers.copy()
        if headers.pop("content-encoding", None):
            headers.pop("content-length", None)
        return self._library.Response(
            live.status_code, headers=headers, stream=body, extensions=live.extensions
        )


def _is_let_out(call: SdkCall, request: Any) -> bool:
    """Whether `endpoints` or our server takes an SDK's call from its tape."""
    if not (call.session.settings.endpoints or SERVER_PATH in request.url.path):
        return False
    if not router.lets_out(call.session, str(request.url)):
        return False
    call.tagged_path = None
    if router.is_server(str(request.url)):  # It needs no key, or says so itself.
        return True
    try:
        if call.lacks_key:
            raise missing_keys.missing_key()
        missing_keys.refuse_placeholder([str(request.url), *request.headers.values()])
    except LLMTapeError as error:
        raise call.escaping(error) from None
    return True


def _exchange(call: SdkCall, request: Any) -> Exchange:
    sent = SentRequest(
        call.provider,
        request.method,
        str(request.url),
        request.url.path,
        _headers(request) | call.counted_headers,
        request.content,
        request.extensions.get("timeout", {}).get("read"),
        call.kwargs,
        call.sdk_version,
        call.lacks_key,
    )
    call.tagged_path, call.attempt = None, Exchange(call.session, sent, call.attempt)
    return call.attempt


def _headers(message: Any) -> dict[str, str]:
    # Several times faster than `items`, which joins repeated names and guesses an encoding.
    raw = message.headers.raw
    try:
        headers = {name.decode().lower(): value.decode() for name, value in raw}
    except UnicodeDecodeError:
        headers = {}
    return headers if len(headers) == len(raw) else dict(message.headers.items())


@cache
def _body_class(library: Any) -> Any:
    """httpx and httpx2 each insist on their own base classes."""

    class Body(library.SyncByteStream, library.AsyncByteStream):  # type: ignore[misc]
        def __init__(self, stream: Any, close: Any) -> None:
            self._stream, self.close, self.aclose = stream, close, close

        def __iter__(self) -> Any:
            return iter(self._stream)

        def __aiter__(self) -> Any:
            return aiter(self._stream)

    return Body
