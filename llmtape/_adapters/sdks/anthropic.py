"""Where the anthropic package is wrapped."""

import copy
import inspect
from types import ModuleType
from typing import Any

from llmtape._adapters.sdks import signing_in, stainless
from llmtape._adapters.shared import sdk_call
from llmtape._adapters.shared.patch import Target, apply
from llmtape._adapters.shared.releases import Sdk
from llmtape._routing import missing_keys
from llmtape._tape.scope import InTape

_TAG = "llmtape"
_CHECKED = "2.25"  # has every target
_BASE, _CREDENTIALS = "anthropic._base_client", "anthropic.lib.credentials._cache"
# Reached through their public names: their modules have moved between releases.
_CLOUDS = "{,Async}Anthropic{Vertex,Bedrock}"
_NEWER_CLOUDS = "{,Async}Anthropic{AWS,BedrockMantle,GoogleCloud}"
_FOUNDRY, _GOOGLE_CLOUD = "{,Async}AnthropicFoundry", "{,Async}AnthropicGoogleCloud"


def _any_project(wrapped: Any, client: Any, args: Any, kwargs: Any) -> Any:
    """A client with no project takes that of its credentials. Offline, a copy makes do without."""
    if not (client._base_url_deferred and missing_keys.is_offline()):
        return wrapped(*args, **kwargs)
    stand_in = copy.copy(client)
    stand_in._project = missing_keys.PLACEHOLDER
    stand_in._resolve_deferred_base_url()
    return getattr(stand_in, wrapped.__name__)(*args, **kwargs)


# Middleware can send again while a stream is read, long after `request` has returned. The
# client's headers are the one object that it must pass along, so the call rides on them. In
# releases whose requests lack those, it rides on the request and its copies.
def _carrier(request: Any) -> Any:
    return getattr(request, "_client_headers", request)


def _note_on_headers(wrapped: Any, _: Any, args: Any, kwargs: Any) -> None:
    wrapped(*args, **kwargs)
    setattr(_carrier(args[0]), _TAG, sdk_call.current.get())


def _note_on_request(wrapped: Any, request: Any, args: Any, kwargs: Any) -> None:
    wrapped(*args, **kwargs)
    setattr(request, _TAG, sdk_call.current.get())


def _note_on_copy(wrapped: Any, request: Any, args: Any, kwargs: Any) -> Any:
    copied = wrapped(*args, **kwargs)
    setattr(copied, _TAG, getattr(request, _TAG, None))
    return copied


def _pass_call_on(wrapped: Any, _: Any, args: Any, kwargs: Any) -> Any:
    options = wrapped(*args, **kwargs)
    if call := getattr(_carrier(args[0]), _TAG, None):
        vars(options)[_TAG] = call
    return options


def _attempt(wrapped: Any, _: Any, args: Any, kwargs: Any) -> Any:
    call = vars(args[0]).pop(_TAG, None)
    if call is None or call is sdk_call.current.get():
        return wrapped(*args, **kwargs)
    if inspect.iscoroutinefunction(wrapped):
        return sdk_call.run_async(call, wrapped, args, kwargs)
    with InTape(call.session):
        return sdk_call.run(call, wrapped, args, kwargs)


_TABLE = [
    Target("anthropic", "{,Async}Anthropic._validate_headers", sdk_call.validate_headers),
    Target("anthropic", f"{_NEWER_CLOUDS}._validate_headers", sdk_call.validate_headers, _CHECKED),
    Target("anthropic", f"{_CLOUDS}._prepare_request", signing_in.no_signing),
    Target("anthropic", f"{_NEWER_CLOUDS}._prepare_request", signing_in.no_signing, _CHECKED),
    Target("anthropic", f"{_FOUNDRY}.__init__", signing_in.constructor, _CHECKED),
    Target("anthropic", f"{_FOUNDRY}._get_azure_ad_token", signing_in.no_azure_token, _CHECKED),
    Target("anthropic", _GOOGLE_CLOUD + "._prepare_{options,url}", _any_project, _CHECKED),
    Target(_CREDENTIALS, "TokenCache.{,async_}get_token", signing_in.no_token, _CHECKED),
    Target(_BASE, "BaseClient._add_client_headers", _note_on_headers, _CHECKED),
    Target(_BASE, "APIRequest.__init__", _note_on_request, _CHECKED),
    Target(_BASE, "APIRequest.copy", _note_on_copy, _CHECKED),
    Target(_BASE, "_prepare_middleware_options", _pass_call_on, _CHECKED),
    Target(_BASE, "{Sync,Async}APIClient._attempt_request", _attempt, _CHECKED),
]


def patch(module: ModuleType) -> None:
    sdk = Sdk(module, "anthropic", "anthropic", oldest="0.60")
    stainless.patch(sdk, "anthropic")
    apply(_TABLE, sdk)
