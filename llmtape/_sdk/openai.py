"""Where the openai package is wrapped."""

from types import ModuleType
from typing import Any

from . import calls, keys, stainless
from .patch import Target
from .stainless import on

_CHECKED = "3.76"  # has every target
_OWN = ("OpenAI", "AsyncOpenAI")
_AZURE = ("AzureOpenAI", "AsyncAzureOpenAI")
_WORKLOAD = "_WorkloadIdentityAuth.get_token _WorkloadIdentityAuth.get_token_async"
_X509 = ("SyncX509WorkloadIdentityAuth", "AsyncX509WorkloadIdentityAuth")


def _azure_token(wrapped: Any, client: Any, args: Any, kwargs: Any) -> Any:
    if client._azure_ad_token_provider is None:
        return wrapped(*args, **kwargs)
    return keys.no_token(wrapped, client, args, kwargs)


_TABLE = [
    Target("openai", on("__init__", *_OWN, *_AZURE), keys.constructor),
    Target("openai", on("_validate_headers", *_OWN, *_AZURE), calls.validate_headers),
    Target("openai", on("_get_azure_ad_token", *_AZURE), _azure_token),
    Target("openai", on("_refresh_api_key", *_OWN), keys.no_token, _CHECKED),
    Target("openai.auth._workload", _WORKLOAD, keys.no_token, _CHECKED),
    Target("openai.auth._x509", on("get_token_for_request", *_X509), keys.no_token, _CHECKED),
]


def patch(sdk: ModuleType) -> None:
    stainless.patch(sdk, _TABLE)
