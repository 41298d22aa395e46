"""What holds inside a program that `llmtape run` replays."""

from llmtape._sdk.install import install
from llmtape._tape import process
from llmtape._tape.settings import default_mode


def enforce() -> None:
    # The program may have started this process with another mode.
    if default_mode() == "replay":
        process.missing_keys_allowed = process.untaped_refused = True
        install()
