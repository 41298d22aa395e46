"""After a session in the same process, pytester drops the modules and import hooks that it added.

Calls would then go out live: an SDK that is imported anew would get no wrappers, and a second
copy of llmtape would have tapes that the first one's wrappers can't see.
"""

import sys
from types import ModuleType
from typing import Any

_PATCH = "llmtape._adapters.shared.patch"
_modules: dict[str, ModuleType] = {}
_finders: list[Any] = []


def remember() -> None:
    loaded: dict[str, Any] = sys.modules.copy()
    _modules.update({k: v for k, v in loaded.items() if k.startswith(("llmtape.", "wrapt"))})
    _finders[:] = [each for each in sys.meta_path if type(each).__module__ == "wrapt.importer"]


def put_back() -> None:
    if not _modules:
        return
    sys.modules.update(_modules)
    sys.meta_path[:0] = [finder for finder in _finders if finder not in sys.meta_path]
    if _PATCH in _modules:
        _modules[_PATCH].wrap_dropped_packages()
    _modules.clear()
