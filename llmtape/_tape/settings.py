"""A tape's options, from the environment, code and the config files, in that order."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable, Mapping
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

from llmtape._errors import ConfigError
from llmtape._tape import process

MODES = ("replay", "record-missing", "record", "once", "off")
# The names that other recorders give them, which pytest and LLMRecorder take too.
MODE_ALIASES = {
    "none": "replay",
    "new_episodes": "record-missing",
    "all": "record",
    "rewrite": "record",
}

Options = dict[str, Any]  # only those that were given
_Check = tuple[Callable[[object], bool], str]
_FLAG: _Check = (lambda value: isinstance(value, bool), "true or false")
LIST_KEYS = ("ignore", "mask", "redact", "also")
_ITEMS = (str, os.PathLike, re.Pattern)
_ADDED_UP = ("ignore", "mask", "redact")
_INNERMOST_WINS = ("normalize", "repeat", "record_errors", "pace")
_ROOT_MARKERS = ("pyproject.toml", ".llmtape.toml", ".git")


def _is_number(value: object) -> bool:
    is_real = isinstance(value, (int, float)) and not isinstance(value, bool)
    return is_real and 0 <= value < float("inf")  # type: ignore[operator]


def _is_path(value: object) -> bool:
    return bool(value) if isinstance(value, str) else hasattr(value, "__fspath__")


def _list_of(*kinds: type) -> Callable[[object], bool]:
    return lambda value: (
        isinstance(value, (list, tuple, set, frozenset))
        and all(isinstance(item, kinds) for item in value)
    )


_NUMBER: _Check = (_is_number, "a number, 0 or more")
_SHARED: dict[str, _Check] = {
    "mode": (lambda value: value in MODES, f"one of {', '.join(MODES)}"),
    "cassette_dir": (_is_path, "a path"),
    "ignore": (_list_of(str), "a list of strings"),
    "mask": (_list_of(str, re.Pattern), "a list of strings"),
    "redact": (_list_of(str), "a list of strings"),
    "also": (_list_of(str, os.PathLike), "a list of names or paths"),
    "repeat": _FLAG,
    "record_errors": _FLAG,
    "pace": _NUMBER,
}
FILE_KEYS: dict[str, _Check] = {**_SHARED, "max_age_days": _NUMBER}
CODE_KEYS: dict[str, _Check] = {
    **_SHARED,
    "name": (lambda value: isinstance(value, str) and bool(value.strip("/ ")), "a name"),
    "normalize": (callable, "a function"),
    "script": (lambda value: True, "a script"),  # checked when it is loaded
}


def checked(given: Mapping[str, Any], known: Mapping[str, _Check], source: str) -> Options:
    options: Options = {}
    for key, value in given.items():
        if key not in known:
            raise ConfigError(f"{source}: unknown key {key!r}. {_suggestion(key, known)}")
        is_valid, expected = known[key]
        if not is_valid(value):
            raise ConfigError(f"{source}: {key} must be {expected}, not {value!r}.")
        options[key] = tuple(value) if key in LIST_KEYS else value
    return options


def from_code(given: Mapping[str, Any], source: str = "llmtape.tape()") -> Options:
    """Check keyword arguments. None means not given, and one item may stand for a list."""
    present = {
        key: [value] if key in LIST_KEYS and isinstance(value, _ITEMS) else value
        for key, value in given.items()
        if value is not None
    }
    return checked(present, CODE_KEYS, source)


def translated(mode: object) -> object:
    return MODE_ALIASES.get(mode, mode) if isinstance(mode, str) else mode


def _suggestion(key: str, known: Mapping[str, _Check]) -> str:
    from difflib import get_close_matches

    if close := get_close_matches(key.lower(), known, n=1):
        return f"Did you mean {close[0]!r}?"
    return f"The keys are {', '.join(known)}."


if TYPE_CHECKING:
    from pathlib import Path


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


if TYPE_CHECKING:
    from pathlib import Path


class Project(NamedTuple):
    root: Path
    options: Options


def project() -> Project:
    return _load(process.state.start_dir)


@cache
def _load(start_dir: str) -> Project:
    from pathlib import Path  # slow to import, and `off` mode may never need it

    start = Path(start_dir)
    folders = (start, *start.parents)
    root = next((f for f in folders if any((f / name).exists() for name in _ROOT_MARKERS)), start)
    shared, own = root / "pyproject.toml", root / ".llmtape.toml"
    in_shared = _table(_table(_read(shared), "tool", shared), "llmtape", shared)
    options = checked(in_shared, FILE_KEYS, str(shared))
    return Project(root, options | checked(_own_keys(own), FILE_KEYS, str(own)))


def _own_keys(path: Path) -> dict[str, Any]:
    """Keys stand bare, under [llmtape] as in llmtape 0.1, or as copied from pyproject.toml."""
    document = _read(path)
    tables = _table(_table(document, "tool", path), "llmtape", path)
    tables |= _table(document, "llmtape", path)
    return tables | {k: v for k, v in document.items() if k not in ("tool", "llmtape")}


def _table(parent: dict[str, Any], key: str, path: Path) -> dict[str, Any]:
    table = parent.get(key, {})
    if not isinstance(table, dict):
        raise ConfigError(f"{path}: {key} must be a table, not {table!r}.")
    return table


def _read(path: Path) -> dict[str, Any]:
    if not path.is_file():
        return {}
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib
    try:
        document: dict[str, Any] = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise ConfigError(f"{path} is not UTF-8. Save it with that encoding.") from None
    except (OSError, RecursionError, tomllib.TOMLDecodeError) as error:
        raise ConfigError(f"{path}: {error}") from None
    return document
