"""The targets that openai and anthropic share, as one generator made both."""

from types import ModuleType

from llmtape._adapters import calls
from llmtape._adapters.clients import httpx
from llmtape._adapters.patch import Target, apply, on
from llmtape._adapters.sdks import methods


def patch(sdk: ModuleType, own_targets: list[Target], prepare: calls.Prepare | None = None) -> None:
    name = sdk.__name__
    sync, asynchronous = calls.layer(name, f"{name}=={sdk.__version__}", prepare)
    base, resource = f"{name}._base_client", f"{name}._resource"
    clients = ("SyncAPIClient", "AsyncAPIClient")
    resources = ("SyncAPIResource", "AsyncAPIResource")
    managers = ("ResponseContextManager", "AsyncResponseContextManager")
    table = [
        Target(base, "SyncAPIClient.request", sync, vital=True),
        Target(base, "AsyncAPIClient.request", asynchronous, vital=True),
        Target(base, "BaseClient._build_request", httpx.tag_built),
        Target(base, on("_sleep_for_retry", *clients), calls.no_retry_sleep),
        Target(resource, on("__init__", *resources), methods.new_resource),
        Target(resource, on("_sleep", *resources), calls.no_poll_sleep),
        Target(f"{name}._response", on("__init__", *managers), methods.new_manager),
    ]
    apply(table + own_targets, name, sdk.__version__)
    methods.wrap_resources(*(getattr(sdk._resource, each) for each in resources))
