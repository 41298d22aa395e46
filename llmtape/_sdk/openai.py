"""Where the openai package is wrapped."""

from types import ModuleType

from . import calls, keys, stainless
from .patch import Target, on

_CHECKED = "3.76"  # has every target
_OWN = ("OpenAI", "AsyncOpenAI")
_AZURE = ("AzureOpenAI", "AsyncAzureOpenAI")
_WORKLOAD = "_WorkloadIdentityAuth.get_token _WorkloadIdentityAuth.get_token_async"
_X509 = ("SyncX509WorkloadIdentityAuth", "AsyncX509WorkloadIdentityAuth")

_TABLE = [
    Target("openai", on("__init__", *_OWN, *_AZURE), keys.constructor),
    Target("openai", on("_validate_headers", *_OWN, *_AZURE), calls.validate_headers),
    Target("openai", on("_get_azure_ad_token", *_AZURE), keys.no_azure_token),
    # Where a `provider=`, such as Bedrock or Vertex, signs in.
    Target("openai", on("_prepare_request", *_OWN), keys.no_signing),
    Target("openai", on("_refresh_api_key", *_OWN), keys.no_token, _CHECKED),
    Target("openai.auth._workload", _WORKLOAD, keys.no_token, _CHECKED),
    Target("openai.auth._x509", on("get_token_for_request", *_X509), keys.no_token, _CHECKED),
]


def patch(sdk: ModuleType) -> None:
    stainless.patch(sdk, _TABLE)
