"""A thread started inside a tape carries it, unless it is a pool's."""

import sys
from collections.abc import Callable
from contextvars import ContextVar, copy_context
from types import MethodType, ModuleType
from typing import Any

from llmtape._adapters.shared.patch import PYTHON, Target, apply, within
from llmtape._tape.scope import carried, entered
from llmtape._tape.session import Session
from llmtape._util.context import assigned

_is_starting_pool = ContextVar("llmtape pool", default=False)


def run_in(session: Session, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    with assigned(entered, session):
        return function(*args, **kwargs)


def _start(wrapped: Any, thread: Any, args: Any, kwargs: Any) -> Any:
    session = carried()
    if session is not None and thread.ident is None and not _is_starting_pool.get():
        run = thread.run

        def run_inside(_: object) -> None:
            vars(thread).pop("run", None)  # or the thread would refer to itself
            run_in(session, run)

        thread.run = MethodType(run_inside, thread)  # Sentry expects a method here
    if not getattr(sys.flags, "thread_inherit_context", False):
        return wrapped(*args, **kwargs)
    # The thread copies this context. It must not keep our variables, such as the call under way.
    context = copy_context()
    for variable in [each for each in context if each.name.partition(" ")[0] == "llmtape"]:
        context.run(variable.set, None)
    return context.run(wrapped, *args, **kwargs)


# A pool's workers outlive the tape in which they happen to start.
starting_pool = within(lambda *_, **__: assigned(_is_starting_pool, True))


def patch(_: ModuleType) -> None:
    apply([Target("threading", "Thread.start", _start)], PYTHON)
