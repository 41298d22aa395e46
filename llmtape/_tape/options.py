"""The options of a tape, and the checks that code and config files share."""

import os
import re
from collections.abc import Callable, Mapping
from typing import Any

from llmtape._errors import ConfigError

MODES = ("replay", "record-missing", "record", "once", "off")
# The names that other recorders give them, which pytest and LLMRecorder take too.
MODE_ALIASES = {
    "none": "replay",
    "new_episodes": "record-missing",
    "all": "record",
    "rewrite": "record",
}

Options = dict[str, Any]  # only those that were given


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


_Check = tuple[Callable[[object], bool], str]
_FLAG: _Check = (lambda value: isinstance(value, bool), "true or false")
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
LIST_KEYS = ("ignore", "mask", "redact", "also")
_ITEMS = (str, os.PathLike, re.Pattern)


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
