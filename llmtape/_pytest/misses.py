"""The commands that mend a run's misses."""

from typing import Any

from llmtape._pytest.state import State
from llmtape._request.redact import redact_text
from llmtape._tape.run import run_folder
from llmtape._upkeep.summary import Summary

_MOST_NAMED = 8  # tests in one command


def report(terminal: Any, state: State, unchecked: set[str]) -> None:
    """`unchecked` are the tests that passed with no tape of their own to raise a miss again."""
    failed = _ids(terminal, "failed", "error")
    others = _ids(terminal, "passed", "xfailed", "xpassed", "skipped")
    expected = set(map(redact_text, others - failed - unchecked))
    misses = [miss for miss in Summary(run_folder(state.run)).misses if miss.test not in expected]
    if not misses:
        return
    terminal.section(f"llmtape: {len(misses)} {'miss' if len(misses) == 1 else 'misses'}")
    if accepts := sorted({f"  {miss.accept_command}" for miss in misses if miss.accept_command}):
        terminal.line("Where the recorded answers still fit, keep them at no cost:")
        terminal.line("\n".join(accepts))
    if any(miss.is_pinned for miss in misses):
        terminal.line('A tape with llm_replay or mode="replay" records only without it.')
    missed_in = sorted({miss.test for miss in misses})
    if hidden := [test for test in missed_in if test in unchecked - failed]:
        terminal.line(
            "These tests passed, but a miss was caught in them. "
            "With @pytest.mark.llm_record it fails the test:"
        )
        terminal.line("\n".join(f"  {test}" for test in hidden))
    # A miss during collection has no test, and an id that held a key is no longer that test's.
    can_be_named = len(missed_in) <= _MOST_NAMED and (failed | unchecked).issuperset(missed_in)
    command = state.command(missed_in if can_be_named else [], "record-missing")
    terminal.line(f"To record what is missing:\n  {command}")


def _ids(terminal: Any, *outcomes: str) -> set[str]:
    return {each.nodeid for outcome in outcomes for each in terminal.stats.get(outcome, ())}
