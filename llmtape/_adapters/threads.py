"""A thread started inside a tape carries it. A pool thread takes the tape of each task."""

from collections.abc import Callable, Iterable
from contextvars import ContextVar
from functools import partial
from types import GeneratorType, MethodType, ModuleType
from typing import Any

from llmtape._adapters.patch import Package, Target, apply
from llmtape._tape.scope import Inside, carried, entered
from llmtape._tape.session import Session

_is_starting_pool = ContextVar("llmtape pool", default=False)


def _run_in(session: Session, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    token = entered.set(session)
    try:
        return function(*args, **kwargs)
    finally:
        entered.reset(token)


def _start(wrapped: Any, thread: Any, args: Any, kwargs: Any) -> Any:
    session = carried()
    if session is not None and thread.ident is None and not _is_starting_pool.get():
        run = thread.run

        def run_inside(_: object) -> None:
            vars(thread).pop("run", None)  # or the thread would refer to itself
            _run_in(session, run)

        thread.run = MethodType(run_inside, thread)  # Sentry expects a method here
    return wrapped(*args, **kwargs)


def _outside(wrapped: Any, _: Any, args: Any, kwargs: Any) -> Any:
    """A pool's workers outlive the tape in which they happen to start."""
    token = _is_starting_pool.set(True)
    try:
        return wrapped(*args, **kwargs)
    finally:
        _is_starting_pool.reset(token)


def _hand_over(wrapped: Any, _: Any, args: Any, kwargs: Any) -> Any:
    """For a method that takes a task, callbacks or a generator of work, for a pool's threads."""
    session = carried()
    if session is None:
        return wrapped(*args, **kwargs)

    def bound(value: Any) -> Any:
        if isinstance(value, GeneratorType):
            return Inside(session).generator(value)
        # An Enum class can be called, but is there to be iterated.
        is_function = callable(value) and not isinstance(value, Iterable)
        return partial(_run_in, session, value) if is_function else value

    return wrapped(*map(bound, args), **{key: bound(value) for key, value in kwargs.items()})


def _submit(wrapped: Any, _: Any, args: Any, kwargs: Any) -> Any:
    session = carried()
    if session is None or not args:
        return wrapped(*args, **kwargs)
    return wrapped(partial(_run_in, session, args[0]), *args[1:], **kwargs)


_FUTURES, _POOLS = "concurrent.futures.thread", "multiprocessing.pool"
_TABLES = {
    "threading": [Target("threading", "Thread.start", _start)],
    _FUTURES: [
        Target(_FUTURES, "ThreadPoolExecutor._adjust_thread_count", _outside),
        Target(_FUTURES, "ThreadPoolExecutor.submit", _submit),
        Target("concurrent.futures", "Future.add_done_callback", _hand_over),
    ],
    _POOLS: [
        Target(_POOLS, "ThreadPool.__init__", _outside),
        Target(_POOLS, "ThreadPool.{apply_async,_map_async,imap,imap_unordered}", _hand_over),
    ],
}


def patch(package: ModuleType) -> None:
    apply(_TABLES[package.__name__], Package("Python", "3"))
