"""A run: the processes that record together. LLMTAPE_RUN names it, and children inherit that."""

import os
import sys
from functools import lru_cache
from pathlib import Path

from llmtape import _cache
from llmtape._tape import process
from llmtape._tape.journal import Journal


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
        try:
            self.marker(*key).touch()
        except OSError as error:
            raise _cache.unusable(error) from None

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
