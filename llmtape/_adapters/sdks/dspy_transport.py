"""The adapter for DSPy's own HTTP client. Releases before it send through LiteLLM and httpx."""

from collections.abc import Callable
from functools import partial
from http.client import responses
from importlib import import_module
from types import ModuleType
from typing import Any

from llmtape._adapters.http import closers
from llmtape._adapters.http.http1 import joined
from llmtape._adapters.sdks.dspy import DspyPackage
from llmtape._adapters.shared import retries, sdk_call
from llmtape._adapters.shared.patch import Target, apply
from llmtape._adapters.shared.sdk_call import SdkCall
from llmtape._config.endpoints import OTHER
from llmtape._exchange.streams import LiveResponse
from llmtape._http.messages import Answer, SentRequest
from llmtape._http.network_errors import NetworkErrors, own_classes
from llmtape._routing import missing_keys, router

_TRANSPORTS, _SINCE = "dspy._vendor.lm15.transports", "3.5"


def patch(module: ModuleType) -> None:
    release = DspyPackage("dspy", getattr(module, "__version__", "0"))
    stream, stream_async = partial(_stream, release), partial(_stream_async, release)
    table = [
        Target(_TRANSPORTS, "StdlibTransport.stream", stream, _SINCE, vital=True),
        Target(_TRANSPORTS, "StdlibAsyncTransport._do_stream", stream_async, _SINCE, vital=True),
        Target(_TRANSPORTS, "StdlibTransport.close", closers.close, since=None),
        Target(_TRANSPORTS, "StdlibAsyncTransport.aclose", closers.close_async, since=None),
    ]
    apply(table, release)
    release.patch()


def _stream(release: DspyPackage, wrapped: Any, transport: Any, args: Any, kwargs: Any) -> Any:
    def send() -> LiveResponse:
        live = wrapped(request)
        head = Answer(live.status, joined(live.headers), reason=live.reason)
        return LiveResponse(head, iter(live), live.close, transport)

    request = args[0] if args else kwargs["request"]
    if (call := _call_for(request, release)) is None:
        with router.sending(request.url):
            return wrapped(request)
    taped = call.respond_to(_sent(call, transport, request), send, _errors())
    return _response("TransportResponse", taped.head, iter(taped), lambda _: taped.close())


async def _stream_async(
    release: DspyPackage, wrapped: Any, transport: Any, args: Any, kwargs: Any
) -> Any:
    async def send() -> LiveResponse:
        live = await wrapped(request)
        head = Answer(live.status, joined(live.headers), reason=live.reason)
        return LiveResponse(head, aiter(live), live.aclose, transport)

    request = args[0] if args else kwargs["request"]
    if (call := _call_for(request, release)) is None:
        with router.sending(request.url):
            return await wrapped(request)
    taped = await call.respond_to_async(_sent(call, transport, request), send, _errors())
    return _response("AsyncTransportResponse", taped.head, aiter(taped), lambda _: taped.aclose())


def _call_for(request: Any, release: DspyPackage) -> SdkCall | None:
    is_ours = router.is_watching() and not sdk_call.current.get()
    if is_ours and (route := router.route(request.method, request.url, OTHER)):
        return retries.current_loop().call_for(route, release.label)
    missing_keys.refuse_placeholder([request.url, *(value for _, value in request.headers)])
    return None


def _sent(call: SdkCall, transport: Any, request: Any) -> SentRequest:
    timeout = request.read_timeout or getattr(transport, "_read_timeout", None)
    headers = joined(request.headers)
    return call.describe(request.method, request.url, headers, request.body, timeout)


def _response(kind: str, head: Answer, chunks: object, release: Callable[[bool], object]) -> Any:
    return getattr(import_module(_TRANSPORTS), kind)(
        status=head.status,
        reason=responses.get(head.status, "") if head.reason is None else head.reason,
        headers=list(head.headers.items()),
        http_version="HTTP/1.1",
        chunks=chunks,
        release=release,
    )


def _errors() -> NetworkErrors:
    library = import_module(_TRANSPORTS)
    table = own_classes(library, library.TransportError) | {
        "timeout": (library.ReadTimeout, "read timed out"),
        "connection": (library.ConnectError, "connection failed"),
        "cut": (library.ReadError, "connection closed before the body was complete"),
    }
    return NetworkErrors((library.TransportError,), table)
