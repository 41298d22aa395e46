"""One entry into a tape: its settings, its log and what is checked at its exit."""

from __future__ import annotations

import gc
import os
import weakref
from collections.abc import Callable
from itertools import count
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Protocol

from llmtape._config.options import Options
from llmtape._config.owner import TapeOwner
from llmtape._config.settings import Settings
from llmtape._errors import CassetteError
from llmtape._tape.call_log import CallLog, ToolRun
from llmtape._util import event_loops
from llmtape._util.tracebacks import shorten

if TYPE_CHECKING:  # `off` mode never imports these
    from llmtape._config.endpoints import Address
    from llmtape._providers.call import Call, ServiceCall
    from llmtape._script.script import Script
    from llmtape._tape.overrides import Override, Overrides
    from llmtape._tape.session_cassettes import SessionCassettes
    from llmtape._tape.trial import Trial

Body = Literal["block", "function", "function with a result"]  # what a tape was around


class OpenStream(Protocol):
    """A live response that is being recorded."""

    is_open: bool
    is_begun: bool

    def outlives_tape(self, error: BaseException | None, is_block: bool) -> bool: ...
    def finish(self, error: BaseException | None = None) -> None: ...
    async def finish_async(self, error: BaseException | None = None) -> None: ...


# The replaying and scripted tapes that are open, in any thread.
open_offline: set[weakref.ref[Session]] = set()
open_tapes: set[weakref.ref[Session]] = set()  # of any kind
opened = count()  # tapes in this process


class Session:
    trial: ClassVar[Trial | None] = None  # while a sweep runs

    def __init__(self, options: Options, outer: Session | None, log: CallLog | None = None) -> None:
        self.settings: Settings = Settings(options, outer.settings if outer else None)
        self.outer, self.log = outer, log or CallLog()
        self.exited = False
        self.resumed: list[object] = []  # the code now running inside; threads can share a list
        self.unsent: set[object] = set()  # SDK results, such as stream managers, yet to send
        self.has_workers = False  # which may use any reply, unseen
        self.redirects: dict[Address, str] = {}  # where answers have sent their clients, and whose
        self.untaped_hosts: set[str] = outer.untaped_hosts if outer else set()  # for a miss's hint
        self.cassettes: SessionCassettes | None = None
        # Beneath a test's mocks, the cassettes that it would have without them.
        self.beneath_mocks: SessionCassettes | None = None
        self.mocks: Script | None = outer.mocks if outer else None
        self._around: tuple[Session, ...] = outer.chain() if outer else ()
        self._logs: tuple[CallLog, ...] = (self.log, *outer._logs) if outer else (self.log,)
        self.is_in_tool: bool = outer.is_in_tool if outer else False
        self._stopped_by: BaseException | None = None
        self.on_report: Callable[[Exception], object] | None = None
        self._process = os.getpid()
        self._streams: list[OpenStream] = []
        self._reported: list[Exception] = []
        self._own_script: Script | None = None
        self.scripts: tuple[Script, ...] = outer.scripts if outer else ()
        if "script" in options:
            from llmtape._script.script import Script

            self._own_script = Script.load(options["script"], self.settings.root)
            self.scripts = (self._own_script, *self.scripts)
        self._own_overrides: Overrides | None = None
        self.overrides: tuple[Overrides, ...] = outer.overrides if outer else ()
        self.numbering: tuple[Overrides, ...] = outer.numbering if outer else ()  # its model calls
        if options.get("override"):
            from llmtape._tape.overrides import Overrides

            own = self._own_overrides = Overrides(options["override"])
            self.overrides, self.numbering = (own, *self.overrides), (own, *self.numbering)

    @property
    def has_cassettes(self) -> bool:
        if self.scripts:
            return bool(self.mocks and self.mocks.leaves_the_rest)
        return self.settings.mode != "off"

    def load_cassettes(self, name: str | None, owner: TapeOwner) -> None:
        from llmtape._tape.session_cassettes import SessionCassettes

        outer = self._around[0].nearest_cassettes if self._around else None
        cassettes = SessionCassettes(self.settings, name, owner, outer)
        cassettes.always_reads_also = bool(self._own_overrides)
        if self.scripts:
            self.beneath_mocks = cassettes
        else:
            self.cassettes = cassettes

    @property
    def nearest_cassettes(self) -> SessionCassettes | None:
        """Its own, or under a script those of the tape around."""
        return next(filter(None, (s.cassettes or s.beneath_mocks for s in self.chain())), None)

    def use_mocks(self, mocks: Script) -> None:
        """They answer what the tape's own script does not, in place of any other source."""
        self.mocks, self.cassettes, self.beneath_mocks = mocks, None, self.cassettes
        self.scripts = (self._own_script, mocks) if self._own_script else (mocks,)
        self.note_if_offline()

    def note_open(self) -> None:
        """Once nothing in its set-up can fail, since a tape that fails there never exits."""
        next(opened)
        open_tapes.add(weakref.ref(self, open_tapes.discard))

    def note_if_offline(self) -> None:
        if self.offline:
            open_offline.add(weakref.ref(self, open_offline.discard))

    @property
    def is_running(self) -> bool:
        """A forked child has a copy of its parent's tapes, which would never exit there."""
        return (not self.exited or bool(self.resumed)) and self._process == os.getpid()

    def go_on_after_fork(self) -> None:
        """For a tape that never exits, and so is the child's as much as the parent's."""
        self._process = os.getpid()

    @property
    def is_open(self) -> bool:
        """Whether a request from another process may be meant for it."""
        return self.is_running

    @property
    def intercepts(self) -> bool:
        return self.settings.mode != "off" or bool(self.scripts or self.overrides)

    @property
    def offline(self) -> bool:
        """Whether nothing may leave the process."""
        return self.cassettes.mode == "replay" if self.cassettes else bool(self.scripts)

    def chain(self) -> tuple[Session, ...]:
        """This session and those around it, innermost first."""
        return self, *self._around

    def add_call(self, call: Call) -> None:
        for log in self._logs:
            log.calls.append(call)

    def add_service_call(self, call: ServiceCall) -> None:
        for log in self._logs:
            log.service_calls.append(call)

    def forget(self, call: object) -> None:
        for log in self._logs:
            log.calls[:] = [each for each in log.calls if each is not call]
            log.service_calls[:] = [each for each in log.service_calls if each is not call]

    def override_of_tool(
        self, name: str, arguments: Callable[[], dict[str, Any]]
    ) -> Override | None:
        """A sweep's fault is raised."""
        if self.trial:
            self.trial.meet_tool(name, arguments(), self.settings)
        return next(filter(None, (each.of_tool(name) for each in self.overrides)), None)

    def check_may_use(self, override: Override) -> None:
        if self.is_in_tool and not self.settings.run_tools and type(override.key) is str:
            from llmtape._tape.overrides import refusal_in_tool

            raise refusal_in_tool(override)

    def add_tool_run(self, run: ToolRun) -> None:
        for log in self._logs:
            log.tool_runs.append(run)

    def stop_live_calls(self, error: BaseException, around_too: bool = True) -> None:
        """For as long as the error, which the caller reports, is not acknowledged."""
        for session in self.chain() if around_too else [self]:
            session._stopped_by = error

    def check_not_stopped(self) -> None:
        stops = (s._stopped_by for s in self.chain() if s._stopped_by in s.log.misses)
        if earlier := next(stops, None):
            raise CassetteError(f"Nothing more is recorded, after this error: {earlier}")

    def add_stream(self, stream: OpenStream) -> None:
        """Also to the tapes around: this one may be in a generator that nobody resumes."""
        for session in self.chain():
            session._streams = [*(each for each in session._streams if each.is_open), stream]

    def report(self, error: Exception) -> Exception:
        """Note an error that must fail the tape even if the app catches it. Returns the error."""
        if self.trial:
            self.trial.note_error(error)
        for session in self.chain():
            session.log.misses.append(error)
            session._reported.append(error)
            if session.on_report:
                session.on_report(error)
        return error

    def exit(self, error: BaseException | None, body: Body = "block") -> None:
        """`error` is what the body raised."""
        try:
            for stream in self._streams_to_finish(error, body):
                stream.finish(error)
        finally:
            self._check(error)

    async def async_exit(self, error: BaseException | None, body: Body = "block") -> None:
        try:
            if self._may_have_dropped_a_stream(error, body):
                await _close_dropped_generators()
            for stream in self._streams_to_finish(error, body):
                await stream.finish_async(error)
        finally:
            self._check(error)

    def _may_have_dropped_a_stream(self, error: BaseException | None, body: Body) -> bool:
        """One that is not begun is most likely the result, whose caller should not have to wait."""
        if error is not None or body == "block":
            return False
        return any(s.is_open and (s.is_begun or body == "function") for s in self._streams)

    def _streams_to_finish(self, error: BaseException | None, body: Body) -> list[OpenStream]:
        """Those whose rest is to be read now. The tape around gets the others."""
        if self._may_have_dropped_a_stream(error, body):
            gc.collect()  # An SDK's stream is a cycle. Only this shows that the app has dropped it.
        self.exited = True
        streams, self._streams = self._streams, []
        return [s for s in streams if s.is_open and not s.outlives_tape(error, body == "block")]

    def _check(self, error: BaseException | None) -> None:
        self.exited = True
        open_offline.discard(weakref.ref(self))
        open_tapes.discard(weakref.ref(self))
        if self.cassettes:
            self.cassettes.run.journal.flush()
        for acknowledged in self._reported:
            if acknowledged not in self.log.misses:
                for session in self.chain():
                    if acknowledged in session.log.misses:
                        session.log.misses.remove(acknowledged)
        for each in (error, *self.log.misses):  # A miss may be the cause of the app's own error.
            shorten(each)
        passed = error is None or (isinstance(error, SystemExit) and not error.code)
        if self.log.misses and (passed or isinstance(error, GeneratorExit)):
            raise self.log.misses[0]
        passed &= not (self.trial and self.trial.struck)  # A fault may leave any reply unused.
        script = self._own_script or (self.cassettes and self.cassettes.handwritten)
        if self._own_overrides and passed and not self.unsent:
            self._own_overrides.finish(numbers_only=self.has_workers)
        if script and passed and not (self.unsent or self.has_workers):
            script.finish()


class ToolSession(Session):
    """Around a tool that runs. Replay skips the tool, so its calls must not move the tape on."""

    def __init__(self, outer: Session) -> None:
        super().__init__({}, outer)
        assert outer.cassettes
        self.settings, self.cassettes = outer.settings, outer.cassettes.apart()
        self.is_in_tool, self._logs, self.numbering = True, (self.log,), ()
        self.has_returned = False
        self.note_open()

    @property
    def is_running(self) -> bool:
        return self._around[0].is_running

    @property
    def is_open(self) -> bool:
        # The server's thread may still be inside it, just after the tool has had its answer.
        return not self.has_returned


async def _close_dropped_generators() -> None:
    """The loop does that over its next turns. Until then, a stream in one still seems wanted."""
    for _ in range(100):
        await event_loops.sleep(0)
