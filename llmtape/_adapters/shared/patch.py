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
from contextlib import AbstractContextManager
from functools import partial
from importlib import import_module
from itertools import product
from types import FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

import wrapt

from llmtape._config.adapter_table import ADAPTERS
from llmtape._errors import TapeUnsupportedError

Wrapper = Callable[[Any, Any, tuple[Any, ...], dict[str, Any]], Any]
_Block = Callable[..., AbstractContextManager[object]]
_Attempt = Callable[[], None]
_put_off: dict[tuple[str, str], _Attempt] = {}  # targets that were missing, or under a mock
_watched: dict[tuple[Any, str], tuple[Mapping[str, Any], str, object, _Attempt]] = {}
_lock = threading.RLock()
_installed = False
_patched: dict[str, ModuleType] = {}


class Target(NamedTuple):
    module: str
    names: str  # "Class.method" or "function", several with spaces between or in braces
    wrapper: Wrapper
    # Releases before this one may lack the target. With None any may, as it only saves time.
    since: str | None = "0"
    # Without it calls go out live, so each tape checks that no `mock.patch` has taken it away.
    vital: bool = False


class Package:
    """The owner of some targets. While it lacks one, no tape can be entered."""

    def __init__(self, name: str, version: str) -> None:
        self.name, self.version, self.label = name, version, f"{name}=={version}"

    def is_at_least(self, version: str) -> bool:
        return _numbers(self.version) >= _numbers(version)

    def has(self, target: str) -> None:
        pass

    def lacks(self, target: str) -> None:
        raise self.unsupported(f"{target} is missing, so calls could go out live")

    def unsupported(self, reason: str, advice: str = "") -> TapeUnsupportedError:
        advice = advice or f"Upgrade llmtape, or pin {self.name} to an earlier release."
        message = f"llmtape can't tape {self.name} {self.version}: {reason}. {advice}"
        return TapeUnsupportedError(message)


class LenientPackage(Package):
    """A missing target fails only the calls that go through this package. Other tapes still run."""

    def __init__(self, name: str, version: str) -> None:
        super().__init__(name, version)
        self.missing: set[str] = set()

    def has(self, target: str) -> None:
        self.missing.discard(target)

    def lacks(self, target: str) -> None:
        self.missing.add(target)

    def refusal(self) -> TapeUnsupportedError:
        return self.unsupported(f"{min(self.missing)} is missing, so this call was refused")


PYTHON = Package("Python", sys.version.split()[0])


def _expanded(names: str) -> list[str]:
    """`{Sync,Async}Client.{get,put}` stands for four names, as in a shell."""
    groups = ([part.split(",") for part in re.split("[{}]", name)] for name in names.split())
    return ["".join(parts) for group in groups for parts in product(*group)]


def apply(table: Iterable[Target], package: Package) -> None:
    """A target that can't be wrapped now is left to `_check`."""
    for target in table:
        for name in _expanded(target.names):
            try:
                _attempt(target, name, package)
            except TapeUnsupportedError:
                continue


def _check() -> None:
    """Puts back the wrappers that are gone, and tells each package what it lacks."""
    for namespace, attribute, seen, attempt in tuple(_watched.values()):
        if namespace.get(attribute) is not seen:
            attempt()
    for key in list(_put_off):
        if again := _put_off.pop(key, None):
            again()


def _attempt(target: Target, name: str, package: Package) -> None:
    again = partial(_attempt, target, name, package)
    try:
        owner: Any = import_module(target.module)
        *classes, attribute = name.split(".")
        for each in classes:
            owner = getattr(owner, each)
        is_real = not classes or _is_from(target.module, owner)
        is_wrapped = is_real and wrap(owner, attribute, target.wrapper)
    except (ImportError, AttributeError):
        if target.since and package.is_at_least(target.since):
            _put_off[target.module, name] = again
            package.lacks(f"{target.module}.{name}")
        return
    package.has(f"{target.module}.{name}")
    if target.vital and is_real:
        _watched[owner, attribute] = vars(owner), attribute, vars(owner).get(attribute), again
    elif not is_wrapped:
        _put_off[target.module, name] = again


def _is_from(module: str, owner: Any) -> bool:
    """False for a mock or a fake in the place of a class."""
    return isinstance(owner, type) and owner.__module__.split(".")[0] == module.split(".")[0]


def wrap(owner: Any, attribute: str, wrapper: Wrapper) -> bool:
    """Wrap once, and beneath other wrapt wrappers: a tracer removes whichever is outermost.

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


def within(block: _Block) -> Wrapper:
    """A wrapper that runs the function inside `with block(instance, *args, **kwargs)`."""

    def wrapper(wrapped: Any, instance: Any, args: Any, kwargs: Any) -> Any:
        with block(instance, *args, **kwargs):
            return wrapped(*args, **kwargs)

    return wrapper


def within_async(block: _Block) -> Wrapper:
    async def wrapper(wrapped: Any, instance: Any, args: Any, kwargs: Any) -> Any:
        with block(instance, *args, **kwargs):
            return await wrapped(*args, **kwargs)

    return wrapper


def install() -> None:
    global _installed
    with _lock:
        if not _installed:
            for package in ADAPTERS:
                if sys.modules.get(package):
                    import_module(package)  # waits, if another thread is importing it
                wrapt.register_post_import_hook(_patch, package)
            _installed = True
        _check()


def wrap_dropped_packages() -> None:
    """An import hook runs once, so a package that is imported anew would have no wrappers."""
    for package in ADAPTERS if _installed else ():
        if sys.modules.get(package) is not _patched.get(package):
            _patched.pop(package, None)
            wrapt.register_post_import_hook(_patch, package)


def _patch(package: ModuleType) -> None:
    if _patched.get(package.__name__) is package:
        return
    _patched[package.__name__] = package
    import_module(f"llmtape._adapters.{ADAPTERS[package.__name__]}").patch(package)
    if _installed:
        _check()


def _forget_lock() -> None:
    global _lock
    _lock = threading.RLock()


if hasattr(os, "register_at_fork"):  # another thread may hold it at that moment
    os.register_at_fork(after_in_child=_forget_lock)
