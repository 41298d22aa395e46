"""Who in a run may record a request just now."""

import os
import threading
from contextlib import suppress
from pathlib import Path

from llmtape._run.run import Run
from llmtape._util import cache_folder


class RecordingLock:
    """Makes other tapes wait for a recording, so that they don't pay for it too.

    It is a file lock, which the system frees if the process dies.
    """

    def __init__(self, run: Run, path: Path) -> None:
        from filelock import FileLock, Timeout

        cache_folder.make_folder(run.folder)
        self.thread, self._path = threading.get_ident(), path
        self._lock = FileLock(run.marker("claim", path), thread_local=False)
        with cache_folder.writing(), suppress(Timeout):
            self._lock.acquire(blocking=False)
            held_locks[path] = self

    @property
    def is_held(self) -> bool:
        return held_locks.get(self._path) is self

    def release(self) -> None:
        if self.is_held:
            del held_locks[self._path]
            self._lock.release()


held_locks: dict[Path, RecordingLock] = {}  # those that this process holds, by cassette

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=held_locks.clear)
