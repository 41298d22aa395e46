"""What can be wrong with a cassette, and the limits that it must keep to."""

from pathlib import Path

from llmtape._errors import CassetteError

MAX_BYTES = 256 * 1024 * 1024  # of a file, and of an answer once it is unpacked
MAX_EVENTS = 1_000_000

TOO_LARGE = f"is over the size limit of {MAX_BYTES >> 20} MB"


class FormatError(Exception):
    """A problem at a line, or at the value that `keys` lead to. Callers add the file."""

    def __init__(self, cause: str, *keys: str | int, line: int | None = None) -> None:
        self.cause = cause
        self.keys = keys
        self.line = line

    def error(self, path: Path, line: int = 1) -> CassetteError:
        return CassetteError(f"{path}, line {self.line or line}: {self.cause}")


class under:
    """A `with` block whose damage lies in the value that `keys` lead to."""

    def __init__(self, *keys: str | int) -> None:
        self.keys = keys

    def __enter__(self) -> "under":
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if isinstance(error, FormatError):
            error.keys = (*self.keys, *error.keys)
