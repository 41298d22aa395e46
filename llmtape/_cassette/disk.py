"""Reading and replacing the files of a cassette folder, without ever following a link."""

import os
import stat
from contextlib import suppress
from pathlib import Path

from llmtape._cassette.faults import MAX_BYTES, TOO_LARGE, Fault


def read(path: Path) -> bytes | None:
    """A file's bytes, or None if there is no such file."""
    name = os.fspath(path)
    try:
        status = os.lstat(name)
        if not stat.S_ISREG(status.st_mode):
            kind = "a symbolic link" if stat.S_ISLNK(status.st_mode) else "not a regular file"
            raise Fault(f"{path.name} is {kind}; put the file itself there")
        if status.st_size > MAX_BYTES:
            raise Fault(f"{path.name} {TOO_LARGE}")
        with open(name, "rb", buffering=0) as file:
            return file.readall()
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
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
