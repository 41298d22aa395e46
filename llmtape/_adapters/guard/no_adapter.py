"""Clients that can't be taped, and whose address the guard on sockets would not learn."""

import re
from types import ModuleType
from typing import Any
from weakref import WeakKeyDictionary

from llmtape._adapters.shared.patch import PYTHON, Target, apply
from llmtape._config.endpoints import Address
from llmtape._routing import router

_GRPC_TARGET = re.compile(r"(?:dns:(?://[^/]*/)?)?\[?(?P<host>.*?)\]?(?::(?P<port>\d+))?")
_GRPC_CALLS = "{Unary,Stream}{Unary,Stream}MultiCallable"
_grpc_targets: WeakKeyDictionary[object, str] = WeakKeyDictionary()  # of async channels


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


# gRPC has many other uses, which a change in these names must not stop.
_TABLE = [
    Target("grpc._channel", f"_{_GRPC_CALLS}.{{__call__,with_call,future}}", _grpc_call, None),
    Target("grpc._channel", "_SingleThreadedUnaryStreamMultiCallable.__call__", _grpc_call, None),
    Target("grpc.aio._channel", f"{_GRPC_CALLS}.__call__", _grpc_call, None),
    Target("grpc.aio._channel", "Channel.__init__", _grpc_channel, None),
]


def patch(_: ModuleType) -> None:
    apply(_TABLE, PYTHON)
