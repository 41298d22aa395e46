"""Record and replay OpenAI, Anthropic and Gemini calls, or script them."""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING

from ._errors import (
    CassetteError,
    CassetteNotFoundError,
    ConfigError,
    LLMTapeError,
    ScriptError,
    ScriptExhaustedError,
    ScriptUnusedError,
    TapeStreamingError,
    TapeUnsupportedError,
    TapeUnsupportedProviderError,
)
from ._tape.api import Tape, allow_missing_keys, current, tape
from ._tape.log import CallLog

# Imported at first use, so that an app in production never loads them.
_LAZY = {
    "Call": "._wire.call",
    "TokenUsage": "._wire.usage",
    "error": "._script.replies",
    "reply": "._script.replies",
    "tool_call": "._script.replies",
}

if _TYPE_CHECKING:
    from ._script.replies import error, reply, tool_call
    from ._wire.call import Call
    from ._wire.usage import TokenUsage
else:

    def __getattr__(name: str) -> object:
        if name not in _LAZY:
            raise AttributeError(f"module 'llmtape' has no attribute {name!r}")
        return getattr(_import_module(_LAZY[name], __name__), name)


__all__ = [
    "Call",
    "CallLog",
    "CassetteError",
    "CassetteNotFoundError",
    "ConfigError",
    "LLMTapeError",
    "ScriptError",
    "ScriptExhaustedError",
    "ScriptUnusedError",
    "Tape",
    "TapeStreamingError",
    "TapeUnsupportedError",
    "TapeUnsupportedProviderError",
    "TokenUsage",
    "allow_missing_keys",
    "current",
    "error",
    "reply",
    "tape",
    "tool_call",
]
