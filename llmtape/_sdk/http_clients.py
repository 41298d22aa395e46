"""Where httpx and httpx2 are wrapped."""

from functools import partial
from types import ModuleType
from typing import Any

from .._tape import process, scope
from . import calls
from .patch import Target, apply
from .transport import TapeTransport


def _transport_for_url(library: ModuleType, wrapped: Any, _: Any, args: Any, kwargs: Any) -> Any:
    transport = wrapped(*args, **kwargs)
    if scope.active() is None and not process.untaped_refused:
        return transport
    return TapeTransport(library, transport)


def _build_request(wrapped: Any, client: Any, args: Any, kwargs: Any) -> Any:
    request = wrapped(*args, **kwargs)
    call = calls.current.get()
    if call and client in call.http_clients:
        call.tag(request)
    return request


def patch(library: ModuleType) -> None:
    name = library.__name__
    clients = "Client._transport_for_url AsyncClient._transport_for_url"
    table = [
        Target(name, clients, partial(_transport_for_url, library)),
        Target(f"{name}._client", "BaseClient.build_request", _build_request),
    ]
    apply(table, name, library.__version__)
