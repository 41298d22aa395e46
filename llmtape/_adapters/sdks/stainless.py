"""The targets that openai and anthropic share, as one generator made both."""

from types import ModuleType

from llmtape._adapters import calls, sleeps
from llmtape._adapters.clients import httpx
from llmtape._adapters.patch import Target, apply
from llmtape._adapters.sdks import methods


def patch(sdk: ModuleType, own_targets: list[Target], prepare: calls.Prepare | None = None) -> None:
    name = sdk.__name__
    sync, asynchronous = calls.layer(name, f"{name}=={sdk.__version__}", prepare)
    base, resource = f"{name}._base_client", f"{name}._resource"
    table = [
        Target(base, "SyncAPIClient.request", sync, vital=True),
        Target(base, "AsyncAPIClient.request", asynchronous, vital=True),
        Target(base, "BaseClient._build_request", httpx.tag_built),
        Target(base, "{Sync,Async}APIClient._sleep_for_retry", sleeps.no_retry_sleep),
        Target(resource, "{Sync,Async}APIResource.__init__", methods.new_resource),
        Target(resource, "{Sync,Async}APIResource._sleep", sleeps.no_poll_sleep),
        Target(f"{name}._response", "{,Async}ResponseContextManager.__init__", methods.new_manager),
    ]
    apply(table + own_targets, name, sdk.__version__)
    methods.wrap_resources(sdk._resource.SyncAPIResource, sdk._resource.AsyncAPIResource)
