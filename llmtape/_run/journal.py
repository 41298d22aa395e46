"""What the tapes of a run did, for `llmtape diff`, `accept`, `prune` and the summaries.

A run's folder holds one journal for each process, with a JSON object on each line:

    entered     folder, stem, program          a tape was entered (once for each process)
    replayed    path, index                    that answer of that cassette was given
    recorded    path, index
    unanswered  path, index, live, tapes,      that answer was asked for, and not given or saved
                mode
    ran tools   tool_tapes                     `run_tools` ran a tool that these tapes may hold
    miss        miss                           the fields of a `Miss`
    borrowed    miss                           likewise, but another request's answer was given
    live        warning, test                  an LLM call went out, and no tape took it
    also        of, also                       under a live review: the tapes that this one reads
    failed      command, message               an error of the tape around a whole process
    expected    test, reads                    under a prune: a test or a test file exists
    passed      test, own                      the test has passed, or the file was collected
"""

import atexit
import json
import os
import shutil
import time
import weakref
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from llmtape._cassette.disk import has_fake_files
from llmtape._cassette.folder.tape_files import TapeFiles
from llmtape._errors import CassetteError
from llmtape._run.prune_guard import GUESTS, SEAL, SIGNPOST, pointed_at
from llmtape._util import cache_folder
from llmtape._util.log import shown

_KEPT_FOR = 7 * 24 * 3600  # seconds
_ENTERED = '{"event": "entered", "folder": %s, "stem": %s, "program": %s}\n'


class Journal:
    """It is kept if it can be written: replay must not depend on that."""

    def __init__(self, cache_dir: Path, run_folder: Path, is_kept: bool = True) -> None:
        self._cache_dir, self._folder, self._is_kept = cache_dir, run_folder, is_kept
        self._descriptors: dict[Path, int | None] = {run_folder: None}  # by each run's folder
        self._signposts: list[Path] = []
        self._waiting: list[str] = []
        self._entered: set[tuple[str, str, str]] = set()
        self._cassette_dirs: set[Path] = set()
        self.given: set[str] = set()  # the cassettes that have answered in this process
        _journals.add(self)

    def entered(self, root: Path, cassette_dir: Path, files: TapeFiles, program: str) -> None:
        if cassette_dir not in self._cassette_dirs and self._is_kept and not has_fake_files():
            self._join(root, cassette_dir)
        if (entry := (str(files.folder), files.stem, program)) not in self._entered:
            self._entered.add(entry)
            if self._is_kept:
                self._append(_ENTERED % tuple(map(json.dumps, entry)))

    def note(self, event: str, **fields: object) -> None:
        if self._is_kept:
            self._append(f"{json.dumps({'event': event, **fields})}\n")

    def note_answer(self, event: str, path: Path, index: int) -> None:
        self.given.add(name := str(path))
        if self._is_kept:  # as `note` would spell it, in half the time
            self._append(f'{{"event": "{event}", "path": {json.dumps(name)}, "index": {index}}}\n')

    def flush(self) -> None:
        if self._waiting:
            self._append("")

    def _join(self, root: Path, cassette_dir: Path) -> None:
        for signpost in root / SIGNPOST, cassette_dir / SIGNPOST:
            if watching := pointed_at(signpost):
                self._signposts.append(signpost)
                # A new dict, as another thread may be going through the old one.
                self._descriptors = {Path(watching): None} | self._descriptors
        with suppress(OSError, CassetteError):
            pointer = _pointer(self._cache_dir, cassette_dir)
            cache_folder.make_folder(pointer.parent)
            pointer.write_text(self._folder.name)
        self._cassette_dirs.add(cassette_dir)

    def _append(self, line: str) -> None:
        if has_fake_files():
            self._waiting.append(line)
            return
        waiting, self._waiting = self._waiting, []
        data = ("".join(waiting) + line).encode()
        for folder, descriptor in self._descriptors.items():
            try:
                written = os.write(self._open(folder) if descriptor is None else descriptor, data)
                if written < len(data):
                    raise OSError
            except (OSError, CassetteError):
                self._warn_prune(folder)

    def _open(self, folder: Path) -> int:
        if folder == self._folder and not folder.exists():
            _remove_old_runs(folder.parent)
            cache_folder.make_folder(folder)
        flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT | getattr(os, "O_BINARY", 0)
        file = (folder if folder == self._folder else folder / GUESTS) / f"{os.getpid()}.jsonl"
        descriptor = self._descriptors[folder] = os.open(file, flags, 0o600)
        weakref.finalize(self, os.close, descriptor).atexit = False
        return descriptor

    def _warn_prune(self, folder: Path) -> None:
        signs = [
            file for file in (folder / SEAL, *self._signposts) if pointed_at(file) == str(folder)
        ]
        for file in signs:
            with suppress(OSError):
                file.unlink(missing_ok=True)
                return
        if signs:
            raise CassetteError(
                f"A prune is watching this run, but its journal in {folder} can't be written. "
                f"If none is running, delete {signs[-1]}."
            )


_journals: weakref.WeakSet[Journal] = weakref.WeakSet()


@atexit.register
def flush_journals() -> None:
    """Lines wait while a test fakes the file system."""
    for journal in list(_journals):
        journal.flush()


def last_run_folder(cassette_dir: Path) -> Path | None:
    """The folder of the latest run that entered a tape with this `cassette_dir`."""
    cache_dir = Path(cache_folder.cache_dir())
    name = pointed_at(_pointer(cache_dir, cassette_dir))
    return cache_dir / "runs" / name if name else None


def note_last_error(cassette: Path, error: str | None) -> None:
    """So that a later run's miss can say why the cassette is not there. None takes it back."""
    note = _pointer(Path(cache_folder.cache_dir()), cassette)
    with suppress(OSError):
        note.write_text(error) if error else note.unlink()


def last_error(cassette: Path) -> str | None:
    return pointed_at(_pointer(Path(cache_folder.cache_dir()), cassette))


def read_journal(folder: Path) -> Iterator[dict[str, Any]]:
    """A line that was not written whole, as by a process that was killed, is the event `torn`."""
    flush_journals()
    for journal in sorted(folder.glob("*.jsonl")):
        with journal.open("rb") as lines:
            for line in lines:
                try:
                    yield json.loads(line)
                except ValueError:
                    yield {"event": "torn"}


def still_unanswered(events: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
    """Those that no retry and no other process made good."""
    given, failed = set(), []
    for event in events:
        if event["event"] == "unanswered":
            failed.append(event)
        elif event["event"] == "recorded":
            given.add((event["path"], event["index"]))
    return [event for event in failed if (event["path"], event["index"]) not in given]


def half_recorded(folder: Path) -> str | None:
    """The notice for a run that saved some answers and not others."""
    events = list(read_journal(folder))
    tapes = {TapeFiles.of(Path(each["path"])) for each in still_unanswered(events) if each["live"]}
    if not (tapes and any(event["event"] == "recorded" for event in events)):
        return None
    mode = "refresh" if any(each.get("mode") == "refresh" for each in events) else "record-missing"
    return "\n".join(
        [
            "These tapes were left half recorded, as some answers were not saved. Replay may miss:",
            *(f"  {shown(files.folder / files.stem)}" for files in sorted(tapes)),
            f"To pay only for the rest, run again in the mode {mode}.",
        ]
    )


def _pointer(cache_dir: Path, path: Path) -> Path:
    return cache_dir / "last" / cache_folder.key_for(os.path.realpath(path))


def _remove_old_runs(runs: Path) -> None:
    """At most once a day, by the disk's clock: tests often set the process's own."""
    stamp = runs.with_name("swept")
    with suppress(OSError):
        last = stamp.stat().st_mtime if stamp.exists() else 0
        if abs(time.time() - last) < 24 * 3600:
            return
        stamp.touch()
        oldest_kept = stamp.stat().st_mtime - _KEPT_FOR
        for entry in [*runs.iterdir(), *runs.with_name("last").iterdir()]:
            if entry.stat().st_mtime < oldest_kept:
                shutil.rmtree(entry) if entry.is_dir() else entry.unlink()
