"""`LLMRecorder`, for code that was written for pytest-mockllm."""

from __future__ import annotations

import os
import sys
import warnings
from pathlib import Path

from llmtape._api.tape import Tape
from llmtape._config.options import from_code, translated
from llmtape._errors import ConfigError
from llmtape._tape.call_log import CallLog

_LEGACY_MODES = {"auto": "once", "record": "record", "replay": "replay", "none": "off"}


class RecorderLog(CallLog):
    @property
    def play_count(self) -> int:
        """How many calls were answered from cassettes."""
        return sum(call.source == "replayed" for call in self.calls)


class LLMRecorder(Tape, RecorderLog):
    """A tape named by a path: "tapes/chat.yaml" is the name "chat" in the folder "tapes".

    `record_mode` is a mode of `tape`, or none, new_episodes or all.
    """

    __module__, __firstlineno__ = "llmtape", None  # see llmtape/__init__.py

    def __init__(
        self,
        cassette_path: str | os.PathLike[str],
        mode: str | None = None,
        *,
        record_mode: str | None = None,
    ) -> None:
        if mode is not None:
            if record_mode is not None:
                raise ConfigError("LLMRecorder(): give record_mode or mode, not both.")
            record_mode = _from_legacy(mode)
        path = Path(os.path.abspath(cassette_path))
        options = {"name": path.stem, "cassette_dir": path.parent, "mode": translated(record_mode)}
        super().__init__(from_code(options, "LLMRecorder()"), sys._getframe(1))

    def __enter__(self) -> LLMRecorder:
        super().__enter__()
        return self

    async def __aenter__(self) -> LLMRecorder:
        return self.__enter__()


def _from_legacy(mode: str) -> str:
    mode = str(mode).lower()
    if mode not in _LEGACY_MODES:
        raise ConfigError(
            f"LLMRecorder(): mode must be one of {', '.join(_LEGACY_MODES)}, not {mode!r}. "
            "Other modes go in record_mode."
        )
    new = _LEGACY_MODES[mode]
    message = f"LLMRecorder(mode={mode!r}) is deprecated. Use record_mode={new!r}."
    warnings.warn(message, DeprecationWarning, stacklevel=3)
    return new
