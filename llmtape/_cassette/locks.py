"""One writer at a time in a folder of cassettes, across threads and processes."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from llmtape import _cache

_thread = threading.local()


def held_by_this_thread() -> bool:
    """For code that the garbage collector may run at any moment, and that needs these locks."""
    return bool(getattr(_thread, "depth", 0))


@contextmanager
def noted() -> Iterator[None]:
    _thread.depth = getattr(_thread, "depth", 0) + 1
    try:
        yield
    finally:
        _thread.depth -= 1


@contextmanager
def writing_in(folder: Path) -> Iterator[None]:
    from filelock import FileLock

    # Folders share 256 lock files, so that these don't pile up.
    stripe = _cache.key_for(os.path.realpath(folder))[:2]
    lock = FileLock(_cache.make_folder(Path(_cache.cache_dir(), "locks")) / f"{stripe}.lock")
    with noted():
        try:
            lock.acquire(poll_interval=0.002)
        except OSError as error:
            raise _cache.unusable(error) from None
        try:
            yield
        finally:
            lock.release()
