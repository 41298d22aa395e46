"""`tool`, which puts a function's calls on the tape."""

from collections.abc import Callable, Sequence
from functools import partial, wraps
from typing import TYPE_CHECKING, Any, ParamSpec, Protocol, TypeVar, overload

from llmtape._config import owner
from llmtape._errors import LLMTapeError
from llmtape._tape import scope
from llmtape._util.tracebacks import shorten

if TYPE_CHECKING:
    from llmtape._tools.running import Tool

P = ParamSpec("P")
R = TypeVar("R")


class _Decorator(Protocol):
    def __call__(self, function: Callable[P, R], /) -> Callable[P, R]: ...


@overload
def tool(
    function: Callable[P, R], /, *, name: str | None = None, ignore: Sequence[str] = ()
) -> Callable[P, R]: ...
@overload
def tool(*, name: str | None = None, ignore: Sequence[str] = ()) -> _Decorator: ...
def tool(function: Any = None, /, *, name: str | None = None, ignore: Sequence[str] = ()) -> Any:
    """Record a function's results in the tape around its call, and replay them without running it.

    Outside a tape, in `off` mode and under a script, it simply runs.

    name: what its calls are matched by, in place of the function's qualified name.
    ignore: the names of arguments that don't count, such as a database connection.
    """
    ignore = (ignore,) if isinstance(ignore, str) else tuple(ignore)
    if name is not None and not (isinstance(name, str) and name.strip()):
        raise TypeError(f"llmtape.tool: name must be text, not {name!r}.")
    if function is None:
        return partial(_decorate, name=name, ignore=ignore)
    return _decorate(function, name, ignore)


def _decorate(function: Any, name: str | None, ignore: tuple[str, ...]) -> Any:
    import inspect  # slow to import, so not before it is needed

    if isinstance(function, (staticmethod, classmethod)):
        return type(function)(_decorate(function.__func__, name, ignore))
    _check(function)
    runs = function if inspect.isroutine(function) else type(function).__call__
    forms = function, runs, getattr(function, "func", None)
    qualname = owner.of_function(function).qualname
    if any(inspect.isgeneratorfunction(f) or inspect.isasyncgenfunction(f) for f in forms):
        raise TypeError(
            f"llmtape.tool can't tape {qualname}, which is a generator. Return a list instead."
        )
    spec = _Spec(function, name or qualname, ignore)
    if ignore and (unknown := spec.tool().signature.unknown_names()):
        raise TypeError(f"llmtape.tool: {qualname} has no argument {unknown[0]!r} to ignore.")

    def plain(*args: Any, **kwargs: Any) -> Any:
        if (session := scope.taping()) is None:
            return function(*args, **kwargs)
        try:
            return spec.tool().call(session, args, kwargs)
        except LLMTapeError as error:
            shorten(error)
            raise

    async def coroutine(*args: Any, **kwargs: Any) -> Any:
        if (session := scope.taping()) is None:
            return await function(*args, **kwargs)
        try:
            return await spec.tool().call_async(session, args, kwargs)
        except LLMTapeError as error:
            shorten(error)
            raise

    wrapper = coroutine if any(map(inspect.iscoroutinefunction, forms)) else plain
    wrapper.__name__, wrapper.__qualname__ = qualname.rpartition(".")[2], qualname
    return wraps(function)(wrapper)


def _check(function: object) -> None:
    if isinstance(function, str):
        raise TypeError(
            f"llmtape.tool decorates a function. To name it, write name={function!r}. For a "
            f"scripted reply that calls a tool, use llmtape.tool_call({function!r}, ...)."
        )
    if isinstance(function, type) or not callable(function):
        raise TypeError(
            f"llmtape.tool decorates functions and methods, not a {type(function).__name__}. "
            "Put it directly on the function, below any framework's decorator."
        )


class _Spec:
    """Plain data, so that cloudpickle can copy a wrapper, and production imports no engine."""

    def __init__(self, function: Callable[..., Any], name: str, ignore: tuple[str, ...]) -> None:
        self._parts = function, name, ignore
        self._tool: Tool | None = None

    def tool(self) -> "Tool":
        if self._tool is None:
            from llmtape._tools.running import Tool

            self._tool = Tool(*self._parts)
        return self._tool

    def __reduce__(self) -> tuple[Any, ...]:
        return _Spec, self._parts
