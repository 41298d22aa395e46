"""Where grpcio is wrapped: at the objects that start calls, beneath the app's interceptors."""

import re
from collections.abc import Iterable
from contextvars import ContextVar
from functools import partial
from types import ModuleType
from typing import Any

from llmtape._adapters.grpc import rpc
from llmtape._adapters.grpc.rpc import Rpc
from llmtape._adapters.http import closers
from llmtape._adapters.shared import sdk_call
from llmtape._adapters.shared.patch import PYTHON, Target, apply
from llmtape._config.endpoints import Address
from llmtape._routing import missing_keys, router
from llmtape._util.context import assigned

_TARGET = re.compile(
    r"(?!unix)(?:[\w-]+://[^/]*/|dns:|ipv[46]:)?(?:\[([\w:.]+)]|([\w.-]+))(?::(\d{1,5}))?"
)
_SYNC, _ASYNC = "grpc._channel", "grpc.aio._channel"
# What a channel that is being made will add to each call, out of sight of these hooks.
channel_metadata: ContextVar[Iterable[tuple[str, Any]]] = ContextVar("llmtape key", default=())
# The target and that metadata, by the id of the C object, which allows no weak reference.
_channels: dict[int, tuple[str, dict[str, str]]] = {}


def patch(_: ModuleType) -> None:
    calls, forms = "{Unary,Stream}{Unary,Stream}MultiCallable", ("__call__", "with_call", "future")
    table = [
        *(Target(_SYNC, f"_{calls}.{form}", partial(_call, form)) for form in forms),
        Target(_SYNC, "_SingleThreadedUnaryStreamMultiCallable.__call__", partial(_call, forms[0])),
        Target(_ASYNC, f"{calls}.__call__", partial(_call, "async")),
        *(Target(module, "Channel.__init__", _new_channel) for module in (_SYNC, _ASYNC)),
        Target(_SYNC, "Channel._close", partial(_close, closers.close)),
        Target(_ASYNC, "Channel._close", partial(_close, closers.close_async)),
        Target("grpc._plugin_wrapping", "_Plugin.__call__", _signing),
    ]
    # gRPC has many other uses, which a change in these names must not stop.
    apply([target._replace(since=None) for target in table], PYTHON)


def _new_channel(wrapped: Any, channel: Any, args: Any, kwargs: Any) -> None:
    wrapped(*args, **kwargs)
    target = args[0] if args else kwargs["target"]
    _channels[id(channel._channel)] = target, rpc.as_headers(channel_metadata.get())


def _close(closer: Any, wrapped: Any, channel: Any, args: Any, kwargs: Any) -> Any:
    return closer(wrapped, channel._channel, args, kwargs)


def _call(form: str, wrapped: Any, method: Any, args: Any, kwargs: Any) -> Any:
    target, headers = _channels.get(id(method._channel), ("", {}))
    if router.is_watching():
        request = args[0] if args else kwargs.get("request")
        address = _address(getattr(method, "_target", target))
        if taken := Rpc.if_taken(method, address, headers, request):
            from llmtape._adapters.grpc import async_calls, sync_calls  # which import grpc

            if form == "async":
                return async_calls.start(taken, wrapped.__func__, args, kwargs)
            return sync_calls.start(taken, form, args, kwargs)
    missing_keys.refuse_placeholder(headers.values())
    return wrapped(*args, **kwargs)


def _address(target: str | bytes) -> Address | None:
    """None for an async channel that is older than the hooks: it does not tell its target."""
    if found := _TARGET.match(target.decode() if isinstance(target, bytes) else target):
        return Address((found[1] or found[2]).lower().rstrip("."), int(found[3] or 443))
    return Address("localhost", 443) if target else None  # a Unix socket


def _signing(wrapped: Any, _: Any, args: Any, kwargs: Any) -> Any:
    """Call credentials are fetched in a thread of gRPC's, which knows nothing of the tape."""
    url, name, callback = args
    calls = [each.call for each in list(rpc.going_out) if each.name == name.decode()]

    def signed(metadata: Any, *status: object) -> None:
        for call in calls:
            assert call.attempt and call.attempt.recording
            call.attempt.recording.signed(rpc.as_headers(metadata))
        callback(metadata, *status)

    with assigned(sdk_call.current, next(iter(calls), None)):
        return wrapped(url, name, signed)
