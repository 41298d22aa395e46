"""The command `prune`."""

import time
from pathlib import Path

import click

from llmtape._cassette.folder.catalog import Catalog
from llmtape._cassette.folder.tape_files import TapeFiles
from llmtape._cli import options
from llmtape._cli.delete import delete_listed
from llmtape._cli.output import count, say
from llmtape._cli.run import Outcome, run_command
from llmtape._commands.prune import JOURNAL_IN_DOUBT, Coverage, Verdict
from llmtape._config import process
from llmtape._config.settings import project
from llmtape._run.prune_guard import PruneGuard
from llmtape._run.run import run_folder
from llmtape._run.summary import Summary


@click.command(context_settings=options.RUNS_A_COMMAND)
@click.option("--all", "everything", is_flag=True, help="Every unused cassette, in any tape.")
@options.mode
@options.cassette_dir
@options.yes
@options.dry_run
@options.as_json
@options.command
def prune(
    everything: bool,
    mode: str | None,
    cassette_dir: Path | None,
    yes: bool,
    dry_run: bool,
    as_json: bool,
    command: tuple[str, ...],
) -> None:
    """Run a command, and delete the cassettes that it did not use.

    Only if it exits with 0, and only from the tapes that it entered and those whose function is
    gone. Handwritten files stay.
    """
    started, name = time.time(), process.new_run_id()
    watch = PruneGuard(run_folder(name), project().root, options.catalog(cassette_dir).folder)
    try:
        outcome = run_command(
            name, command, mode, cassette_dir, keep_stdout_clear=as_json, watch_pytest=True
        )
    finally:
        is_journal_whole = watch.end()
    outcome.summary.add_use_beside(started)
    catalog = options.catalog(cassette_dir)
    if reason := _reason_to_keep_all(outcome, is_journal_whole):
        delete_listed(catalog, {}, f"Nothing was pruned: {reason}.", yes, dry_run)
        click.get_current_context().exit(outcome.exit_code or int(outcome.was_interrupted))
    found, notes = _choose(outcome.summary, catalog, everything)
    for note in notes:
        say(note, fg="yellow")
    delete_listed(catalog, found, "Nothing to prune.", yes, dry_run)


def _choose(run: Summary, catalog: Catalog, everything: bool) -> tuple[dict[Path, str], list[str]]:
    """What to delete, and a note on each kind of unused cassette that stays."""
    # pytest tells only the names of the tests that it left out.
    names = {files: function.rpartition(".")[2] for files, function in run.entered.items()}
    tests = {s for s, name in names.items() if name.startswith("test") and name in s.stem}
    verdict = Verdict(run)
    verdict.judge(
        catalog, Coverage(not run.left_out, {s for s in tests if names[s] not in run.left_out})
    )
    notes = ["The tapes that had a miss keep all their cassettes."] if run.misses else []
    if run.cut_short and not run.misses:
        notes.append("The tapes in which a call got no answer keep all their cassettes.")
    if everything:
        every = dict.fromkeys(sorted([*verdict.unused, *verdict.in_doubt]), "not used")
        if every and run.left_out:
            notes.append("Some tests were skipped or filtered out. --all takes their cassettes.")
        return every, notes
    shared = {path for path in verdict.in_doubt if TapeFiles.of(path) in run.entered}
    needed_by = "a skipped or filtered test" if run.left_out else "code in another file"
    for kept, why in (
        (shared, f"that {needed_by} may need"),
        (verdict.in_doubt - shared, "of tapes that the command did not enter"),
    ):
        if kept:
            notes.append(f"Keeping {count(len(kept), 'unused cassette')} {why}. See --all.")
    return verdict.unused, notes


def _reason_to_keep_all(outcome: Outcome, is_journal_whole: bool) -> str | None:
    if outcome.exit_code:
        return f"the command exited with {outcome.exit_code}"
    if outcome.was_interrupted:
        return "the command was interrupted"
    if outcome.summary.is_torn or not is_journal_whole:
        return JOURNAL_IN_DOUBT
    if not outcome.summary.entered:
        return "the command entered no tape that uses cassettes, or ran in off mode"
    return None
