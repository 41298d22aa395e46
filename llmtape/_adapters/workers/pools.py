"""A pool's worker runs each task, and its initializer, for the tape that handed it over.

A thread enters that tape. For another process or interpreter, see `processes.py`.
"""

import sys
from collections.abc import Callable
from functools import partial
from types import GeneratorType, ModuleType
from typing import Any
from weakref import WeakSet

from llmtape._adapters.shared.patch import PYTHON, Target, Wrapper, apply
from llmtape._adapters.workers import processes
from llmtape._adapters.workers.threads import run_in, starting_pool
from llmtape._exchange import abandoned
from llmtape._tape.scope import InTape, carried, entered, in_generators
from llmtape._tape.session import Session

_given_up: WeakSet[Any] = WeakSet()  # futures that the app has stopped waiting for


def _runner(pool: object) -> tuple[Callable[..., Any], object] | None:
    """The function that runs a task for the tape, and its first argument. None if none must."""
    kinds = {kind.__name__ for kind in type(pool).__mro__}
    if "InterpreterPoolExecutor" in kinds or not kinds & {"ThreadPool", "ThreadPoolExecutor"}:
        return (processes.run, orders) if (orders := processes.orders()) else None
    if (session := carried()) is None:
        return None
    return (run_in if session is entered.get() else _run_in_lost_block), session


def _run_in_lost_block(session: Session, task: Any, /, *args: Any, **kwargs: Any) -> Any:
    """For a block in a generator whose step has another context, which lacks the tape.

    The task may run in a copy of that context, as with `asyncio.to_thread`. So here too the tape
    is found on the stack.
    """
    in_generators[sys._getframe()] = [(session, sys._getframe())]
    try:
        return run_in(session, task, *args, **kwargs)
    finally:
        del in_generators[sys._getframe()]


def _submit(wrapped: Any, pool: Any, args: Any, kwargs: Any) -> Any:
    # The task stays an argument of its own: an interpreter takes functions that don't pickle.
    runner = _runner(pool) if args and callable(args[0]) else None
    if not runner or runner[0] is processes.run:
        return wrapped(*runner or (), *args, **kwargs)
    future: list[Any] = []  # The task may start before there is one.
    future.append(wrapped(_run_watched, future, *runner, *args, **kwargs))
    return future[0]


def _run_watched(future: list[Any], task: Any, /, *args: Any, **kwargs: Any) -> Any:
    with abandoned.when(lambda: any(each in _given_up for each in future)):
        return task(*args, **kwargs)


def _cancel(wrapped: Any, future: Any, args: Any, kwargs: Any) -> Any:
    """asyncio calls it when `wait_for` times out. A task that is running goes on all the same."""
    if future.running():
        _given_up.add(future)
    return wrapped(*args, **kwargs)


def _result(wrapped: Any, future: Any, args: Any, kwargs: Any) -> Any:
    _given_up.discard(future)
    try:
        return wrapped(*args, **kwargs)
    finally:
        if future.running():  # The wait has timed out.
            _given_up.add(future)


def _initializing(position: int) -> Wrapper:
    """For a constructor that takes `initializer` at this position, and then `initargs`."""

    def wrapper(wrapped: Any, pool: Any, args: Any, kwargs: Any) -> Any:
        initializer = _argument(args, kwargs, position, "initializer")
        if callable(initializer) and (runner := _runner(pool)):
            initargs = _argument(args, kwargs, position + 1, "initargs") or ()
            initargs = runner[1], initializer, *initargs
            args, kwargs = _replaced(args, kwargs, position, "initializer", runner[0])
            args, kwargs = _replaced(args, kwargs, position + 1, "initargs", initargs)
        return wrapped(*args, **kwargs)

    return wrapper


def _each_item(wrapped: Any, pool: Any, args: Any, kwargs: Any) -> Any:
    """The function is wrapped before the pool makes chunks, so each item is an entry of its own."""
    name = "fn" if "fn" in kwargs else "func"
    if callable(task := _argument(args, kwargs, 0, name)) and (runner := _runner(pool)):
        args, kwargs = _replaced(args, kwargs, 0, name, partial(runner[0], runner[1], task))
    return wrapped(*args, **kwargs)


def _generate_tasks(wrapped: Any, _: Any, args: Any, kwargs: Any) -> Any:
    """Behind `map`, `imap` and the like. A thread of the pool iterates over the app's input."""
    return _bound(wrapped(*args, **kwargs))


def _map(wrapped: Any, _: Any, args: Any, kwargs: Any) -> Any:
    """With a `buffersize`, tasks are submitted as the results are read."""
    results = wrapped(*args, **kwargs)
    return _bound(results) if kwargs.get("buffersize") else results


def _taking_callbacks(wrapped: Any, _: Any, args: Any, kwargs: Any) -> Any:
    """They run in this process, in a thread of the pool."""
    return wrapped(*map(_bound, args), **{key: _bound(value) for key, value in kwargs.items()})


def _bound(value: Any) -> Any:
    if (session := carried()) is None:
        return value
    if isinstance(value, GeneratorType):
        return InTape(session).generator(value)
    return partial(run_in, session, value) if callable(value) else value


def _argument(args: Any, kwargs: Any, position: int, name: str) -> Any:
    return args[position] if position < len(args) else kwargs.get(name)


def _replaced(args: Any, kwargs: Any, position: int, name: str, value: Any) -> tuple[Any, Any]:
    if position < len(args):
        return (*args[:position], value, *args[position + 1 :]), kwargs
    return args, kwargs | {name: value}


_EXECUTOR_INIT, _POOL_INIT = _initializing(2), _initializing(1)
_TABLES: dict[str, dict[str, Callable[..., Any]]] = {
    "concurrent.futures": {
        "Future.add_done_callback": _taking_callbacks,
        "Future.cancel": _cancel,
        "Future.result": _result,
        "Executor.map": _map,
    },
    "concurrent.futures.thread": {
        "ThreadPoolExecutor.__init__": _EXECUTOR_INIT,
        "ThreadPoolExecutor._adjust_thread_count": starting_pool,
        "ThreadPoolExecutor.submit": _submit,
    },
    "concurrent.futures.process": {
        "ProcessPoolExecutor.__init__": _EXECUTOR_INIT,
        "ProcessPoolExecutor.submit": _submit,
        "ProcessPoolExecutor.map": _each_item,
    },
    "multiprocessing.pool": {
        "Pool.__init__": _POOL_INIT,
        "ThreadPool.__init__": starting_pool,
        "Pool.{apply_async,_map_async,imap,imap_unordered}": _each_item,
        "Pool._guarded_task_generation": _generate_tasks,
        "ApplyResult.__init__": _taking_callbacks,
    },
}


def patch(package: ModuleType) -> None:
    module = package.__name__
    apply([Target(module, name, wrapper) for name, wrapper in _TABLES[module].items()], PYTHON)
