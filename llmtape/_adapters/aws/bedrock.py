"""What the adapters for botocore and aiobotocore share: one Bedrock call, with all its attempts.

A call begins in `Endpoint._send_request`, and each attempt meets the tape in `Endpoint._send`.
botocore's `Stubber`, moto and the app's own event handlers answer before that.
"""

import copy
import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from importlib import import_module
from typing import Any

from llmtape._adapters.shared import other_mocks, sdk_call
from llmtape._adapters.shared.patch import LenientPackage, skipped_when
from llmtape._config.endpoints import OTHER, address_of
from llmtape._exchange import streams
from llmtape._exchange.exchange import Exchange
from llmtape._http.messages import Answer, SentRequest, named
from llmtape._routing import missing_keys, router
from llmtape._tape import scope

# Those whose every call is a model call, by the start of their hosts, each with its provider.
SERVICES = {
    "bedrock-runtime": "bedrock",
    "bedrock-agent-runtime": "bedrock",
    "runtime.sagemaker": OTHER,
}
_NETWORK_ERRORS = (
    "ConnectionClosedError",
    "ConnectTimeoutError",
    "EndpointConnectionError",
    "ProxyConnectionError",
    "ReadTimeoutError",
    "SSLError",
)
_ERROR_FRAMES = (b":message-type\x07\x00\x09exception", b":message-type\x07\x00\x05error")
_PIECE = 16384  # bytes. botocore copies all that it has not parsed yet after each event.

current: ContextVar["BedrockCall | None"] = ContextVar("llmtape bedrock", default=None)


class BotoPackage(LenientPackage):
    """Of botocore or aiobotocore. A missing hook fails only the calls to Bedrock."""

    def __init__(self, name: str, version: str, stack: str) -> None:
        super().__init__(name, version)
        self.stack = stack  # which its live requests go into

    def _watches(self, endpoint: Any) -> bool:
        above = sdk_call.current.get()  # an SDK's call, which this client may be the back end of
        return (
            getattr(endpoint, "_endpoint_prefix", None) in SERVICES
            and router.is_watching()
            and not (above and above.is_sending)
            and not other_mocks.will_answer(self.stack)
        )

    @contextmanager
    def calling(self, endpoint: Any, *args: Any, **kwargs: Any) -> Iterator[None]:
        """Around any service's call, since one may be made in the middle of another."""
        token = current.set(self._begin(*args, **kwargs) if self._watches(endpoint) else None)
        try:
            yield
        finally:
            current.reset(token)

    def _begin(self, request_dict: dict[str, Any], operation_model: Any) -> "BedrockCall | None":
        method, url = request_dict["method"], request_dict["url"]
        if self.missing:
            self._refuse(method, url)
            return None
        if operation_model.has_event_stream_input:
            refuse_two_way(url)
            return None
        provider = SERVICES[operation_model.service_model.endpoint_prefix]
        return BedrockCall(provider, self.label, request_dict["context"])

    def check_stray(self, endpoint: Any, request: Any) -> None:
        """For an attempt that belongs to no call, as where the hook that begins one has moved."""
        has_moved = any(name.endswith("._send_request") for name in self.missing)
        if has_moved and self._watches(endpoint):
            self._refuse(request.method, request.url)

    def _refuse(self, method: str, url: str) -> None:
        if route := router.route(method, url, "bedrock"):
            raise route.session.report(self.refusal())


def refuse_two_way(url: str) -> None:
    stream = "A bidirectional Bedrock stream"
    router.refuse_without_adapter(stream, address_of(url), package="bedrock")


class BedrockCall:
    def __init__(self, provider: str, sdk_version: str, context: dict[str, Any]) -> None:
        self._provider, self._sdk_version = provider, sdk_version
        self._timeout = context.get("read_timeout") or context["client_config"].read_timeout
        self._sdk_call: sdk_call.SdkCall | None = None  # once a tape has taken an attempt
        self.signature: LateSigner | None = None  # of the attempt under way
        self.was_live = False  # the latest attempt
        self.is_over = False  # botocore must not try again

    def exchange_for(self, request: Any) -> Exchange | None:
        """None if the attempt goes out untaped."""
        self.was_live = False
        if (route := router.route(request.method, request.url, self._provider)) is None:
            return None
        call = self._sdk_call or sdk_call.SdkCall(
            route.session, route.provider, self._sdk_version, self
        )
        self._sdk_call = call
        sent = SentRequest(
            route.provider,
            request.method,
            request.url,
            address_of(request.url).path or "/",
            _lowered(request.headers),
            _content(request),
            self._timeout,
            call.kwargs,
            self._sdk_version,
        )
        call.attempt = Exchange(route.session, sent, call.attempt)
        return call.attempt

    @contextmanager
    def going_live(self, exchange: Exchange | None) -> Iterator[None]:
        """Around the signing and the sending. Looking up credentials may take calls of its own."""
        self.was_live = True
        # For the network guard, and so that no adapter tapes a sign-in.
        outer, own = sdk_call.current.set(self._sdk_call), current.set(None)
        try:
            yield
        except BaseException:
            if exchange:
                exchange.cancel()
            raise
        finally:
            sdk_call.current.reset(outer)
            current.reset(own)

    @contextmanager
    def sending(self, exchange: Exchange | None, request: Any) -> Iterator[None]:
        errors = import_module("botocore.exceptions")
        if exchange and exchange.recording:
            exchange.recording.signed(_lowered(request.headers))
        try:
            with router.sending(request.url):
                yield
        except (errors.HTTPClientError, errors.ConnectionError) as error:
            # botocore wraps whatever it does not know, such as the network guard's refusal.
            if exchange and type(error) is not errors.HTTPClientError:
                is_timeout = "Timeout" in type(error).__name__
                instead = exchange.save(Answer.failed(error, is_timeout=is_timeout))
                if instead and instead.exception:
                    self.raise_if_failed(instead, request)
            raise

    def raise_if_failed(self, answer: Answer, request: Any) -> None:
        """Raises what the app gets in place of a response, if anything."""
        is_scripted = bool(self._sdk_call and self._sdk_call.session.scripts)
        # Retries of a scripted error would use up the client's quota for later tests.
        is_final = is_scripted and answer.headers.get("x-should-retry") == "false"
        self.is_over = is_final or answer.exception is not None
        if answer.exception is not None:
            raise answer.exception
        if answer.failure or (answer.cut and not request.stream_output):
            raise _network_error(answer, request)


class LateSigner:
    """Stands in for botocore's signer, as only an attempt that goes live needs credentials."""

    def __init__(self, make_signer: Any) -> None:
        self.make_signer = make_signer

    def add_auth(self, request: Any) -> None:
        self._unsigned = copy.copy(request)
        self._unsigned.headers = copy.deepcopy(request.headers)

    def put_on(self, prepared: Any, signer: Any) -> None:
        """Handlers that ran after botocore would have signed keep the last word."""
        before, now = _lowered(self._unsigned.headers), _lowered(prepared.headers)
        signer.add_auth(self._unsigned)
        for name, value in self._unsigned.headers.items():
            if value != before.get(name.lower()) == now.get(name.lower()):
                prepared.headers[name] = value.encode()


def sign_later(wrapped: Any, signer: Any, args: Any, kwargs: Any) -> Any:
    """Wraps `get_auth_instance`, which is where botocore reads or refreshes the credentials."""
    call = current.get()
    if call is None or signer.signing_name not in ("bedrock", "sagemaker"):
        return wrapped(*args, **kwargs)
    call.signature = LateSigner(lambda: wrapped(*args, **kwargs))
    return _ready(call.signature) if inspect.iscoroutinefunction(wrapped) else call.signature


async def _ready(signature: LateSigner) -> LateSigner:
    return signature


def no_retry_delay(wrapped: Any, _: Any, args: Any, kwargs: Any) -> Any:
    """Wraps the function that picks a handler's reply. A number is the seconds to sleep."""
    reply, call = wrapped(*args, **kwargs), current.get()
    return 0 if call and not call.was_live and type(reply) in (int, float) else reply


no_retry = skipped_when(lambda: bool((call := current.get()) and call.is_over), False)
no_rate_limit = skipped_when(lambda: current.get() is not None and missing_keys.is_offline(), True)


@contextmanager
def keeping_arguments(client: Any, args: Any) -> Iterator[None]:
    """Around `_make_api_call`, for the call log."""
    session = scope.taping() if client.meta.service_model.endpoint_prefix in SERVICES else None
    method = sdk_call.MethodCall(session, *args) if session and len(args) == 2 else None
    token = sdk_call.method_call.set(method)
    try:
        yield
    finally:
        sdk_call.method_call.reset(token)


def head_of(response: Any) -> Answer:
    return Answer(response.status_code, _lowered(response.headers))


def is_passed_on(head: Answer) -> bool:
    """Streams reach the app as they arrive. The rest is read and saved first."""
    return head.status < 300 and head.framing.is_stream


def whole(head: Answer, content: bytes) -> Answer:
    """botocore itself checks a body's length, and only later."""
    is_short = len(content) < int(head.headers.get("content-length", 0))
    return Answer(head.status, head.headers, content, cut=is_short)


def cut(head: Answer, error: Exception) -> Answer:
    return Answer(head.status, head.headers, cut=True, raised=named(error))


def headers_for(answer: Answer) -> dict[str, str]:
    if answer.framing.is_stream or answer.cut:
        return answer.headers
    return answer.headers | {"content-length": str(len(answer.content))}


def pieces(answer: Answer) -> Iterator[bytes]:
    return (answer.content[at : at + _PIECE] for at in range(0, len(answer.content), _PIECE))


def timed_out(answer: Answer) -> bool:
    return answer.failure == "timeout" or "Timeout" in (answer.raised or ("",))[0]


class ErrorWatch:
    """botocore raises at an error frame, and neither reads on nor closes the response."""

    def __init__(self, stream: streams.Stream) -> None:
        self._stream, self._latest = stream, b""

    def passed(self, chunk: bytes) -> bytes:
        self._latest = self._latest[-32:] + chunk
        if any(header in self._latest for header in _ERROR_FRAMES):
            self._stream.abandon()
        return chunk


def _network_error(answer: Answer, request: Any) -> Exception:
    """The one that was recorded. A cassette may name no other class."""
    name, message = answer.raised or ("", "")
    if name not in _NETWORK_ERRORS:
        dropped = "ConnectionClosedError" if answer.cut else "EndpointConnectionError"
        name = "ReadTimeoutError" if timed_out(answer) else dropped
    kind = getattr(import_module("botocore.exceptions"), name)
    error: Exception = kind(endpoint_url=request.url, proxy_url="", error=message)
    if type(error).__name__ == (answer.raised or ("",))[0]:
        error.args = (message,)
    return error


def _lowered(headers: Any) -> dict[str, str]:
    return {
        name.lower(): value.decode(errors="replace") if type(value) is bytes else str(value)
        for name, value in headers.items()
    }


def _content(request: Any) -> bytes:
    body: Any = request.body or b""
    if hasattr(body, "read"):  # The signer has to read it too.
        start, content = body.tell(), body.read()
        body.seek(start)
        body = content
    return body.encode() if isinstance(body, str) else bytes(body)
