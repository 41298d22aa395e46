"""The adapter for DSPy's own HTTP client. Releases before it send through LiteLLM and httpx."""

import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from http.client import responses
from importlib import import_module
from types import ModuleType
from typing import Any

from llmtape._adapters.http import closers
from llmtape._adapters.sdks.dspy import DspyPackage
from llmtape._adapters.shared import packages, sdk_call
from llmtape._adapters.shared.patch import Target, apply
from llmtape._adapters.shared.sdk_call import SdkCall
from llmtape._config.endpoints import OTHER, address_of
from llmtape._exchange import streams
from llmtape._exchange.exchange import Exchange
from llmtape._http.messages import Answer, SentRequest
from llmtape._routing import missing_keys, router

_TRANSPORTS, _SINCE = "dspy._vendor.lm15.transports", "3.5"
_USUAL_ERRORS = {
    "timeout": ("ReadTimeout", "read timed out"),
    "connection": ("ConnectError", "connection failed"),
    None: ("ReadError", "connection closed before the body was complete"),
}


def patch(module: ModuleType) -> None:
    release = DspyPackage("dspy", getattr(module, "__version__", "0"))

    def stream(wrapped: Any, transport: Any, args: Any, kwargs: Any) -> Any:
        request = args[0] if args else kwargs["request"]
        if call := _call_for(request, release):
            return _Request(call, transport, request).send(wrapped)
        with router.sending(request.url):
            return wrapped(request)

    async def stream_async(wrapped: Any, transport: Any, args: Any, kwargs: Any) -> Any:
        request = args[0] if args else kwargs["request"]
        if call := _call_for(request, release):
            return await _Request(call, transport, request).send_async(wrapped)
        with router.sending(request.url):
            return await wrapped(request)

    table = [
        Target(_TRANSPORTS, "StdlibTransport.stream", stream, _SINCE, vital=True),
        Target(_TRANSPORTS, "StdlibAsyncTransport._do_stream", stream_async, _SINCE, vital=True),
        Target(_TRANSPORTS, "StdlibTransport.close", closers.close, since=None),
        Target(_TRANSPORTS, "StdlibAsyncTransport.aclose", closers.close_async, since=None),
    ]
    apply(table, release)
    release.patch()


def _call_for(request: Any, release: DspyPackage) -> SdkCall | None:
    is_ours = router.is_watching() and not sdk_call.current.get()
    if is_ours and (route := router.route(request.method, request.url, OTHER)):
        return packages.call_for(route, release.label)
    missing_keys.refuse_placeholder([request.url, *(value for _, value in request.headers)])
    return None


class _Request:
    """One attempt that a tape has taken."""

    def __init__(self, call: SdkCall, transport: Any, request: Any) -> None:
        self._call, self._transport, self._request = call, transport, request
        self._library: Any = import_module(_TRANSPORTS)
        sent = SentRequest(
            call.provider,
            request.method,
            request.url,
            address_of(request.url).path or "/",
            _headers(request),
            request.body,
            request.read_timeout or getattr(transport, "_read_timeout", None),
            sdk_version=call.sdk_version,
        )
        self._exchange = call.attempt = Exchange(call.session, sent, call.attempt)

    def send(self, wrapped: Any) -> Any:
        exchange, kind = self._exchange, self._library.TransportResponse
        if (answer := exchange.answer()) is None:
            with self._sending():
                live = wrapped(self._request)
                if (head := Answer(live.status, _headers(live))).is_passed_on:
                    body = exchange.tee(self._live(head, iter(live), live.close))
                    return _streamed(_response(kind, head, iter(body), body.close), body)
                with live:
                    whole = replace(head, content=live.read())
            answer = exchange.save(whole) or whole
        self._check(answer)
        closed, chunks = threading.Event(), iter([answer.content])
        if answer.is_played:
            chunks = exchange.play(answer, self._network_error(answer), closed)
        return _response(kind, answer, chunks, closed.set)

    async def send_async(self, wrapped: Any) -> Any:
        async def whole_body(content: bytes) -> Any:
            yield content

        async def close() -> None:
            closed.set()

        exchange, kind = self._exchange, self._library.AsyncTransportResponse
        if (answer := await exchange.answer_async()) is None:
            with self._sending():
                live = await wrapped(self._request)
                if (head := Answer(live.status, _headers(live))).is_passed_on:
                    body = exchange.tee_async(self._live(head, aiter(live), live.aclose))
                    return _streamed(_response(kind, head, aiter(body), body.close), body)
                async with live:
                    whole = replace(head, content=await live.read())
            answer = exchange.save(whole) or whole
        self._check(answer)
        closed, chunks = threading.Event(), whole_body(answer.content)
        if answer.is_played:
            chunks = exchange.play_async(answer, self._network_error(answer), closed)
        return _response(kind, answer, chunks, close)

    def _live(self, head: Answer, chunks: Any, close: Any) -> streams.LiveResponse[Any, Any]:
        return streams.LiveResponse(
            head, chunks, close, self._transport, self._library.TransportError
        )

    @contextmanager
    def _sending(self) -> Iterator[None]:
        token = sdk_call.current.set(self._call)
        try:
            with router.sending(self._request.url):
                yield
        except self._library.TransportError as error:
            is_timeout = type(error).__name__.endswith("Timeout")
            instead = self._exchange.save(Answer.failed(error, is_timeout=is_timeout))
            if instead and instead.exception:
                raise instead.exception from None
            raise
        except BaseException:
            self._exchange.cancel()
            raise
        finally:
            sdk_call.current.reset(token)

    def _check(self, answer: Answer) -> None:
        """Raises what comes in place of a response."""
        if answer.exception is not None:
            if attempts := packages.attempts.get():
                attempts.error = answer.exception
            raise answer.exception
        if answer.failure:
            raise self._network_error(answer)

    def _network_error(self, answer: Answer) -> Any:
        """The one that was recorded. A cassette may name no other class."""
        name, message = answer.raised or ("", "")
        kind = vars(self._library).get(name)
        if not (isinstance(kind, type) and issubclass(kind, self._library.TransportError)):
            name, message = _USUAL_ERRORS[answer.failure]
        return getattr(self._library, name)(message)


def _headers(message: Any) -> dict[str, str]:
    return {name.lower(): value for name, value in message.headers}


def _response(kind: Any, head: Answer, chunks: Any, close: Callable[[], object]) -> Any:
    return kind(
        status=head.status,
        reason=responses.get(head.status, ""),
        headers=list(head.headers.items()),
        http_version="HTTP/1.1",
        chunks=chunks,
        release=lambda _: close(),
    )


def _streamed(response: Any, body: streams.Stream) -> Any:
    weakref.finalize(response, body.abandon).atexit = False
    return response
