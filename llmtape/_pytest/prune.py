"""--llm-prune: whether the run was whole, and what it shows to be unused."""

import time
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from llmtape._errors import LLMTapeError
from llmtape._pytest import naming, spared
from llmtape._pytest.stage import Stage
from llmtape._pytest.state import State
from llmtape._pytest.tally import Tally
from llmtape._tape.command import shown
from llmtape._tape.run import run_folder
from llmtape._tape.settings import Settings, default_mode
from llmtape._upkeep.catalog import Catalog
from llmtape._upkeep.prune import remove
from llmtape._upkeep.summary import Summary, summarize, used_beside

_FILTERS = {
    "keyword": "-k",
    "markexpr": "-m",
    "deselect": "--deselect",
    "ignore": "--ignore",
    "ignore_glob": "--ignore-glob",
    "lf": "--last-failed",
    "stepwise": "--stepwise",
    "collectonly": "--collect-only",
    "setuponly": "--setup-only",
}


class Pruning(Tally):
    def __init__(self, config: pytest.Config, state: State) -> None:
        super().__init__(config)
        self._config, self._state = config, state
        self._run = run_folder(state.run)
        self._started = time.time()
        self._collected = 0
        self._lines: list[str] = []
        state.at_test_end.append(self._note_tape)

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        self._collected += 1

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self.notes["collected"].append(self._collected)
        self.notes["files"] += {naming.dotted(item.path) for item in session.items}

    @pytest.hookimpl(wrapper=True)
    def pytest_ignore_collect(self, collection_path: Path) -> Generator[None, Any, Any]:
        is_ignored = yield
        if is_ignored and not collection_path.name.startswith("."):
            self.notes["ignored"].append(naming.dotted(collection_path))
        return is_ignored

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.skipped:
            self.notes["skipped"].append(report.nodeid)

    @pytest.hookimpl(wrapper=True, tryfirst=True)  # outside those that turn a report into an xfail
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, Any, Any]:
        report = yield
        if report.skipped:
            spared.note_skipped(item, self.notes)
        if report.when == "teardown":
            self.notes["ran"].append(item.nodeid)
        return report

    def _note_tape(self, stage: Stage) -> None:
        if stage.session and not stage.session.intercepts:  # Its cassettes were left unread.
            spared.note_skipped(stage.item, self.notes)
        elif stage.session and stage.session.deck:
            spared.note_tape(stage.session.deck, self.notes)

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self.is_worker:
            return
        run = summarize(self._run)
        try:
            reason = self._why_not_whole() or self._why_not_trusted(session, run)
            self._lines = [f"Nothing was pruned: {reason}."] if reason else self._prune(run)
        except LLMTapeError as error:
            self._lines = [f"Pruning stopped: {error}"]
            session.exitstatus = session.exitstatus or pytest.ExitCode.INTERNAL_ERROR

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        terminalreporter.section("llmtape prune")
        terminalreporter.line("\n".join(self._lines))

    def _why_not_whole(self) -> str | None:
        config = self._config
        for option, flag in _FILTERS.items():
            if config.getoption(option, None):
                return f"{flag} leaves tests out"
        root = config.rootpath
        given = [(config.invocation_params.dir / path).resolve() for path in config.args]
        whole = [(root / path).resolve() for path in config.getini("testpaths")] or [root.resolve()]
        if config.args_source is not pytest.Config.ArgsSource.TESTPATHS and not all(
            any(map(path.is_relative_to, given)) for path in whole
        ):
            return f"only part of the suite was run. Run pytest with no path, in {root}"
        return None

    def _why_not_trusted(self, session: pytest.Session, run: Summary) -> str | None:
        if session.exitstatus != pytest.ExitCode.OK:
            return "the run did not pass"
        left_out = max(self.notes["collected"], default=0) - len(set(self.notes["ran"]))
        if left_out > 0:
            return f"{left_out} of the collected tests did not run"
        if default_mode() == "off":
            return "the mode is off"
        return None if run.entered else "no tape that uses cassettes was entered"

    def _prune(self, run: Summary) -> list[str]:
        run.used |= used_beside(self._run, self._started)  # as by a child with a clean environment
        rootdir = self._config.rootpath.resolve()
        found: set[Path] = set()
        paths: set[Path] = set()
        for catalog in map(Catalog, {Settings({}).cassette_dir, *map(Path, self.notes["folders"])}):
            candidates, removable = spared.sort_out(
                run, catalog, self.notes, is_shared=not catalog.folder.is_relative_to(rootdir)
            )
            found |= candidates
            paths |= removable
        remove(paths)
        lines = [f"  {shown(path)}" for path in sorted(paths)]
        lines.append(f"Removed {len(paths)} unused cassette{'' if len(paths) == 1 else 's'}.")
        if kept := len(found - paths):
            lines.append(f"Kept {kept} that a skipped test or other code may need.")
        return lines
