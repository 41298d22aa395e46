"""The command `serve`."""

import os
import signal
import threading
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import click

from llmtape._api.command_tape import OWNER
from llmtape._api.tape import open_session
from llmtape._cli import options, run
from llmtape._cli.output import say
from llmtape._config import process
from llmtape._config.options import from_code
from llmtape._config.settings import project
from llmtape._run.program import program_of_command
from llmtape._run.run import run_folder
from llmtape._run.summary import Summary
from llmtape._tape import scope


@click.command(context_settings=options.RUNS_A_COMMAND)
@click.option("--tape", metavar="NAME", help="Answer from this tape's cassettes.")
@click.option("--script", type=click.Path(path_type=Path), help="Answer from this YAML script.")
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="Default: a free one.")
@options.mode
@options.cassette_dir
@click.argument("command", nargs=-1, type=click.UNPROCESSED)
def serve(
    tape: str | None,
    script: Path | None,
    port: int,
    mode: str | None,
    cassette_dir: Path | None,
    command: tuple[str, ...],
) -> None:
    """Answer OpenAI's, Anthropic's and Gemini's APIs on a local port.

    It prints the variables that lead the SDKs there, and runs until Ctrl-C. With a COMMAND, it runs
    that with the variables set. It exits with 1 after a miss.
    """
    # The other commands don't need these.
    from unittest.mock import patch

    from llmtape._api.serve import serve as start_server

    if (tape is None) == (script is None):
        raise click.UsageError("Give either --tape NAME or --script FILE.")
    given = from_code({"name": tape, "script": script and script.resolve()}, "llmtape serve")
    name, is_own_run = run.run_to_join()
    variables = run.variables(name, mode, cassette_dir)
    source = ["--tape", tape] if tape else ["--script", str(script)]
    source += ["--port", str(port)] if port else []
    typed = run.as_typed(["serve", *source], cassette_dir, command)
    with ExitStack() as undo:
        undo.enter_context(patch.dict(os.environ, variables))
        program = program_of_command(command, tape or "", project().root)
        undo.callback(process.change(command=typed, counts_live=True, program=program))
        session = open_session(given, OWNER)
        session.on_report = lambda error: say(f"Error: {error}", err=True, fg="red")
        code, ending = 0, None
        try:
            with scope.falling_back_on(session), start_server(port=port) as server:
                if not command:
                    _run_alone(server.url, server.env)
                outcome = run.run_command(name, command, mode, cassette_dir, more=server.env)
                code = outcome.exit_code
                if outcome.was_interrupted:
                    raise KeyboardInterrupt
        except KeyboardInterrupt as interruption:
            ending = interruption
        code = code or int(bool(session.log.misses))
        session.log.misses.clear()  # They have been printed.
        session.exit(ending or SystemExit(code))
        if tape and is_own_run:
            run.sum_up(Summary(run_folder(name)), code, mode, cassette_dir, as_json=False)
    click.get_current_context().exit(code)


def _run_alone(url: str, env: dict[str, str]) -> None:
    """Ends in KeyboardInterrupt."""
    stops = signal.SIGINT, signal.SIGTERM
    previous: dict[Any, Any] = {n: signal.signal(n, signal.default_int_handler) for n in stops}
    try:
        say("\n".join(f"{name}={value}" for name, value in env.items()))
        say(f"Serving at {url}. Stop it with Ctrl-C.", err=True, bold=True)
        while True:
            threading.Event().wait(1)  # On Windows, Ctrl-C can't end a wait.
    finally:
        for number, handler in previous.items():
            with suppress(TypeError):  # One that C code has set can't be put back.
                signal.signal(number, handler)
