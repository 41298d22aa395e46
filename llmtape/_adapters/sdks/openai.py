"""Where the openai package is wrapped."""

from types import ModuleType
from typing import Any

from llmtape._adapters import calls
from llmtape._adapters.patch import Target, on, wrap
from llmtape._adapters.sdks import signing_in, stainless

_CHECKED = "3.76"  # has every target
_OWN = ("OpenAI", "AsyncOpenAI")
_AZURE = ("AzureOpenAI", "AsyncAzureOpenAI")
_WORKLOAD = "_WorkloadIdentityAuth.get_token _WorkloadIdentityAuth.get_token_async"
_X509 = ("SyncX509WorkloadIdentityAuth", "AsyncX509WorkloadIdentityAuth")

_TABLE = [
    Target("openai", on("__init__", *_OWN, *_AZURE), signing_in.constructor),
    Target("openai", on("_validate_headers", *_OWN, *_AZURE), calls.validate_headers),
    Target("openai", on("_get_azure_ad_token", *_AZURE), signing_in.no_azure_token),
    Target("openai", on("_refresh_api_key", *_OWN), signing_in.no_token, _CHECKED),
    Target("openai.auth._workload", _WORKLOAD, signing_in.no_token, _CHECKED),
    Target("openai.auth._x509", on("get_token_for_request", *_X509), signing_in.no_token, _CHECKED),
]


def _skip_signing(call: calls.SdkCall, args: Any, kwargs: Any) -> None:
    """A `provider=`, such as Bedrock, signs each request. Other clients are spared the wrapper."""
    if getattr(call.client, "_provider_runtime", None):
        wrap(type(call.client), "_prepare_request", signing_in.no_signing)


def patch(sdk: ModuleType) -> None:
    stainless.patch(sdk, _TABLE, _skip_signing)
