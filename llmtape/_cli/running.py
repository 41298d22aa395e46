"""`run`."""

from pathlib import Path

import click

from llmtape._cli import options
from llmtape._cli.child import run_command
from llmtape._cli.output import count, money, say, say_json


@click.command(context_settings=options.RUNS_A_COMMAND)
@options.mode
@options.cassette_dir
@options.as_json
@options.command
def run(
    mode: str | None, cassette_dir: Path | None, as_json: bool, command: tuple[str, ...]
) -> None:
    """Run a command in a mode, and sum up its LLM calls.

    In replay it needs no keys, and LLM calls outside any tape are refused. The exit code is the
    command's.
    """
    outcome = run_command(command, mode, cassette_dir, keep_stdout_clear=as_json)
    exit_code, summary = outcome.exit_code, outcome.summary
    counts = {key: getattr(summary, key) for key in ("replayed", "recorded", "missed")}
    dollars = {"spent": summary.spent, "saved": summary.saved}
    if as_json:
        say_json({"exit_code": exit_code, **counts, "tokens": summary.tokens, **dollars})
    else:
        parts = [f"{number:,} {what}" for what, number in counts.items()]
        parts.append(count(summary.tokens, "token"))
        parts += [f"{money(amount)} {what}" for what, amount in dollars.items() if amount]
        say(f"llmtape: {', '.join(parts)}", err=True, bold=True)
        if summary.missed:
            folder = options.folder_option(cassette_dir)
            say(f"To see what changed: llmtape diff{folder}", err=True)
    click.get_current_context().exit(exit_code)
