"""The targets that the clients made by Stainless share: openai, anthropic and one of Gemini's."""

from typing import Any

from llmtape._adapters.http import httpx
from llmtape._adapters.sdks import methods, sleeps
from llmtape._adapters.shared import sdk_call
from llmtape._adapters.shared.patch import Target, apply
from llmtape._adapters.shared.releases import Sdk
from llmtape._tape import scope


def _platform_at_once(wrapped: Any, _: Any, args: Any, kwargs: Any) -> Any:
    """A new client asks in threads, after which calls that began together go on in any order."""

    async def at_once() -> Any:
        return args[0]()

    is_platform = args and getattr(args[0], "__name__", "") == "get_platform"
    return at_once if is_platform and scope.taping() else wrapped(*args, **kwargs)


def patch(sdk: Sdk, module: str, prepare: sdk_call.Prepare | None = None) -> None:
    sync, asynchronous = sdk_call.layer(sdk.provider, sdk.label, prepare)
    base, resource = f"{module}._base_client", f"{module}._resource"
    retrying = "{Sync,Async}APIClient.{_sleep_for_retry,_retry_request}"  # A release has one.
    table = [
        Target(base, "SyncAPIClient.request", sync, vital=True),
        Target(base, "AsyncAPIClient.request", asynchronous, vital=True),
        Target(base, "asyncify", _platform_at_once, since=None),
        Target(base, "BaseClient._build_request", httpx.tag_built),
        Target(base, retrying, sleeps.no_retry_sleep, since=None),
        Target(resource, "{Sync,Async}APIResource.__init__", methods.new_resource),
        Target(resource, "{Sync,Async}APIResource._sleep", sleeps.no_poll_sleep, since=None),
        Target(
            f"{module}._response", "{,Async}ResponseContextManager.__init__", methods.new_manager
        ),
    ]
    apply(table, sdk)
    methods.wrap_resources(resource, "SyncAPIResource", "AsyncAPIResource")
