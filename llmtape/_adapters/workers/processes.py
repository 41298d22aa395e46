"""Work that a replaying or scripted tape hands to another process or interpreter.

The tape can't follow, so orders go along: refuse the calls that have no tape of their own. A
forked worker has a copy of the tape that it was forked in, which still answers that tape's work.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from types import ModuleType
from typing import Any
from weakref import WeakKeyDictionary

from llmtape._adapters.shared.patch import PYTHON, Target, apply, install
from llmtape._config import process
from llmtape._config.settings import mode_from_environment
from llmtape._routing import missing_keys
from llmtape._tape import scope
from llmtape._tape.session import Session

# The name of the tape, and the mode that beats those of the worker's own tapes. Plain data.
Orders = tuple[str, str | None]
_POOLS = ("multiprocessing.pool", "concurrent.futures.process")
_names: WeakKeyDictionary[Session, str] = WeakKeyDictionary()
_in_force: Orders | None = None


def orders() -> Orders | None:
    """For work that is handed over now."""
    session = scope.active()
    if session is None:
        return _in_force
    if not session.offline:
        return None
    only_replays = session.scripts or session.settings.replay_only
    name = _names.setdefault(session, os.urandom(8).hex())
    return name, "replay" if only_replays else mode_from_environment()


def run(given: Orders, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """A pool's task, in its worker. The next one may come from another tape, or from none."""
    with ExitStack() as undo:
        undo.callback(_obey(given))
        found = scope.active()
        is_own = found and found.is_running and found.offline  # as from the pool's initializer
        if found and not is_own and _names.get(found) != given[0]:
            undo.enter_context(_outside_tapes())
        return function(*args, **kwargs)


def _obey(given: Orders) -> Callable[[], None]:
    """Returns the function that lifts the orders."""
    global _in_force
    install()
    # If the tape's process has no LLMTAPE_MODE, the worker's is left over from when it started.
    mode = given[1] or (mode_from_environment() and "replay")
    undo = process.change(mode=mode, refuses_untaped=True, missing_keys="allowed")
    before, _in_force, missing_keys.works_for_tape = _in_force, given, True

    def lift() -> None:
        global _in_force
        undo()
        _in_force, missing_keys.works_for_tape = before, before is not None

    return lift


@contextmanager
def _outside_tapes() -> Iterator[None]:
    token, blocks = scope.entered.set(None), scope.in_generators.copy()
    scope.in_generators.clear()
    try:
        with scope.falling_back_on(None):
            yield
    finally:
        scope.in_generators.update(blocks)
        scope.entered.reset(token)


class _ForLife:
    """Puts orders in force in the process that unpickles it."""

    def __init__(self, given: Orders) -> None:
        self._given = given

    def __reduce__(self) -> tuple[Any, ...]:
        return _arrive, (self._given,)


def _arrive(given: Orders) -> None:
    _obey(given)


def _start(wrapped: Any, child: Any, args: Any, kwargs: Any) -> Any:
    given = orders()  # which also names the tape, before a fork copies it
    if given is None or getattr(getattr(child, "_target", None), "__module__", None) in _POOLS:
        return wrapped(*args, **kwargs)
    # This is unpickled before the target is, and so before the target's module is imported.
    config = vars(child)["_config"]
    config["llmtape"] = _ForLife(given)
    try:
        return wrapped(*args, **kwargs)
    finally:
        del config["llmtape"]


def patch(package: ModuleType) -> None:
    apply([Target(package.__name__, "BaseProcess.start", _start)], PYTHON)
