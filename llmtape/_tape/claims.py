"""Who in a run is recording a request right now, so that others wait and don't pay twice."""

import os
import threading
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from llmtape import _cache
from llmtape._tape.run import Run

if TYPE_CHECKING:
    from llmtape._tape.recording import Recording


class Claim:
    def __init__(self, path: Path, lock: Any) -> None:
        self._path, self._lock = path, lock
        self.thread = threading.get_ident()
        self.recordings: list[Recording] = []  # in the order they started

    def release(self) -> None:
        if in_this_process.get(self._path) is self:
            del in_this_process[self._path]
        if self._lock:
            self._lock.release()


class Busy(NamedTuple):
    """Another tape is recording this request. `claim` is None if it is in another process."""

    claim: Claim | None


in_this_process: dict[Path, Claim] = {}

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=in_this_process.clear)


def try_claim(run: Run, path: Path) -> Claim | None:
    """The system frees the claim of a process that dies."""
    from filelock import FileLock, Timeout

    _cache.make_folder(run.folder)
    lock = FileLock(run.marker("claim", path), thread_local=False)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        return None
    except OSError as error:
        raise _cache.unusable(error) from None
    claim = in_this_process[path] = Claim(path, lock)
    return claim
