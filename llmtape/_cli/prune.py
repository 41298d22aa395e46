"""The command `prune`."""

import time
from pathlib import Path

import click

from llmtape._cli import options
from llmtape._cli.delete import delete_listed
from llmtape._cli.output import say
from llmtape._cli.run import run_command
from llmtape._commands.prune import Verdict, why_unproven
from llmtape._config import process
from llmtape._config.settings import project
from llmtape._run.prune_guard import PruneGuard
from llmtape._run.run import run_folder


@click.command(context_settings=options.RUNS_A_COMMAND)
@click.option("--all", "everything", is_flag=True, help="Every unused cassette, in any tape.")
@click.option("--check", is_flag=True, help="Delete nothing, and exit with 1 if any would go.")
@options.mode
@options.cassette_dir
@options.yes
@options.dry_run
@options.as_json
@options.command
def prune(
    everything: bool,
    check: bool,
    mode: str | None,
    cassette_dir: Path | None,
    yes: bool,
    dry_run: bool,
    as_json: bool,
    command: tuple[str, ...],
) -> None:
    """Run a command, and delete the cassettes that it recorded and no longer uses.

    Only if it exits with 0. Other programs' cassettes and handwritten files stay.
    """
    started, name, dry_run = time.time(), process.new_run_id(), dry_run or check
    guard = PruneGuard(run_folder(name), project().root, options.catalog(cassette_dir).folder)
    try:
        outcome = run_command(name, command, mode, cassette_dir, keep_stdout_clear=as_json)
    finally:
        is_journal_whole = guard.end()
    outcome.summary.add_use_beside(started)
    catalog = options.catalog(cassette_dir)
    reason = why_unproven(outcome.summary, is_journal_whole)
    if outcome.exit_code:
        reason = f"the command exited with {outcome.exit_code}"
    elif outcome.was_interrupted:
        reason = "the command was interrupted"
    if reason:
        delete_listed(catalog, {}, f"Nothing was pruned: {reason}.", yes, dry_run)
        click.get_current_context().exit(outcome.exit_code or int(outcome.was_interrupted))
    verdict = Verdict(outcome.summary, catalog)
    for note in verdict.notes(takes_all=everything):
        say(note, fg="yellow")
    found = sorted([*verdict.unused, *verdict.in_doubt]) if everything else verdict.unused
    delete_listed(catalog, dict.fromkeys(found, "not used"), "Nothing to prune.", yes, dry_run)
    click.get_current_context().exit(int(check and bool(found)))
