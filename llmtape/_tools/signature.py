"""Which arguments of a tool's call count, and which classes its annotations name."""

import builtins
import inspect
import sys
from collections import ChainMap, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property, partial
from types import BuiltinFunctionType, FunctionType
from typing import Annotated, Any, ForwardRef, get_args, get_origin

from llmtape._cassette.python_values import objects

_Function = Callable[..., Any]
_SELF = "self"  # in `ignore`, it stands for any object or closure that the function has
# By the package that defines them. A subclass is one too.
_CONTEXTS = {
    "pydantic_ai": {"RunContext"},
    "agents": {"RunContextWrapper"},
    "langchain_core": {
        "RunnableConfig",
        "BaseCallbackManager",
        "BaseRunManager",
        "InjectedToolCallId",
    },
    "langgraph": {"Runtime", "ToolRuntime", "InjectedState", "InjectedStore"},
}


class Signature:
    def __init__(self, function: _Function, ignore: Sequence[str]) -> None:
        self._function, self._ignore = function, ignore
        self._signature = _signature_of(function)
        self._parameters = dict(self._signature.parameters) if self._signature else {}
        self._first = next(iter(self._parameters), "")
        unwrapped = inspect.unwrap(getattr(function, "__func__", function))
        self.unbound = getattr(unwrapped, "__func__", unwrapped)

    def unknown_names(self) -> list[str]:
        """Those in `ignore` that no call can have."""
        kinds = {parameter.kind for parameter in self._parameters.values()}
        takes_any = self._signature is None or inspect.Parameter.VAR_KEYWORD in kinds
        known = {*self._parameters, _SELF}
        return [] if takes_any else [name for name in self._ignore if name not in known]

    def arguments(self, args: Sequence[Any], kwargs: dict[str, Any]) -> dict[str, Any]:
        """Those that count, by name and with defaults."""
        given = self._given(args, kwargs)
        if self._owner(args, kwargs) is not None:
            del given[self._first if self._first in given else "0"]
        return {name: value for name, value in given.items() if name not in self._uncounted}

    def call_id(self, args: Sequence[Any], kwargs: dict[str, Any]) -> str | None:
        """The id of the model's call, if a context is that id or has it."""
        given = self._given(args, kwargs)
        ids = (
            given.get(name)
            if self._is_marked_as_id(name)
            else getattr(given.get(name), "tool_call_id", None)
            for name in self._contexts
        )
        return next((each for each in ids if type(each) is str and each), None)

    def is_default(self, name: str, value: object) -> bool:
        return name in self._parameters and self._parameters[name].default is value

    def holders(self, args: Sequence[Any], kwargs: dict[str, Any]) -> list[object]:
        """The objects that the function is called on, or that hold state of its own."""
        if not {_SELF, "cls"}.isdisjoint(self._ignore):
            return []
        function = self.unbound
        instances = [self._owner(args, kwargs), getattr(self._function, "__self__", None)]
        # One that is defined in a function may hold state in its closure or its defaults.
        is_function = isinstance(function, FunctionType | BuiltinFunctionType)
        is_plain = is_function and "<locals>" not in function.__qualname__
        return [each for each in (*instances, None if is_plain else function) if each is not None]

    def contexts(self, args: Sequence[Any], kwargs: dict[str, Any]) -> list[object]:
        given = self._given(args, kwargs) if self._contexts else {}
        names = (name for name in self._contexts if not self._is_marked_as_id(name))
        return [given.get(name) for name in names if name not in self._ignore]

    def _owner(self, args: Sequence[Any], kwargs: dict[str, Any]) -> object:
        """A `cls` that holds no class is data, such as the class of a ticket."""
        value = args[0] if args else kwargs.get(self._first)
        is_owner = self._first == "self" or (self._first == "cls" and isinstance(value, type))
        return value if is_owner else None

    def _given(self, args: Sequence[Any], kwargs: dict[str, Any]) -> dict[str, Any]:
        by_position = {str(place): value for place, value in enumerate(args)} | kwargs
        if self._signature is None:
            return by_position
        try:
            bound = self._signature.bind(*args, **kwargs)
        except TypeError:
            if hasattr(self._function, "__wrapped__"):  # That decorator may add an argument.
                return by_position
            raise
        bound.apply_defaults()
        given = dict(bound.arguments)
        last = next(reversed(self._parameters.values()), None)
        is_open = last and last.kind is last.VAR_KEYWORD and last.name not in self._uncounted
        if last and is_open and given[last.name].keys().isdisjoint(given):
            given |= given.pop(last.name)
        return given

    @cached_property
    def _uncounted(self) -> set[str]:
        return {*self._ignore, *self._contexts}

    @cached_property
    def _contexts(self) -> list[str]:
        """Not before the first call, as an annotation may name what is defined further down."""
        return [name for name, p in self._parameters.items() if self._is_context(p.annotation)]

    def _is_marked_as_id(self, name: str) -> bool:
        classes = _classes_in(self._parameters[name].annotation, self._names)
        return any(cls.__name__ == "InjectedToolCallId" for cls in classes)

    def _is_context(self, annotation: object) -> bool:
        return any(
            base.__name__ in _CONTEXTS.get(base.__module__.partition(".")[0], ())
            for cls in _classes_in(annotation, self._names)
            for base in cls.__mro__
        )

    @cached_property
    def classes(self) -> list[type]:
        """Those of the return annotation and its fields, and those that the function encloses."""
        returns = self._signature.return_annotation if self._signature else None
        enclosed = [item for item in self._enclosed.values() if issubclass(type(item), type)]
        found = list(dict.fromkeys([*_classes_in(returns, self._names), *enclosed]))
        for cls in found:  # grows as it goes
            in_module = getattr(sys.modules.get(cls.__module__), "__dict__", {})
            names = ChainMap(self._enclosed, in_module)
            for annotation in _field_annotations(cls):
                found += [each for each in _classes_in(annotation, names) if each not in found]
        return found

    @cached_property
    def _inner(self) -> Any:
        function = inspect.unwrap(self._function)
        return inspect.unwrap(function.func) if isinstance(function, partial) else function

    @cached_property
    def _enclosed(self) -> dict[str, Any]:
        enclosed = {}
        for place, cell in enumerate(getattr(self._inner, "__closure__", None) or ()):
            with suppress(ValueError):  # not assigned yet
                enclosed[self._inner.__code__.co_freevars[place]] = cell.cell_contents
        return enclosed

    @property
    def _names(self) -> ChainMap[str, Any]:
        function = self._inner if inspect.isroutine(self._inner) else type(self._inner).__call__
        return ChainMap(self._enclosed, getattr(function, "__globals__", {}))


def _signature_of(function: _Function) -> inspect.Signature | None:
    try:
        if sys.version_info >= (3, 14):
            from annotationlib import Format

            return inspect.signature(function, annotation_format=Format.FORWARDREF)
        return inspect.signature(function)
    except ValueError:
        return None


def _field_annotations(cls: Any) -> list[object]:
    kind = objects.kind_of(cls)
    if kind == "model":
        return [field.annotation for field in cls.model_fields.values()]
    if kind == "dataclass":
        return [field.type for field in cls.__dataclass_fields__.values()]
    with suppress(NameError):
        return list(getattr(cls, "__annotations__", {}).values()) if kind == "named tuple" else []
    return []


def _classes_in(annotation: Any, names: ChainMap[str, Any], depth: int = 0) -> Iterator[type]:
    """A name that can't be found counts as `Any`, so `RunContext[Local]` is still known."""
    if isinstance(annotation, ForwardRef):
        annotation = annotation.__forward_arg__
    if isinstance(annotation, str):
        try:
            known = ChainMap(*names.maps, vars(builtins), defaultdict(lambda: Any))
            annotation = eval(annotation, {}, known)  # as `typing.get_type_hints` does
        except Exception:
            return
    origin, parts = get_origin(annotation), get_args(annotation)
    if origin is Annotated:  # A mark may be a class, or an instance of it.
        parts = parts[0], *(mark if isinstance(mark, type) else type(mark) for mark in parts[1:])
    elif isinstance(cls := origin or annotation, type):
        yield cls
    for part in parts if depth < 10 else ():  # An alias may name itself.
        yield from _classes_in(part, names, depth + 1)
