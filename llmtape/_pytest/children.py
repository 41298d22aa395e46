"""The mode of the processes that a test starts. Only the environment reaches them."""

import pytest

from llmtape._tape.options import Options
from llmtape._tape.session import Session
from llmtape._tape.settings import default_mode


def hand_down_mode(session: Session, options: Options, patch: pytest.MonkeyPatch) -> None:
    if session.scripts:  # They can't follow, and a mocked test must not pay.
        if default_mode() != "replay":
            patch.setenv("LLMTAPE_MODE", "replay")
    elif "mode" in options:
        patch.setenv("LLMTAPE_MODE", session.settings.mode)
