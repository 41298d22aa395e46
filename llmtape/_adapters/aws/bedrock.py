"""What the adapters for botocore and aiobotocore share: one call, with all its attempts.

It goes to Bedrock, or to another of AWS's services that a tape takes for the app's own.
A call begins in `Endpoint._send_request`, and each attempt meets the tape in `Endpoint._send`.
botocore's `Stubber`, moto and the app's own event handlers answer before that.
"""

import copy
import inspect
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from functools import partial
from importlib import import_module
from typing import Any

from llmtape._adapters.http.http1 import joined
from llmtape._adapters.sdks.signing_in import note_aws_keys
from llmtape._adapters.shared import other_mocks, sdk_call
from llmtape._adapters.shared.patch import LenientPackage, skipped_when
from llmtape._adapters.shared.retries import RetryLoop
from llmtape._config.endpoints import OTHER, address_of
from llmtape._exchange.responses import PassedOn, TapedResponse
from llmtape._exchange.sending import Escape
from llmtape._http.messages import Answer, SentRequest
from llmtape._http.network_errors import NetworkErrors, Row
from llmtape._routing import missing_keys, router
from llmtape._tape import scope
from llmtape._util.context import assigned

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
PIECE = 16384  # bytes. botocore copies all that it has not parsed yet after each event.

current: ContextVar["BedrockCall | None"] = ContextVar("llmtape bedrock", default=None)


class BotoPackage(LenientPackage):
    """Of botocore or aiobotocore. A missing hook fails only the calls to Bedrock."""

    def __init__(self, name: str, version: str, mock_places: list[other_mocks.Place]) -> None:
        super().__init__(name, version)
        self._mock_places = mock_places

    def _watches(self, endpoint: Any) -> bool:
        above = sdk_call.current.get()  # an SDK's call, which this client may be the back end of
        return (
            (getattr(endpoint, "_endpoint_prefix", None) in SERVICES or may_be_service())
            and router.is_watching()
            and not (above and above.is_sending)
            and not other_mocks.will_answer(self._mock_places)
        )

    def calling(self, endpoint: Any, *args: Any, **kwargs: Any) -> AbstractContextManager[None]:
        """Around any service's call, since one may be made in the middle of another."""
        return assigned(current, self._begin(*args, **kwargs) if self._watches(endpoint) else None)

    def _begin(self, request_dict: dict[str, Any], operation_model: Any) -> "BedrockCall | None":
        method, url = request_dict["method"], request_dict["url"]
        model = operation_model.service_model
        provider = SERVICES.get(model.endpoint_prefix)
        if not (provider or router.is_for_service(method, url)):
            return None
        if self.missing:
            self._refuse(method, url)
            return None
        if operation_model.has_event_stream_input:
            refuse_two_way(url)
            return None
        return BedrockCall(provider, self.label, request_dict["context"], model.signing_name)

    def check_stray(self, endpoint: Any, request: Any) -> None:
        """For an attempt that belongs to no call, as where the hook that begins one has moved."""
        has_moved = any(name.endswith("._send_request") for name in self.missing)
        if has_moved and endpoint._endpoint_prefix in SERVICES and self._watches(endpoint):
            self._refuse(request.method, request.url)

    def _refuse(self, method: str, url: str) -> None:
        if route := router.route(method, url, "bedrock"):
            raise route.session.report(self.refusal())


def may_be_service() -> bool:
    session = scope.active()
    return bool(session and (session.settings.services or session.overrides))


def refuse_two_way(url: str) -> None:
    stream = "A bidirectional Bedrock stream"
    router.refuse_without_adapter(stream, address_of(url), package="bedrock")


class BedrockCall(RetryLoop):
    def __init__(
        self, provider: str | None, sdk_version: str, context: dict[str, Any], signing_name: str
    ) -> None:
        self.signing_name = signing_name
        self._provider, self._sdk_version = provider, sdk_version
        self._timeout = context.get("read_timeout") or context["client_config"].read_timeout
        self.signature: LateSigner | None = None  # of the attempt under way

    @property
    def is_over(self) -> bool:
        """Retries of a scripted error would use up the client's quota for later tests."""
        attempt = self.call and self.call.attempt
        return bool(self.call and attempt and (self.call.error or attempt.is_retry_futile))

    def taken(self, request: Any) -> tuple[sdk_call.SdkCall, SentRequest] | None:
        """None if the attempt goes out untaped."""
        route = router.route(request.method, request.url, self._provider)
        if (call := self.call_for(route, self._sdk_version, self)) is None:
            return None
        headers, content = joined(request.headers.items()), _content(request)
        sent = call.describe(request.method, request.url, headers, content, self._timeout)
        sent.signer = self.signature.identity if self.signature else ""
        return call, sent

    @contextmanager
    def signing(self, request: Any) -> Iterator[None]:
        """Looking up credentials may take calls of its own, whose failure is not Bedrock's."""
        try:
            with assigned(current, None):
                yield
        except Exception as error:
            if self.call:
                raise Escape(error) from None
            raise
        if self.call and self.call.attempt and self.call.attempt.recording:
            self.call.attempt.recording.signed(joined(request.headers.items()))


class LateSigner:
    """Stands in for botocore's signer, as only an attempt that goes live needs credentials."""

    def __init__(self, make_signer: Any, credentials: Any) -> None:
        self.make_signer = make_signer
        held = getattr(credentials, "__dict__", {})  # Its properties would look them up.
        self.identity = repr([held.get(name) for name in ("access_key", "_access_key", "profile")])

    def add_auth(self, request: Any) -> None:
        self._unsigned = copy.copy(request)
        self._unsigned.headers = copy.deepcopy(request.headers)

    def put_on(self, prepared: Any, signer: Any) -> None:
        """Handlers that ran after botocore would have signed keep the last word."""
        before, now = joined(self._unsigned.headers.items()), joined(prepared.headers.items())
        signer.add_auth(self._unsigned)
        for name, value in self._unsigned.headers.items():
            if value != before.get(name.lower()) == now.get(name.lower()):
                prepared.headers[name] = value.encode()


def sign_later(wrapped: Any, signer: Any, args: Any, kwargs: Any) -> Any:
    """Wraps `get_auth_instance`, which is where botocore reads or refreshes the credentials."""
    call = current.get()
    if call is None or signer.signing_name != call.signing_name:
        return wrapped(*args, **kwargs)
    call.signature = LateSigner(lambda: wrapped(*args, **kwargs), signer._credentials)
    return _ready(call.signature) if inspect.iscoroutinefunction(wrapped) else call.signature


async def _ready(signature: LateSigner) -> LateSigner:
    return signature


def no_retry_delay(wrapped: Any, _: Any, args: Any, kwargs: Any) -> Any:
    """Wraps the function that picks a handler's reply. A number is the seconds to sleep."""
    reply, call = wrapped(*args, **kwargs), current.get()
    return 0 if call and call.was_offline and type(reply) in (int, float) else reply


no_retry = skipped_when(lambda: bool((call := current.get()) and call.is_over), False)
no_rate_limit = skipped_when(lambda: current.get() is not None and missing_keys.is_offline(), True)


def keeping_arguments(client: Any, *args: Any, **_: Any) -> AbstractContextManager[None]:
    """Around `_make_api_call`, for the call log. The client's keys may be in those arguments."""
    note_aws_keys(getattr(getattr(client._request_signer, "_credentials", None), "__dict__", {}))
    session = scope.taping() if client.meta.service_model.endpoint_prefix in SERVICES else None
    method = sdk_call.MethodCall(session, *args) if session and len(args) == 2 else None
    return assigned(sdk_call.method_call, method)


def head_of(response: Any) -> Answer:
    return Answer(response.status_code, joined(response.headers.items()))


def headers_for(taped: TapedResponse) -> dict[str, str]:
    length = {} if taped.length is None else {"content-length": str(taped.length)}
    return taped.head.headers | length


def network_errors(
    request: Any, of_body: type[Exception], table_for_body: dict[str, Row]
) -> NetworkErrors:
    """A body that the app reads itself fails with the errors of the library beneath botocore."""

    def build(name: str, message: str) -> Any:
        error = getattr(exceptions, name)(endpoint_url=request.url, proxy_url="", error=message)
        error.args = (message,) if message else error.args
        return error

    exceptions = import_module("botocore.exceptions")
    table: dict[str, Row] = {name: (partial(build, name), "") for name in _NETWORK_ERRORS}
    table["timeout"], table["cut"] = table["ReadTimeoutError"], table["ConnectionClosedError"]
    table["connection"] = table["EndpointConnectionError"]
    # Not `HTTPClientError` itself, in which botocore wraps the network guard's refusal.
    caught = [getattr(exceptions, name) for name in (*_NETWORK_ERRORS, "ResponseStreamingError")]
    return NetworkErrors(
        (*caught, of_body), table, table_for_body if request.stream_output else None
    )


class ErrorWatch:
    """botocore raises at an error frame, and neither reads on nor closes the response."""

    def __init__(self, taped: TapedResponse) -> None:
        self._taped, self._latest = taped, b""

    def passed(self, chunk: bytes) -> bytes:
        if isinstance(self._taped, PassedOn):
            self._latest = self._latest[-32:] + chunk
            if any(header in self._latest for header in _ERROR_FRAMES):
                self._taped.stream.abandon()
        return chunk


def _content(request: Any) -> bytes:
    body: Any = request.body or b""
    if type(body).__name__.endswith("AwsChunkedWrapper"):  # S3's, which can't be rewound half-way
        body = body._raw
    if hasattr(body, "read"):  # The signer has to read it too.
        start, content = body.tell(), body.read()
        body.seek(start)
        body = content
    return body.encode() if isinstance(body, str) else bytes(body)
