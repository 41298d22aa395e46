"""The folder for locks and run state, which never belong in a repository."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from llmtape._errors import CassetteError


def cache_dir() -> str:
    return os.environ.get("LLMTAPE_CACHE_DIR") or _users_cache_dir()


@cache
def _users_cache_dir() -> str:
    import platformdirs

    return platformdirs.user_cache_dir("llmtape", appauthor=False)


def make_folder(folder: Path) -> Path:
    """Create a folder in the cache. Run state holds prompts, so only its owner may look in."""
    with writing():
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


@contextmanager
def writing() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise CassetteError(
            f"Recording keeps its locks in {cache_dir()}, which can't be written: {error}. "
            "Set LLMTAPE_CACHE_DIR to a folder that can."
        ) from None


def key_for(text: object) -> str:
    """A file name that stands for any text or path."""
    return hashlib.sha256(str(text).encode(errors="backslashreplace")).hexdigest()[:24]


def folder_of_run(cache: str, name: str) -> str:
    """The cells of an IPython session share a folder, though each is a run of its own."""
    return os.path.join(cache, "runs", key_for(name.partition("/")[0]))
