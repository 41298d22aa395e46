"""`tape`, and the functions that go with it."""

import os
import re
import sys
from collections.abc import Callable, Sequence
from types import FrameType, TracebackType
from typing import Any, NamedTuple, TypeVar, overload

from llmtape._api.decorate import decorate
from llmtape._api.opening import open_session
from llmtape._tape import origin, process, scope
from llmtape._tape.log import CallLog
from llmtape._tape.options import Options, from_code
from llmtape._tape.session import Session

F = TypeVar("F", bound=Callable[..., Any])
_Path = str | os.PathLike[str]
_GENERATOR_FLAGS = 0x20 | 0x200  # inspect.CO_GENERATOR and CO_ASYNC_GENERATOR


class _Block(NamedTuple):
    session: Session
    previous: Session | None
    generator: FrameType | None  # the one that the block is in


class Tape(CallLog):
    """What `tape(...)` returns: a decorator, a `with` block and an `async with` block.

    Each entry has a log of its own, which `with` gives. The object shows that of its latest block.
    """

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
        return self._enter(sys._getframe(1))

    def __exit__(
        self, kind: type | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self._leave().exit(error)

    async def __aenter__(self) -> CallLog:
        return self._enter(sys._getframe(1))

    async def __aexit__(
        self, kind: type | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        await self._leave().async_exit(error)

    def _enter(self, caller: FrameType) -> CallLog:
        session = open_session(self._options, origin.of_code(*self._site))
        generator = caller if caller.f_code.co_flags & _GENERATOR_FLAGS else None
        self._blocks.append(_Block(session, scope.entered.get(), generator))
        scope.entered.set(session)
        if generator:
            scope.in_generators.setdefault(generator, []).append(session)
        self.calls, self.misses = session.log.calls, session.log.misses
        return session.log

    def _leave(self) -> Session:
        entry = self._blocks[-1]
        if len(self._blocks) > 1:  # One object may be entered by many tasks at once.
            innermost = scope.carried()
            around = innermost.chain() if innermost else ()
            entry = next((each for each in self._blocks[::-1] if each.session in around), entry)
        self._blocks.remove(entry)
        if entry.generator:
            scope.in_generators[entry.generator].remove(entry.session)
            if not scope.in_generators[entry.generator]:
                del scope.in_generators[entry.generator]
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
    ignore: Sequence[str] | None = None,
    mask: Sequence[str | re.Pattern[str]] | None = None,
    normalize: Callable[[dict[str, Any]], dict[str, Any]] | None = None,
    redact: Sequence[str] | None = None,
    repeat: bool | None = None,
    record_errors: bool | None = None,
    pace: float | None = None,
    also: Sequence[_Path] | None = None,
) -> Tape: ...
def tape(name: Any = None, **options: Any) -> Any:
    """Record, replay or script the LLM calls of a function or a `with` block.

    name: names the cassettes, in place of the function. A `/` makes a folder.
    mode: replay, record-missing, record, once or off. LLMTAPE_MODE beats it.
    cassette_dir: where cassettes lie, from the project root. LLMTAPE_CASSETTE_DIR beats it.
    script: replies that answer in place of cassettes, or the path of a YAML file of them.
    ignore: request fields that don't count, such as "metadata.*".
    mask: text that changes between runs: uuid, datetime, date, tmp_path or a regex.
    normalize: a function from request body to request body, for any other rule.
    redact: more keys whose string values are never stored.
    repeat: give the last answer again when identical requests outnumber the recorded ones.
    record_errors: save rate limits, timeouts and the like too.
    pace: replay streams at this multiple of their recorded speed. 0 is instant.
    also: further tapes to read from, by name or path.
    """
    process.share_run()
    if callable(name) or isinstance(name, classmethod):
        return decorate(name, from_code(options))
    return Tape(from_code({"name": name, **options}), sys._getframe(1))


def current() -> CallLog | None:
    """The log of the innermost tape. None outside a tape, and in `off` mode with no script."""
    session = scope.taping()
    return session.log if session else None
