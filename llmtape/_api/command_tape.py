"""The one tape around a whole process, under `llmtape run --tape` and `llmtape serve`."""

import json
import os
from typing import NamedTuple

from llmtape._api.tape import open_session
from llmtape._config import process
from llmtape._config.owner import TapeOwner
from llmtape._run.run import current_run
from llmtape._tape import scope
from llmtape._tape.session import Session

OWNER = TapeOwner("__main__", "command", "__main__")


class CommandTape(NamedTuple):
    """What `llmtape run --tape` tells each Python that it starts."""

    id: str  # of this use of the command, since several may share a run
    name: str
    root: str  # A child may start in another folder.
    command: list[str]  # llmtape's own, for messages

    @property
    def env(self) -> dict[str, str]:
        return {process.COMMAND_TAPE: json.dumps(self)}


def open_command_tape(given: CommandTape) -> Session:
    session = open_session({"name": given.name}, OWNER)
    # The process may end in any way, so the command learns of an error at once.
    session.on_report = lambda error: current_run().journal.note(
        "failed", command=given.id, message=str(error).partition("\n")[0]
    )
    current_run().journal.flush()
    return session


def enter_for_life() -> None:
    given = CommandTape(*json.loads(os.environ[process.COMMAND_TAPE]))
    process.change(start_dir=given.root, command=given.command)
    process.lead_past_server(os.environ)
    session = open_command_tape(given)
    scope.fall_back_on(session)
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=session.go_on_after_fork)
