"""From a Python value to JSON."""

import json
import math
from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal
from typing import Any

from llmtape._cassette.python_values import objects, scalars
from llmtape._cassette.python_values.objects import EXTRA, GIVEN, PRIVATE
from llmtape._cassette.python_values.reader import CALL_ID, CLASS, KEY, TUPLE
from llmtape._request.credentials import key_shape

_DEEPEST = 50  # levels. Each takes up to three in the cassette, which allows 200.
_LARGEST = 10**4000  # Python refuses to spell an integer with many more digits.


class Unstorable(Exception):
    """Its message says which value, and what it is."""


class Writer:
    def __init__(
        self,
        name_of: Callable[[type], str],
        *,
        is_request: bool = False,
        call_id: str | None = None,
    ) -> None:
        """`name_of` may raise `Unstorable`, with the rest of a sentence about the class."""
        self._name_of, self._is_request, self._call_id = name_of, is_request, call_id
        self.has_nan = False  # which is not equal to itself
        self.dropped: list[str] = []  # the attributes of exceptions that can't be stored
        self._takes_exceptions = False

    def write(self, value: Any, at: str, depth: int = 0) -> Any:
        """`at` is how the user would spell the value."""
        cls = type(value)
        if depth > _DEEPEST:
            raise Unstorable(f"`{at:.60}...` holds itself, or has more than {_DEEPEST} levels")
        if cls is int and abs(value) >= _LARGEST:
            raise Unstorable(f"`{at}` has more than 4,000 digits")
        if cls is str and value == self._call_id and at.rstrip("']").endswith("tool_call_id"):
            return {CALL_ID: value}
        if value is None or cls in (str, bool, int):
            return value
        # To a fingerprint, 1.0 is 1.
        if cls is float and math.isfinite(value) and not (self._is_request and value.is_integer()):
            return value
        if cls is list:
            return self._items(value, at, depth)
        if cls is tuple:
            return {TUPLE: self._items(value, at, depth)}
        if cls is dict:
            return {
                self._key(key, at, depth): self.write(item, f"{at}[{key!r:.40}]", depth + 1)
                for key, item in value.items()
            }
        kind = objects.kind_of(cls)
        if kind is None or (kind == "exception" and not self._takes_exceptions):
            return self._scalar(value, at)
        try:
            name = self._name_of(cls)
        except Unstorable as reason:
            raise Unstorable(f"`{at}` is of the class {_spelled(cls)}, {reason}") from None
        return {CLASS: name, **self._object(value, kind, at, depth)}

    def exception(self, error: Exception) -> Any:
        self._takes_exceptions = True
        return self.write(error, "error")

    def _items(self, items: Any, at: str, depth: int) -> list[Any]:
        return [self.write(item, f"{at}[{place}]", depth + 1) for place, item in enumerate(items)]

    def _key(self, key: object, at: str, depth: int) -> str:
        if type(key) is str and not key.startswith("py/"):
            return key
        if not _is_plain(key):
            raise Unstorable(f"`{at}` has a key of the class {_spelled(type(key))}")
        return KEY + json.dumps(self.write(key, f"a key of {at}", depth + 1), ensure_ascii=False)

    def _scalar(self, value: Any, at: str) -> scalars.Json:
        stored = scalars.write(value)
        again = stored and scalars.read(next(iter(stored)), stored)
        if not stored or type(again) is not type(value):
            raise Unstorable(f"`{at}` is of the class {_spelled(type(value))}")
        # A bare offset would be equal, but prints otherwise and knows no summer time.
        zone = type(getattr(value, "tzinfo", None))
        if not self._is_request and zone is not type(getattr(again, "tzinfo", None)):
            raise Unstorable(
                f"`{at}` has a time zone of the class {_spelled(zone)}. Change that with "
                "`.astimezone(timezone.utc)`, or to a `ZoneInfo`"
            )
        binary = value if isinstance(value, bytes) and "py/base64" in stored else b""
        if key_shape().search(binary.decode("latin-1")):
            raise Unstorable(f"`{at}` is binary data that holds an API key")
        self.has_nan |= isinstance(value, float | Decimal) and "nan" in str(value).lower()
        return stored

    def _object(self, value: Any, kind: objects.Kind, at: str, depth: int) -> scalars.Json:
        if kind == "enum":
            is_named = value.name in type(value).__members__
            return {"py/member": value.name if is_named else value.value}
        state = objects.state_of(value)
        if kind == "exception":
            stored = {"py/args": self._items(objects.args_of(value), f"{at}.args", depth)}
            attributes = self._storable(state, at, depth)
            if hasattr(type(value), "__getattr__"):  # It may ask a missing attribute, without end.
                attributes = dict.fromkeys(state) | attributes
            return stored | ({"py/attributes": attributes} if attributes else {})
        names = objects.field_names(type(value))
        fields = {name: state.pop(name) for name in list(state) if name in names}
        for name in (name for name in names if name not in fields):
            try:
                fields[name] = getattr(value, name)
            except AttributeError:
                raise Unstorable(f"`{at}.{name}` is not set") from None
        if kind == "model":
            given = state.pop(GIVEN, ())
            fields["py/unset"] = [name for name in names if name not in given] or None
            fields["py/extra"] = state.pop(EXTRA, None)
            fields["py/private"] = state.pop(PRIVATE, None)
        fields["py/attributes"] = state or None
        return {
            name: self.write(item, f"{at}.{name}", depth + 1)
            for name, item in fields.items()
            if item is not None or name in names
        }

    def _storable(self, state: objects.State, at: str, depth: int) -> scalars.Json:
        stored = {}
        for name, item in state.items():
            with suppress(Unstorable):
                stored[name] = self.write(item, f"{at}.{name}", depth + 1)
        self.dropped += [name for name in state if name not in stored and not depth]
        return stored


def _is_plain(key: object) -> bool:
    """Whether no code of the app runs when it is hashed."""
    if type(key) is tuple:
        return all(map(_is_plain, key))
    return objects.kind_of(type(key)) in (None, "enum")


def _spelled(cls: type) -> str:
    return f"{cls.__module__}.{cls.__qualname__}".removeprefix("builtins.")
