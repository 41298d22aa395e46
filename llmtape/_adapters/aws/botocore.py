"""The adapter for the Bedrock clients of boto3 and botocore."""

import io
from collections.abc import Iterator
from functools import partial
from importlib import import_module
from types import ModuleType
from types import SimpleNamespace as _Has
from typing import Any

from llmtape._adapters.aws import bedrock, credentials
from llmtape._adapters.http import closers, http1
from llmtape._adapters.shared.other_mocks import Place
from llmtape._adapters.shared.patch import Target, apply, within
from llmtape._exchange.responses import TapedResponse
from llmtape._exchange.streams import LiveResponse
from llmtape._http.network_errors import NetworkErrors, Row
from llmtape._routing import router

_MOCK_PLACES = [
    Place("botocore.httpsession", "URLLib3Session", "send"),
    Place("botocore.awsrequest", "AWSHTTPConnectionPool", "ConnectionCls"),
    Place("urllib3", "HTTPConnectionPool", "urlopen"),
]


def patch(package: ModuleType) -> None:
    release = bedrock.BotoPackage("botocore", package.__version__, _MOCK_PLACES)
    endpoint, session = "botocore.endpoint", "botocore.session"
    api_call = within(bedrock.keeping_arguments)
    table = [
        Target(endpoint, "Endpoint._send_request", within(release.calling), vital=True),
        Target(endpoint, "Endpoint._send", partial(_send, release), vital=True),
        Target(endpoint, "Endpoint._needs_retry", bedrock.no_retry, None),
        Target(endpoint, "first_non_none_response", bedrock.no_retry_delay, None),
        Target(endpoint, "Endpoint.close", closers.close, None),
        Target("botocore.retries.bucket", "TokenBucket.acquire", bedrock.no_rate_limit, None),
        Target("botocore.client", "BaseClient._make_api_call", api_call, None),
        Target("botocore.signers", "RequestSigner.get_auth_instance", bedrock.sign_later),
        Target("botocore.auth", "SigV4Auth.add_auth", credentials.noting_keys, None),
        Target("botocore.crt.auth", "CrtSigV4Auth.add_auth", credentials.noting_keys, None),
        Target(session, "Session.create_client", within(credentials.building_client), None),
        Target(session, "Session.get_credentials", credentials.get_credentials, None),
    ]
    apply(table, release)


def _send(release: bedrock.BotoPackage, wrapped: Any, endpoint: Any, args: Any, kwargs: Any) -> Any:
    request = args[0] if args else kwargs["request"]
    if (loop := bedrock.current.get()) is None:
        release.check_stray(endpoint, request)
        return wrapped(*args, **kwargs)

    def sign_and_send() -> Any:
        with loop.signing(request):
            if loop.signature:
                loop.signature.put_on(request, loop.signature.make_signer())
        with router.sending(request.url):
            return wrapped(*args, **kwargs)

    if (taken := loop.taken(request)) is None:
        return sign_and_send()
    call, sent = taken
    taped = call.respond_to(sent, lambda: _live(sign_and_send(), endpoint), _errors(request))
    kind = import_module("botocore.awsrequest").AWSResponse
    response = kind(request.url, taped.head.status, bedrock.headers_for(taped), _Body(taped))
    if not request.stream_output:
        response.content  # noqa: B018 (botocore reads it within the attempt, to retry a cut one)
    return response


def _live(live: Any, endpoint: Any) -> LiveResponse:
    def whole() -> Iterator[bytes]:
        yield live.content

    def close() -> None:
        live.raw.close()
        live.raw.release_conn()

    live.raw.enforce_content_length = True  # botocore checks that later, and for a stream never
    if (head := bedrock.head_of(live)).status < 300 and head.framing.is_stream:
        return LiveResponse(head, live.raw.stream(), close, endpoint)
    return LiveResponse(head, whole(), lambda: None, is_read_first=True)


def _errors(request: Any) -> NetworkErrors:
    errors = import_module("urllib3.exceptions")
    table: dict[str, Row] = {
        "timeout": (lambda _: errors.ReadTimeoutError(None, request.url, "Read timed out."), ""),
        "cut": (errors.ProtocolError, "Response ended prematurely"),
    }
    return bedrock.network_errors(request, errors.HTTPError, table)


class _Body(io.BufferedReader):
    """What botocore uses of urllib3's response."""

    # The way to the socket that `StreamingBody.set_socket_timeout` takes. Such a body is in memory.
    _fp = _Has(fp=_Has(raw=_Has(_sock=_Has(settimeout=lambda _: None))))

    def __init__(self, taped: TapedResponse) -> None:
        watch, self._taped = bedrock.ErrorWatch(taped), taped
        pieces = [taped.head.content] if taped.is_at_hand else map(watch.passed, taped)
        super().__init__(http1.Wire(pieces, lambda: None))

    def read(self, amt: int | None = None) -> bytes:
        return b"" if self.closed else super().read(amt)

    def stream(self, *_: object, **__: object) -> Iterator[bytes]:
        while not self.closed and (piece := self.read1(bedrock.PIECE)):
            yield piece

    def close(self) -> None:
        self._taped.close()
        super().close()

    def __del__(self) -> None:
        """`io` would close it, and so read the rest inside the garbage collector."""
