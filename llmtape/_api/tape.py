"""`tape`, as a `with` block and as a decorator, and the functions that go with it."""

import os
import re
import sys
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from functools import wraps
from types import (
    AsyncGeneratorType,
    CoroutineType,
    FrameType,
    GeneratorType,
    ModuleType,
    TracebackType,
)
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar, overload

from llmtape._config import owner, process
from llmtape._config.options import Options, from_code
from llmtape._config.owner import TapeOwner
from llmtape._config.settings import default_mode, mode_from_environment
from llmtape._errors import LLMTapeError, TapeUnsupportedError
from llmtape._tape import scope
from llmtape._tape.call_log import CallLog
from llmtape._tape.scope import InTape, Unstarted
from llmtape._tape.session import Body, Session
from llmtape._util.tracebacks import shorten

if TYPE_CHECKING:
    from llmtape._script.script import Script

F = TypeVar("F", bound=Callable[..., Any])
_Path = str | os.PathLike[str]
_Function = Callable[..., Any]
_GENERATORS = (GeneratorType, AsyncGeneratorType)
_RUNS_LATER = (*_GENERATORS, CoroutineType)
# What `@contextmanager` functions return, and Starlette's and FastAPI's streamed response.
_HOLDERS = {"_GeneratorContextManagerBase": "gen", "StreamingResponse": "body_iterator"}


class _Block(NamedTuple):
    session: Session
    previous: Session | None
    generators: dict[FrameType, FrameType]  # across whose yields it lasts, and their calls


class Tape(CallLog):
    """What `tape(...)` returns: a decorator, a `with` block and an `async with` block.

    Each entry has a log of its own, which `with` gives. The object shows that of its latest block.
    """

    __module__, __firstlineno__ = "llmtape", None  # see llmtape/__init__.py

    def __init__(self, options: Options, caller: FrameType) -> None:
        super().__init__()
        self._options = options
        names = caller.f_globals
        self._site = caller.f_code, names.get("__file__"), names.get("__name__", "")
        self._blocks: list[_Block] = []

    def __call__(self, function: F) -> F:
        wrapper: F = decorate(function, self._options)
        return wrapper

    def __enter__(self) -> CallLog:
        return self._enter()

    def __exit__(
        self, kind: type | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        try:
            self._leave().exit(error)
        except LLMTapeError as miss:
            shorten(miss)
            raise

    async def __aenter__(self) -> CallLog:
        return self._enter()

    async def __aexit__(
        self, kind: type | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        try:
            await self._leave().async_exit(error)
        except LLMTapeError as miss:
            shorten(miss)
            raise

    def _enter(self) -> CallLog:
        session = open_session(self._options, owner.of_code(*self._site))
        generators = scope.generators_around(sys._getframe(1))
        self._blocks.append(_Block(session, scope.entered.get(), generators))
        scope.entered.set(session)
        for generator, call in generators.items():
            scope.in_generators.setdefault(generator, []).append((session, call))
        log = session.log
        self.calls, self.tool_runs, self.misses = log.calls, log.tool_runs, log.misses
        self.service_calls = log.service_calls
        return log

    def _leave(self) -> Session:
        entry = self._blocks[-1]
        if len(self._blocks) > 1:  # One object may be entered by many tasks at once.
            innermost = scope.carried()
            around = innermost.chain() if innermost else ()
            entry = next((each for each in self._blocks[::-1] if each.session in around), entry)
        self._blocks.remove(entry)
        for generator, call in entry.generators.items():
            scope.in_generators[generator].remove((entry.session, call))
            if not scope.in_generators[generator]:
                del scope.in_generators[generator]
        current = scope.entered.get()
        if current and entry.session in current.chain():
            scope.entered.set(entry.previous)
        return entry.session


@overload
def tape(function: F, /) -> F: ...
@overload
def tape(
    name: str | None = None,
    *,
    mode: str | None = None,
    cassette_dir: _Path | None = None,
    script: Sequence[object] | _Path | None = None,
    override: Mapping[Any, object] | None = None,
    ignore: Sequence[str] | None = None,
    mask: Sequence[str | re.Pattern[str]] | None = None,
    normalize: Callable[[dict[str, Any]], dict[str, Any]] | None = None,
    match: Sequence[str] | None = None,
    redact: Sequence[str | re.Pattern[str]] | None = None,
    keep_headers: Sequence[str] | None = None,
    repeat: bool | None = None,
    record_errors: bool | None = None,
    pace: float | None = None,
    also: Sequence[_Path] | None = None,
    endpoints: Sequence[str] | None = None,
    services: Sequence[str] | None = None,
    untaped: str | None = None,
    run_tools: bool | None = None,
    mcp: bool | None = None,
) -> Tape: ...
def tape(name: Any = None, **options: Any) -> Any:
    """Record, replay or script the LLM calls of a function or a `with` block.

    name: names the cassettes, in place of the function. A `/` makes a folder.
    mode: replay, record-missing, refresh, record, once or off. LLMTAPE_MODE beats it.
    cassette_dir: where cassettes lie, from the project root. LLMTAPE_CASSETTE_DIR beats it.
    script: replies that answer in place of cassettes, or the path of a YAML file of them.
    override: answers for some calls, by a model call's number, a tool's name or "GET /path".
    ignore: request fields that don't count, such as "metadata.*".
    mask: text that changes between runs: uuid, datetime, date, tmp_path or a regex.
    normalize: a function from request body to request body, for any other rule.
    match: what else counts: "port", or a header such as "header.x-route".
    redact: more keys whose values are never stored, and compiled patterns of such text.
    keep_headers: more response headers to store, such as "x-ratelimit-*".
    repeat: give the last answer again when identical requests outnumber the recorded ones.
    record_errors: save rate limits, timeouts and the like too.
    pace: replay streams at this multiple of their recorded speed. 0 is instant.
    also: further tapes to read from, by name or path.
    endpoints: more URLs to tape, such as "llm.example.com/v1/*". With a `!`, those to let out.
    services: the URLs of the app's own HTTP services, written as in `endpoints`, or "*" for all.
    untaped: refuse, warn or allow, for LLM calls outside any tape while this one replays.
    run_tools: run tools and service calls for real and store nothing for them, also in replay.
    mcp: tape the sessions of the `mcp` package, so that replay starts no server.
    """
    if callable(name) or isinstance(name, classmethod):
        return decorate(name, from_code(options))
    return Tape(from_code({"name": name, **options}), sys._getframe(1))


def current() -> CallLog | None:
    """The log of the innermost tape. None outside a tape, and in `off` mode with no script."""
    session = scope.taping()
    return session.log if session else None


def decorate(function: Any, options: Options) -> Any:
    """The wrappers refer only to importable functions and plain data, for cloudpickle."""
    import inspect  # slow to import, so not before it is needed

    if isinstance(function, (staticmethod, classmethod)):
        return type(function)(decorate(function.__func__, options))
    if inspect.isclass(function) or not callable(function):
        raise TypeError(f"llmtape.tape decorates functions and methods, not {function!r}.")
    source = owner.of_function(function)
    process.share_run()  # Only workers may call it.
    watch_if_replaying()

    def plain(*args: Any, **kwargs: Any) -> Any:
        if _is_off(options):
            return function(*args, **kwargs)
        try:
            return _call(open_session(options, source), function, args, kwargs)
        except LLMTapeError as error:
            shorten(error)
            raise

    async def coroutine(*args: Any, **kwargs: Any) -> Any:
        try:
            return await plain(*args, **kwargs)
        except LLMTapeError as error:
            shorten(error)
            raise

    def generator(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        try:
            return (yield from plain(*args, **kwargs))
        except LLMTapeError as error:
            shorten(error)
            raise

    if inspect.iscoroutinefunction(function):
        return wraps(function)(coroutine)
    if inspect.isasyncgenfunction(function):
        return wraps(function)(scope.relay(plain))
    if inspect.isgeneratorfunction(function):
        return wraps(function)(generator)
    return wraps(function)(plain)


def _is_off(options: Options) -> bool:
    if "script" in options or "override" in options or scope.active() is not None:
        return False
    if "mode" in options:  # Unless it is overridden, the tapes inside must learn of it.
        return mode_from_environment() == "off"
    return default_mode() == "off"


def _call(session: Session, function: _Function, args: Any, kwargs: Any) -> Any:
    try:
        with InTape(session):
            result = function(*args, **kwargs)
    except BaseException as error:
        session.exit(error, "function")
        raise
    if _runs_later(result):
        return _continue(session, result)
    result = _with_generators_bound(session, result)
    session.exit(None, _body(result))
    return result


def _with_generators_bound(session: Session, result: Any) -> Any:
    """Those directly in a tuple, list or dict. The tape exits now, and again as each one ends."""
    if isinstance(result, dict):
        items: Iterable[tuple[Any, Any]] = dict.items(result)
    elif isinstance(result, list) or type(result) is tuple or hasattr(type(result), "_make"):
        items = enumerate(result) if isinstance(result, list | tuple) else ()
    else:
        return result
    found = {key: each for key, each in items if type(each) in _GENERATORS}
    if not found:
        return result
    session.unsent.update(found.values())
    bound = list(result) if isinstance(result, tuple) else result
    for key, generator in found.items():
        bound[key] = _continue(session, generator)
    return getattr(result, "_make", tuple)(bound) if isinstance(result, tuple) else bound


def _body(result: object) -> Body:
    return "function" if result is None else "function with a result"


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

    async def at_end(error: BaseException | None) -> None:
        session.unsent.discard(result)
        await session.async_exit(error, "function")

    return InTape(session).async_generator(result, at_end)


def _generator(session: Session, inner: Any) -> Generator[Any, Any, Any]:
    try:
        result = yield from InTape(session).generator(inner)
    except BaseException as error:
        session.exit(error, "function")
        raise
    session.unsent.discard(inner)
    session.exit(None, _body(result))
    return result


async def _coroutine(session: Session, held: Unstarted) -> Any:
    try:
        with InTape(session):
            result = await held.coroutine
    except GeneratorExit as error:  # closed from outside, so it can't await
        session.exit(error, "function")
        raise
    except BaseException as error:
        await session.async_exit(error, "function")
        raise
    if _runs_later(result):
        return _continue(session, result)
    result = _with_generators_bound(session, result)
    await session.async_exit(None, _body(result))
    return result


def open_session(
    options: Options, owner: TapeOwner, log: CallLog | None = None, mocks: "Script | None" = None
) -> Session:
    if type(os) is not ModuleType:  # pyfakefs has put a stand-in there
        _refuse_a_first_tape()
    outer, only_replays = scope.around_new_tape()
    session = Session(options, outer, log)
    if only_replays:
        session.settings.pin()
    if mocks:
        session.use_mocks(mocks)
    if session.intercepts:
        install_adapters()
        if session.scripts:
            process.share_run()
        if session.has_cassettes:
            session.load_cassettes(options.get("name"), owner)
        if session.settings.mcp and session.cassettes:
            from llmtape._adapters.mcp.hooks import check

            check()
        session.note_if_offline()
    session.note_open()
    return session


def _refuse_a_first_tape() -> None:
    """It would see no config, and its import hook would break every import after the test."""
    if "llmtape._adapters.shared.patch" not in sys.modules and mode_from_environment() != "off":
        raise TapeUnsupportedError(
            "A program's first tape can't be entered under pyfakefs. Before pyfakefs starts, run "
            "`with llmtape.tape(): pass`, or use pytest's `fs` fixture."
        )


def install_adapters() -> None:
    from llmtape._adapters.shared.patch import install  # which `off` mode never imports

    install()


def watch_if_replaying() -> None:
    """To see the calls that come before the first tape."""
    if os.environ.get("LLMTAPE_MODE", "").strip().lower() == "replay" and type(os) is ModuleType:
        install_adapters()


def allow_missing_keys() -> None:
    """Let SDK clients be built without a key from now on, so that replay needs none.

    Call it before clients that are built at import time. Such a client sends nothing: a live
    call through it raises an error that says the key is missing. Does nothing in `off` mode.
    """
    if default_mode() != "off":
        process.change(missing_keys="allowed")
        process.share_run()
        install_adapters()


def watch_untaped() -> None:
    """For each Python that `llmtape run` starts. Its parent may have given it another mode."""
    if default_mode() == "replay":
        process.change(untaped_applies="everywhere")
        allow_missing_keys()
    if default_mode() != "off":
        process.change(counts_live=True)
        install_adapters()
