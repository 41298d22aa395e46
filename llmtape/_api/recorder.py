"""`LLMRecorder`, for code that was written for pytest-mockllm."""

from __future__ import annotations

import os
import sys
from pathlib import Path

from llmtape._api.tape import Tape
from llmtape._config.options import from_code, translated
from llmtape._tape.call_log import CallLog


class RecorderLog(CallLog):
    @property
    def play_count(self) -> int:
        """How many calls were answered from cassettes."""
        sources = [call.source for call in self.calls] + [c.source for c in self.service_calls]
        return sources.count("replayed")


class LLMRecorder(Tape, RecorderLog):
    """A tape named by a path: "tapes/chat.yaml" is the name "chat" in the folder "tapes".

    `record_mode` is a mode of `tape`, or none, new_episodes or all.
    """

    __module__, __firstlineno__ = "llmtape", None  # see llmtape/__init__.py

    def __init__(
        self, cassette_path: str | os.PathLike[str], *, record_mode: str | None = None
    ) -> None:
        path = Path(os.path.abspath(cassette_path))
        options = {"name": path.stem, "cassette_dir": path.parent, "mode": translated(record_mode)}
        super().__init__(from_code(options, "LLMRecorder()"), sys._getframe(1))

    def __enter__(self) -> LLMRecorder:
        super().__enter__()
        return self

    async def __aenter__(self) -> LLMRecorder:
        return self.__enter__()
