"""--llm-faults and the marker `llm_faults`: a test that has passed is run again for each fault."""

import gc
import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any

import pytest
from _pytest.runner import runtestprotocol  # pytest has no public way to run a test again

from llmtape._errors import ConfigError, LLMTapeError, TapeUnsupportedError
from llmtape._request.redact import redact_text
from llmtape._sweep.outcomes import Row, one_line
from llmtape._sweep.report import SEES, table
from llmtape._sweep.runs import FAULTS, Sweep, checked_faults
from llmtape._tape.session import opened
from llmtape._tape.trial import Trial

_MOST_SKIPPED = 3  # reasons on a page, and tests for each
_TO_TRY = "To try a case, add the options under it to the test's llm_record marker."
_NONE = "No test was swept. One must pass, and have a tape or a script."


class _Subtests:
    """They report at once, so one that a fault has failed would fail the session."""

    seen = False

    def pytest_runtest_logreport(self) -> None:
        self.seen = True


def run_test(item: pytest.Item, nextitem: pytest.Item | None) -> None:
    item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
    before, plugins = next(opened), item.config.pluginmanager
    plugins.register(subtests := _Subtests())
    try:  # With its parent as the next, only the test's own fixtures are torn down.
        reports = runtestprotocol(item, log=False, nextitem=item.parent)  # type: ignore[arg-type]
    finally:
        plugins.unregister(subtests)
    has_passed = all(each.passed and not hasattr(each, "wasxfail") for each in reports)
    if has_passed and len(reports) == 3:
        _sweep_and_judge(item, reports, next(opened) > before + 1, subtests.seen)
    teardown = partial(item.session._setupstate.teardown_exact, nextitem)
    capture = plugins.get_plugin("capturemanager")
    with capture.item_capture("teardown", item) if capture else nullcontext():
        call = pytest.CallInfo.from_call(teardown, "teardown", KeyboardInterrupt)
    if call.excinfo:
        reports[-1] = pytest.TestReport.from_item_and_call(item, call)
    for report in reports:
        item.ihook.pytest_runtest_logreport(report=report)
    item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)


def _sweep_and_judge(item: pytest.Item, reports: Any, has_tape: bool, has_subtests: bool) -> None:
    report, seconds = reports[1], sum(each.duration for each in reports)
    marker, is_reported = item.get_closest_marker("llm_faults"), item.config.getoption("llm_faults")
    try:
        if marker and marker.kwargs:
            raise ConfigError('llm_faults takes only names, as in llm_faults("rate_limit").')
        gated = checked_faults(marker.args or None) if marker else ()
        if not (has_tape or marker):
            return
        if has_subtests or item.get_closest_marker("hypothesis"):  # which would save a failure
            raise TapeUnsupportedError("The sweep can't run subtests or Hypothesis tests again.")
        rows = _swept(item, FAULTS if is_reported else gated, seconds)
        if is_reported:
            report.llmtape_swept = list(map(list, rows))  # xdist can send lists
        rows = [row for row in rows if row.fault in gated]
        if marker and not rows:
            raise ConfigError(f"llm_faults: no call of this test can get {' or '.join(gated)}.")
        failure = "\n".join(table({"": rows}, is_whole=True))
        failure *= any(row.outcome != "recovered" for row in rows)
    except LLMTapeError as error:
        failure = redact_text(str(error))
        if is_reported:
            report.llmtape_not_swept = failure.partition("\n")[0]
    if marker and failure:
        report.outcome, report.longrepr = "failed", failure


def _swept(item: pytest.Item, faults: Sequence[str], seconds: float) -> list[Row]:
    sweep = Sweep(item.nodeid)
    sweep.listing.watchdog.patience += 10 * seconds
    if cancel := getattr(item.ihook, "pytest_timeout_cancel_timer", None):
        cancel(item=item)  # pytest-timeout's limit is for one run.
    with _quietly(item):
        _run(item, sweep, sweep.listing)
        if sweep.listing.error:
            error = [*sweep.listing.errors, sweep.listing.error][0]  # An SDK may have wrapped ours.
            why = one_line(str(error), sweep.listing)
            raise TapeUnsupportedError(f"It fails when run again: {type(error).__name__}: {why}")
        for trial in sweep.trials(faults):
            _run(item, sweep, trial)
    return sweep.rows


@contextmanager
def _quietly(item: pytest.Item) -> Iterator[None]:
    with warnings.catch_warnings(), pytest.MonkeyPatch.context() as patch:
        warnings.simplefilter("ignore")
        patch.setattr(item.config.option, "tbstyle", "line", raising=False)  # the quickest to write
        gc.freeze()  # so that only what the sweep makes is looked at
        try:
            yield
        finally:
            _renew(item)
            gc.collect()  # What a fault has left unclosed must not warn in a later test.
            gc.unfreeze()


def _run(item: Any, sweep: Sweep, trial: Trial) -> None:
    """As pytest does, but nobody hears of it, not even the debugger."""
    hooks = item.ihook
    phases = {
        "setup": partial(hooks.pytest_runtest_setup, item=item),
        "call": partial(hooks.pytest_runtest_call, item=item),
        "teardown": partial(_tear_down, item),
    }
    _renew(item)
    with sweep.running(trial):
        trial.watchdog.wait_anew()
        for when, phase in phases.items():
            if not (trial.error and when == "call"):
                call = pytest.CallInfo.from_call(phase, when, KeyboardInterrupt)  # type: ignore[arg-type]
                hooks.pytest_runtest_makereport(item=item, call=call)
                trial.error = trial.error or (call.excinfo and call.excinfo.value)


def _tear_down(item: Any) -> None:
    """pytest drops the other finalizers once one raises SystemExit, CancelledError or the like."""
    left = item.session._setupstate.stack.get(item, [[]])[0]
    try:
        item.ihook.pytest_runtest_teardown(item=item, nextitem=item.parent)
    finally:
        while left:
            pytest.CallInfo.from_call(left.pop(), "teardown", KeyboardInterrupt)


def _renew(item: Any) -> None:
    """Drops what the last run left: its output, its fixtures' values and a method's `self`."""
    item._report_sections, item.user_properties = [], []
    if getattr(item, "cls", None):
        vars(item).pop("_instance", None)
        item._obj = None
    if hasattr(item, "_initrequest"):
        item._initrequest()


def report(terminal: Any) -> None:
    swept, skipped, is_whole = {}, defaultdict(list), terminal.verbosity > 0
    for each in (each for some in terminal.stats.values() for each in some):
        if hasattr(each, "llmtape_swept"):
            swept[each.nodeid] = [Row(*row) for row in each.llmtape_swept]
        elif hasattr(each, "llmtape_not_swept"):
            skipped[each.llmtape_not_swept].append(each.nodeid)
    lines = [*table(swept, is_whole)] if swept else [_NONE]
    lines += [_TO_TRY] * (len(lines) > 1)
    most, left = None if is_whole else _MOST_SKIPPED, sum(map(len, skipped.values()))
    for reason, tests in sorted(skipped.items())[:most]:
        lines += [f"Not swept: {reason}", *(f"  {test}" for test in sorted(tests)[:most])]
        left -= len(tests[:most])
    lines += [f"{left} more not swept, which -v shows."] * bool(left)
    terminal.section("llmtape: faults")
    terminal.line("\n".join([*lines, SEES]))
