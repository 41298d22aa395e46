"""The commands that mend a run's misses."""

from typing import Any

from .._request.redact import redact_text
from .._tape.run import run_folder
from .._upkeep.summary import summarize
from .state import State

_MOST_NAMED = 8  # tests in one command


def report(terminal: Any, state: State) -> None:
    failed = _ids(terminal, "failed", "error")
    expected = set(
        map(redact_text, _ids(terminal, "passed", "xfailed", "xpassed", "skipped") - failed)
    )
    misses = [m for m in summarize(run_folder(state.run)).misses if _test(m) not in expected]
    if not misses:
        return
    terminal.section(f"llmtape: {len(misses)} {'miss' if len(misses) == 1 else 'misses'}")
    lines = [line for miss in misses for line in miss["message"].splitlines()]
    if accepts := sorted({line for line in lines if line.startswith("  llmtape accept")}):
        terminal.line("Where the recorded answers still fit, keep them at no cost:")
        terminal.line("\n".join(accepts))
    if any(line.startswith("This tape is pinned") for line in lines):
        terminal.line('A tape with llm_replay or mode="replay" records only without it.')
    missed_in = sorted(set(map(_test, misses)))
    # A miss during collection has no test, and an id that held a key is no longer that test's.
    can_be_named = len(missed_in) <= _MOST_NAMED and failed.issuperset(missed_in)
    in_children = any(line.startswith("  LLMTAPE_MODE=") for line in lines)
    command = state.command(missed_in if can_be_named else [], "record-missing", in_children)
    terminal.line(f"To record what is missing:\n  {command}")


def _test(miss: dict[str, Any]) -> str:
    return str(miss["test"]).rpartition(" (")[0]


def _ids(terminal: Any, *outcomes: str) -> set[str]:
    return {each.nodeid for outcome in outcomes for each in terminal.stats.get(outcome, ())}
