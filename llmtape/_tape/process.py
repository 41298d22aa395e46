"""What holds for the whole process. The pytest plugin and `llmtape run` set these."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from llmtape._tape.session import Session

# Where the search for the project root starts. Taken now, so that a chdir can't move it.
start_dir: str = os.getcwd()
# Beats LLMTAPE_MODE.
mode: str | None = None
# Serves calls that have no tape, or whose tape has exited.
fallback: Session | None = None
# Clients may be built without a key outside a tape. The plugin's value is true during imports.
missing_keys_allowed: Any = False
# LLM calls outside a tape are refused.
untaped_refused: bool = False
# From a test's id and a mode, the command that runs it so. None for another session's test.
pytest_command: Callable[[str, str], str | None] | None = None
# A flag has set LLMTAPE_CASSETTE_DIR, so a suggested command can't count on that.
has_folder_flag: bool = False


def new_run_id() -> str:
    return os.urandom(8).hex()


# Set at import, so that every child process belongs to the same run.
first_run_id = os.environ.setdefault("LLMTAPE_RUN", new_run_id()) or new_run_id()
