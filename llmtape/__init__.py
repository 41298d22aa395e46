"""Record and replay an app's LLM calls, or script them.

PYTEST_DONT_REWRITE: without this word, pytest warns if llmtape was imported before it started.
"""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING

from llmtape._config import process as _process  # notes the working directory and the run
from llmtape._errors import CassetteError as CassetteError
from llmtape._errors import CassetteNotFoundError as CassetteNotFoundError
from llmtape._errors import ConfigError as ConfigError
from llmtape._errors import LLMTapeError as LLMTapeError
from llmtape._errors import ScriptError as ScriptError
from llmtape._errors import ScriptExhaustedError as ScriptExhaustedError
from llmtape._errors import ScriptUnusedError as ScriptUnusedError
from llmtape._errors import TapeUnsupportedError as TapeUnsupportedError

_ERRORS = {name: value for name, value in globals().items() if name.endswith("Error")}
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
    "sweep": "llmtape._api.sweep",
    "tape": "llmtape._api.tape",
    "tool": "llmtape._api.tool",
    "tool_call": "llmtape._script.replies",
}

if _TYPE_CHECKING:
    from llmtape._api.recorder import LLMRecorder as LLMRecorder
    from llmtape._api.serve import serve as serve
    from llmtape._api.sweep import sweep as sweep
    from llmtape._api.tape import Tape as Tape
    from llmtape._api.tape import allow_missing_keys as allow_missing_keys
    from llmtape._api.tape import current as current
    from llmtape._api.tape import tape as tape
    from llmtape._api.tool import tool as tool
    from llmtape._providers.call import Call as Call
    from llmtape._providers.transcript import ToolCall as ToolCall
    from llmtape._providers.usage import TokenUsage as TokenUsage
    from llmtape._script.replies import error as error
    from llmtape._script.replies import reply as reply
    from llmtape._script.replies import tool_call as tool_call
    from llmtape._tape.call_log import CallLog as CallLog
else:
    __all__ = sorted([*_ERRORS, *_LAZY])

    def __getattr__(name: str) -> object:
        if name not in _LAZY:
            raise AttributeError(f"module 'llmtape' has no attribute {name!r}")
        value = globals()[name] = getattr(_import_module(_LAZY[name]), name)
        return value

    def __dir__() -> list[str]:
        return sorted({*globals(), *_LAZY})


# Snapshots, pickles and tracebacks spell out a class's module, so public classes name this one.
# They drop their line number, or `inspect` would show that line of this file as their source.
# A lazy class does both in its own body, as its module may be imported without passing here.
for _error in _ERRORS.values():
    _error.__module__, _error.__firstlineno__ = __name__, None

if _process.state.rules:  # A tape has started this program, which may have no tape of its own.
    _import_module("llmtape._api.tape").watch_if_replaying()
