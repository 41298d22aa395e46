"""An MCP server that has tapes of its own gets the run's settings, which `mcp` would filter out."""

import os
from types import ModuleType
from typing import Any

from llmtape._adapters.shared.patch import PYTHON, Target, apply
from llmtape._adapters.workers import programs
from llmtape._config import process
from llmtape._tape import scope


def _with_settings(wrapped: Any, _: Any, args: Any, kwargs: Any) -> Any:
    ours = {name: value for name, value in os.environ.items() if name.startswith("LLMTAPE_")}
    if session := scope.active():
        ours |= programs.variables(session)
    if process.with_startup(None) in os.environ.get("PYTHONPATH", "").split(os.pathsep):
        ours["PYTHONPATH"] = process.with_startup(None)
    return ours | wrapped(*args, **kwargs)


def patch(module: ModuleType) -> None:
    apply([Target(module.__name__, "get_default_environment", _with_settings, None)], PYTHON)
