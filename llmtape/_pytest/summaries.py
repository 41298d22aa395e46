"""The sections that end pytest's output: the run's misses and live calls, and --llm-stats."""

from collections import Counter, defaultdict
from contextlib import suppress
from textwrap import indent
from typing import Any

import pytest

from llmtape._config import process
from llmtape._config.settings import default_mode
from llmtape._errors import ConfigError
from llmtape._providers.call import parsed
from llmtape._providers.cost import Prices
from llmtape._pytest.state import State
from llmtape._request.redact import redact_text
from llmtape._run.estimate import cost_to_record
from llmtape._run.journal import half_recorded
from llmtape._run.miss import mode_to_record
from llmtape._run.run import run_folder
from llmtape._run.shell_hints import accept_command
from llmtape._run.summary import Summary
from llmtape._tape.session import Session

_MOST_NAMED = 8  # tests in one command


def report(terminal: Any, state: State) -> None:
    _report_misses(terminal, state, run := state.summary)
    may_be_half = run.has_unsaved_answer and not state.is_part_of_a_command
    if may_be_half and (notice := half_recorded(run_folder(state.run))):
        terminal.section("llmtape: half recorded")
        terminal.line(notice)
    _report_live(terminal, run)


def _report_misses(terminal: Any, state: State, run: Summary) -> None:
    from llmtape._compare.diff import mask_hints  # slow to import

    # These passed with no tape of their own to raise a miss again.
    passed = terminal.stats.get("passed", ())
    unchecked = {each.nodeid for each in passed if hasattr(each, "llmtape_may_hide_misses")}
    failed = _ids(terminal, "failed", "error")
    others = _ids(terminal, "passed", "xfailed", "xpassed", "skipped")
    expected = set(map(redact_text, others - failed - unchecked))
    misses = [miss for miss in run.misses if miss.child or miss.test not in expected]
    if not misses:
        return
    terminal.section(f"llmtape: {len(misses)} {'miss' if len(misses) == 1 else 'misses'}")
    for child in dict.fromkeys(miss.child for miss in misses if miss.child):
        own = [miss for miss in misses if miss.child == child]
        started = f", started in {own[0].test}" if own[0].test else ""
        terminal.line(f"In the child process `{child}`{started}:")
        for headline in dict.fromkeys(miss.message.partition("\n")[0] for miss in own):
            terminal.line(f"  {headline}")
    # An app may catch a miss, and its test then fails with no word of what changed.
    changes = ("\n".join([*m.change, *mask_hints(m.masks)]) for m in misses if m.change)
    for change, times in Counter(changes).items():
        terminal.line(f"Changed in {times} {'request' if times == 1 else 'requests'}:")
        terminal.line(indent(change, "  "))
    if cost := cost_to_record(misses):
        terminal.line(cost)
    if any(miss.offers for miss in misses):
        terminal.line("Where the recorded answers still fit, keep them at no cost:")
        terminal.line(f"  {accept_command()}")
    if any(miss.is_replay_only for miss in misses):
        terminal.line('A tape with llm_replay or mode="replay" records only without it.')
    missed_in = sorted({miss.test for miss in misses})
    if hidden := sorted({miss.test for miss in misses if not miss.child} & (unchecked - failed)):
        terminal.line(
            "These tests passed, but a miss was caught in them. "
            "With @pytest.mark.llm_record it fails the test:"
        )
        terminal.line("\n".join(f"  {test}" for test in hidden))
    # A miss during collection has no test, and an id that held a key is no longer that test's.
    can_be_named = len(missed_in) <= _MOST_NAMED and (failed | unchecked).issuperset(missed_in)
    can_be_named &= not any(miss.child for miss in misses)  # A child may serve later tests too.
    # `record` pays for every call again, so its tests are always named.
    if anew := sorted({m.test for m in misses if mode_to_record(m.kind, m.request) == "record"}):
        terminal.line(f"To record these anew:\n  {state.command([*filter(None, anew)], 'record')}")
    if missed_in := [test for test in missed_in if test not in anew]:
        command = state.command(missed_in if can_be_named else [], "record-missing")
        terminal.line(f"To record what is missing:\n  {command}")


def _report_live(terminal: Any, run: Summary) -> None:
    """pytest hides the log of a test that passes, and with it the warning."""
    tests: dict[str, dict[str, None]] = defaultdict(dict)
    for warning, test in run.live:
        if warning:
            tests[warning][test or "(outside any test)"] = None
    if tests:
        terminal.section("llmtape: live calls")
    for warning, (*names,) in tests.items():
        more = [f"and {len(names) - _MOST_NAMED} more"] if len(names) > _MOST_NAMED else []
        terminal.line("\n  ".join([warning, *names[:_MOST_NAMED], *more]))


def _ids(terminal: Any, *outcomes: str) -> set[str]:
    return {each.nodeid for outcome in outcomes for each in terminal.stats.get(outcome, ())}


class Stats:
    def __init__(self, config: pytest.Config, state: State) -> None:
        self._mocked: list[tuple[int, float | None]] = []  # each call's tokens and price
        self._state, self._prices = state, Prices()
        state.at_tape_end.append(self._note_mocked)
        config.add_cleanup(process.change(counts_live=True))

    def _note_mocked(self, item: pytest.Item, session: Session) -> None:
        """The run's journal has only the calls that met a cassette."""
        self._mocked += [
            (call.usage.total_tokens, self._prices.of(parsed(call)))
            for call in session.log.calls
            if call.source == "scripted" and call.outcome == "success"
        ]

    def pytest_sessionfinish(self, session: Any) -> None:
        if hasattr(session.config, "workeroutput"):
            session.config.workeroutput["llmtape mocked"] = self._mocked

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        # Taken out, as xdist may tell of one worker twice. One that crashed has no output.
        self._mocked += getattr(node, "workeroutput", {}).pop("llmtape mocked", [])

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        run, mocked = self._state.summary, self._mocked
        replayed, recorded = run.total("replayed"), run.total("recorded")
        tokens = replayed.tokens + recorded.tokens + sum(tokens for tokens, _ in mocked)
        prices = [price for _, price in mocked]
        saved = replayed.known_cost + sum(filter(None, prices))
        terminalreporter.section("llmtape stats")
        terminalreporter.line(
            f"Calls: {replayed.calls} replayed, {recorded.calls} recorded, "
            f"{len(mocked)} mocked, {len(run.misses)} missed"
            + (f", {len(run.live)} live" if run.live else "")
        )
        terminalreporter.line(f"Tokens: {tokens:,}")
        spent = _money(recorded.known_cost, recorded.unpriced)
        if run.live or _is_off():
            spent = f"unknown ({'a call went out untaped' if run.live else 'the mode is off'})"
        terminalreporter.line(f"Spent: {spent}")
        terminalreporter.line(f"Saved: {_money(saved, replayed.unpriced + prices.count(None))}")


def _is_off() -> bool:
    with suppress(ConfigError):  # which each taped test has reported
        return default_mode() == "off"
    return False


def _money(dollars: float, unpriced: int) -> str:
    if unpriced and not dollars:
        return "unknown (a call has no known price, or the [cost] extra is not installed)"
    known = "under $0.0001" if 0 < dollars < 0.0001 else f"${dollars:,.4f}"
    return known + (f" ({unpriced:,} with no known price)" if unpriced else "")
