"""The settings of one entry into a tape: environment, then code, then the config files."""

import os
from functools import lru_cache
from pathlib import Path

from .._errors import ConfigError
from . import process
from .config import project
from .options import MODES, Options

_DEFAULTS: Options = {
    "mode": "replay",
    "cassette_dir": ".cassettes",
    "ignore": (),
    "mask": (),
    "redact": (),
    "also": (),
    "normalize": None,
    "repeat": False,
    "record_errors": False,
    "pace": 0,
    "max_age_days": 30,
}
_ADDED_UP = ("ignore", "mask", "redact")
_INNERMOST_WINS = ("normalize", "repeat", "record_errors", "pace")


def mode_from_environment() -> str | None:
    mode = process.mode or os.environ.get("LLMTAPE_MODE", "").strip()
    if mode and mode not in MODES:
        raise ConfigError(f"LLMTAPE_MODE must be one of {', '.join(MODES)}, not {mode!r}.")
    return mode or None


def default_mode() -> str:
    """The mode of a tape that names none and has none around it."""
    return mode_from_environment() or project().options.get("mode") or _DEFAULTS["mode"]


class Settings:
    def __init__(self, own: Options, outer: "Settings | None" = None) -> None:
        root, in_files = project()
        values = _DEFAULTS | in_files
        if outer:
            values |= {key: outer._values[key] for key in _ADDED_UP + _INNERMOST_WINS}
        values |= own | {key: values[key] + own[key] for key in _ADDED_UP if key in own}
        self._values: Options = values

        self._mode_in_code: str | None = (outer and outer._mode_in_code) or own.get("mode")
        self.pinned: bool = own.get("mode") == "replay" or bool(outer and outer.pinned)
        mode = mode_from_environment() or self._mode_in_code or values["mode"]
        self.mode: str = "replay" if self.pinned and mode != "off" else mode

        self.root = root
        folder = os.environ.get("LLMTAPE_CASSETTE_DIR") or values["cassette_dir"]
        self.cassette_dir = _folder(root, os.fspath(folder))
        self.ignore: tuple[str, ...] = values["ignore"]
        self.mask = values["mask"]
        self.redact: tuple[str, ...] = values["redact"]
        self.also: tuple[str | os.PathLike[str], ...] = values["also"]
        self.normalize = values["normalize"]
        self.repeat: bool = values["repeat"]
        self.record_errors: bool = values["record_errors"]
        self.pace: float = values["pace"]
        self.max_age_days: float = values["max_age_days"]


@lru_cache(maxsize=64)
def _folder(root: Path, folder: str) -> Path:
    return Path(os.path.normpath(root / os.path.expanduser(folder)))
