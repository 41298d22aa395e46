"""Where the voyageai package is wrapped. It sends through requests and aiohttp."""

from contextlib import AbstractContextManager
from functools import partial
from types import ModuleType
from typing import Any

from llmtape._adapters.http import http1
from llmtape._adapters.shared import retries, sdk_call
from llmtape._adapters.shared.patch import Target, apply, skipped_when, within, within_async
from llmtape._adapters.shared.releases import Sdk
from llmtape._routing import missing_keys
from llmtape._tape import scope
from llmtape._util.context import assigned

_REQUESTOR = "voyageai.api_resources.api_requestor"
_METHODS = "{embed,contextualized_embed,multimodal_embed,rerank}"


def patch(module: ModuleType) -> None:
    sdk = Sdk(module, "voyageai", "voyage", oldest="0.3")
    key, sending = partial(_default_api_key, module), partial(_sending, sdk)
    table = [
        Target(_REQUESTOR, "APIRequestor.request", within(sending), vital=True),
        Target(_REQUESTOR, "APIRequestor.arequest", within_async(sending), vital=True),
        Target("voyageai", f"Client.{_METHODS}", within(_retrying), since=None),
        Target("voyageai", f"AsyncClient.{_METHODS}", within_async(_retrying), since=None),
        Target("voyageai.util", "default_api_key", key, since=None),
        Target("voyageai._base", "default_api_key", key, since=None),
        Target("voyageai._base", "_BaseClient._require_api_key", _key_can_wait, since=None),
        Target("tenacity", "wait_exponential_jitter.__call__", retries.no_retry_delay, since=None),
    ]
    apply(table, sdk)


def _retrying(*_: Any, **__: Any) -> AbstractContextManager[None]:
    return retries.inside(retries.RetryLoop())


def _sending(sdk: Sdk, requestor: Any, /, *_: Any, **__: Any) -> AbstractContextManager[None]:
    """Not around the whole method, which may also fetch a tokenizer."""
    if not scope.taping():
        sdk_call.refuse_keyless(requestor)
    return assigned(http1.sending_package, sdk)


def _default_api_key(voyageai: Any, wrapped: Any, _: Any, args: Any, kwargs: Any) -> Any:
    try:
        return wrapped(*args, **kwargs)
    except voyageai.error.AuthenticationError:
        if missing_keys.may_be_missing():
            return missing_keys.give_placeholder()
        raise


_key_can_wait = skipped_when(lambda: scope.taping() is not None)  # until a request goes out
