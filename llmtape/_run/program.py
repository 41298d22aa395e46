"""The name under which a program is noted in the cassettes that it records."""

import os
import sys
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

from llmtape._config import process


def current_program(root: Path) -> str:
    """Empty for a notebook, `python -c`, and an installed runner such as uvicorn."""
    given = process.state.program or process.variable(process.PROGRAM) or process.main_file()
    return _script(given, root)


def program_of_command(command: Sequence[str], tape: str, root: Path) -> str:
    """For `run --tape` and `serve`, whose command may be in any language."""
    scripts = (_script(os.path.abspath(word), root) for word in command if os.path.isfile(word))
    return next(filter(None, scripts), f"--tape {tape}")


@lru_cache(maxsize=16)
def _script(file: str, root: Path) -> str:
    if not os.path.isabs(file):  # a name that was given
        return file
    path, root = Path(os.path.realpath(file)), Path(os.path.realpath(root))
    # An installed runner starts many programs, which its name would not tell apart.
    is_installed = "site-packages" in path.parts or path.parent == Path(sys.executable).parent
    return "" if is_installed or root not in path.parents else path.relative_to(root).as_posix()
