"""The method layer: keeps the arguments as passed, and binds the tape to what sends later.

Interception does not rest on this layer. It covers every public method of every resource class,
so a new route or helper in an SDK needs no entry.
"""

import sys
import weakref
from collections.abc import Callable, Iterator
from functools import lru_cache
from types import AsyncGeneratorType, CoroutineType, FunctionType, GeneratorType, coroutine
from typing import Any

import wrapt

from llmtape._adapters.shared.patch import wrap
from llmtape._adapters.shared.sdk_call import MethodCall, method_call
from llmtape._errors import LLMTapeError
from llmtape._tape import scope
from llmtape._util.context import assigned
from llmtape._util.tracebacks import shorten

_SDKS = ("openai.", "anthropic.", "google.genai.")
_FUNCTIONS = (FunctionType, wrapt.FunctionWrapper)
_NOT_ROUTES = ("_", "do_request")
_MANAGERS = ("StreamManager", "ToolRunner", "ConnectionManager")
_PAGING = ("get_next_page", "next_page")
# How stream managers, paginators and tool runners are set going.
_STARTING = (
    *("__enter__", "__aenter__", "__await__", "__iter__", "__aiter__", "__next__", "__anext__"),
    *("until_done", "enter"),
)
_bound: dict[int, MethodCall] = {}  # by id: pages can't be hashed, and compare their attributes
_wrapped_classes: weakref.WeakSet[type] = weakref.WeakSet()


def wrap_resources(module: str, *bases: str) -> None:
    """Wrap the resource classes that exist. `new_resource` sees to those imported later."""
    for name in bases:
        if base := getattr(sys.modules.get(module), name, None):
            for resource in _subclasses(base):
                _wrap_class(resource)


def new_resource(wrapped: Any, instance: Any, args: Any, kwargs: Any) -> Any:
    if type(instance) not in _wrapped_classes:
        for resource in type(instance).__mro__:
            _wrap_class(resource)
    return wrapped(*args, **kwargs)


def new_manager(wrapped: Any, instance: Any, args: Any, kwargs: Any) -> None:
    """For what no wrapped method returns: `with_streaming_response`'s managers, and those of a
    method that the app took hold of before the first tape."""
    wrapped(*args, **kwargs)
    if session := scope.taping():
        bind(instance, MethodCall(session, "", None))


def _subclasses(base: type) -> Iterator[type]:
    subclass: type
    for subclass in base.__subclasses__():
        yield subclass
        yield from _subclasses(subclass)


def _wrap_class(resource: type) -> None:
    if resource in _wrapped_classes:
        return
    _wrapped_classes.add(resource)
    if not resource.__module__.startswith(_SDKS):
        return
    for name, member in list(vars(resource).items()):
        if isinstance(member, _FUNCTIONS) and not name.startswith(_NOT_ROUTES):
            wrap(resource, name, public_method)
    for name, helper in list(vars(sys.modules[resource.__module__]).items()):
        if name.endswith(_MANAGERS) and isinstance(helper, type):
            wrap(helper, "__init__", new_manager)


def public_method(wrapped: Any, _: Any, args: Any, kwargs: Any) -> Any:
    session = scope.taping()
    if session is None:
        return wrapped(*args, **kwargs)
    current = method_call.get()
    # A `stream` helper calls `create`, but the arguments to keep are the helper's.
    if current is None or current.name != "stream" or current.has_sent:
        outer, current = current, MethodCall(session, getattr(wrapped, "__name__", ""), kwargs)
        if outer:
            outer.sending()
    try:
        with assigned(method_call, current):
            result = wrapped(*args, **kwargs)
    except LLMTapeError as error:
        shorten(error)
        raise
    return bind(result, current)


def bind(result: Any, origin: MethodCall) -> Any:
    """Make a result send inside the tape, whenever and wherever it is consumed."""
    kind: type = type(result)
    if kind is CoroutineType:
        origin.sends_later()
        return _then_bind(scope.Unstarted(result), origin)
    if kind is GeneratorType:
        origin.sends_later()
        return origin.inside().generator(result)
    if kind is AsyncGeneratorType:
        origin.sends_later()
        return origin.inside().async_generator(result)
    if names := _consumers(kind, origin.has_sent):
        for name in names:
            wrap(kind, name, _consume)
        earlier = _bound.get(id(result))
        if earlier is None:
            weakref.finalize(result, _bound.pop, id(result), None).atexit = False
        elif earlier is not origin:
            earlier.sending()  # this one takes its place
        _bound[id(result)] = origin
        origin.sends_later()
    return result


async def _then_bind(held: scope.Unstarted, origin: MethodCall) -> Any:
    try:
        with origin.inside():
            return bind(await held.coroutine, origin)
    except BaseException as error:
        origin.sending()  # it never will
        shorten(error)
        raise


@lru_cache(maxsize=512)
def _consumers(kind: type, has_sent: bool) -> tuple[str, ...]:
    if not kind.__module__.startswith(_SDKS):
        return ()
    is_data = has_sent or hasattr(kind, "model_dump")
    return tuple(name for name in (_PAGING if is_data else _STARTING) if hasattr(kind, name))


def _consume(wrapped: Any, instance: Any, args: Any, kwargs: Any) -> Any:
    origin = _bound.get(id(instance))
    if origin is None:
        return wrapped(*args, **kwargs)
    if wrapped.__name__ == "__await__":
        return bind(_awaited(wrapped), origin).__await__()
    try:
        with origin.inside():
            result = wrapped(*args, **kwargs)
    except LLMTapeError as error:
        shorten(error)
        raise
    return result if result is instance else bind(result, origin)


async def _awaited(start: Callable[[], Any]) -> Any:
    @coroutine
    def steps() -> Any:
        return (yield from start())

    return await steps()
