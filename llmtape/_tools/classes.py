"""The names under which cassettes hold classes, and finding a class again with no import."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from inspect import getattr_static
from types import ModuleType

from llmtape._cassette.python_values.writer import Unstorable
from llmtape._config.owner import module_name

_loaded_by_tools: set[str] = set()  # Replay runs no tool, so it would not load these modules.


@contextmanager
def noting_imports() -> Iterator[None]:
    before = set(sys.modules)
    try:
        yield
    finally:
        _loaded_by_tools.update(set(sys.modules) - before)


class Classes:
    def __init__(self, known: Sequence[type], home: str) -> None:
        """`known` are those that the tool itself names. `home` is its module."""
        self._known, self._home = {_name(cls): cls for cls in reversed(known)}, home

    def name_of(self, cls: type) -> str:
        name = _name(cls)
        if self.find(name) is not cls:
            raise Unstorable(
                "which replay could not find. Define it at the top level of a module, or name it "
                "in the tool's return annotation"
            )
        if name not in self._known and cls.__module__ in _loaded_by_tools:
            raise Unstorable(
                f"and replay would not have loaded {cls.__module__}, as a tool imported that. "
                "Import it at the top of the tool's file"
            )
        return name

    def find(self, name: str) -> type | None:
        """No attribute is read in the usual way, as a module may import when it is asked."""
        if name in self._known:
            return self._known[name]
        module, _, qualname = name.rpartition(":")
        module = module or "builtins"
        # Several may have the name: `langgraph` has no `__init__.py`, so its `types` is just that.
        modules = (each for each in self._modules(module) if _by_file(each) == module)
        return next((cls for each in modules if (cls := _inside(each, qualname)) is not None), None)

    def _modules(self, name: str) -> Iterator[object]:
        yield from map(sys.modules.get, (self._home, name, "__main__"))
        yield from (each for key, each in list(sys.modules.items()) if key.endswith(f".{name}"))


def _inside(found: object, qualname: str) -> type | None:
    for step in qualname.split("."):
        is_scope = issubclass(type(found), (type, ModuleType))
        found = getattr_static(found, step, None) if is_scope else None
    return found if issubclass(type(found), type) else None  # type: ignore[return-value]


def _name(cls: type) -> str:
    module = _by_file(sys.modules.get(cls.__module__)) or cls.__module__
    return f"{module}:{cls.__qualname__.replace('<locals>.', '')}".removeprefix("builtins:")


def _by_file(module: object) -> str | None:
    """A name that is the same whether the file is imported or run, and however pytest loads it."""
    file, name = (getattr_static(module, each, None) for each in ("__file__", "__name__"))
    return module_name(file) if type(file) is str and file.endswith(".py") else name
