"""Tells a prune which tests passed and which were left out, and carries out --llm-prune."""

import os
import time
from collections import Counter
from collections.abc import Generator, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import pytest

from llmtape._cassette.folder.catalog import Catalog
from llmtape._cassette.folder.tape_files import TapeFiles
from llmtape._commands.prune import TEST_FILES, Verdict, remove, why_unproven
from llmtape._config import owner
from llmtape._config.settings import Settings, default_mode, project
from llmtape._errors import ConfigError, LLMTapeError
from llmtape._pytest import marks
from llmtape._pytest.state import State
from llmtape._run.journal import flush_journals
from llmtape._run.prune_guard import PruneGuard
from llmtape._run.run import current_run, run_folder
from llmtape._run.summary import Summary, short_name
from llmtape._tape.session import Session
from llmtape._tape.session_cassettes import own_files, tapes_to_read
from llmtape._util.log import shown

_NOT_THE_PROJECTS = ("__pycache__", "build", "dist", "node_modules", "site-packages")


class Attendance:
    """Journals each test file and test as expected, and again once it has passed.

    So whatever keeps one from passing leaves it out: a filter, a skip, a plugin or a crash.
    """

    def __init__(self, config: pytest.Config, state: State) -> None:
        self._journal = current_run().journal
        self._files: list[Path] = []
        with suppress(ConfigError):  # which each taped test will report
            self._files += _test_files(project().root, [*config.getini("python_files")])
        self._modules = Counter(owner.module_name(str(file)) for file in self._files)
        self._collected: list[Path] = []
        self._items: list[pytest.Item] = []
        self._called: set[pytest.Item] = set()
        self._spoiled: set[pytest.Item] = set()
        state.at_tape_end.append(self._note_tape)
        # With these, pytest collects only some of a file's tests.
        narrowing = [word for word in config.args if "::" in word]
        narrowing += ["--last-failed"] if config.getoption("lf", None) else []
        for name in *map(os.path.realpath, self._files), *narrowing:
            self._expect(name)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, Any]:
        report = yield
        if not report.passed:
            self._expect(_id(collector))
        elif isinstance(collector, pytest.Module):
            self._collected.append(collector.path)
        return report

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        self._items.append(item)

    def pytest_collection_finish(self) -> None:
        for item in self._items:
            self._expect(_id(item), _tapes_of(item))
        for file in self._collected:
            self._journal.note("passed", test=os.path.realpath(file), own=[])

    @pytest.hookimpl(wrapper=True, tryfirst=True)  # outside those that turn a report into an xfail
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, Any, Any]:
        report = yield
        if Session.trial:
            return report
        if not report.passed:
            self._spoiled.add(item)
        elif report.when == "call":
            self._called.add(item)
        elif report.when == "teardown" and item in self._called and item not in self._spoiled:
            self._journal.note("passed", test=_id(item), own=self._own_tapes(item))
        flush_journals()
        return report

    def _note_tape(self, item: pytest.Item, session: Session) -> None:
        if not session.intercepts:  # Its cassettes were left unread.
            self._spoiled.add(item)

    def _expect(self, name: str, tapes: Iterable[TapeFiles] = ()) -> None:
        self._journal.note("expected", test=name, reads=list(map(short_name, tapes)))

    def _own_tapes(self, item: pytest.Item) -> list[str]:
        """Its marker's, and that of a `@tape` on its function unless other tests may share that."""
        case, function = marks.owner_of(item), _function_of(item)
        is_alone = function.qualname == case.qualname and self._modules[function.module] == 1
        owners = {case, marks.owner_of(item, hides_id=True)}
        if is_alone and function.file == str(item.path):
            owners.add(function)
        return [short_name(own_files(Path(), None, each)) for each in owners]


def _id(node: pytest.Item | pytest.Collector) -> str:
    """Unlike pytest's own, it does not depend on rootdir."""
    return f"{node.path}::{node.nodeid.partition('::')[2]}"


def _function_of(item: pytest.Item) -> owner.TapeOwner:
    function = getattr(item, "function", None)  # A doctest has none.
    return owner.of_function(function) if function else marks.owner_of(item)


def _tapes_of(item: pytest.Item) -> Iterator[TapeFiles]:
    """Those that it would read, as far as that shows before it runs."""
    yield own_files(Path(), None, _function_of(item))
    with suppress(ConfigError):  # A skipped test's markers may be wrong.
        options = marks.choose(item, {}).options
        if "name" in options or "also" in options:
            settings = Settings(options)
            own = own_files(settings.cassette_dir, options.get("name"), marks.owner_of(item))
            yield from tapes_to_read(settings, own)


def _test_files(root: Path, patterns: list[str]) -> Iterator[Path]:
    """Also outside `testpaths`: another suite records as pytest too, and may call the same code."""
    for parent, folders, files in os.walk(root):
        folders[:] = [name for name in folders if not (name[0] == "." or name in _NOT_THE_PROJECTS)]
        for path in (Path(parent, name) for name in files if name.endswith(".py")):
            if any(map(path.match, [*patterns, *TEST_FILES])):
                yield path


class Pruning:
    """--llm-prune, in the process that outlives xdist's workers."""

    def __init__(self, config: pytest.Config, state: State) -> None:
        self._state, self._started = state, time.time()
        self._lines: list[str] = []
        self._guard: PruneGuard | None = None
        with suppress(ConfigError):  # which each taped test will report
            settings = Settings({})
            self._guard = PruneGuard(run_folder(state.run), settings.root, settings.cassette_dir)
            config.add_cleanup(self._guard.end)  # type: ignore[arg-type]

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        run = self._state.summary
        run.add_use_beside(self._started)
        try:
            reason = self._why_not(session, run)
            self._lines = [f"Nothing was pruned: {reason}."] if reason else _prune(run)
        except LLMTapeError as error:
            self._lines = [f"Pruning stopped: {error}"]
            session.exitstatus = session.exitstatus or pytest.ExitCode.INTERNAL_ERROR

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        terminalreporter.section("llmtape prune")
        terminalreporter.line("\n".join(self._lines))

    def _why_not(self, session: pytest.Session, run: Summary) -> str | None:
        if session.exitstatus != pytest.ExitCode.OK:
            return "the run did not pass"
        if default_mode() == "off":
            return "the mode is off"
        return why_unproven(run, bool(self._guard and self._guard.end()))


def _prune(run: Summary) -> list[str]:
    verdict = Verdict(run, Catalog(Settings({}).cassette_dir))
    remove(paths := verdict.unused)
    return [
        *verdict.notes(),
        *(f"  {shown(path)}" for path in paths),
        f"Removed {len(paths)} unused cassette{'' if len(paths) == 1 else 's'}.",
    ]
