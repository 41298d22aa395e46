"""Every error that llmtape raises. Each holds only its message, so it pickles."""


class LLMTapeError(Exception):
    """The base of all of llmtape's errors."""


class ConfigError(LLMTapeError, ValueError):
    """An option, a config file or an environment variable is wrong."""


class CassetteNotFoundError(LLMTapeError):
    """A replaying tape has no answer for a request."""


class CassetteError(LLMTapeError):
    """A cassette can't be read or written."""


class ScriptError(LLMTapeError):
    """A script or one of its replies is wrong."""


class ScriptExhaustedError(ScriptError):
    """No active script has a reply for a call."""


class ScriptUnusedError(ScriptError):
    """A tape ended with in-order replies left over."""


class TapeUnsupportedError(LLMTapeError):
    """A call can't be taped, so it was refused."""


class RefusedError(TapeUnsupportedError, RuntimeError):
    """No active mock can answer a call. Suites written for pytest-mockllm expect a RuntimeError."""


class NetworkBlockedError(LLMTapeError, RuntimeError):
    """No OSError, which clients take for a temporary fault."""
