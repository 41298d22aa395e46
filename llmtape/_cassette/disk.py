"""Reading and replacing the files of a cassette folder, without ever following a link."""

import os
import stat
from contextlib import suppress
from pathlib import Path

from llmtape._cassette.faults import MAX_BYTES, TOO_LARGE, Fault

# Opening a named pipe would block. Windows has none in folders, and can't refuse links by a flag.
_NO_FOLLOW = getattr(os, "O_NOFOLLOW", 0)
_FLAGS = os.O_RDONLY | _NO_FOLLOW | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0)
_USUAL_SIZE = 32 * 1024  # a file below it takes one read and no other look


def read(path: Path) -> bytes | None:
    """A file's bytes, or None if there is no such file."""
    try:
        if not _NO_FOLLOW and path.is_symlink():
            raise OSError
        descriptor = os.open(path, _FLAGS)
        try:
            start = os.read(descriptor, _USUAL_SIZE)
            if 0 < len(start) < _USUAL_SIZE:
                return start
            status = os.fstat(descriptor)
            if not stat.S_ISREG(status.st_mode):
                raise Fault(f"{path.name} is not a regular file")
            if status.st_size > MAX_BYTES:
                raise Fault(f"{path.name} {TOO_LARGE}")
            os.lseek(descriptor, 0, os.SEEK_SET)
            return os.read(descriptor, status.st_size)
        finally:
            os.close(descriptor)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        if os.path.islink(path):
            raise Fault(f"{path.name} is a symbolic link; put the file itself there") from None
        raise Fault(f"{path.name} can't be read: {error.strerror}") from None


def create(path: Path, data: bytes) -> None:
    """Write a new file in place of whatever has its name."""
    path.unlink(missing_ok=True)
    with open(path, "xb") as file:
        file.write(data)


def discard(*paths: Path) -> None:
    """Clean up, without hiding the error that led to it."""
    for path in paths:
        with suppress(OSError):
            path.unlink()
