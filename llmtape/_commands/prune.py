"""Which cassettes a run shows to be of no more use, and removing them."""

from collections import defaultdict
from collections.abc import Iterable, Set
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from llmtape._cassette.cassette_file import read_request
from llmtape._cassette.folder.catalog import Catalog, Progress
from llmtape._cassette.folder.editing import editing
from llmtape._cassette.folder.index import TapeIndex
from llmtape._cassette.folder.tape_files import TapeFiles
from llmtape._cassette.folder.view import ancestors, readable
from llmtape._commands.sources import Sources
from llmtape._config import process
from llmtape._config.settings import project
from llmtape._errors import CassetteError, ConfigError
from llmtape._http.messages import TOOL
from llmtape._run.summary import Summary
from llmtape._tape.session_cassettes import SessionCassettes

JOURNAL_IN_DOUBT = "the run's journal could not be written in full, so some uses may be unknown"


class Coverage(NamedTuple):
    """What a front end knows of the code that the run may have left out."""

    is_whole: bool  # all that calls the tapes that were entered has run
    own_tapes: Set[TapeFiles]  # each belongs to one test, which ran
    kept_tapes: Set[TapeFiles] = frozenset()  # a test that was skipped or cut short reads them
    test_files: Set[str] = frozenset()  # the folders of those whose every test was collected
    tests: Set[str] = frozenset()  # the test functions whose every case ran


class Verdict:
    """The one policy behind `llmtape prune` and `--llm-prune`."""

    def __init__(self, run: Summary) -> None:
        self._run, self._root = run, project().root.resolve()
        sources = Sources(self._root)
        self._is_gone = cache(sources.is_gone)
        self._has_unrun_file = cache(lambda name: sources.has_unrun_file(name, run.files[name]))
        self._replaced = cache(lambda: ancestors(filter(None, map(readable, run.used))))
        self.unused: dict[Path, str] = {}  # each with its reason
        self.in_doubt: set[Path] = set()  # not used either, but other code may need them

    def judge(self, catalog: Catalog, coverage: Coverage) -> None:
        run, tapes = self._run, {files: files.paths() for files in sorted(self._run.entered)}
        if any(files.folder.is_relative_to(catalog.folder) for files in run.entered):
            tapes |= catalog.tapes  # Otherwise the run says nothing about this folder.
        # A folder outside the project may serve code that can't be seen from here.
        sees_callers = catalog.folder.is_relative_to(self._root)
        for files in (files for files in tapes if files not in run.cut_short):
            paths = [path for path in tapes[files] if path not in run.used]
            if files in run.ran_tools:  # The next run may be without `run_tools`.
                paths = [path for path in paths if not _is_tool(path)]
            self.in_doubt.update(paths)
            if files in coverage.kept_tapes:
                continue
            are_gone = (self._is_gone(files, _function(path)) for path in paths)
            if files in run.entered:
                self.unused |= {p: "not used" for p in paths if self._is_spare(p, coverage)}
            elif sees_callers and paths == tapes[files] and all(are_gone):
                self.unused |= {path: f"{_function(path)} is gone" for path in paths}
            if sees_callers and files.folder.name in coverage.test_files:
                # Its case is gone, or the test needs the cassette no more.
                self.unused |= {p: "not used" for p in paths if _function(p) in coverage.tests}
        self.in_doubt -= self.unused.keys()
        if self.unused or self.in_doubt:
            self._keep_with_tools(path for paths in tapes.values() for path in paths)

    def _keep_with_tools(self, paths: Iterable[Path]) -> None:
        """Replay never reaches the calls inside a tool, but `run_tools` needs them."""
        tools = [s for p in paths if p not in self.unused and _is_tool(p) and (s := readable(p))]
        for tool in tools:
            for path in tool.inside:
                if self.unused.pop(path, None):
                    self.in_doubt.add(path)
        self.in_doubt -= {
            p for tool in tools if tool.path not in self.in_doubt for p in tool.inside
        }

    def _is_spare(self, path: Path, coverage: Coverage) -> bool:
        """For an unused cassette of a tape that the run entered."""
        if path in self._replaced():  # by `accept`. It lives on in the copy that the run used.
            return True
        is_covered = coverage.is_whole or TapeFiles.of(path) in coverage.own_tapes
        return is_covered and not self._has_unrun_file(_function(path))


def _is_tool(path: Path) -> bool:
    with suppress(CassetteError):
        return (request := read_request(path)) is not None and request["url"].startswith(f"{TOOL} ")
    return False


def _function(path: Path) -> str:
    """Empty where it is unknown."""
    stored = readable(path)
    return stored.function if stored else ""


def remove_unasked(cassettes: SessionCassettes) -> None:
    """What the mode `rewrite` does once a test has passed. Other tests may share a `name`."""
    if cassettes.mode == "record" and not (
        cassettes.name or process.state.trial_dir or cassettes.is_cut_short()
    ):
        unasked = set(cassettes.files.paths()) - cassettes.asked_for()
        remove(path for path in unasked if not cassettes.run.is_marked("recorded", path, 0))


def remove(paths: Iterable[Path], progress: Progress = iter) -> None:
    """Remove cassettes with their side files. Conversations that continue them stay whole."""
    if process.state.trial_dir:
        raise ConfigError(
            "Nothing is deleted under `llmtape review --live`, which uses no cassette."
        )
    by_tape: dict[TapeFiles, set[str]] = defaultdict(set)
    for path in paths:
        by_tape[TapeFiles.of(path)].add(path.name)
    for files, names in by_tape.items():
        with editing(files) as editor:
            in_order = _last_turns_first(names, editor.index)
            for path in progress([files.folder / name for name in in_order]):
                editor.remove(path)


def _last_turns_first(names: set[str], index: TapeIndex) -> list[str]:
    """In this order, no request is written into a cassette that is about to go."""
    continuing = {later for name in names for later in index.continuing(name)}
    order = sorted(names - continuing)
    for name in order:  # grows as it goes
        order += [later for later in index.continuing(name) if later in names]
    in_a_circle = sorted(names.difference(order))
    return order[::-1] + in_a_circle
