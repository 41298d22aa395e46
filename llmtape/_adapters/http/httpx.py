"""The adapter for httpx and httpx2. It stands in for the transport that a client picks."""

import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache, partial
from types import ModuleType
from typing import Any

from llmtape._adapters.http import closers
from llmtape._adapters.shared import other_mocks, packages, releases, sdk_call
from llmtape._adapters.shared.other_mocks import Place
from llmtape._adapters.shared.patch import Package, Target, apply, wrap
from llmtape._adapters.shared.sdk_call import SdkCall
from llmtape._config.endpoints import SERVER_PATH, address_of
from llmtape._errors import LLMTapeError
from llmtape._exchange.responses import TapedResponse
from llmtape._exchange.sending import Escape
from llmtape._exchange.streams import LiveResponse
from llmtape._http.messages import Answer, SentRequest
from llmtape._http.network_errors import NetworkErrors, own_classes
from llmtape._providers.apis import identify
from llmtape._routing import missing_keys, router
from llmtape._tape import scope

_TAG = "llmtape"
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
        def send() -> LiveResponse:
            with _untagged(request):
                live = self._transport.handle_request(request)
            return LiveResponse(_head(live), live.iter_bytes(), live.close, self._client, live)

        if (call := self._call_for(request)) is None or _is_let_out(call, request):
            with self._left_alone(request):
                return self._transport.handle_request(request)
        request.read()
        return self._response(call.respond_to(_sent(call, request), send, _errors(self._library)))

    async def handle_async_request(self, request: Any) -> Any:
        async def pass_on() -> Any:
            if call and call.detour:
                return await call.detour.send(self._library, self._client, request)
            if call and call.single_use_connection:
                request.headers["connection"] = "close"
            return await self._transport.handle_async_request(request)

        async def send() -> LiveResponse:
            with _untagged(request):
                live = await pass_on()
            client = call.detour.session if call and call.detour else self._client
            return LiveResponse(_head(live), live.aiter_bytes(), live.aclose, client, live)

        if (call := self._call_for(request)) is None or _is_let_out(call, request):
            with self._left_alone(request):
                return await pass_on()
        await request.aread()
        taped = await call.respond_to_async(_sent(call, request), send, _errors(self._library))
        return self._response(taped)

    def _call_for(self, request: Any) -> SdkCall | None:
        """The call that a request belongs to, or None for traffic that is left alone."""
        call: SdkCall | None = sdk_call.current.get()
        if _TAG in request.extensions:
            call = request.extensions[_TAG]
        elif call is None or call.tagged_path != request.url.path:  # or an auth flow rebuilt it
            try:
                call = self._call_for_untagged(request, call)
            except LLMTapeError as error:
                if router.untaped_host.get():  # or the SDK would wrap it, and try again
                    raise Escape(error) from None
                raise
        if call is None:
            missing_keys.refuse_placeholder([str(request.url), *request.headers.values()])
        return call

    def _call_for_untagged(self, request: Any, during: SdkCall | None) -> SdkCall | None:
        sdk = releases.sender()
        package = packages.package_of(request.headers, sdk)
        if sdk is None or package:
            return None if during else self._routed_call(request, package)
        if (session := scope.taping()) is None:
            self._route(request, sdk.provider)  # which may refuse it
            return during
        if identify(request.method, request.url.path, sdk.provider) is None:
            sdk.refuse(address_of(str(request.url)))
            return None
        return during or SdkCall(session, sdk.provider, sdk.label, None)

    def _routed_call(self, request: Any, package: packages.HttpxPackage | None) -> SdkCall | None:
        route = self._route(request, package.provider if package else None)
        if package:
            return package.call_for(route)
        version = f"{self._library.__name__}=={self._library.__version__}"
        return SdkCall(route.session, route.provider, version, None) if route else None

    def _route(self, request: Any, package: str | None) -> router.Route | None:
        if self._is_in_process() or other_mocks.will_answer(_mock_places(self._library.__name__)):
            return None
        return router.route(request.method, str(request.url), package)

    def _is_in_process(self) -> bool:
        return any(_IN_PROCESS.search(kind.__name__) for kind in type(self._transport).__mro__)

    def _left_alone(self, request: Any) -> AbstractContextManager[None]:
        """An app in this process may pass the request on, and that one is still to be taped."""
        return nullcontext() if self._is_in_process() else router.sending(str(request.url))

    def _response(self, taped: TapedResponse) -> Any:
        library, head, live = self._library, taped.head, taped.original
        headers: Any
        if live is None:  # As bytes, since httpx takes only ASCII in text.
            headers = library.Headers([(name, value.encode()) for name, value in head.header_lines])
        elif (headers := live.headers.copy()).pop("content-encoding", None):
            headers.pop("content-length", None)
        if taped.length is not None:
            headers["content-length"] = str(taped.length)
        body = library.ByteStream(head.content) if taped.is_at_hand else _body_class(library)(taped)
        phrase = {} if head.reason is None else {"reason_phrase": head.reason.encode()}
        extensions = live.extensions if live else phrase
        return library.Response(head.status, headers=headers, stream=body, extensions=extensions)


@cache
def _mock_places(httpx: str) -> list[Place]:
    return [
        Place(httpx, "Client", "_transport_for_url"),
        Place(httpx, "HTTPTransport", "handle_request"),
        Place(httpx, "AsyncHTTPTransport", "handle_async_request"),
        Place(httpx.replace("httpx", "httpcore"), "ConnectionPool", "handle_request"),
    ]


@cache
def _errors(library: Any) -> NetworkErrors:
    cut = "peer closed connection without sending complete message body"
    table = own_classes(library, library.TransportError) | {
        "timeout": (library.ReadTimeout, "The read operation timed out"),
        "connection": (library.ConnectError, "Connection failed"),
        "cut": (library.RemoteProtocolError, cut),
    }
    return NetworkErrors((library.TransportError,), table)


@contextmanager
def _untagged(request: Any) -> Iterator[None]:
    """A transport may send the request on through a client of its own."""
    request.extensions[_TAG] = None
    try:
        yield
    finally:
        request.extensions[_TAG] = sdk_call.current.get()


def _is_let_out(call: SdkCall, request: Any) -> bool:
    """Whether `endpoints` or our server takes an SDK's call from its tape."""
    if not (call.session.settings.endpoints or SERVER_PATH in request.url.path):
        return False
    if not router.lets_out(call.session, call.provider, request.method, str(request.url)):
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


def _sent(call: SdkCall, request: Any) -> SentRequest:
    url, timeout = str(request.url), request.extensions.get("timeout", {}).get("read")
    return call.describe(request.method, url, _headers(request), request.content, timeout)


def _head(response: Any) -> Answer:
    return Answer(response.status_code, _headers(response), reason=response.reason_phrase)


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
        def __init__(self, taped: TapedResponse) -> None:
            self._taped, self.close, self.aclose = taped, taped.close, taped.aclose

        def __iter__(self) -> Any:
            return iter(self._taped)

        def __aiter__(self) -> Any:
            return aiter(self._taped)

    return Body
