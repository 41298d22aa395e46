"""Reading, replacing and locking the files of a cassette folder. No link is ever followed."""

import os
import stat
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import ModuleType
from typing import TypeVar

from llmtape._cassette.format_error import MAX_BYTES, TOO_LARGE, FormatError
from llmtape._util import cache_folder

# Opening a named pipe would block. Windows has none in folders, and can't refuse links by a flag.
_NO_FOLLOW = getattr(os, "O_NOFOLLOW", 0)
_FLAGS = os.O_RDONLY | _NO_FOLLOW | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0)
_USUAL_SIZE = 32 * 1024  # a file below it takes one read and no other look
_PAUSES = (0.001, 0.01, 0.05, 0.1, 0.25, 0.5, 1) if os.name == "nt" else ()  # seconds
T = TypeVar("T")
LFS_POINTER = b"version https://git-lfs.github.com/spec/"
IS_LFS_POINTER = "is a Git LFS pointer, not the data; fetch that with `git lfs pull`"
_thread = threading.local()


def read(path: Path) -> bytes | None:
    """A file's bytes, or None if there is no such file."""
    try:
        if not _NO_FOLLOW and path.is_symlink():
            raise OSError
        descriptor = patiently(os.open, path, _FLAGS)
        try:
            start = os.read(descriptor, _USUAL_SIZE)
            if 0 < len(start) < _USUAL_SIZE:
                return start
            status = os.fstat(descriptor)
            if not stat.S_ISREG(status.st_mode):
                raise FormatError(f"{path.name} is not a regular file")
            if status.st_size > MAX_BYTES:
                raise FormatError(f"{path.name} {TOO_LARGE}")
            os.lseek(descriptor, 0, os.SEEK_SET)
            return os.read(descriptor, status.st_size)
        finally:
            os.close(descriptor)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        if os.path.islink(path):
            raise FormatError(
                f"{path.name} is a symbolic link; put the file itself there"
            ) from None
        raise FormatError(f"{path.name} can't be read: {error.strerror}") from None


def has_fake_files() -> bool:
    """pyfakefs puts a stand-in in the place of each module's `os`."""
    return type(os) is not ModuleType


def create(path: Path, data: bytes) -> None:
    """Write a new file in place of whatever has its name."""
    path.unlink(missing_ok=True)
    with open(path, "xb") as file:
        file.write(data)


def replace(draft: Path, path: Path) -> None:
    patiently(os.replace, draft, path)


def patiently(action: Callable[..., T], *arguments: object) -> T:
    """Windows refuses to replace a file that is open, and to open one that is being replaced."""
    for pause in _PAUSES:
        try:
            return action(*arguments)
        except PermissionError:
            time.sleep(pause)
    return action(*arguments)


def discard(*paths: Path) -> None:
    """Clean up, without hiding the error that led to it."""
    for path in paths:
        with suppress(OSError):
            path.unlink()


def put_off_while_locked(action: Callable[[], object]) -> bool:
    """For code that the garbage collector may run at any moment, and that needs these locks.

    If this thread holds one, it calls `action` once it has let go.
    """
    if (waiting := getattr(_thread, "waiting", None)) is not None:
        waiting.append(action)
    return waiting is not None


@contextmanager
def holding_lock() -> Iterator[None]:
    if getattr(_thread, "waiting", None) is not None:
        yield
        return
    waiting: list[Callable[[], object]] = []
    _thread.waiting = waiting
    try:
        yield
    finally:
        _thread.waiting = None
        for action in waiting:
            action()


@contextmanager
def writing_in(folder: Path) -> Iterator[None]:
    """One writer at a time, across threads and processes."""
    from filelock import FileLock

    # Folders share 256 lock files, so that these don't pile up.
    stripe = cache_folder.key_for(os.path.realpath(folder))[:2]
    lock = FileLock(
        cache_folder.make_folder(Path(cache_folder.cache_dir(), "locks")) / f"{stripe}.lock"
    )
    with holding_lock():
        with cache_folder.writing():
            lock.acquire(poll_interval=0.002)
        try:
            yield
        finally:
            lock.release()
