"""Takes an object's state out, and puts it into a new one, past all of the class's own code."""

import builtins
import dataclasses
import enum
import sys
from contextlib import suppress
from functools import cached_property
from inspect import getattr_static
from types import MemberDescriptorType
from typing import Any, Literal

Kind = Literal["exception", "enum", "named tuple", "model", "dataclass"]
State = dict[str, Any]
# Pydantic's own attributes.
GIVEN, EXTRA, PRIVATE = "__pydantic_fields_set__", "__pydantic_extra__", "__pydantic_private__"
_NO_STATE = ("__orig_class__", "__suppress_context__")


def kind_of(cls: type) -> Kind | None:
    """None for a class whose objects can't be stored."""
    bases = cls.__mro__
    if getattr_static(cls, "__del__", None):  # It would run on what a cassette says.
        return None
    if Exception in bases:
        return "exception"
    if enum.Enum in bases:
        return "enum"
    if tuple in bases and getattr_static(cls, "_fields", None) is not None:
        return "named tuple"
    if getattr(sys.modules.get("pydantic.main"), "BaseModel", None) in bases:
        return "model"
    has_fields = getattr_static(cls, "__dataclass_fields__", None) is not None
    # One that is also a dict or a list holds more than its fields.
    return "dataclass" if has_fields and _built_in_base(cls) is object else None


def field_names(cls: Any) -> list[str]:
    kind = kind_of(cls)
    if kind == "named tuple":
        return list(getattr_static(cls, "_fields"))
    if kind == "model":
        return list(cls.model_fields)
    return [field.name for field in dataclasses.fields(cls)] if kind == "dataclass" else []


def state_of(value: object) -> State:
    """All that the object holds, apart from what it can work out again."""
    cls, state = type(value), {}
    for name, slot in _slots(cls).items():
        with suppress(AttributeError):
            state[name] = slot.__get__(value)
    if isinstance(value, Exception):  # A built-in one reads None where nothing was set.
        state = {name: item for name, item in state.items() if not _is_unset(cls, name, item)}
    if isinstance(value, AttributeError):  # A typo must not store all the settings, with passwords.
        state.pop("obj", None)
    if members_of(value):  # Its `args` hold both.
        state.pop("message", None)
        state.pop("exceptions", None)
    return {
        name: item
        for name, item in (state | getattr(value, "__dict__", {})).items()
        if name not in _NO_STATE and type(getattr_static(cls, name, None)) is not cached_property
    }


def members_of(error: Any) -> tuple[BaseException, ...]:
    """Those of an exception group. By name, as Python 3.10 has the class from a package."""
    is_group = any(base.__name__ == "BaseExceptionGroup" for base in type(error).__mro__)
    return error.exceptions if is_group else ()


def args_of(error: Any) -> tuple[Any, ...]:
    """What `build_exception` takes. Pydantic's error has no `args`, and no attributes either."""
    if type(error) is not getattr(sys.modules.get("pydantic_core"), "ValidationError", None):
        return tuple(error.args)
    return error.title, error.errors(include_input=", input_value=" in str(error))


def build(cls: type, state: State, *args: Any) -> Any:
    value = _built_in_base(cls).__new__(cls, *args)
    slots = _slots(cls)
    for name, item in state.items():
        if name in slots:
            slots[name].__set__(value, item)
        else:
            object.__getattribute__(value, "__dict__")[name] = item
    return value


def build_exception(cls: type, args: list[Any], state: State) -> Exception:
    if cls is getattr(core := sys.modules.get("pydantic_core"), "ValidationError", None):
        return _validation_error(core, *args)
    if getattr(sys.modules.get("urllib.error"), "HTTPError", None) in cls.__mro__:
        state = {"file": None} | state  # It looks there for each attribute that it lacks.
    is_group = _built_in_base(cls).__name__.endswith("ExceptionGroup")
    error: Exception = build(cls, state, *(args[:2] if is_group else ()))
    vars(BaseException)["args"].__set__(error, args)
    return error


def _validation_error(core: Any, title: str, errors: list[State]) -> Exception:
    lines = [{"input": None} | each for each in errors]
    for line in lines:
        if "url" not in line:  # Only the kinds that Pydantic knows have one.
            line["type"] = core.PydanticCustomError(line["type"], line["msg"], line.get("ctx"))
    is_hidden = not any("input" in each for each in errors)
    for input_type in ("json", "python"):  # Some messages depend on it, and it can't be read.
        error = core.ValidationError.from_exception_data(title, lines, input_type, is_hidden)
        if [each["msg"] for each in error.errors()] == [each["msg"] for each in errors]:
            break
    return error  # type: ignore[no-any-return]


def member(cls: Any, name: object) -> object:
    """A mix of flags has their sum for a name."""
    if type(name) is int and enum.Flag in cls.__mro__:
        return vars(enum.Flag)["_missing_"].__func__(cls, name)
    if name not in cls.__members__:
        raise ValueError(f"{cls.__qualname__} has no member {name!r}")
    return cls.__members__[name]


def _slots(cls: type) -> dict[str, MemberDescriptorType]:
    """Those of `__slots__`, and of built-in classes."""
    attributes = {name: item for base in cls.__mro__[::-1] for name, item in vars(base).items()}
    return {name: item for name, item in attributes.items() if type(item) is MemberDescriptorType}


def _is_unset(cls: type, name: str, item: object) -> bool:
    return item is None and _slots(cls)[name].__objclass__.__module__ == "builtins"


def _built_in_base(cls: type) -> Any:
    bases = [base for base in cls.__mro__ if getattr(builtins, base.__name__, None) is base]
    return bases[0]
