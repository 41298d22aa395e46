"""The settings of one entry into a tape: environment, then code, then the config files."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from llmtape._errors import ConfigError
from llmtape._tape import process
from llmtape._tape.config import project
from llmtape._tape.options import MODES, Options

if TYPE_CHECKING:
    from pathlib import Path

_ADDED_UP = ("ignore", "mask", "redact")
_INNERMOST_WINS = ("normalize", "repeat", "record_errors", "pace")


def mode_from_environment() -> str | None:
    mode = process.state.mode or os.environ.get("LLMTAPE_MODE", "").strip()
    if mode and mode not in MODES:
        raise ConfigError(f"LLMTAPE_MODE must be one of {', '.join(MODES)}, not {mode!r}.")
    return mode or None


def default_mode() -> str:
    """The mode of a tape that names none and has none around it."""
    return mode_from_environment() or project().options.get("mode") or Settings.mode


class Settings:
    mode: str = "replay"
    ignore: tuple[str, ...] = ()
    mask: tuple[str | re.Pattern[str], ...] = ()
    redact: tuple[str, ...] = ()
    also: tuple[str | os.PathLike[str], ...] = ()
    normalize: Callable[[dict[str, Any]], dict[str, Any]] | None = None
    repeat: bool = False
    record_errors: bool = False
    pace: float = 0
    max_age_days: float = 30

    def __init__(self, own: Options, outer: Settings | None = None) -> None:
        self.root, in_files = project()
        values = vars(self)
        values |= in_files
        if outer:
            values |= {key: getattr(outer, key) for key in _ADDED_UP + _INNERMOST_WINS}
        for key, value in own.items():
            values[key] = getattr(self, key) + value if key in _ADDED_UP else value

        self._mode_in_code: str | None = (outer and outer._mode_in_code) or own.get("mode")
        self.pinned: bool = own.get("mode") == "replay" or bool(outer and outer.pinned)
        mode = mode_from_environment() or self._mode_in_code or self.mode
        self.mode = "replay" if self.pinned and mode != "off" else mode

        folder = os.environ.get("LLMTAPE_CASSETTE_DIR") or values.get("cassette_dir", ".cassettes")
        self.cassette_dir = _folder(self.root, os.fspath(folder))

    def pin(self) -> None:
        self.pinned, self.mode = True, "replay"


@lru_cache(maxsize=64)
def _folder(root: Path, folder: str) -> Path:
    return root / os.path.normpath(root / os.path.expanduser(folder))
