"""Where the cohere package is wrapped."""

from contextlib import AbstractContextManager
from functools import cache, partial
from types import ModuleType
from typing import Any

from llmtape._adapters.sdks import methods
from llmtape._adapters.shared import packages, retries
from llmtape._adapters.shared.patch import Target, apply, within, within_async
from llmtape._routing import missing_keys, router

_HTTP = "cohere.core.http_client"
_V1 = "{,Async}BaseCohere.{chat,chat_stream,generate,generate_stream,rerank}"
_V2 = "{,Async}V2Client.{chat,chat_stream,embed,rerank}"


def _retrying(*_: Any, **options: Any) -> AbstractContextManager[None]:
    """`request` calls itself to try again."""
    is_retry = options.get("retries")
    return retries.inside(retries.current_loop() if is_retry else retries.RetryLoop())


def _constructor(wrapped: Any, _: Any, args: Any, kwargs: Any) -> Any:
    try:
        return wrapped(*args, **kwargs)
    except Exception as error:
        if "CO_API_KEY" not in str(error) or not missing_keys.may_be_missing():
            raise
    return wrapped(*args, **kwargs | {"token": missing_keys.give_placeholder()})


def _get_token(wrapped: Any, client: Any, args: Any, kwargs: Any) -> Any:
    """A key that is a function may sign in. The path is not known here, so chat's stands in."""
    is_costly = callable(getattr(client, "_token", None)) and missing_keys.is_offline()
    if is_costly and router.would_take("POST", f"{client.get_base_url()}/v2/chat", "cohere"):
        return missing_keys.give_placeholder()
    return wrapped(*args, **kwargs)


def _aws_signer(wrapped: Any, _: Any, args: Any, kwargs: Any) -> Any:
    """Making one looks credentials up, which can mean a call to a metadata server."""
    if args or kwargs.get("aws_access_key") or not missing_keys.will_be_offline():
        return wrapped(*args, **kwargs)
    stand_ins = dict.fromkeys(("aws_access_key", "aws_secret_key"), missing_keys.give_placeholder())
    offline, live = wrapped(**kwargs | stand_ins), cache(partial(wrapped, **kwargs))
    return lambda request: (offline if missing_keys.is_offline() else live())(request)


def patch(module: ModuleType) -> None:
    package = packages.HttpxPackage(module, "5.13", ("x-fern-sdk-name", "cohere"))
    table = [
        Target(_HTTP, "HttpClient.request", within(_retrying)),
        Target(_HTTP, "AsyncHttpClient.request", within_async(_retrying)),
        Target(_HTTP, "_retry_timeout{,_from_retries}", retries.no_retry_delay, since=None),
        Target("cohere.base_client", "{,Async}BaseCohere.__init__", _constructor, since=None),
        Target("cohere.core.client_wrapper", "BaseClientWrapper._get_token", _get_token, None),
        Target("cohere.aws_client", "map_request_to_bedrock", _aws_signer, since=None),
        Target("cohere.base_client", _V1, methods.public_method, since=None),
        Target("cohere.v2.client", _V2, methods.public_method, since=None),
    ]
    apply(table, package)
