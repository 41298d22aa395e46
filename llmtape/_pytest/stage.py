"""One test's tape, mocks and network guard."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any

import pytest

from llmtape._pytest import marks, naming, network, wide
from llmtape._pytest.children import hand_down_mode
from llmtape._pytest.fixtures import mocked_providers
from llmtape._pytest.recorder import RecorderLog
from llmtape._pytest.state import State
from llmtape._tape import process, scope
from llmtape._tape.session import Session

if TYPE_CHECKING:
    from llmtape._pytest.routing import Mocks


class Stage:
    """Set up before all other fixtures. Its tape starts after those that outlive the test."""

    def __init__(self, item: pytest.Item, state: State, llmtape_config: object) -> None:
        self.item, self._state = item, state
        self.error: BaseException | None = None  # with which the test did not pass
        self.log = RecorderLog()
        self._defaults = marks.checked_config(llmtape_config)
        self._choice = marks.choose(item, self._defaults)
        self._mocks: Mocks | None = None
        self._is_started = False
        self._undo = ExitStack()

        names = getattr(item, "fixturenames", ())
        if "_llmtape_mocks" in names:
            self._mocks = self._new_mocks()
        is_taped = self._choice.is_marked or (state.has_shared_names and "llm_recorder" in names)
        # Made now, so that a wrong option is an error of this fixture and of no other.
        self.session = self._new_session() if is_taped or self._mocks else None
        self._is_stale = False
        self._undo.enter_context(network.guard(item, self._defaults))

    def recorder(self) -> RecorderLog:
        self.session = self.session or self._new_session()  # asked for with `getfixturevalue`
        self.start()
        return self.log

    def mocks(self) -> Mocks:
        if self._mocks is None:  # asked for with `getfixturevalue`
            self._mocks = self._new_mocks()
            self.session = self.session or self._new_session()
            self.start()
            self._mocks.take_over(self.session)
            patch = self._undo.enter_context(pytest.MonkeyPatch.context())
            hand_down_mode(self.session, self._choice.options, patch)
        return self._mocks

    def start(self) -> None:
        if self._is_started or self.session is None:
            return
        self._is_started = True
        if self._is_stale:
            self.session = self._new_session()
        patch = self._undo.enter_context(self._choice.in_force())
        patch.setattr(process, "fallback", self.session)
        hand_down_mode(self.session, self._choice.options, patch)
        # Threads that outlive the test keep its tape this way, and so don't go out live.
        self._undo.callback(_leave, self.session, scope.entered.get())
        scope.entered.set(self.session)

    @contextmanager
    def around_fixture(
        self, function: Callable[..., Any], request: pytest.FixtureRequest
    ) -> Iterator[None]:
        if request.scope == "function" or self.session is None:
            self.start()
            yield
        else:
            self._is_stale = True  # It may set variables, or enter a tape around the test's.
            with wide.own_tape(function, request, self._defaults, self.session):
                yield

    def raise_swallowed_miss(self) -> None:
        if self.log.misses and not self._mocks:
            raise self.log.misses[0]

    def close(self) -> None:
        with self._undo:
            if self._mocks:
                self.log.misses.clear()  # As in pytest-mockllm, a caught error stays caught.
            if self.session:
                self.session.exit(self.error)

    def finish(self) -> None:
        """Once the outcome of the teardown is known too."""
        deck = self.session and self.session.deck
        if deck and self._choice.rewrites and self.error is None:
            from llmtape._pytest.rewrite import drop_unused

            drop_unused(deck)
        for callback in self._state.at_test_end:
            callback(self)

    def _new_session(self) -> Session:
        options = self._choice.options
        with self._choice.in_force():
            # A script, even an empty one, keeps the tape away from cassettes.
            session = Session(
                {"script": []} | options if self._mocks else options, naming.origin_of(self.item)
            )
        session.log = self.log
        if self._mocks:
            self._mocks.take_over(session)
        return session

    def _new_mocks(self) -> Mocks:
        from llmtape._pytest.routing import Mocks

        config = self.item.config
        is_strict = config.getoption("llm_strict") or config.getini("llm_strict")
        mocks = Mocks(is_strict, after_own_script="script" in self._choice.options)
        for provider in mocked_providers(self.item):
            mocks.get(provider)  # Active from the start, for the fixtures that come before it.
        return mocks


def _leave(session: Session, previous: Session | None) -> None:
    if scope.entered.get() is session:
        scope.entered.set(previous)
