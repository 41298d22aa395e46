"""Wrapping a function, so that each call of it is one entry into a tape.

The wrappers refer only to importable functions and plain data, so cloudpickle can copy them.
"""

from collections.abc import Callable, Generator
from functools import wraps
from types import AsyncGeneratorType, CoroutineType, GeneratorType
from typing import Any

from llmtape._api.opening import open_session
from llmtape._tape import origin, scope
from llmtape._tape.options import Options
from llmtape._tape.scope import Inside, Unstarted
from llmtape._tape.session import Session
from llmtape._tape.settings import default_mode, mode_from_environment

_Function = Callable[..., Any]
_RUNS_LATER = (GeneratorType, CoroutineType, AsyncGeneratorType)
# What `@contextmanager` functions return, and Starlette's and FastAPI's streamed response.
_HOLDERS = {"_GeneratorContextManagerBase": "gen", "StreamingResponse": "body_iterator"}


def decorate(function: Any, options: Options) -> Any:
    import inspect  # slow to import, so not before it is needed

    if isinstance(function, (staticmethod, classmethod)):
        return type(function)(decorate(function.__func__, options))
    if inspect.isclass(function) or not callable(function):
        raise TypeError(f"llmtape.tape decorates functions and methods, not {function!r}.")
    source = origin.of_function(function)

    def plain(*args: Any, **kwargs: Any) -> Any:
        if _is_off(options):
            return function(*args, **kwargs)
        return _call(open_session(options, source), function, args, kwargs)

    async def coroutine(*args: Any, **kwargs: Any) -> Any:
        return await plain(*args, **kwargs)

    def generator(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        return (yield from plain(*args, **kwargs))

    if inspect.iscoroutinefunction(function):
        return wraps(function)(coroutine)
    if inspect.isasyncgenfunction(function):
        return wraps(function)(scope.relay(plain))
    if inspect.isgeneratorfunction(function):
        return wraps(function)(generator)
    return wraps(function)(plain)


def _is_off(options: Options) -> bool:
    if "script" in options or scope.active() is not None:
        return False
    if "mode" in options:  # Unless it is overridden, the tapes inside must learn of it.
        return mode_from_environment() == "off"
    return default_mode() == "off"


def _call(session: Session, function: _Function, args: Any, kwargs: Any) -> Any:
    try:
        with Inside(session):
            result = function(*args, **kwargs)
    except BaseException as error:
        session.exit(error)
        raise
    if _runs_later(result):
        return _continue(session, result)
    session.exit(None, has_result=True)
    return result


def _held_generator(result: object) -> str | None:
    """The attribute in which a well-known kind of result holds a generator."""
    for kind in type(result).__mro__:
        if attribute := _HOLDERS.get(kind.__name__):
            return attribute if isinstance(getattr(result, attribute, None), _RUNS_LATER) else None
    return None


def _runs_later(result: object) -> bool:
    return isinstance(result, _RUNS_LATER) or _held_generator(result) is not None


def _continue(session: Session, result: Any) -> Any:
    """The tape lasts until a result that runs later has ended."""
    if attribute := _held_generator(result):
        setattr(result, attribute, _continue(session, getattr(result, attribute)))
        return result
    if isinstance(result, GeneratorType):
        return _generator(session, result)
    if isinstance(result, CoroutineType):
        return _coroutine(session, Unstarted(result))
    return Inside(session).async_generator(result, session.async_exit)


def _generator(session: Session, inner: Any) -> Generator[Any, Any, Any]:
    try:
        result = yield from Inside(session).generator(inner)
    except BaseException as error:
        session.exit(error)
        raise
    session.exit(None, has_result=True)
    return result


async def _coroutine(session: Session, held: Unstarted) -> Any:
    try:
        with Inside(session):
            result = await held.coroutine
    except GeneratorExit as error:  # closed from outside, so it can't await
        session.exit(error)
        raise
    except BaseException as error:
        await session.async_exit(error)
        raise
    if _runs_later(result):
        return _continue(session, result)
    await session.async_exit(None, has_result=True)
    return result
