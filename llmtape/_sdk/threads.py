"""A thread started inside a tape carries it. A pool thread takes the tape of each task."""

from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Any

from .._tape.scope import entered
from .._tape.session import Session
from .patch import Target, apply


def _run_in(
    session: Session | None, function: Callable[..., Any], /, *args: Any, **kwargs: Any
) -> Any:
    token = entered.set(session)
    try:
        return function(*args, **kwargs)
    finally:
        entered.reset(token)


def _start(wrapped: Any, thread: Any, args: Any, kwargs: Any) -> Any:
    session = entered.get()
    if session is not None and thread.ident is None:
        run = thread.run

        def run_inside() -> None:
            vars(thread).pop("run", None)  # or the thread would refer to itself
            _run_in(session, run)

        thread.run = run_inside
    return wrapped(*args, **kwargs)


def _outside(wrapped: Any, _: Any, args: Any, kwargs: Any) -> Any:
    """A pool's workers outlive the tape in which they happen to start."""
    return _run_in(None, wrapped, *args, **kwargs)


def _hand_over(parameter: str, wrapped: Any, _: Any, args: Any, kwargs: Any) -> Any:
    """For a method whose first argument is a function that a pool thread will call."""
    session = entered.get()
    if session is None:
        return wrapped(*args, **kwargs)
    if args:
        args = (partial(_run_in, session, args[0]), *args[1:])
    elif parameter in kwargs:
        kwargs = kwargs | {parameter: partial(_run_in, session, kwargs[parameter])}
    return wrapped(*args, **kwargs)


_POOL_METHODS = ("apply_async", "_map_async", "imap", "imap_unordered")
_TABLES = {
    "threading": [Target("threading", "Thread.start", _start)],
    "concurrent.futures.thread": [
        Target("concurrent.futures.thread", "ThreadPoolExecutor._adjust_thread_count", _outside),
        Target("concurrent.futures.thread", "ThreadPoolExecutor.submit", partial(_hand_over, "fn")),
        Target("concurrent.futures", "Future.add_done_callback", partial(_hand_over, "fn")),
    ],
    "multiprocessing.pool": [
        Target("multiprocessing.pool", "ThreadPool.__init__", _outside),
        Target(
            "multiprocessing.pool",
            " ".join(f"ThreadPool.{method}" for method in _POOL_METHODS),
            partial(_hand_over, "func"),
        ),
    ],
}


def patch(package: ModuleType) -> None:
    apply(_TABLES[package.__name__], "Python", "3")
