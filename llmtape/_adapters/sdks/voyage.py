"""Where the voyageai package is wrapped. It sends through requests and aiohttp."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from types import ModuleType
from typing import Any

from llmtape._adapters.http import http1
from llmtape._adapters.shared import sdk_call
from llmtape._adapters.shared.patch import Target, apply, skipped_when
from llmtape._adapters.shared.releases import Sdk
from llmtape._routing import missing_keys
from llmtape._tape import scope

_REQUESTOR = "voyageai.api_resources.api_requestor"
_METHODS = "{,Async}Client.{embed,contextualized_embed,multimodal_embed,rerank}"
# Lasts over a method's retries. It is not yet the sender: a method may also fetch a tokenizer.
_method_call: ContextVar[http1.Sender | None] = ContextVar("llmtape voyage", default=None)


def patch(module: ModuleType) -> None:
    sdk = Sdk(module, "voyageai", "voyage", oldest="0.3")
    no_delay = skipped_when(lambda: bool((call := _method_call.get()) and call.was_offline), 0)
    key = partial(_default_api_key, module)
    table = [
        Target(_REQUESTOR, "APIRequestor.{request,arequest}", partial(_request, sdk), vital=True),
        Target("voyageai", _METHODS, partial(_method, sdk), since=None),
        Target("voyageai.util", "default_api_key", key, since=None),
        Target("voyageai._base", "default_api_key", key, since=None),
        Target("voyageai._base", "_BaseClient._require_api_key", _key_can_wait, since=None),
        Target("tenacity", "wait_exponential_jitter.__call__", no_delay, since=None),
    ]
    apply(table, sdk)


def _method(sdk: Sdk, wrapped: Any, _: Any, args: Any, kwargs: Any) -> Any:
    return _with(_method_call, http1.Sender(sdk.label, sdk.provider), wrapped, args, kwargs)


def _request(sdk: Sdk, wrapped: Any, requestor: Any, args: Any, kwargs: Any) -> Any:
    if not scope.taping():
        sdk_call.refuse_keyless(requestor)
    call = _method_call.get() or http1.Sender(sdk.label, sdk.provider)
    return _with(http1.sender, call, wrapped, args, kwargs)


def _with(variable: Any, call: http1.Sender, wrapped: Any, args: Any, kwargs: Any) -> Any:
    @contextmanager
    def assigned() -> Iterator[None]:
        token = variable.set(call)
        try:
            yield
        finally:
            variable.reset(token)

    async def later() -> Any:
        with assigned():
            return await wrapped(*args, **kwargs)

    if inspect.iscoroutinefunction(wrapped):
        return later()
    with assigned():
        return wrapped(*args, **kwargs)


def _default_api_key(voyageai: Any, wrapped: Any, _: Any, args: Any, kwargs: Any) -> Any:
    try:
        return wrapped(*args, **kwargs)
    except voyageai.error.AuthenticationError:
        if missing_keys.may_be_missing():
            return missing_keys.give_placeholder()
        raise


_key_can_wait = skipped_when(lambda: scope.taping() is not None)  # until a request goes out
