"""Putting wrappers on their targets, and seeing that they stay there.

They go in at the first use of a tape, and into a package whenever it is imported.
"""

import copy
import inspect
import os
import pkgutil
import re
import sys
import threading
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from importlib import import_module
from itertools import product
from types import FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

import wrapt

from llmtape._errors import TapeUnsupportedError

Wrapper = Callable[[Any, Any, tuple[Any, ...], dict[str, Any]], Any]
_Attempt = Callable[[], None]
_put_off: dict[_Attempt, bool] = {}  # targets that were missing, or that a mock stood in for
_watched: dict[tuple[Any, str], tuple[Mapping[str, Any], str, object, _Attempt]] = {}
_TABLES = {
    "httpx": "clients.httpx",
    "httpx2": "clients.httpx",
    "openai": "sdks.openai",
    "anthropic": "sdks.anthropic",
    "google.genai": "sdks.gemini",
    "threading": "threads",
    "concurrent.futures.thread": "threads",
    "multiprocessing.pool": "threads",
}
_lock = threading.RLock()
_installed = False


class Target(NamedTuple):
    module: str
    names: str  # "Class.method" or "function", several with spaces between or in braces
    wrapper: Wrapper
    # Releases before this one may lack the target. From it on, a missing one is an error.
    since: str = "0"
    # Without it calls go out live, so each tape checks that no `mock.patch` has taken it away.
    vital: bool = False


def _expanded(names: str) -> list[str]:
    """`{Sync,Async}Client.{get,put}` stands for four names, as in a shell."""
    groups = ([part.split(",") for part in re.split("[{}]", name)] for name in names.split())
    return ["".join(parts) for group in groups for parts in product(*group)]


def apply(table: Iterable[Target], package: str, version: str) -> None:
    """A target that can't be wrapped now is left to `_check`."""
    for target in table:
        for name in _expanded(target.names):
            attempt = partial(_attempt, target, name, package, version)
            try:
                attempt()
            except TapeUnsupportedError:
                continue


def _check() -> None:
    """Raises if a target has vanished from an installed SDK."""
    for namespace, attribute, seen, attempt in tuple(_watched.values()):
        if namespace.get(attribute) is not seen:
            attempt()
    for attempt in list(_put_off):
        if _put_off.pop(attempt, False):
            attempt()


def _attempt(target: Target, name: str, package: str, version: str) -> None:
    again = partial(_attempt, target, name, package, version)
    try:
        owner: Any = import_module(target.module)
        *classes, attribute = name.split(".")
        for each in classes:
            owner = getattr(owner, each)
        is_real = not classes or _is_from(target.module, owner)
        is_wrapped = is_real and wrap(owner, attribute, target.wrapper)
    except (ImportError, AttributeError):
        if _numbers(version) < _numbers(target.since):
            return
        _put_off[again] = True
        raise TapeUnsupportedError(
            f"llmtape can't tape {package} {version}: {target.module}.{name} is missing, so "
            f"calls could go out live. Upgrade llmtape, or pin {package}."
        ) from None
    if target.vital and is_real:
        _watched[owner, attribute] = vars(owner), attribute, vars(owner).get(attribute), again
    elif not is_wrapped:
        _put_off[again] = True


def _is_from(module: str, owner: Any) -> bool:
    """False for a mock or a fake in the place of a class."""
    return isinstance(owner, type) and owner.__module__.split(".")[0] == module.split(".")[0]


def wrap(owner: Any, attribute: str, wrapper: Wrapper) -> bool:
    """Wrap once, and beneath other wrapt wrappers: a tracer removes the outermost, whosever.

    Returns False if there is a mock in the function's place.
    """
    scopes = owner.__mro__ if isinstance(owner, type) else [owner]
    holder = next((scope for scope in scopes if attribute in vars(scope)), None)
    if holder is None:
        raise AttributeError(attribute)
    function, above = vars(holder)[attribute], None
    while isinstance(function, (wrapt.FunctionWrapper, wrapt.BoundFunctionWrapper)):
        if type(function) is _Ours and function._self_wrapper is wrapper:
            return True
        above, function = function, function.__wrapped__
    if not isinstance(function, (FunctionType, MethodType)):
        return False
    if above is None or holder is not owner:
        setattr(owner, attribute, _Ours(vars(holder)[attribute], wrapper))
    else:
        above.__wrapped__ = _Ours(function, wrapper)
    return True


class _OursBound(wrapt.BoundFunctionWrapper):  # type: ignore[misc,type-arg,unused-ignore]
    """Copies and pickles as the method itself would, which wrapt's own class refuses."""

    def __copy__(self) -> Any:
        return self

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        owner = self._self_instance
        return self if owner is None else getattr(copy.deepcopy(owner, memo), self.__name__)

    def __reduce_ex__(self, protocol: Any) -> Any:
        if self._self_instance is not None:
            return getattr, (self._self_instance, self.__name__)
        return pkgutil.resolve_name, (f"{self.__module__}:{self.__qualname__}",)


class _Ours(wrapt.FunctionWrapper):  # type: ignore[misc,type-arg,unused-ignore]
    __bound_function_wrapper__ = _OursBound


def _numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)[:3]]


def skipped_when(condition: Callable[[], bool], result: object = None) -> Wrapper:
    """A wrapper for a sync or async function, which gives `result` in place of calling it."""

    async def ready() -> object:
        return result

    def wrapper(wrapped: Any, _: Any, args: Any, kwargs: Any) -> Any:
        if not condition():
            return wrapped(*args, **kwargs)
        return ready() if wrapped.__code__.co_flags & inspect.CO_COROUTINE else result

    return wrapper


def install() -> None:
    global _installed
    with _lock:
        if not _installed:
            for package in _TABLES:
                if sys.modules.get(package):
                    import_module(package)  # waits, if another thread is importing it
                wrap_at_import(package)
            _installed = True
        _check()


def wrapped_packages() -> set[str]:
    return _TABLES.keys() & sys.modules.keys() if _installed else set()


def wrap_at_import(package: str) -> None:
    wrapt.register_post_import_hook(_patch, package)


def _patch(package: ModuleType) -> None:
    import_module(f".{_TABLES[package.__name__]}", __package__).patch(package)
    if _installed:
        _check()


def _forget_lock() -> None:
    global _lock
    _lock = threading.RLock()


if hasattr(os, "register_at_fork"):  # another thread may hold it at that moment
    os.register_at_fork(after_in_child=_forget_lock)
