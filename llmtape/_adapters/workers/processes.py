"""A worker in another process or interpreter is inside the tape that gave it the work.

Orders go along with the work, and the worker makes an entry of its own from them. A forked worker
does so too. With its copy of the tape, the answers would depend on which tasks it had run before.
"""

import os
import pickle
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from copy import copy
from functools import partial
from types import ModuleType, SimpleNamespace
from typing import Any, NamedTuple, NoReturn
from weakref import WeakKeyDictionary

from llmtape._adapters.shared.patch import PYTHON, Target, apply, install
from llmtape._adapters.workers import programs
from llmtape._config import process
from llmtape._config.owner import TapeOwner
from llmtape._config.settings import Settings
from llmtape._errors import LLMTapeError, TapeUnsupportedError
from llmtape._exchange import streams
from llmtape._request.masks import mask_source
from llmtape._request.redact import Secrets
from llmtape._routing import untaped
from llmtape._tape import scope
from llmtape._tape.session import Session
from llmtape._util.context import assigned

# These hand out tasks where we see it, so their workers belong to no tape.
_POOLS = ("multiprocessing.pool", "concurrent.futures.process")
# These do it unseen, and keep their workers for later tapes. So each worker is another program.
_OTHER_POOLS = ("distributed.", "joblib.", "loky.")
_ids: WeakKeyDictionary[Session, bytes] = WeakKeyDictionary()


class _Tape(NamedTuple):
    id: bytes
    settings: Settings
    cassettes: tuple[str | None, TapeOwner, Secrets] | None
    is_in_tool: bool
    # The user's own objects. Each is pickled by itself, as it may fail at either end.
    normalize: bytes
    scripts: list[bytes]
    overrides: list[bytes]


def orders() -> bytes | None:
    """For work that is handed over now. None if llmtape has nothing to do with it."""
    if session := scope.active():
        return _orders(_packed(session), {})
    return _orders(None, untaped.variables()) if untaped.is_watched() else None


def _orders(tape: _Tape | None, variables: dict[str, str]) -> bytes:
    """As bytes, which an interpreter takes beside a function that doesn't pickle."""
    state = process.state._replace(pytest_command=None)
    if process.RULES in variables:
        mode = variables.get("LLMTAPE_MODE", state.mode)
        state = state._replace(rules=variables[process.RULES], mode=mode)
    return pickle.dumps((tape, state, _our_variables() | variables))


def _packed(session: Session) -> _Tape:
    settings, cassettes = copy(session.settings), session.cassettes
    settings.normalize, settings.mask = None, tuple(map(mask_source, settings.mask))
    for key in "script", "override":
        vars(settings).pop(key, None)
    for each in session.chain():
        each.has_workers = True
    return _Tape(
        _ids.setdefault(session, os.urandom(8)),
        settings,
        (cassettes.name, cassettes.owner, cassettes.secrets) if cassettes else None,
        session.is_in_tool,
        _pickled(session.settings.normalize),
        [_pickled(script) for script in session.scripts],
        [_pickled(overrides) for overrides in session.overrides],
    )


def _pickled(value: object) -> bytes:
    with suppress(Exception):
        return pickle.dumps(value)
    return b""


def _unpickled(data: bytes, stand_in: object) -> Any:
    with suppress(Exception):
        return pickle.loads(data)
    return stand_in


def _refuse(*_: object) -> NoReturn:
    raise TapeUnsupportedError(
        "A call in another process or interpreter was refused: the tape that gave it the work has "
        "a mock, or a script, override or `normalize` that can't be pickled. Use a script in place "
        "of a mock, define its functions at the top of a module, or use threads."
    )


def _opened(tape: _Tape) -> Session:
    session, around = Session({}, None), scope.active()
    session.settings, session.is_in_tool = tape.settings, tape.is_in_tool
    session.settings.normalize = _unpickled(tape.normalize, _refuse)
    refusing = SimpleNamespace(of_tool=_refuse, covers=_refuse, of_request=_refuse)
    session.overrides = tuple(_unpickled(each, refusing) for each in tape.overrides)
    if around:  # That is how `run --tape` hears of a miss.
        session.on_report = around.on_report
    if tape.cassettes:
        name, owner, secrets = tape.cassettes
        session.load_cassettes(name, owner)
        assert session.cassettes
        session.cassettes.secrets = secrets
    session.scripts = tuple(_unpickled(s, SimpleNamespace(answer=_refuse)) for s in tape.scripts)
    session.note_if_offline()
    session.note_open()
    return session


def _our_variables() -> dict[str, str]:
    return {k: v for k, v in os.environ.items() if k.startswith(("LLMTAPE_", "PYTEST_CURRENT_"))}


def _set_variables(wanted: dict[str, str]) -> None:
    present = _our_variables()
    for name in present.keys() - wanted.keys():
        del os.environ[name]
    os.environ.update(wanted.items() - present.items())


@contextmanager
def _obeying(given: bytes) -> Iterator[None]:
    """The worker's own mode and run are left over from when it started, so they give way."""
    tape, state, variables = pickle.loads(given)
    install()
    with ExitStack() as undo:
        undo.callback(process.change(**state._asdict()))
        undo.callback(_set_variables, _our_variables())
        _set_variables(variables)
        # A worker ends without running `atexit`, and these are paid for.
        undo.push(lambda _, error, __: streams.finish_all(lambda _: True, error))
        if tape:
            undo.enter_context(_inside(tape))
        yield


@contextmanager
def _inside(tape: _Tape) -> Iterator[None]:
    session = _opened(tape)
    try:
        with assigned(scope.entered, session), scope.falling_back_on(session):
            try:
                yield
            except BaseException as error:
                session.exit(error)
                raise
            session.exit(None)
    except Exception as error:
        # A pool sends the error back, and the tape must fail even if the app catches it there.
        if misses := [each for each in session.log.misses if isinstance(each, LLMTapeError)]:
            copies = [type(miss)(*miss.args) for miss in misses]
            vars(error)["_llmtape"] = _OnArrival(_report, tape.id, copies)
        raise


def _report(tape_id: bytes, misses: list[Exception]) -> None:
    for session in scope.all_open():
        for miss in misses if _ids.get(session) == tape_id else ():
            session.report(miss)


def run(given: bytes, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """One entry, in the worker. The next may come from another tape, or from none."""
    with _obeying(given):
        return function(*args, **kwargs)


class _OnArrival:
    """The process that unpickles this calls the function, and gets its result instead."""

    def __init__(self, function: Callable[..., Any], *args: Any) -> None:
        self.function, self.args = function, args

    def __reduce__(self) -> tuple[Any, ...]:
        return self.function, self.args


_until_it_runs = ExitStack()


def _arrive(given: bytes) -> bytes:
    """A spawned process goes on to import its target's module, which may make calls."""
    _until_it_runs.enter_context(_obeying(given))
    return given


def _start(wrapped: Any, child: Any, args: Any, kwargs: Any) -> Any:
    module = getattr(getattr(child, "_target", None), "__module__", None) or ""
    if module.startswith(_OTHER_POOLS):
        session = scope.active()
        given = _orders(None, programs.variables(session)) if session and session.offline else None
    else:
        given = None if module in _POOLS else orders()
    if given is None:
        return wrapped(*args, **kwargs)
    config = vars(child)["_config"]  # which is unpickled before the target is
    config["llmtape"] = _OnArrival(_arrive, given)
    try:
        return wrapped(*args, **kwargs)
    finally:
        del config["llmtape"]


def _bootstrap(wrapped: Any, child: Any, args: Any, kwargs: Any) -> Any:
    """In the new process."""
    _until_it_runs.close()
    scope.forget_parents_tapes()
    if given := vars(child)["_config"].pop("llmtape", None):
        is_forked = isinstance(given, _OnArrival)
        child.run = partial(run, given.args[0] if is_forked else given, child.run)
    return wrapped(*args, **kwargs)


def patch(package: ModuleType) -> None:
    table = {"BaseProcess.start": _start, "BaseProcess._bootstrap": _bootstrap}
    apply([Target(package.__name__, *row) for row in table.items()], PYTHON)
