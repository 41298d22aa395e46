"""The plugin that `llmtape migrate` adds to pytest. It runs the tests in replay."""

import os
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from llmtape._adapters.guard import network
from llmtape._commands.migrate import findings
from llmtape._commands.migrate.findings import Finding
from llmtape._commands.migrate.old_calls import OldCalls
from llmtape._config import process
from llmtape._config.settings import project
from llmtape._errors import CassetteError, LLMTapeError
from llmtape._pytest.state import STATE
from llmtape._pytest.vcr_options import VcrOptions
from llmtape._request.redact import redact_text
from llmtape._tape.session_cassettes import SessionCassettes

_CUT_OFF = "pytest crashed or was stopped before this test had ended."
_STOP = "LLMTAPE_STOP_AT_CASSETTE"  # for the start-up hook
_ON_READING = "filter_sensitive_data", "after_load_interaction"
_AS_STORED = "{} changed answers as vcrpy read them. Tests now get them as they were stored."
_RECORDS = (
    "The record mode is {!r}, so a plain run of pytest can make live calls. llmtape compares "
    "whole requests, so an edited prompt counts as a new one."
)


def pytest_configure(config: pytest.Config) -> None:
    network.stay_on_this_machine()
    state = config.stash.get(STATE, None)
    if not (state and state.has_vcr_names):
        raise pytest.UsageError("llmtape's plugin must be loaded, and no other that takes `vcr`.")
    config.pluginmanager.register(_Migration(config, Path(os.environ[process.MIGRATION])))


class _Migration:
    def __init__(self, config: pytest.Config, folder: Path) -> None:
        self._folder, self._job = folder, findings.load_job(folder)
        self._state = config.stash[STATE]
        self._finding, self._olds = self._new(""), list[OldCalls]()
        self._has_tape = False
        self._state.on_vcr_test = self._begin
        os.environ["LLMTAPE_MODE"] = "replay"  # whatever the project's own flags say
        process.change(pytest_words=["pytest", *self._job.args])  # for the advice of a miss

    def _new(self, test: str, **fields: Any) -> Finding:
        return Finding(
            test, project().root, "pytest-vcr" if self._state.is_pytest_vcr else True, **fields
        )

    @pytest.hookimpl(wrapper=True, tryfirst=True)  # A conftest.py may add the marker in this hook.
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Generator[None]:
        yield
        items[:] = filter(self._is_wanted, items)

    def _is_wanted(self, item: pytest.Item) -> bool:
        if not self._uses_vcr(item):
            return not self._job.uses_old
        return self._job.only is None or item.nodeid in self._job.only

    def _uses_vcr(self, item: pytest.Item) -> bool:
        has_fixture = self._state.is_pytest_vcr and "vcr" in getattr(item, "fixturenames", ())
        return has_fixture or bool(item.get_closest_marker("vcr"))

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        for item in session.items:
            cut_off = self._new(item.nodeid, outcome="failed", error=_CUT_OFF, has_ended=False)
            findings.save(cut_off, self._folder)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if not report.passed:
            last = report.longreprtext.rpartition("\n")[2].removeprefix("E").strip()
            error = redact_text(f"It can't be collected: {last}" if report.failed else "Skipped")
            findings.save(
                self._new(report.nodeid, outcome=report.outcome, error=error), self._folder
            )

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        finding = self._finding = self._new(item.nodeid)
        self._olds, self._has_tape = [], False
        refused = network.stay_on_this_machine().refused
        refused.clear()
        with pytest.MonkeyPatch.context() as patch:
            if not self._uses_vcr(item):
                patch.setenv(_STOP, "1")
            result = yield
        for old in self._olds:
            if old.cassettes:
                old.conclude(old.cassettes)
        finding.refused_hosts = sorted(set(refused))
        was_refused = refused or "outside any tape" in finding.error
        if finding.outcome == "failed" and was_refused and not self._has_tape:
            finding.outcome = "unchecked"
        findings.save(finding, self._folder)
        return result

    @pytest.hookimpl(wrapper=True, tryfirst=True)  # so that it sees what `xfail` makes of it
    def pytest_runtest_makereport(
        self, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        has_xfailed = call.when == "call" and hasattr(report, "wasxfail")
        is_fine = not (call.excinfo and call.excinfo.errisinstance(LLMTapeError))
        if not (is_fine if has_xfailed else report.passed) and self._finding.outcome != "failed":
            self._finding.outcome = "failed" if report.failed or has_xfailed else "skipped"
            error = call.excinfo.exconly() if call.excinfo else report.longreprtext
            self._finding.error = redact_text(error)
        return report

    def _begin(self, vcr: VcrOptions) -> None:
        finding, given, self._has_tape = self._finding, vcr.configured(), True
        if (mode := vcr.mode_in_force) not in (None, "none", "replay"):
            finding.notes.append(_RECORDS.format(mode))
        finding.notes += [_AS_STORED.format(hook) for hook in _ON_READING if given.get(hook)]
        files = vcr.old_cassettes()
        finding.read.update(files)  # In the last run, a miss may open an answer's origin.
        if not self._job.uses_old:
            return
        repeats = given.get("allow_playback_repeats")
        try:  # A plugin may run a test twice, so the scratch tape has a random name.
            old = OldCalls(files, repeats, finding, self._folder / os.urandom(8).hex())
        except CassetteError:  # If the test ran, its calls to a local service would go out.
            finding.unreadable = True
            raise
        old.claims = (self._job.only or {}).get(finding.test, {})
        self._olds.append(old)
        vcr.endpoints += old.endpoints
        vcr.services += old.services

        def take(cassettes: SessionCassettes) -> None:
            old.cassettes = cassettes
            cassettes.further_sources.append(old.answer)
            if files:  # A pool in `also` may have another test's answer.
                cassettes.tapes = [cassettes.files]

        vcr.for_migrate = take
