"""The targets that the clients made by Stainless share: openai, anthropic and one of Gemini's."""

from llmtape._adapters.http import httpx
from llmtape._adapters.sdks import methods, sleeps
from llmtape._adapters.shared import sdk_call
from llmtape._adapters.shared.patch import Target, apply
from llmtape._adapters.shared.releases import Sdk


def patch(sdk: Sdk, module: str, prepare: sdk_call.Prepare | None = None) -> None:
    sync, asynchronous = sdk_call.layer(sdk.provider, sdk.label, prepare)
    base, resource = f"{module}._base_client", f"{module}._resource"
    retrying = "{Sync,Async}APIClient.{_sleep_for_retry,_retry_request}"  # A release has one.
    table = [
        Target(base, "SyncAPIClient.request", sync, vital=True),
        Target(base, "AsyncAPIClient.request", asynchronous, vital=True),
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
