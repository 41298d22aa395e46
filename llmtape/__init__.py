"""Record and replay an app's LLM calls, or script them.

PYTEST_DONT_REWRITE: without this word, pytest warns if llmtape was imported before it started.
"""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING

from llmtape._config import process as _process  # noqa: F401  (notes the working directory and the run)
from llmtape._errors import (
    CassetteError,
    CassetteNotFoundError,
    ConfigError,
    LLMTapeError,
    ScriptError,
    ScriptExhaustedError,
    ScriptUnusedError,
    TapeUnsupportedError,
)

# Imported at first use: pytest loads this file in every project, and production needs few of them.
_LAZY = {
    "Call": "llmtape._providers.call",
    "CallLog": "llmtape._tape.call_log",
    "LLMRecorder": "llmtape._api.recorder",
    "Tape": "llmtape._api.tape",
    "TokenUsage": "llmtape._providers.usage",
    "ToolCall": "llmtape._providers.transcript",
    "allow_missing_keys": "llmtape._api.tape",
    "current": "llmtape._api.tape",
    "error": "llmtape._script.replies",
    "reply": "llmtape._script.replies",
    "serve": "llmtape._api.serve",
    "tape": "llmtape._api.tape",
    "tool": "llmtape._api.tool",
    "tool_call": "llmtape._script.replies",
}

if _TYPE_CHECKING:
    from llmtape._api.recorder import LLMRecorder
    from llmtape._api.serve import serve
    from llmtape._api.tape import Tape, allow_missing_keys, current, tape
    from llmtape._api.tool import tool
    from llmtape._providers.call import Call
    from llmtape._providers.transcript import ToolCall
    from llmtape._providers.usage import TokenUsage
    from llmtape._script.replies import error, reply, tool_call
    from llmtape._tape.call_log import CallLog
else:

    def __getattr__(name: str) -> object:
        if name not in _LAZY:
            raise AttributeError(f"module 'llmtape' has no attribute {name!r}")
        value = globals()[name] = getattr(_import_module(_LAZY[name]), name)
        return value

    def __dir__() -> list[str]:
        return sorted({*globals(), *_LAZY})


__all__ = [
    "Call",
    "CallLog",
    "CassetteError",
    "CassetteNotFoundError",
    "ConfigError",
    "LLMRecorder",
    "LLMTapeError",
    "ScriptError",
    "ScriptExhaustedError",
    "ScriptUnusedError",
    "Tape",
    "TapeUnsupportedError",
    "TokenUsage",
    "ToolCall",
    "allow_missing_keys",
    "current",
    "error",
    "reply",
    "serve",
    "tape",
    "tool",
    "tool_call",
]

# Snapshots, pickles and tracebacks spell out a class's module, so public classes name this one.
# They drop their line number, or `inspect` would show that line of this file as their source.
# A lazy class does both in its own body, as its module may be imported without passing here.
for _error in (globals()[_name] for _name in __all__ if _name not in _LAZY):
    _error.__module__, _error.__firstlineno__ = __name__, None
