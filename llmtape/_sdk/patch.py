"""Putting a wrapper on a target."""

import importlib
import re
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import wrapt

from .._errors import TapeUnsupportedError

Wrapper = Callable[[Any, Any, tuple[Any, ...], dict[str, Any]], Any]


class Target(NamedTuple):
    module: str
    names: str  # "Class.method" or "function", several with spaces between
    wrapper: Wrapper
    # Releases before this one may lack the target. From it on, a missing one is an error.
    since: str = "0"


class _Ours(wrapt.FunctionWrapper):  # type: ignore[misc,type-arg,unused-ignore]
    pass


def apply(table: Iterable[Target], package: str, version: str) -> None:
    for target in table:
        for name in target.names.split():
            try:
                owner: Any = importlib.import_module(target.module)
                *classes, attribute = name.split(".")
                for each in classes:
                    owner = getattr(owner, each)
                wrap(owner, attribute, target.wrapper)
            except (ImportError, AttributeError):
                if _numbers(version) >= _numbers(target.since):
                    raise TapeUnsupportedError(
                        f"llmtape can't tape {package} {version}: {target.module}.{name} is "
                        f"missing, so calls could go out live. Upgrade llmtape, or pin {package}."
                    ) from None


def wrap(owner: Any, attribute: str, wrapper: Wrapper) -> None:
    """Wrap once, and beneath other wrapt wrappers: a tracer removes the outermost, whosever."""
    scopes = owner.__mro__ if isinstance(owner, type) else [owner]
    holder = next((scope for scope in scopes if attribute in vars(scope)), None)
    if holder is None:
        raise AttributeError(attribute)
    function, above = vars(holder)[attribute], None
    while isinstance(function, (wrapt.FunctionWrapper, wrapt.BoundFunctionWrapper)):
        if type(function) is _Ours and function._self_wrapper is wrapper:
            return
        above, function = function, function.__wrapped__
    if above is None or holder is not owner:
        setattr(owner, attribute, _Ours(vars(holder)[attribute], wrapper))
    else:
        above.__wrapped__ = _Ours(function, wrapper)


def _numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)[:3]]
