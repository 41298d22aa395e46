"""Checks on what a script's author typed. Each message starts with the key that is wrong."""

import difflib
import json
import math
import reprlib
from collections.abc import Collection, Mapping
from typing import Any

from llmtape._errors import ScriptError


def wrong(key: str, wanted: str, value: object) -> ScriptError:
    return ScriptError(f"{key} must be {wanted}, not {reprlib.repr(value)}.")


def suggestion(word: object, known: Collection[str]) -> str:
    close = difflib.get_close_matches(str(word).lower(), known, n=1)
    return f"Did you mean {close[0]!r}?" if close else f"Choose from: {', '.join(known)}."


def one_of(key: str, value: object, known: Collection[str]) -> str:
    if not isinstance(value, str) or value not in known:
        raise ScriptError(f"{key} can't be {reprlib.repr(value)}. {suggestion(value, known)}")
    return value


def mapping(key: str, value: object, known: Collection[str]) -> Mapping[str, Any]:
    if not isinstance(value, Mapping):
        raise wrong(key, f"a mapping with any of {', '.join(known)}", value)
    for name in value:
        if name not in known:
            raise ScriptError(f"{key} has no key {name!r}. {suggestion(name, known)}")
    return value


def text(key: str, value: object) -> str:
    if not isinstance(value, str):
        raise wrong(key, "text", value)
    return value


def texts(key: str, value: object) -> tuple[str, ...]:
    if not isinstance(value, list | tuple) or not all(isinstance(item, str) for item in value):
        raise wrong(key, "a list of strings", value)
    return tuple(value)


def whole_number(key: str, value: object, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, int) or value < least:
        raise wrong(key, f"a whole number, {least} or more", value)
    return value


def seconds(key: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value < math.inf:
        raise wrong(key, "a number of seconds", value)
    return value


def json_value(key: str, value: object) -> Any:
    """A copy in plain JSON types, so that a later change to `value` leaves the script alone."""
    try:
        return json.loads(json.dumps(value, default=_dump_model, allow_nan=False))
    except (TypeError, ValueError) as error:
        raise ScriptError(f"{key} can't be written as JSON: {error}.") from None


def is_model(value: object) -> bool:
    return hasattr(value, "model_dump") and not isinstance(value, type)


def _dump_model(value: Any) -> Any:
    if not is_model(value):
        raise TypeError(f"it holds a {type(value).__name__}")
    return value.model_dump(mode="json", by_alias=True)
