"""One entry into a tape: its settings, its log and what is checked at its exit."""

from __future__ import annotations

import os
from functools import cache
from typing import TYPE_CHECKING, Protocol

from llmtape._tape import process, scope
from llmtape._tape.log import CallLog
from llmtape._tape.options import Options
from llmtape._tape.origin import Origin
from llmtape._tape.settings import Settings

if TYPE_CHECKING:
    from llmtape._script.script import Script
    from llmtape._tape.deck import Deck
    from llmtape._wire.call import Call


class _Engine:
    """What `off` mode never imports."""

    def __init__(self) -> None:
        from llmtape._sdk.install import install
        from llmtape._tape.deck import Deck

        self.install, self.Deck = install, Deck


_engine = cache(_Engine)


class OpenStream(Protocol):
    """A live response that is being recorded."""

    done: bool

    def at_exit(self, error: BaseException | None, kept: object) -> bool:
        """Finish or drop it if the tape's code is done with it. Returns whether that is so."""

    async def at_async_exit(self, error: BaseException | None, kept: object) -> bool: ...


class Session:
    def __init__(self, options: Options, origin: Origin) -> None:
        # A worker that was started inside a tape outlives it, and its later jobs stand alone.
        outer, must_stay_offline = scope.active(), False
        while outer and not outer.is_running and outer is not process.fallback:
            must_stay_offline |= bool(outer.scripts) or outer.settings.pinned
            outer = outer.outer
        self.outer: Session | None = outer
        self._around: tuple[Session, ...] = outer.chain() if outer else ()
        self.settings: Settings = Settings(options, outer.settings if outer else None)
        if must_stay_offline:
            self.settings.pinned, self.settings.mode = True, "replay"
        self._process = os.getpid()
        self.log = CallLog()
        self.exited = False
        self.resumed: list[object] = []  # the code now running inside; threads can share a list
        self.streams: list[OpenStream] = []
        self.unsent: set[object] = set()  # SDK results, such as stream managers, yet to send
        self._reported: list[Exception] = []

        self.own_script: Script | None = None
        self.scripts: tuple[Script, ...] = outer.scripts if outer else ()
        if "script" in options:
            from llmtape._script.script import Script

            self.own_script = Script.load(options["script"], self.settings.root)
            self.scripts = (self.own_script, *self.scripts)

        self.deck: Deck | None = None
        if self.intercepts:
            _engine().install()
        if self.settings.mode != "off" and not self.scripts:
            outer_deck = next((s.deck for s in self._around if s.deck), None) if outer else None
            self.deck = _engine().Deck(self.settings, options.get("name"), origin, outer_deck)

    @property
    def is_running(self) -> bool:
        """A forked child has a copy of its parent's tapes, which would never exit there."""
        return (not self.exited or bool(self.resumed)) and self._process == os.getpid()

    @property
    def intercepts(self) -> bool:
        return self.settings.mode != "off" or bool(self.scripts)

    @property
    def offline(self) -> bool:
        """Whether nothing may leave the process."""
        return self.deck.mode == "replay" if self.deck else bool(self.scripts)

    def chain(self) -> tuple[Session, ...]:
        """This session and those around it, innermost first."""
        return self, *self._around

    def add_call(self, call: Call) -> None:
        for session in self.chain():
            session.log.calls.append(call)

    def report(self, error: Exception) -> None:
        """Note an error that must fail the tape even if the app catches it."""
        for session in self.chain():
            session.log.misses.append(error)
            session._reported.append(error)

    def exit(self, error: BaseException | None, kept: object = None) -> None:
        """`error` is what the body raised. `kept` is what a function's caller can still reach."""
        self.exited = True
        try:
            if self.streams:
                self._hand_over([s for s in self._take_streams() if not s.at_exit(error, kept)])
        finally:
            self._check(error)

    async def async_exit(self, error: BaseException | None, kept: object = None) -> None:
        self.exited = True
        try:
            streams = self._take_streams()
            self._hand_over([s for s in streams if not await s.at_async_exit(error, kept)])
        finally:
            self._check(error)

    def _take_streams(self) -> list[OpenStream]:
        streams, self.streams = self.streams, []
        return streams

    def _hand_over(self, streams: list[OpenStream]) -> None:
        if self.outer:
            self.outer.streams += streams

    def _check(self, error: BaseException | None) -> None:
        if self.deck:
            self.deck.run.journal.flush()
        for acknowledged in self._reported:
            if acknowledged not in self.log.misses:
                for session in self.chain():
                    if acknowledged in session.log.misses:
                        session.log.misses.remove(acknowledged)
        passed = error is None or (isinstance(error, SystemExit) and not error.code)
        if self.log.misses and (passed or isinstance(error, GeneratorExit)):
            raise self.log.misses[0]
        script = self.own_script or (self.deck and self.deck.handwritten)
        if script and passed and not self.unsent:
            script.finish()
