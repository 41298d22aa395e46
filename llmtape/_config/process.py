"""What holds for the whole process. Front ends change it through `change`, and in no other way."""

import os
import sys
from collections.abc import Callable, MutableMapping
from typing import Any, Literal, NamedTuple

ACCEPT = "accept"  # as the value of OFFLINE
BUDGET = "LLMTAPE_BUDGET"
COMMAND_TAPE = "LLMTAPE_COMMAND_TAPE"  # The start-up hook spells this variable out too.
MIGRATION = "LLMTAPE_MIGRATION"  # Likewise. It names the scratch folder of `llmtape migrate`.
OFFLINE = "LLMTAPE_OFFLINE"  # Likewise. It names the command that keeps the run on this machine.
PROGRAM = "LLMTAPE_PROGRAM"  # A child records in the name of the program that started it.
PYTEST = "pytest"  # as a program
RULES = "LLMTAPE_RULES"  # as JSON, the options that a program takes from the tape that started it
# `run --tape` sets variables that lead to its server. These prefixes keep both values of each.
SERVED, UNSERVED = "LLMTAPE_SERVED_", "LLMTAPE_UNSERVED_"
TRIAL_DIR = "LLMTAPE_TRIAL_DIR"
# LLMTAPE_MODE in a trial run. With "record", a process that gets only that variable, as from tox
# or Docker, would record over the real cassettes.
TRIAL_MODE = "review-live"


class ProcessState(NamedTuple):
    start_dir: str  # where the search for the project root starts
    # LLMTAPE_RUN and LLMTAPE_CACHE_DIR, for when a test has cleared the environment.
    run: str
    cache_dir: str | None
    trial_dir: str | None  # where `llmtape review --live` has the model's answers go
    rules: str | None  # as in LLMTAPE_RULES
    offline_for: str | None  # as in LLMTAPE_OFFLINE
    budget: str | None  # LLMTAPE_BUDGET, for when a test has cleared the environment
    mode: str | None = None  # beats LLMTAPE_MODE
    program: str | None = None  # beats LLMTAPE_PROGRAM
    # Whether a client may be built without a key outside a tape.
    missing_keys: Literal["refused", "allowed", "allowed during imports"] = "refused"
    # Where `untaped` applies in replay, though no tape is open and nothing has asked for that mode.
    untaped_applies: Literal["nowhere", "beyond loopback", "everywhere"] = "nowhere"
    counts_live: bool = False  # for a summary of the run
    # From a test's id and a mode, the command that runs it so. None for another session's test.
    pytest_command: Callable[[str, str], str | None] | None = None
    pytest_words: list[str] | None = None  # the command of the whole session
    command: list[str] | None = None  # llmtape's own, if that has put a tape around the process


def change(**values: Any) -> Callable[[], Any]:
    """Returns the function that takes the change back."""
    global state
    before = {name: getattr(state, name) for name in values}
    state = state._replace(**values)
    return lambda: change(**before)


def variable(name: str) -> str:
    """Its value, or "". For one that is seldom set: `os.environ` raises two errors to say so."""
    undecoded = getattr(os.environ, "_data", None) if os.supports_bytes_environ else None
    return os.environ.get(name, "") if undecoded is None or name.encode() in undecoded else ""


def new_run_id() -> str:
    return os.urandom(8).hex()


def with_startup(python_path: str | None) -> str:
    """A PYTHONPATH under which each Python watches for LLM calls outside tapes."""
    startup = os.path.join(os.path.dirname(os.path.dirname(__file__)), "_api", "startup")
    return os.pathsep.join(filter(None, [startup, python_path]))


def main_file() -> str:
    file = getattr(sys.modules.get("__main__"), "__file__", None) or ""
    return file if os.path.isabs(file) else ""  # not "<stdin>"


def lead_to_server(env: MutableMapping[str, str]) -> None:
    """For a program that is started under `run --tape`, and may be in any language."""
    for name, served in _served(env).items():
        # The server would not send on to an address that the app has set since.
        is_apps_own = name.endswith("_URL") and env.get(name) != env.get(UNSERVED + name)
        if not is_apps_own and env.get(name) != served:
            if name in env:
                env[UNSERVED + name] = env[name]
            env[name] = served


def lead_past_server(env: MutableMapping[str, str]) -> None:
    """For a Python under `run --tape`. It tapes its own calls, also those that no server can."""
    for name, served in _served(env).items():
        if env.get(name) == served:
            del env[name]
            if UNSERVED + name in env:
                env[name] = env[UNSERVED + name]
        if not name.endswith("_URL"):  # An MCP server gets our variables, but must get no key.
            env.pop(UNSERVED + name, None)


def _served(env: MutableMapping[str, str]) -> dict[str, str]:
    return {name.removeprefix(SERVED): env[name] for name in env if name.startswith(SERVED)}


def share_run() -> None:
    """Let child processes join this run. Production's environment is left alone."""
    if os.environ.get("LLMTAPE_MODE", "").strip().lower() != "off":
        os.environ.setdefault("LLMTAPE_RUN", state.run)
        if not os.environ.get(PROGRAM) and main_file():
            os.environ[PROGRAM] = state.program or main_file()


# The folder is taken now, so that a later chdir can't move it.
state = ProcessState(
    os.getcwd(),
    os.environ.get("LLMTAPE_RUN") or new_run_id(),
    os.environ.get("LLMTAPE_CACHE_DIR"),
    os.environ.get(TRIAL_DIR),
    os.environ.get(RULES),
    os.environ.get(OFFLINE),
    os.environ.get(BUDGET, "").strip(),
)
# This process may make no tape itself, but start some that do.
if os.environ.get("LLMTAPE_MODE") or os.environ.get("LLMTAPE_RUN"):
    share_run()
