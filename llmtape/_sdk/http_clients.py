"""Where httpx and httpx2 are wrapped."""

from functools import partial
from types import ModuleType
from typing import Any

from llmtape._sdk import keys, open_streams
from llmtape._sdk.patch import Target, apply
from llmtape._sdk.transport import TapeTransport
from llmtape._tape import process, scope


def _transport_for_url(
    library: ModuleType, wrapped: Any, client: Any, args: Any, kwargs: Any
) -> Any:
    transport = wrapped(*args, **kwargs)
    if scope.active() is None and not (process.untaped_refused or keys.placeholder_given):
        return transport
    return TapeTransport(library, client, transport)


def patch(library: ModuleType) -> None:
    name = library.__name__
    module = f"{name}._client"
    clients = "Client._transport_for_url AsyncClient._transport_for_url"
    table = [
        Target(module, clients, partial(_transport_for_url, library), vital=True),
        Target(module, "Client.close Client.__exit__", open_streams.closing_client),
        Target(
            module, "AsyncClient.aclose AsyncClient.__aexit__", open_streams.closing_async_client
        ),
    ]
    apply(table, name, library.__version__)
