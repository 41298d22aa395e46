"""The plugin that `llmtape migrate` adds to pytest. It runs the tests marked `vcr`, in replay."""

import os
from collections.abc import Generator, Iterator
from hashlib import md5
from pathlib import Path

import pytest

from llmtape._adapters.guard import network
from llmtape._commands.migrate import findings
from llmtape._commands.migrate.findings import Finding
from llmtape._commands.migrate.old_calls import OldCalls
from llmtape._config import process
from llmtape._config.settings import project
from llmtape._exchange.lookup import Hit, Lookup
from llmtape._pytest.state import STATE
from llmtape._pytest.vcr_options import VcrOptions
from llmtape._request.redact import redact_text
from llmtape._tape.session import Session
from llmtape._tape.session_cassettes import SessionCassettes

_LONGEST_NAME = 255  # of a file
_NOT_CALLED = (
    "before_record",
    "before_record_request",
    "before_record_response",
    "filter_sensitive_data",
)
_REQUEST_FILTERS = ("before_record", "before_record_request", "filter_post_data_parameters")
_CUT_OFF = "pytest crashed or was stopped before this test had ended."


def pytest_configure(config: pytest.Config) -> None:
    network.stay_on_this_machine()
    state = config.stash.get(STATE, None)
    if not (state and state.has_vcr_names):
        raise pytest.UsageError("llmtape's plugin must be loaded, and no other that takes `vcr`.")
    config.pluginmanager.register(_Migration(config, Path(os.environ[process.MIGRATION])))


class _Migration:
    def __init__(self, config: pytest.Config, folder: Path) -> None:
        self._folder, self._job = folder, findings.load_job(folder)
        self._finding = Finding("", project().root)
        self._old: OldCalls | None = None
        self._cassettes: SessionCassettes | None = None
        state = config.stash[STATE]
        state.on_vcr_test = self._begin
        state.at_new_tape.append(self._note_cassettes)
        os.environ["LLMTAPE_MODE"] = "replay"  # whatever the project's own flags say

    @pytest.hookimpl(wrapper=True, tryfirst=True)  # A conftest.py may add the marker in this hook.
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Generator[None]:
        yield
        chosen = self._job.again
        items[:] = [
            item
            for item in items
            if item.get_closest_marker("vcr") and (not chosen or item.nodeid in chosen)
        ]

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        for item in session.items:
            cut_off = Finding(item.nodeid, project().root, "failed", _CUT_OFF, has_ended=False)
            findings.save(cut_off, self._folder)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            last = report.longreprtext.rpartition("\n")[2].removeprefix("E").strip()
            error = redact_text(f"It can't be collected: {last}")
            findings.save(Finding(report.nodeid, project().root, "failed", error), self._folder)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        self._finding, self._old, self._cassettes = Finding(item.nodeid, project().root), None, None
        refused = network.stay_on_this_machine().refused
        refused.clear()
        result = yield
        if self._old and self._cassettes:
            self._old.conclude(self._cassettes)
        self._finding.refused_hosts = sorted(set(refused))
        findings.save(self._finding, self._folder)
        return result

    @pytest.hookimpl(wrapper=True, tryfirst=True)  # so that it sees what `xfail` makes of it
    def pytest_runtest_makereport(
        self, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if not report.passed and self._finding.outcome != "failed":
            self._finding.outcome = "failed" if report.failed else "skipped"
            error = call.excinfo.exconly() if call.excinfo else report.longreprtext
            self._finding.error = redact_text(error)
        return report

    def _begin(self, request: pytest.FixtureRequest, vcr: VcrOptions) -> None:
        self._finding.notes = list(_notes(vcr, request.config))
        if self._job.uses_old_cassettes:
            claims = self._job.again.get(request.node.nodeid, {})
            scratch = self._folder / os.urandom(8).hex()  # A plugin may run a test twice.
            self._old = OldCalls(_old_cassettes(request, vcr), self._finding, scratch, claims)
            self._finding.filters = list(filter(vcr.given.get, _REQUEST_FILTERS))
            vcr.endpoints += self._old.endpoints()

    def _answer(self, lookup: Lookup) -> Hit | None:
        """Not for the calls inside a tool, which have cassettes of their own."""
        is_ours = lookup.cassettes is self._cassettes
        return self._old.answer(lookup) if self._old and is_ours else None

    def _note_cassettes(self, session: Session) -> None:
        """Only the test's own tape: one in a wider fixture or in the app has other names."""
        self._cassettes = cassettes = session.cassettes
        if cassettes:
            cassettes.further_sources.append(self._answer)
            if self._finding.has_cassette:  # A pool in `also` may have another test's answer.
                cassettes.tapes = [cassettes.files]


def _old_cassettes(request: pytest.FixtureRequest, vcr: VcrOptions) -> list[Path]:
    """Where pytest-recording looks, and then where pytest-vcr does."""
    folder, name = Path(request.getfixturevalue("vcr_cassette_dir")), _file_name(request, vcr)
    places = [Path(vcr.given.get("cassette_library_dir") or folder) / name]
    places.append(request.path.parent / "cassettes" / name)
    own = next(filter(os.path.isfile, places), places[0])
    further = (folder / name for marker in vcr.markers for name in marker.args)
    return list(filter(os.path.isfile, dict.fromkeys(p.absolute() for p in [own, *further])))


def _file_name(request: pytest.FixtureRequest, vcr: VcrOptions) -> str:
    name: str = request.getfixturevalue("default_cassette_name")
    serializer = vcr.given.get("serializer")
    room = _LONGEST_NAME - len(serializer or ".yaml")
    if len(name) > room:
        ending = "..." + md5(name.encode(), usedforsecurity=False).hexdigest()
        name = name[: room - len(ending)] + ending
    if transform := vcr.given.get("path_transformer"):
        return str(transform(name))
    suffix = f".{serializer or 'yaml'}"
    return name.removesuffix(suffix) + suffix


def _notes(vcr: VcrOptions, config: pytest.Config) -> Iterator[str]:
    if (mode := config.stash[STATE].record_flag or vcr.mode) not in (None, "none", "replay"):
        yield (
            f"The record mode is {mode!r}, so a plain run of pytest can make live calls. llmtape "
            "compares whole requests, so an edited prompt counts as a new one."
        )
    for key in filter(vcr.given.get, _NOT_CALLED):
        yield (
            f"vcr_config's {key} is not used. llmtape removes credentials by itself. If it hides "
            "other text, put that in `redact`."
        )
