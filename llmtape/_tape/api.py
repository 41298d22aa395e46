"""`tape`, and the functions that go with it."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable, Sequence
from types import CodeType, FrameType, TracebackType
from typing import Any, NamedTuple, TypeVar, overload

from llmtape._tape import origin, process, scope
from llmtape._tape.decorate import decorate
from llmtape._tape.log import CallLog
from llmtape._tape.options import Options, from_code
from llmtape._tape.session import Session
from llmtape._tape.settings import default_mode

F = TypeVar("F", bound=Callable[..., Any])
_Path = str | os.PathLike[str]
_GENERATOR_FLAGS = 0x20 | 0x200  # inspect.CO_GENERATOR and CO_ASYNC_GENERATOR


class _Entry(NamedTuple):
    session: Session
    previous: Session | None
    generator: FrameType | None  # the one that the block is in


class Tape(CallLog):
    """What `tape(...)` returns: a decorator, a `with` block and an `async with` block.

    Each entry has a log of its own, which `with` gives. The object shows that of its latest block.
    """

    def __init__(self, options: Options, site: tuple[CodeType, str | None, str]) -> None:
        super().__init__()
        self._options = options
        self._site = site
        self._entries: list[_Entry] = []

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
        session = Session(self._options, origin.of_code(*self._site))
        generator = caller if caller.f_code.co_flags & _GENERATOR_FLAGS else None
        self._entries.append(_Entry(session, scope.entered.get(), generator))
        scope.entered.set(session)
        if generator:
            scope.in_generators.setdefault(generator, []).append(session)
        self.calls, self.misses = session.log.calls, session.log.misses
        return session.log

    def _leave(self) -> Session:
        entry = self._entries[-1]
        if len(self._entries) > 1:  # One object may be entered by many tasks at once.
            innermost = scope.carried()
            around = innermost.chain() if innermost else ()
            entry = next((each for each in self._entries[::-1] if each.session in around), entry)
        self._entries.remove(entry)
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
    if callable(name) or isinstance(name, classmethod):
        return decorate(name, from_code(options))
    frame = sys._getframe(1)
    site = frame.f_code, frame.f_globals.get("__file__"), frame.f_globals.get("__name__", "")
    return Tape(from_code({"name": name, **options}), site)


def current() -> CallLog | None:
    """The log of the innermost tape. None outside a tape, and in `off` mode with no script."""
    session = scope.active()
    return session.log if session and session.intercepts else None


def allow_missing_keys() -> None:
    """Let SDK clients be built without a key from now on, so that replay needs none.

    Call it before clients that are built at import time. Such a client sends nothing: a live
    call through it raises an error that says the key is missing. Does nothing in `off` mode.
    """
    if default_mode() != "off":
        from llmtape._sdk.install import install

        process.missing_keys_allowed = True
        install()
