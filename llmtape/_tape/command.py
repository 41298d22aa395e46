"""The commands that a miss suggests."""

import os
import shlex
import sys
from pathlib import Path

from llmtape._tape import process
from llmtape._tape.settings import Settings


def shown(path: Path) -> str:
    """A path as the user would type it."""
    here = Path.cwd()
    return str(path.relative_to(here) if path.is_relative_to(here) else path)


def running_test() -> str:
    return os.environ.get("PYTEST_CURRENT_TEST", "").rpartition(" (")[0]


def rerun(mode: str) -> str:
    """This program again, in another mode."""
    if test := running_test():
        if process.state.pytest_command and (command := process.state.pytest_command(test, mode)):
            return command
        words = ["pytest", test]  # in a process that a test has started
    else:
        arguments = sys.orig_argv[1:]
        if not arguments or "-c" in arguments[:2] or "ipykernel" in sys.modules:
            arguments = ["your_program.py"]
        words = ["python", *arguments]
    return f"LLMTAPE_MODE={mode} {shlex.join(words)}"


def accept(settings: Settings) -> str:
    words = ["llmtape", "accept"]
    if process.state.has_folder_flag or settings.cassette_dir != Settings({}).cassette_dir:
        words += ["--cassette-dir", shown(settings.cassette_dir)]
    return shlex.join(words)
