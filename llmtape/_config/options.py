"""The options of a tape, and the checks that code and config files share."""

import os
import re
from collections.abc import Callable, Mapping
from typing import Any

from llmtape._errors import ConfigError

MODES = ("replay", "record-missing", "refresh", "record", "once", "off")
# The names that other recorders give them, which pytest and LLMRecorder take too.
MODE_ALIASES = {
    "none": "replay",
    "new_episodes": "record-missing",
    "all": "record",
    "rewrite": "record",
}

Options = dict[str, Any]  # only those that were given
_Reader = Callable[[Any], Any]  # gives an option's value, or raises ValueError with what it must be
ADDED_UP = ("ignore", "mask", "redact", "match", "keep_headers", "endpoints", "services")
_LIST_KEYS = (*ADDED_UP, "also")
IN_FIELD_NAME = r"\w :@/$-"  # In `redact`, any other character needs a backslash.
_HEADER_NAME = r"[\w!#$%&'+.^`|~-]+"


def _such_that(is_valid: Callable[[Any], object], expected: str) -> _Reader:
    def read(value: object) -> object:
        if not is_valid(value):
            raise ValueError(f"must be {expected}, not {value!r}")
        return value

    return read


def _list_of(expected: str, *kinds: type, each: _Reader = lambda item: item) -> _Reader:
    def is_valid(value: object) -> bool:
        is_list = isinstance(value, (list, tuple, set, frozenset))
        return is_list and all(isinstance(item, kinds) for item in value)  # type: ignore[attr-defined]

    check = _such_that(is_valid, f"a list of {expected}")
    return lambda value: tuple(map(each, check(value)))


def _mode(value: object) -> str:
    if not isinstance(value, str) or value.lower() not in MODES:
        raise ValueError(f"must be one of {', '.join(MODES)}, not {value!r}")
    return value.lower()


def _redact_rule(rule: Any) -> object:
    if isinstance(rule, dict) and rule.keys() == {"pattern"} and isinstance(rule["pattern"], str):
        try:
            rule = re.compile(rule["pattern"])
        except (re.error, OverflowError) as error:
            raise ValueError(
                f"has {rule['pattern']!r}, which is no regular expression: {error}"
            ) from None
    if not isinstance(getattr(rule, "pattern", rule), str):
        raise ValueError(
            f'takes names of fields and patterns, as {{pattern = "..."}}, not {rule!r}'
        )
    if isinstance(rule, str) and not re.fullmatch(rf"(?:[{IN_FIELD_NAME}]|\\\W)+", rule):
        raise ValueError(  # `ignore` would take it for a path, and `mask` for a pattern.
            f"has {rule!r}, which is not a field's name. For a path, give its last name alone. "
            'A pattern is re.compile("...") or {pattern = "..."}. If a field is called so, put a '
            "backslash before each punctuation mark"
        )
    return rule


def _match_entry(entry: str) -> str:
    if not re.fullmatch(rf"port|header\.{_HEADER_NAME}", entry.lower(), re.ASCII):
        raise ValueError(f'takes "port" and headers such as "header.x-route", not {entry!r}')
    return _no_credential(entry.lower(), entry.partition(".")[2])


def _kept_header(entry: str) -> str:
    if not re.fullmatch(_HEADER_NAME, entry.replace("*", "x"), re.ASCII):
        raise ValueError(f'takes names of headers such as "x-ratelimit-*", not {entry!r}')
    return entry.lower() if "*" in entry else _no_credential(entry.lower(), entry)


def _endpoint(entry: str) -> str:
    from llmtape._config.endpoints import Endpoint

    Endpoint.parse(entry)
    return entry


def _field_path(entry: str) -> str:
    from llmtape._request.rules import parse_path

    try:
        parse_path(entry)
    except ConfigError:
        raise ValueError(
            f'takes names between dots, such as "reply.message" or "items.*.note", not {entry!r}'
        ) from None
    return entry


def _untaped(value: object) -> str:
    if not isinstance(value, str) or value.lower() not in ("warn", "refuse", "allow"):
        raise ValueError(f"must be warn, refuse or allow, not {value!r}")
    return value.lower()


def _no_credential(entry: str, header: str) -> str:
    from llmtape._request.credentials import is_credential_header

    if is_credential_header(header):
        raise ValueError(f"can't list {entry!r}: it holds a credential, which is never stored")
    return entry


_FLAG = _such_that(lambda value: isinstance(value, bool), "true or false")
_NUMBER = _such_that(
    lambda n: isinstance(n, (int, float)) and not isinstance(n, bool) and 0 <= n < float("inf"),
    "a number, 0 or more",
)
_SHARED: dict[str, _Reader] = {
    "mode": _mode,
    "cassette_dir": _such_that(lambda v: v and isinstance(v, (str, os.PathLike)), "a path"),
    "ignore": _list_of("strings", str),
    "mask": _list_of("strings", str, re.Pattern),
    "match": _list_of("strings", str, each=_match_entry),
    "redact": _list_of("strings or patterns", str, re.Pattern, dict, each=_redact_rule),
    "keep_headers": _list_of("strings", str, each=_kept_header),
    "endpoints": _list_of("strings", str, each=_endpoint),
    "services": _list_of("strings", str, each=_endpoint),
    "untaped": _untaped,
    "also": _list_of("names or paths", str, os.PathLike),
    "repeat": _FLAG,
    "record_errors": _FLAG,
    "run_tools": _FLAG,
    "mcp": _FLAG,
    "pace": _NUMBER,
}
FILE_KEYS: dict[str, _Reader] = {
    **_SHARED,
    "budget": _NUMBER,
    "max_age_days": _NUMBER,
    "vcr_marker": _such_that(lambda v: v in (True, False, "pytest-vcr"), 'true or "pytest-vcr"'),
    "review_wording": _list_of("strings", str, each=_field_path),
}
CODE_KEYS: dict[str, _Reader] = {
    **_SHARED,
    "name": _such_that(lambda value: isinstance(value, str) and value.strip("/ "), "a name"),
    "normalize": _such_that(callable, "a function"),
    "script": lambda value: value,  # checked when it is loaded
    "override": _such_that(lambda value: isinstance(value, Mapping), "a dict"),
}


def checked(given: Mapping[str, Any], known: Mapping[str, _Reader], source: str) -> Options:
    options: Options = {}
    for key, value in given.items():
        if key not in known:
            raise ConfigError(f"{source}: unknown key {key!r}. {_suggestion(key, known)}")
        try:
            options[key] = known[key](value)
        except ValueError as error:
            raise ConfigError(f"{source}: {key} {error}.") from None
    return options


def from_code(given: Mapping[str, Any], source: str = "llmtape.tape()") -> Options:
    """Check keyword arguments. None means not given, and one item may stand for a list."""
    present = {
        key: [value]
        if key in _LIST_KEYS and isinstance(value, (str, os.PathLike, re.Pattern))
        else value
        for key, value in given.items()
        if value is not None
    }
    return checked(present, CODE_KEYS, source)


def dollars(text: str) -> float:
    """A budget from a variable or a flag."""
    if not re.fullmatch(r"\d+\.?\d*|\.\d+", text.strip(), re.ASCII):
        raise ValueError(f"must be a number of dollars, such as 2.50, not {text!r}")
    return float(text)


def translated(mode: object) -> object:
    return MODE_ALIASES.get(mode.lower(), mode.lower()) if isinstance(mode, str) else mode


def _suggestion(key: str, known: Mapping[str, _Reader]) -> str:
    from difflib import get_close_matches

    if close := get_close_matches(key.lower(), known, n=1):
        return f"Did you mean {close[0]!r}?"
    return f"The keys are {', '.join(known)}."
