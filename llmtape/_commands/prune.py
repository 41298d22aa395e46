"""Which cassettes a run shows to be of no more use, and removing them."""

import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from llmtape._cassette.cassette_file import read_request
from llmtape._cassette.folder.catalog import Catalog, Progress
from llmtape._cassette.folder.editing import editing
from llmtape._cassette.folder.index import TapeIndex
from llmtape._cassette.folder.tape_files import TapeFiles
from llmtape._cassette.folder.view import ancestors, readable
from llmtape._compare.pairing import read_all
from llmtape._config import process
from llmtape._config.process import PYTEST
from llmtape._config.settings import project
from llmtape._errors import CassetteError, ConfigError
from llmtape._http.kinds import TOOL
from llmtape._run.summary import Summary, short_name
from llmtape._tape.session_cassettes import SessionCassettes
from llmtape._util.log import shown

TEST_FILES = ("test_*.py", "*_test.py")  # pytest's defaults
_TEST = re.compile(r"(\w+\.)*test")  # the start of a tape's stem
_MOST_LISTED = 20


def why_unproven(run: Summary, is_journal_whole: bool) -> str | None:
    """Why a run that passed still says nothing about what is unused."""
    if process.state.offline_for:
        return f"it runs under llmtape {process.state.offline_for}"
    if run.is_torn or not is_journal_whole:
        return "the run's journal could not be written in full, so some uses may be unknown"
    if not run.entered:
        return "the run entered no tape that uses cassettes, or was in off mode"
    return None


class Verdict:
    """The one policy behind `llmtape prune` and `--llm-prune`."""

    def __init__(self, run: Summary, catalog: Catalog) -> None:
        self._run, self._catalog, self._root = run, catalog, project().root.resolve()
        # A marker or the ini file may give the tests another cassette folder.
        own = (files for files in run.entered if short_name(files) in run.own_tapes)
        self._test_folders = {catalog.folder, *(files.folder.parent for files in own)}
        tapes = self._tapes()
        unused = [
            path
            for files, paths in tapes.items()
            if files not in run.cut_short
            for path in paths
            # The next run may be without `run_tools`.
            if path not in run.used and not (files in run.ran_tools and _is_apps_own(path))
        ]
        doubts = {path: self._doubt(path) for path in unused}
        self._keep_with_tools(doubts, [path for paths in tapes.values() for path in paths])
        self.unused = sorted(path for path, doubt in doubts.items() if not doubt)
        self.in_doubt = {path: doubt for path, doubt in sorted(doubts.items()) if doubt}

    def notes(self, *, takes_all: bool = False) -> list[str]:
        """On what is unused and stays."""
        run, lines, kept = self._run, [], len(self.in_doubt)
        if run.misses:
            lines.append("The tapes that had a miss keep all their cassettes.")
        elif run.cut_short:
            lines.append("The tapes in which a call got no answer keep all their cassettes.")
        if kept and run.left_out:
            lines.append(
                f"Some tests were skipped or left out, as {shown(Path(min(run.left_out)))}."
            )
        if kept and not takes_all:
            lines.append(f"Keeping {kept:,} that the run did not use. See llmtape prune --all.")
            for path, doubt in list(self.in_doubt.items())[:_MOST_LISTED]:
                lines.append(f"  kept {self._catalog.name(path)}: {doubt}")
            lines += [f"  and {kept - _MOST_LISTED:,} more"] if kept > _MOST_LISTED else []
        return lines

    def _tapes(self) -> dict[TapeFiles, list[Path]]:
        tapes = {files: files.paths() for files in self._run.entered}
        if any(files.folder.is_relative_to(self._catalog.folder) for files in tapes):
            tapes |= self._catalog.tapes  # Otherwise the run says nothing about this folder.
        for other in map(Catalog, self._test_folders - {self._catalog.folder}):
            tapes |= {files: paths for files, paths in other.tapes.items() if self._is_tests(files)}
        return tapes

    def _doubt(self, path: Path) -> str | None:
        """Why a cassette that the run did not use may still be needed."""
        run, files = self._run, TapeFiles.of(path)
        if short_name(files) in run.read_by_left_out:
            return "a test that was left out may need it"
        if self._replaced.get(path) == files:  # It lives on in the copy.
            return None
        if short_name(files) not in run.own_tapes:
            if run.left_out:
                return "a test that was left out may need it"
            if not path.is_relative_to(self._root):
                return "its folder is outside the project, and may serve others"
        stored, implied = readable(path), {PYTEST} if self._is_tests(files) else set()
        programs = (stored and stored.cassette.programs) or implied
        if path in self._replaced and programs <= run.programs:  # Its tape was renamed.
            return None
        if others := programs - run.programs:
            return f"recorded by {', '.join(sorted(others))}"
        if not programs:
            return "it notes no program"
        if programs - run.entered.get(files, set()) - implied:
            return "its program did not enter the tape"
        return None

    def _is_tests(self, files: TapeFiles) -> bool:
        """Whether it is a test's own tape. Of a test that is gone, only the names are left."""
        file = Path(f"{files.folder.name.rpartition('.')[2]}.py")
        is_named_so = _TEST.match(files.stem) and any(map(file.match, TEST_FILES))
        is_own = is_named_so or short_name(files) in self._run.own_tapes
        return bool(is_own) and files.folder.parent in self._test_folders

    @cached_property
    def _replaced(self) -> dict[Path, TapeFiles]:
        """The cassettes that `accept` has copied, each with the tape of a copy that is in use."""
        copies = read_all(sorted(self._run.used))
        return {old: TapeFiles.of(copy.path) for copy in copies for old in ancestors([copy])}

    def _keep_with_tools(self, doubts: dict[Path, str | None], paths: list[Path]) -> None:
        """Replay never reaches the calls inside a tool, but `run_tools` needs them.

        So they share the fate of the tool's cassette, and so do the copies that `accept` made.
        """
        going = {path for path, doubt in doubts.items() if not doubt}
        tools = read_all(path for path in paths if doubts and path not in going and _is_tool(path))
        in_use = {path for tool in tools if tool.path not in doubts for path in tool.inside}
        staying = {path for tool in tools for path in tool.inside}
        for stored in read_all(list(doubts) if staying else []):
            line = {stored.path, *ancestors([stored])}
            if line & in_use:
                del doubts[stored.path]
            elif line & staying:
                doubts[stored.path] = "it was called inside a tool that stays"


def _is_apps_own(path: Path) -> bool:
    return any(stored.kind.is_apps_own for stored in read_all([path]))


def _is_tool(path: Path) -> bool:
    with suppress(CassetteError):
        return (request := read_request(path)) is not None and request["url"].startswith(f"{TOOL} ")
    return False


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
