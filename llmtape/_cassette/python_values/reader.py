"""From JSON back to a Python value. The JSON may have been edited by hand."""

import json
from collections.abc import Callable
from typing import Any

from llmtape._cassette.python_values import objects, scalars
from llmtape._cassette.python_values.objects import EXTRA, GIVEN, PRIVATE

CLASS, TUPLE = "py/class", "py/tuple"
CALL_ID = "py/call_id"  # the id of the model's call of the tool, which may differ in each run
KEY = "py/key "  # and then the JSON of a key that is no text, or that would pass for a tag
TAGS = frozenset({CLASS, TUPLE, CALL_ID, *scalars.READERS})
# What the standard library raises for a value of the wrong form.
UNREADABLE = (
    ValueError,
    TypeError,
    LookupError,
    AttributeError,
    ArithmeticError,
    OSError,
    RecursionError,
)
_NO_FIELDS = (CLASS, "py/unset", "py/extra", "py/private", "py/attributes")


class Reader:
    def __init__(self, find: Callable[[str], type | None], call_id: str | None = None) -> None:
        self._find, self._call_id = find, call_id
        self._kinds: set[objects.Kind] = {"enum", "named tuple", "model", "dataclass"}

    def read(self, stored: Any) -> Any:
        """Raises one of `UNREADABLE`."""
        if type(stored) is list:
            return [self.read(item) for item in stored]
        if type(stored) is not dict:
            return stored
        if CLASS in stored:
            return self._object(stored)
        if TUPLE in stored:
            return tuple(self.read(list(stored[TUPLE])))
        if CALL_ID in stored:
            return self._call_id or stored[CALL_ID]
        if tag := next((name for name in stored if name in TAGS), None):
            return scalars.read(tag, stored)
        return {self._key(name): self.read(item) for name, item in stored.items()}

    def exception(self, stored: Any) -> Exception:
        self._kinds.add("exception")
        error = self.read(stored)
        if objects.kind_of(type(error)) != "exception":
            raise ValueError("`raised` must name the class of an exception")
        return error  # type: ignore[no-any-return]

    def _key(self, name: str) -> object:
        if not name.startswith("py/"):
            return name
        if not name.startswith(KEY):
            raise ValueError(f"`{name}` is no tag that llmtape knows in this place")
        reader = Reader(self._find)
        reader._kinds = {"enum"}  # Other classes have a `__hash__` of their own.
        return reader.read(json.loads(name.removeprefix(KEY)))

    def _object(self, stored: scalars.Json) -> object:
        cls = self._find(str(stored[CLASS]))
        if cls is None:
            raise ValueError(f"no class {stored[CLASS]} is loaded, and llmtape imports none")
        kind = objects.kind_of(cls)
        if kind not in self._kinds:
            raise ValueError(f"{stored[CLASS]} is no class that a cassette can hold here")
        state = {name: self.read(item) for name, item in stored.items() if name != CLASS}
        if kind == "enum":
            return objects.member(cls, state.get("py/member"))
        if kind == "exception":
            args, attributes = state.get("py/args", []), state.get("py/attributes", {})
            return objects.build_exception(cls, args, attributes)
        names = objects.field_names(cls)
        fields = {name: item for name, item in state.items() if name not in _NO_FIELDS}
        if differing := sorted(fields.keys() ^ set(names)):
            raise ValueError(f"the fields of {stored[CLASS]} have changed: {', '.join(differing)}")
        if kind == "named tuple":
            return tuple.__new__(cls, map(fields.get, names))
        if kind == "model":
            extra = state.get("py/extra")
            given = {*names, *(extra or ())}.difference(state.get("py/unset", ()))
            fields[GIVEN] = given
            own = {EXTRA: extra, PRIVATE: state.get("py/private")}
            # A RootModel has these as attributes of its class.
            fields |= {k: v for k, v in own.items() if v is not None or getattr(cls, k) is not None}
        return objects.build(cls, fields | state.get("py/attributes", {}))
