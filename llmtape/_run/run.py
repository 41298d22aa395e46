"""A run: the processes that record together. LLMTAPE_RUN names it, and children inherit that."""

import atexit
import os
import sys
import weakref
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path

from llmtape._config import process
from llmtape._errors import CassetteError
from llmtape._run.journal import Journal, half_recorded
from llmtape._util import cache_folder
from llmtape._util.log import logger

SWEEP = "sweep"  # the name of its runs, whose misses are no work for `accept` or a summary
_REAL = Path()  # Under pyfakefs `Path(...)` is a fake, which stops working after its test.


class Run:
    def __init__(self, cache_dir: str, name: str) -> None:
        self.folder = _REAL / cache_folder.folder_of_run(cache_dir, name)
        self.journal = Journal(_REAL / cache_dir, self.folder, name.partition("/")[0] != SWEEP)
        self.name = name
        self._objects: dict[tuple[Path, int], list[Callable[[], object]]] = {}
        self.tools: dict[Path, object] = {}  # the code of the first tool that each cassette served

    def marker(self, *key: object) -> Path:
        """A file that the run's processes can use to tell each other something."""
        return self.folder / cache_folder.key_for((self.name, *map(str, key)))

    def mark(self, *key: object) -> None:
        cache_folder.make_folder(self.folder)
        with cache_folder.writing():
            self.marker(*key).touch()

    def first(self, line: str, *key: object) -> str:
        """The line that the run's first caller gave for this key."""
        with suppress(OSError, CassetteError):
            cache_folder.make_folder(self.folder)
            with self.marker(*key).open("a+") as lines:
                print(line, file=lines, flush=True)
                lines.seek(0)
                return lines.readline().removesuffix("\n")
        return line

    def note_objects(self, path: Path, at: int, objects: Sequence[object]) -> None:
        """Those on which a tool or a service gave that answer of that cassette."""
        self._objects[path, at] = list(map(_reference, objects))

    def has_seen(self, path: Path, at: int, objects: Sequence[object]) -> bool:
        noted = self._objects.get((path, at), [])
        return [_identity(reference()) for reference in noted] == list(map(_identity, objects))

    def is_marked(self, *key: object) -> bool:
        return os.path.exists(self.marker(*key))


def _identity(value: object) -> object:
    return value if type(value) is str else id(value)


def _reference(value: object) -> Callable[[], object]:
    """Weak where it can be, so that the app's objects end when they would."""
    try:
        return weakref.ref(value)
    except TypeError:
        return lambda: value


_run = lru_cache(maxsize=4)(Run)

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_run.cache_clear)


def current_run() -> Run:
    name = os.environ.get("LLMTAPE_RUN")
    if not name:
        name = os.environ["LLMTAPE_RUN"] = process.state.run
        if process.state.cache_dir:
            os.environ.setdefault("LLMTAPE_CACHE_DIR", process.state.cache_dir)
    if "IPython" in sys.modules and (cell := _ipython_cell()) is not None:
        name = os.environ["LLMTAPE_RUN"] = f"{name.partition('/')[0]}/{cell}"
    return _run(cache_folder.cache_dir(), name)


@cache
def end_with_half_recorded(run_folder: Path) -> None:
    """pytest and `llmtape run` say it in their own summaries."""
    if not (process.state.pytest_command or os.environ.get("LLMTAPE_RUN_OWNER")):
        atexit.register(_say_half_recorded, run_folder)


def _say_half_recorded(run_folder: Path) -> None:
    if notice := half_recorded(run_folder):
        logger.warning("%s", notice)


def named_run(name: str) -> Run:
    return _run(cache_folder.cache_dir(), name)


def run_folder(name: str) -> Path:
    return named_run(name).folder


def _ipython_cell() -> int | None:
    get_shell = getattr(sys.modules["IPython"], "get_ipython", None)
    return getattr(get_shell and get_shell(), "execution_count", None)
