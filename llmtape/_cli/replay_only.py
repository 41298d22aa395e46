"""What holds inside a program that `llmtape run` replays."""

from .._sdk.install import install
from .._tape import process
from .._tape.settings import default_mode


def enforce() -> None:
    # The program may have started this process with another mode.
    if default_mode() == "replay":
        process.missing_keys_allowed = process.untaped_refused = True
        install()
