"""Which function a tape belongs to."""

import gc
import os
import sys
from collections.abc import Callable
from functools import lru_cache, partial
from types import CodeType, FunctionType
from typing import Any, NamedTuple


class Origin(NamedTuple):
    module: str  # the same whether the file is imported or run
    qualname: str
    imported_as: str  # llmtape 0.1 named its files after this

    @property
    def function_name(self) -> str:
        return f"{self.module}.{self.qualname}"


def of_function(function: Callable[..., Any]) -> Origin:
    import inspect  # slow to import, so not before it is needed

    function = inspect.unwrap(function)
    if isinstance(function, partial):
        return of_function(function.func)
    named: Any = function if hasattr(function, "__qualname__") else type(function)
    module = getattr(named, "__module__", None) or "__main__"
    namespace = getattr(named, "__globals__", None) or getattr(
        sys.modules.get(module), "__dict__", {}
    )
    return _origin(namespace.get("__file__"), named.__qualname__, module)


@lru_cache(maxsize=256)
def of_code(code: CodeType, file: str | None, module: str) -> Origin:
    """The origin of a `with` block."""
    if sys.version_info >= (3, 11):
        qualname = code.co_qualname
    else:
        owners = (o for o in gc.get_referrers(code) if isinstance(o, FunctionType))
        qualname = next((owner.__qualname__ for owner in owners), code.co_name)
    return _origin(file, qualname, module)


def _origin(file: str | None, qualname: str, imported_as: str) -> Origin:
    plain = qualname.replace("<locals>.", "").replace("<", "").replace(">", "")
    return Origin(_module_name(file), plain, imported_as)


@lru_cache(maxsize=256)
def _module_name(file: str | None) -> str:
    if not file or not os.path.isfile(file):
        return "__main__"
    folder, name = os.path.split(os.path.splitext(os.path.abspath(file))[0])
    parts = [] if name == "__init__" else [name]
    while os.path.isfile(os.path.join(folder, "__init__.py")) and os.path.basename(folder):
        folder, package = os.path.split(folder)
        parts.insert(0, package)
    return ".".join(parts)
