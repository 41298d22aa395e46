"""One writer at a time in a folder of cassettes, across threads and processes."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .. import _cache

_thread = threading.local()


def held_by_this_thread() -> bool:
    return bool(getattr(_thread, "holds_lock", False))


@contextmanager
def writing_in(folder: Path) -> Iterator[None]:
    from filelock import FileLock

    # Folders share 256 lock files, so that these don't pile up.
    stripe = _cache.key_for(os.path.realpath(folder))[:2]
    lock = FileLock(_cache.make_folder(Path(_cache.cache_dir(), "locks")) / f"{stripe}.lock")
    _thread.holds_lock = True
    try:
        try:
            lock.acquire(poll_interval=0.002)
        except OSError as error:
            raise _cache.unusable(error) from None
        yield
    finally:
        lock.release()
        _thread.holds_lock = False
