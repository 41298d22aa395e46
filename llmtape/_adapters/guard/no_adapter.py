"""Clients that can't be taped, and whose address the guard on sockets would not learn."""

import re
from types import ModuleType
from typing import Any
from weakref import WeakKeyDictionary

from llmtape._adapters.shared import other_mocks
from llmtape._adapters.shared.patch import PYTHON, Target, apply
from llmtape._config.endpoints import Address, address_of
from llmtape._routing import router

_GRPC_TARGET = re.compile(r"(?:dns:(?://[^/]*/)?)?\[?(?P<host>.*?)\]?(?::(?P<port>\d+))?")
_GRPC_CALLS = "{Unary,Stream}{Unary,Stream}MultiCallable"
_grpc_targets: WeakKeyDictionary[object, str] = WeakKeyDictionary()  # of async channels


def _http_request(wrapped: Any, connection: Any, args: Any, kwargs: Any) -> Any:
    """Also urllib's way out. Here the path is known, and so is the host behind a proxy."""
    if not router.is_watching():
        return wrapped(*args, **kwargs)
    given = dict(zip(("method", "url"), args, strict=False)) | kwargs
    host = connection._tunnel_host or connection.host
    port = connection._tunnel_port or connection.port
    url = str(given.get("url"))
    if "://" not in url.partition("?")[0]:  # A proxy gets the whole URL.
        url = f"http://{Address(host, None)}:{port}{url if url.startswith('/') else '/'}"
    if not other_mocks.will_answer([other_mocks.Place("http.client", "HTTPConnection", "request")]):
        client = "urllib or http.client"
        router.refuse_without_adapter(client, address_of(url), str(given.get("method")))
    with router.using(address_of(url).host):
        return wrapped(*args, **kwargs)


def _grpc_channel(wrapped: Any, channel: Any, args: Any, kwargs: Any) -> Any:
    _grpc_targets[channel] = args[0] if args else kwargs["target"]
    return wrapped(*args, **kwargs)


def _grpc_call(wrapped: Any, method: Any, args: Any, kwargs: Any) -> Any:
    """gRPC looks names up by itself, when a channel is first used."""
    if router.is_watching():
        channels = getattr(method, "_references", ())
        target = _grpc_targets.get(channels[0]) if channels else getattr(method, "_target", None)
        text = target.decode() if isinstance(target, bytes) else target
        if text and (found := _GRPC_TARGET.fullmatch(text)):
            address = Address(found["host"].lower(), int(found["port"] or 443))
            router.refuse_without_adapter("gRPC", address)
    return wrapped(*args, **kwargs)


_TABLES = {
    "http.client": [Target("http.client", "HTTPConnection.request", _http_request)],
    # gRPC has many other uses, which a change in these names must not stop.
    "grpc": [
        Target("grpc._channel", f"_{_GRPC_CALLS}.{{__call__,with_call,future}}", _grpc_call, None),
        Target(
            "grpc._channel", "_SingleThreadedUnaryStreamMultiCallable.__call__", _grpc_call, None
        ),
        Target("grpc.aio._channel", f"{_GRPC_CALLS}.__call__", _grpc_call, None),
        Target("grpc.aio._channel", "Channel.__init__", _grpc_channel, None),
    ],
}


def patch(package: ModuleType) -> None:
    apply(_TABLES[package.__name__], PYTHON)
