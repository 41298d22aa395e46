"""What holds for the whole process. The pytest plugin and `llmtape run` set these."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .session import Session

# Where the search for the project root starts. Taken now, so that a chdir can't move it.
start_dir: str = os.getcwd()
# Beats LLMTAPE_MODE.
mode: str | None = None
# Serves calls that have no tape, or whose tape has exited.
fallback: Session | None = None
# Clients may be built without a key outside a tape.
missing_keys_allowed: bool = False
# LLM calls outside a tape are refused.
untaped_refused: bool = False


def new_run_id() -> str:
    return os.urandom(8).hex()


# Set at import, so that every child process belongs to the same run.
first_run_id = os.environ.setdefault("LLMTAPE_RUN", new_run_id()) or new_run_id()
