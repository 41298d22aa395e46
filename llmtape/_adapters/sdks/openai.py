"""Where the openai package is wrapped."""

from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

from llmtape._adapters.sdks import signing_in, stainless
from llmtape._adapters.sdks.signing_in import no_token
from llmtape._adapters.shared import sdk_call
from llmtape._adapters.shared.patch import Target, apply, within, within_async, wrap
from llmtape._adapters.shared.releases import Sdk
from llmtape._routing import missing_keys

_CHECKED = "3.76"  # has every target
_CLIENTS = "{,Async}{,Azure}OpenAI"
_X509 = "{Sync,Async}X509WorkloadIdentityAuth"
_SOCKETS = "openai._websocket_connection"


@contextmanager
def _no_pause(connection: Any, *_: object) -> Iterator[None]:
    """Before a socket that replays connects again."""
    if missing_keys.is_offline():
        connection._max_delay = 0
    yield


_TABLE = [
    Target("openai", f"{_CLIENTS}.__init__", signing_in.constructor),
    Target("openai", f"{_CLIENTS}._validate_headers", sdk_call.validate_headers),
    Target("openai", "{,Async}AzureOpenAI._get_azure_ad_token", signing_in.no_azure_token),
    Target("openai", "{,Async}OpenAI._refresh_api_key", no_token, _CHECKED),
    Target("openai.auth._workload", "WorkloadIdentityAuth.get_token{,_async}", no_token, _CHECKED),
    Target("openai.auth._workload", "_WorkloadIdentityAuth.get_token{,_async}", no_token, _CHECKED),
    Target(_SOCKETS, "WebSocketConnectionBase._reconnect", within(_no_pause), None),
    Target(_SOCKETS, "AsyncWebSocketConnectionBase._reconnect", within_async(_no_pause), None),
    Target("openai.auth._x509", f"{_X509}.get_token_for_request", no_token, _CHECKED),
]


def _skip_signing(call: sdk_call.SdkCall, args: Any, kwargs: Any) -> None:
    """A `provider=`, such as Bedrock, signs each request. Only such clients get the wrapper."""
    if getattr(call.client, "_provider_runtime", None):
        wrap(type(call.client), "_prepare_request", signing_in.no_signing)


def patch(module: ModuleType) -> None:
    sdk = Sdk(module, "openai", "openai", oldest="1.100")
    stainless.patch(sdk, "openai", _skip_signing)
    apply(_TABLE, sdk)
