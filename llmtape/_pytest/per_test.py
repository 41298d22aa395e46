"""One test's tape, mocks and network guard, and the tapes of the fixtures that outlive it."""

import json
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any

import pytest

from llmtape._api.recorder import RecorderLog
from llmtape._api.tape import install_adapters, open_session
from llmtape._config import process
from llmtape._config.owner import TapeOwner
from llmtape._config.settings import default_mode
from llmtape._errors import CassetteNotFoundError
from llmtape._pytest import marks
from llmtape._pytest.state import State
from llmtape._tape import scope
from llmtape._tape.session import Session

if TYPE_CHECKING:
    from llmtape._pytest.mock import Mocks
    from llmtape._pytest.vcr_options import VcrOptions

_TO_ALLOW = "To allow it, use @pytest.mark.llm_block_network(allowed_hosts=[{host!r}])."


class PerTest:
    """Set up before all other fixtures. Its tape starts after those that outlive the test."""

    def __init__(
        self, item: pytest.Item, state: State, llmtape_config: object, vcr: "VcrOptions | None"
    ) -> None:
        self.item, self._state, self._vcr = item, state, vcr
        self.error: BaseException | None = None  # with which the test did not pass
        self._log = RecorderLog()
        self._defaults = marks.checked_config(llmtape_config)
        self._of_vcr = vcr.of_the_tape() if vcr and vcr.markers else None
        self._choice = marks.choose(item, self._defaults, self._of_vcr)
        self._is_started = self._is_stale = False
        self._undo = ExitStack()

        names = getattr(item, "fixturenames", ())
        has_recorder = state.has_shared_names and "llm_recorder" in names
        is_taped = self._choice.is_marked or has_recorder
        self._is_recorded = is_taped and "script" not in self._choice.options
        self._mocks = self._new_mocks() if "_llmtape_mocks" in names else None
        # Made now, so that a wrong option is an error of this fixture and of no other.
        self.session = self._new_session() if is_taped or self._mocks else None
        if (hosts := marks.allowed_hosts(item, self._defaults)) is not None:
            from llmtape._adapters.guard.network import guard

            self._undo.enter_context(guard(hosts, _TO_ALLOW))
        elif vcr:
            is_offline = self.session.offline if self.session else default_mode() == "replay"
            self._undo.enter_context(vcr.guard(is_recording=not is_offline))
        if item.get_closest_marker("llm_untaped"):
            rules = json.dumps(json.loads(process.state.rules or "{}") | {"untaped": "allow"})
            self._undo.callback(process.change(rules=rules))
            self._undo.enter_context(pytest.MonkeyPatch.context()).setenv(process.RULES, rules)
            if process.state.missing_keys == "allowed":
                self._undo.callback(process.change(missing_keys="allowed during imports"))

    def recorder(self) -> RecorderLog:
        self.session = self.session or self._new_session()  # asked for with `getfixturevalue`
        self.start()
        return self._log

    def mocks(self) -> "Mocks":
        if self._mocks is None:  # asked for with `getfixturevalue`
            self._mocks = self._new_mocks()
            self.session = self.session or self._new_session()
            self.start()
            self.session.use_mocks(self._mocks)
            install_adapters()
            self._undo.enter_context(_handed_down(self.session))
        return self._mocks

    def start(self) -> None:
        if self._is_started or self.session is None:
            return
        self._is_started = True
        if self._is_stale:
            self.session = self._new_session()
        self._undo.enter_context(self._choice.in_force())
        self._undo.enter_context(scope.falling_back_on(self.session))
        self._undo.enter_context(_handed_down(self.session))
        # Threads that outlive the test keep its tape this way, and so don't go out live.
        self._undo.callback(_leave, self.session, scope.entered.get())
        scope.entered.set(self.session)

    @contextmanager
    def around_fixture(
        self, function: Callable[..., Any], request: pytest.FixtureRequest
    ) -> Iterator[None]:
        """In the test's tape, a wider fixture's cassettes would depend on which test runs first."""
        if request.scope == "function" or self.session is None:
            self.start()
            yield
            return
        self._is_stale = True  # It may set variables, or enter a tape around the test's.
        choice = marks.choose(request.node, self._defaults, self._of_vcr)
        owner = marks.owner_of_fixture(function, request.node)
        for key in ("name", "script", "override"):
            choice.options.pop(key, None)
        with self._tape_apart(choice, owner):
            teardown = ExitStack()
            request.addfinalizer(teardown.close)  # Finalizers run in reverse.
            yield
            request.addfinalizer(lambda: teardown.enter_context(self._tape_apart(choice, owner)))

    @contextmanager
    def block(self, vcr: "VcrOptions") -> Iterator[RecorderLog]:
        """For `use_cassette`. As in vcrpy, it takes the place of the test's own."""
        choice, log = marks.choose(self.item, self._defaults, vcr.of_the_tape()), RecorderLog()
        choice.options["name"] = f"{marks.dotted(self.item.path)}/{vcr.block_name}"
        with self._tape_apart(choice, marks.owner_of(self.item), log) as session:
            vcr.at_new_tape(session)
            with vcr.guard(is_recording=not session.offline):
                yield log

    @contextmanager
    def _tape_apart(
        self, choice: marks.Choice, owner: TapeOwner, log: RecorderLog | None = None
    ) -> Iterator[Session]:
        """It is not entered, or a server that a fixture starts would carry the tape for good."""
        with ExitStack() as undo, choice.in_force(), scope.falling_back_on(None):
            if self.session and scope.entered.get() is self.session:
                undo.callback(scope.entered.reset, scope.entered.set(None))
            session = open_session(choice.options, owner, log)
            with scope.falling_back_on(session), _handed_down(session):
                try:
                    yield session
                except BaseException as error:
                    session.exit(error)
                    raise
                session.exit(None)

    def raise_swallowed_miss(self) -> None:
        self._forgive_mocked_errors()
        if self._log.misses:
            raise self._log.misses[0]

    def _forgive_mocked_errors(self) -> None:
        """As in pytest-mockllm, a caught error stays caught. A miss is no mock's error."""
        if self._mocks:
            self._log.misses[:] = [e for e in self._log.misses if type(e) is CassetteNotFoundError]

    def close(self) -> None:
        with self._undo:
            self._forgive_mocked_errors()
            if self.item.session.exitstatus == pytest.ExitCode.INTERRUPTED:
                self.error = KeyboardInterrupt()  # No report has said so.
            if self.session:
                self.session.exit(self.error)

    def finish(self) -> None:
        """Once the outcome of the teardown is known too."""
        if self.session is None or self.session.trial:
            return
        if self.session.cassettes and self._choice.rewrites and self.error is None:
            from llmtape._commands.prune import remove_unasked

            remove_unasked(self.session.cassettes)
        for callback in self._state.at_tape_end:
            callback(self.item, self.session)

    def _new_session(self) -> Session:
        with self._choice.in_force():
            owner = marks.owner_under(self.item, self._choice.options)
            session = open_session(self._choice.options, owner, self._log, self._mocks)
        if self._vcr:
            self._vcr.at_new_tape(session)
        return session

    def _new_mocks(self) -> "Mocks":
        from llmtape._pytest.mock import Mocks

        mocks = Mocks(self._state.is_on("llm_strict"), leaves_the_rest=self._is_recorded)
        for provider in marks.mocked_providers(self.item):
            mocks.get(provider)  # Active from the start, for the fixtures that come before it.
        return mocks


@contextmanager
def _handed_down(session: Session) -> Iterator[None]:
    """For the programs that are started without `subprocess`, as by `os.system`."""
    from llmtape._adapters.workers.programs import variables

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(process.RULES, variables(session)[process.RULES])
        if (mode := "replay" if session.scripts else session.settings.mode) != default_mode():
            patch.setenv("LLMTAPE_MODE", mode)
        yield


def _leave(session: Session, previous: Session | None) -> None:
    if scope.entered.get() is session:
        scope.entered.set(previous)
