"""Which function a tape belongs to."""

import os
import sys
from collections.abc import Callable
from functools import lru_cache, partial
from types import CodeType
from typing import Any, NamedTuple


class TapeOwner(NamedTuple):
    module: str  # the same whether the file is imported or run
    qualname: str
    imported_as: str  # llmtape 0.1 named its files after this
    file: str = ""

    @property
    def function_name(self) -> str:
        return f"{self.module}.{self.qualname}"

    @property
    def is_test(self) -> bool:
        """Whether pytest put the tape around a test, so that it is in no code that ships."""
        return False

    @property
    def is_numbered(self) -> bool:
        """Whether it is a test's case with an id such as `case2`, which shifts among the cases."""
        return False


def of_function(function: Callable[..., Any]) -> TapeOwner:
    import inspect  # slow to import, so not before it is needed

    function = inspect.unwrap(function)
    if isinstance(function, partial):
        return of_function(function.func)
    named: Any = function if hasattr(function, "__qualname__") else type(function)
    module = getattr(named, "__module__", None) or "__main__"
    namespace = getattr(named, "__globals__", None) or getattr(
        sys.modules.get(module), "__dict__", {}
    )
    return _owner(namespace.get("__file__"), named.__qualname__, module)


@lru_cache(maxsize=256)
def of_code(code: CodeType, file: str | None, module: str) -> TapeOwner:
    """The origin of a `with` block."""
    qualname = code.co_qualname if sys.version_info >= (3, 11) else _qualname_in_source(code)
    return _owner(file, qualname, module)


def _qualname_in_source(code: CodeType) -> str:
    """What Python 3.11 calls `co_qualname`: the definitions around the code's first line."""
    import ast
    import linecache

    def around(node: ast.AST) -> list[str]:
        for child in ast.iter_child_nodes(node):
            if not isinstance(child, (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)):
                if names := around(child):
                    return names
            elif code.co_firstlineno in (child.lineno, *(d.lineno for d in child.decorator_list)):
                return [child.name]
            elif names := around(child):
                return [child.name, *names]
        return []

    names = around(ast.parse("".join(linecache.getlines(code.co_filename))))
    return ".".join(names) if names[-1:] == [code.co_name] else code.co_name


def _owner(file: str | None, qualname: str, imported_as: str) -> TapeOwner:
    plain = qualname.replace("<locals>.", "").replace("<", "").replace(">", "")
    return TapeOwner(module_name(file), plain, imported_as, file or "")


@lru_cache(maxsize=256)
def module_name(file: str | None) -> str:
    if not file or not os.path.isfile(file):
        return "__main__"
    folder, name = os.path.split(os.path.splitext(os.path.abspath(file))[0])
    parts = [] if name == "__init__" else [name]
    while os.path.isfile(os.path.join(folder, "__init__.py")) and os.path.basename(folder):
        folder, package = os.path.split(folder)
        parts.insert(0, package)
    return ".".join(parts)
