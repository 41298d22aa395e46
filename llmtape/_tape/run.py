"""A run: the processes that record together. LLMTAPE_RUN names it, and children inherit that.

Its journals say what its tapes did, for `llmtape diff`, `accept`, `prune` and the summaries.
There is one for each process, with a JSON object on each line:

    entered   folder, stem, function     a tape was entered (once for each process)
    replayed  path, index                that answer of that cassette was given
    recorded  path, index
    miss      miss                       the fields of a `Miss`
    left out  test                       pytest skipped or deselected it, under `llmtape prune`
"""

import json
import os
import shutil
import sys
import time
import weakref
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from json.encoder import encode_basestring_ascii as _quoted
from pathlib import Path
from typing import Any

from llmtape import _cache
from llmtape._cassette.shelf import Shelf
from llmtape._errors import CassetteError
from llmtape._tape import process

_KEPT_FOR = 7 * 24 * 3600  # seconds


class Journal:
    """It is kept if it can be written: replay must not depend on that."""

    def __init__(self, cache_dir: Path, run_folder: Path) -> None:
        self._cache_dir, self._folder = cache_dir, run_folder
        self._descriptor: int | None = None
        self._has_failed = False
        self._waiting: list[str] = []
        self._shelves: set[Shelf] = set()
        self._cassette_dirs: set[Path] = set()

    def entered(self, cassette_dir: Path, shelf: Shelf, function: str) -> None:
        if shelf in self._shelves:
            return
        self._shelves.add(shelf)
        place = f'"folder": {_quoted(str(shelf.folder))}, "stem": {_quoted(shelf.stem)}'
        # It goes out with the tape's first answer or at its exit, which saves a write.
        self._waiting.append(f'{{"event": "entered", {place}, "function": {_quoted(function)}}}\n')
        if cassette_dir not in self._cassette_dirs:
            self._cassette_dirs.add(cassette_dir)
            with suppress(OSError, CassetteError):
                pointer = _pointer(self._cache_dir, cassette_dir)
                _cache.make_folder(pointer.parent)
                pointer.write_text(self._folder.name)

    def note(self, event: str, **fields: object) -> None:
        self._append(f"{json.dumps({'event': event, **fields})}\n")

    def note_answer(self, event: str, path: Path, index: int) -> None:
        # This is on the path of every hit, where `json.dumps` would cost as much as the write.
        self._append(f'{{"event": "{event}", "path": {_quoted(str(path))}, "index": {index}}}\n')

    def flush(self) -> None:
        if self._waiting:
            self._append("")

    def _append(self, line: str) -> None:
        waiting, self._waiting = self._waiting, []
        if self._has_failed:
            return
        try:
            if self._descriptor is None:
                self._descriptor = self._open()
            os.write(self._descriptor, ("".join(waiting) + line).encode())
        except (OSError, CassetteError):
            self._has_failed = True

    def _open(self) -> int:
        if not self._folder.exists():
            _remove_old_runs(self._folder.parent)
        path = _cache.make_folder(self._folder) / f"{os.getpid()}.jsonl"
        descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        weakref.finalize(self, os.close, descriptor).atexit = False
        return descriptor


def last_run_folder(cassette_dir: Path) -> Path | None:
    """The folder of the latest run that entered a tape with this `cassette_dir`."""
    cache_dir = Path(_cache.cache_dir())
    try:
        return cache_dir / "runs" / _pointer(cache_dir, cassette_dir).read_text()
    except OSError:
        return None


def read_journal(folder: Path) -> Iterator[dict[str, Any]]:
    for journal in sorted(folder.glob("*.jsonl")):
        with journal.open("rb") as lines:
            # A process that was killed may have left half a line.
            yield from (json.loads(line) for line in lines if line.endswith(b"\n"))


def _pointer(cache_dir: Path, cassette_dir: Path) -> Path:
    return cache_dir / "last" / _cache.key_for(os.path.realpath(cassette_dir))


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


class Run:
    def __init__(self, cache_dir: str, name: str) -> None:
        # The cells of an IPython session share a journal, but each records anew.
        self.folder = Path(cache_dir, "runs", _cache.key_for(name.partition("/")[0]))
        self.journal = Journal(Path(cache_dir), self.folder)
        self.name = name

    def marker(self, *key: object) -> Path:
        """A file that the run's processes can use to tell each other something."""
        return self.folder / _cache.key_for((self.name, *map(str, key)))

    def mark(self, *key: object) -> None:
        _cache.make_folder(self.folder)
        with _cache.writing():
            self.marker(*key).touch()

    def is_marked(self, *key: object) -> bool:
        return os.path.exists(self.marker(*key))


_run = lru_cache(maxsize=4)(Run)

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_run.cache_clear)


def current_run() -> Run:
    name = os.environ.get("LLMTAPE_RUN")
    if not name:
        name = os.environ["LLMTAPE_RUN"] = process.state.run
    if "IPython" in sys.modules and (cell := _ipython_cell()) is not None:
        name = os.environ["LLMTAPE_RUN"] = f"{name.partition('/')[0]}/{cell}"
    return _run(_cache.cache_dir(), name)


def run_folder(name: str) -> Path:
    return _run(_cache.cache_dir(), name).folder


def _ipython_cell() -> int | None:
    get_shell = getattr(sys.modules["IPython"], "get_ipython", None)
    return getattr(get_shell and get_shell(), "execution_count", None)
