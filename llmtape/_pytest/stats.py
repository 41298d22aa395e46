"""--llm-stats"""

from typing import Any

import pytest

from llmtape._pytest.state import State
from llmtape._pytest.tally import Tally
from llmtape._tape.run import run_folder
from llmtape._tape.session import Session
from llmtape._upkeep.summary import Summary
from llmtape._wire.call import interaction_of
from llmtape._wire.cost import Prices, total


class Stats(Tally):
    def __init__(self, config: pytest.Config, state: State) -> None:
        super().__init__(config)
        self._state, self._prices = state, Prices()
        state.at_tape_end.append(self._note_mocked)

    def _note_mocked(self, item: pytest.Item, session: Session) -> None:
        """The run's journal has only the calls that met a cassette."""
        self.notes["mocked"] += [
            (call.usage.total_tokens, self._prices.of(interaction_of(call)))
            for call in session.log.calls
            if call.source == "scripted" and call.outcome == "success"
        ]

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        run, mocked = Summary(run_folder(self._state.run)), self.notes["mocked"]
        replayed, recorded = run.total("replayed"), run.total("recorded")
        tokens = replayed.tokens + recorded.tokens + sum(tokens for tokens, _ in mocked)
        saved = total([replayed.dollars, *(price for _, price in mocked)])
        terminalreporter.section("llmtape stats")
        terminalreporter.line(
            f"Calls: {replayed.calls} replayed, {recorded.calls} recorded, "
            f"{len(mocked)} mocked, {len(run.misses)} missed"
        )
        terminalreporter.line(f"Tokens: {tokens:,}")
        terminalreporter.line(f"Spent: {_money(recorded.dollars)}")
        terminalreporter.line(f"Saved: {_money(saved)}")


def _money(dollars: float | None) -> str:
    if dollars is None:
        return "unknown (a model has no price, or the [cost] extra is not installed)"
    return "under $0.0001" if 0 < dollars < 0.0001 else f"${dollars:,.4f}"
