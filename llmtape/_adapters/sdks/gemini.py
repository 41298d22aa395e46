"""Where the google-genai package is wrapped."""

import hashlib
import sys
from contextlib import nullcontext
from types import ModuleType, SimpleNamespace
from typing import Any

import wrapt

from llmtape._adapters.http import aiohttp_detour, httpx
from llmtape._adapters.sdks import methods, signing_in, sleeps, stainless
from llmtape._adapters.shared import sdk_call
from llmtape._adapters.shared.patch import Target, apply
from llmtape._adapters.shared.releases import Sdk
from llmtape._adapters.shared.sdk_call import SdkCall
from llmtape._errors import TapeUnsupportedError
from llmtape._routing import missing_keys

_CHECKED = "3.12"  # has every target
_API = "google.genai._api_client"
# Interactions and the other newer resources have a client of their own, which was replaced once.
_STAINLESS, _STAINLESS_SINCE = "google.genai._interactions", "1.55"
_GAOS, _GAOS_SINCE = "google.genai._gaos.basesdk", "2.9"
_MANAGERS = "google.genai._gaos.utils.response_helpers"
_RETRIES = "google.genai._gaos.utils.retries"


def _tag_what_it_builds(call: SdkCall, args: Any, kwargs: Any) -> None:
    api = call.client
    for uses_mtls in ("_use_google_auth_sync", "_use_google_auth_async"):
        if api.vertexai and getattr(api, uses_mtls, bool)():
            message = "Gemini over mTLS does not use httpx, and can't be taped."
            raise call.session.report(TapeUnsupportedError(message))
    clients = (getattr(api, name, None) for name in ("_httpx_client", "_async_httpx_client"))
    httpx.tag_all_built_by(tuple(clients), call)
    command = _headers(args, kwargs).get("X-Goog-Upload-Command")
    if command == "start" and call.kwargs and "file" in call.kwargs:
        # Or another file of the same size would be sent to the recorded upload's address.
        call.counted_headers["x-goog-upload-command"] = f"start {_digest(call.kwargs['file'])}"


def _prepare_async(call: SdkCall, args: Any, kwargs: Any) -> None:
    """What the app has set up for aiohttp, such as headers or a proxy, httpx would not know."""
    _tag_what_it_builds(call, args, kwargs)
    api = call.client
    given = getattr(api._http_options, "aiohttp_client", None)
    is_set_up = given or getattr(api._http_options, "async_client_args", None)
    if not (is_set_up and hasattr(api, "_get_aiohttp_session") and api._use_aiohttp()):
        return
    call.detour = aiohttp_detour.Detour(
        api._get_aiohttp_session, api._async_client_session_request_args
    )
    if given:  # Its headers are matched and redacted as the others are, and yield to them.
        own = {name.lower() for name in _headers(args, kwargs)}
        headers = {name.lower(): value for name, value in given.headers.items()}
        call.counted_headers |= {name: headers[name] for name in headers.keys() - own}


def _headers(args: Any, kwargs: Any) -> Any:
    return getattr(args[0] if args else kwargs.get("http_request"), "headers", {})


def _digest(file: Any) -> str:
    digest = hashlib.sha256()
    with nullcontext(file) if hasattr(file, "read") else open(file, "rb") as source:
        start = source.tell()
        while block := source.read(1 << 20):
            digest.update(block)
        source.seek(start)
    return f"sha256:{digest.hexdigest()}"


def _tag_given_request(call: SdkCall, args: Any, kwargs: Any) -> None:
    httpx.tag(kwargs["request"] if "request" in kwargs else args[1], call)


def _use_aiohttp(wrapped: Any, api: Any, args: Any, kwargs: Any) -> Any:
    """False during a taped call only: a client built while it is false breaks outside the tape."""
    call = sdk_call.current.get()
    if call is None or call.client is not api:
        return wrapped(*args, **kwargs)
    # In some releases that httpx client keeps connections that a later event loop can't use.
    call.single_use_connection = wrapped(*args, **kwargs) and not call.detour
    return False


def _load_auth(wrapped: Any, _: Any, args: Any, kwargs: Any) -> Any:
    """Looking for default credentials can mean a call to a metadata server."""
    if missing_keys.will_be_offline():
        return None, kwargs.get("project") or missing_keys.give_placeholder()
    return wrapped(*args, **kwargs)


class _SignedIn(wrapt.ObjectProxy):  # type: ignore[misc,type-arg,unused-ignore]
    """A client as Live sees it. In older releases, that looks for Vertex's token by itself."""

    @property
    def _credentials(self) -> object:
        made_up = SimpleNamespace(token=missing_keys.PLACEHOLDER, valid=True, quota_project_id=None)
        return made_up if missing_keys.is_offline() else self.__wrapped__._credentials


def _connect_live(wrapped: Any, live: Any, args: Any, kwargs: Any) -> Any:
    if missing_keys.is_offline() and type(live._api_client) is not _SignedIn:
        live._api_client = _SignedIn(live._api_client)
    return wrapped(*args, **kwargs)


def patch(module: ModuleType) -> None:
    sdk = Sdk(module, "google-genai", "gemini", oldest="1.30")
    sync, _ = sdk_call.layer("gemini", sdk.label, _tag_what_it_builds)
    _, asynchronous = sdk_call.layer("gemini", sdk.label, _prepare_async)
    gaos_sync, gaos_asynchronous = sdk_call.layer("gemini", sdk.label, _tag_given_request)
    load_auth = "_load_auth" if hasattr(sys.modules.get(_API), "_load_auth") else "load_auth"
    async_calls = "BaseApiClient.{_async_request,async_upload_file,async_download_file}"
    table = [
        Target(_API, "BaseApiClient.{_request,upload_file,download_file}", sync, vital=True),
        Target(_API, async_calls, asynchronous, vital=True),
        Target(_API, "BaseApiClient._use_aiohttp", _use_aiohttp),
        Target(_API, "BaseApiClient.__init__", signing_in.constructor),
        Target(_API, "BaseApiClient._{,async_}access_token", signing_in.no_token),
        Target(_API, "{,async_}get_token_from_credentials", signing_in.no_token, _CHECKED),
        Target("google.genai.live", "AsyncLive.connect", _connect_live),
        Target(_API, load_auth, _load_auth),
        Target("tenacity", "wait_exponential_jitter.__call__", sleeps.no_retry_delay, since=None),
        Target("google.genai._api_module", "BaseModule.__init__", methods.new_resource),
        Target(_GAOS, "BaseSDK.do_request", gaos_sync, _GAOS_SINCE),
        Target(_GAOS, "AsyncBaseSDK.do_request_async", gaos_asynchronous, _GAOS_SINCE),
        Target(_GAOS, "{,Async}BaseSDK.__init__", methods.new_resource, _GAOS_SINCE),
        Target(
            _MANAGERS, "{,Async}ResponseContextManager.__init__", methods.new_manager, _GAOS_SINCE
        ),
        Target(_RETRIES, "_get_sleep_interval", sleeps.no_retry_delay, since=None),
    ]
    apply(table, sdk)
    methods.wrap_resources("google.genai._api_module", "BaseModule")
    methods.wrap_resources(_GAOS, "BaseSDK", "AsyncBaseSDK")
    if sdk.is_at_least(_STAINLESS_SINCE) and not sdk.is_at_least(_GAOS_SINCE):
        stainless.patch(sdk, _STAINLESS)
