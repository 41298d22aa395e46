"""--llm-prune: whether the run was whole, and what it left out."""

import time
from collections.abc import Generator, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import pytest

from llmtape._cassette.folder.catalog import Catalog
from llmtape._cassette.folder.names import safe_name
from llmtape._cassette.folder.tape_files import TapeFiles
from llmtape._commands.prune import JOURNAL_IN_DOUBT, Coverage, Verdict, remove
from llmtape._config.settings import Settings, default_mode
from llmtape._errors import ConfigError, LLMTapeError
from llmtape._pytest import marks
from llmtape._pytest.state import State, Tally
from llmtape._run.journal import flush_journals
from llmtape._run.prune_guard import PruneGuard
from llmtape._run.run import run_folder
from llmtape._run.summary import Summary
from llmtape._tape.session import Session
from llmtape._tape.session_cassettes import own_files, tapes_to_read
from llmtape._util.log import shown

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
        self._config, self._run, self._started = config, run_folder(state.run), time.time()
        self._collected = 0
        self._lines: list[str] = []
        state.at_tape_end.append(self._note_tape)
        self._watch: PruneGuard | None = None
        if not self.is_worker:
            with suppress(ConfigError):  # which each taped test will report
                settings = Settings({})
                self._watch = PruneGuard(self._run, settings.root, settings.cassette_dir)
                config.add_cleanup(self._watch.end)  # type: ignore[arg-type]

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        self._collected += 1

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self.notes["collected"].append(self._collected)
        files = {marks.dotted(item.path) for item in session.items}
        self.notes["files"] += (safe_name(name, case_matters=False) for name in files)
        self.notes["tests"] += {marks.owner_of(item).function_name for item in session.items}

    @pytest.hookimpl(wrapper=True)
    def pytest_ignore_collect(self, collection_path: Path) -> Generator[None, Any, Any]:
        is_ignored = yield
        if is_ignored and not collection_path.name.startswith("."):
            self.notes["ignored"].append(f"{marks.dotted(collection_path)}.")
        return is_ignored

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.skipped:
            self.notes["skipped"].append(report.nodeid)

    @pytest.hookimpl(wrapper=True, tryfirst=True)  # outside those that turn a report into an xfail
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, Any, Any]:
        report = yield
        if report.skipped:
            self._note_skipped(item)
        if report.when == "teardown":
            self.notes["ran"].append(item.nodeid)
            flush_journals()
        return report

    def _note_tape(self, item: pytest.Item, session: Session) -> None:
        if not session.intercepts:  # Its cassettes were left unread.
            self._note_skipped(item)
        elif cassettes := session.cassettes:
            self.notes["folders"].append(str(cassettes.settings.cassette_dir))
            self.notes["own tapes"] += _as_text([] if cassettes.name else [cassettes.files])

    def _note_skipped(self, item: pytest.Item) -> None:
        case = marks.owner_of(item)
        self.notes["skipped"].append(case.function_name)
        with suppress(ConfigError):  # A skipped test's markers may be wrong.
            options = marks.choose(item, {}).options
            settings = Settings(options)
            own = own_files(settings.cassette_dir, options.get("name"), case)
            self.notes["kept tapes"] += _as_text(tapes_to_read(settings, own))

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self.is_worker:
            return
        run = Summary(self._run)
        run.add_use_beside(self._started)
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
        if run.is_torn or not (self._watch and self._watch.end()):
            return JOURNAL_IN_DOUBT
        return None if run.entered else "no tape that uses cassettes was entered"

    def _prune(self, run: Summary) -> list[str]:
        notes, verdict = self.notes, Verdict(run)
        own, kept = (
            {TapeFiles(Path(f), s) for f, s in notes[k]} for k in ("own tapes", "kept tapes")
        )
        for catalog in map(Catalog, {Settings({}).cassette_dir, *map(Path, notes["folders"])}):
            serves_other_suites = not catalog.folder.is_relative_to(self._config.rootpath.resolve())
            folders = {f"{path.parent.name}." for path in catalog.paths}
            has_ignored = any(folder.startswith(tuple(notes["ignored"])) for folder in folders)
            is_whole = not (notes["skipped"] or serves_other_suites or has_ignored)
            files, tests = set(notes["files"]), set(notes["tests"]) - set(notes["skipped"])
            verdict.judge(catalog, Coverage(is_whole, own, kept, files, tests))
        paths = verdict.unused.keys()
        remove(paths)
        lines = [f"  {shown(path)}" for path in sorted(paths)]
        lines.append(f"Removed {len(paths)} unused cassette{'' if len(paths) == 1 else 's'}.")
        if doubts := len(verdict.in_doubt):
            lines.append(f"Kept {doubts} that a skipped test or other code may need.")
        return lines


def _as_text(tapes: Iterable[TapeFiles]) -> list[tuple[str, str]]:
    return [(str(files.folder.resolve()), files.stem) for files in tapes]
