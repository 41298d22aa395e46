"""The command `import`."""

from pathlib import Path

import click

from llmtape._cli import options
from llmtape._cli.output import count, progress, say, say_json
from llmtape._commands import importing
from llmtape._commands.other_recorders import files_at
from llmtape._config.settings import Settings
from llmtape._tape.session_cassettes import named_files


@click.command("import")
@click.argument("paths", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--name", required=True, help="The tape to fill: its name=, or module/function.")
@options.cassette_dir
@options.dry_run
@options.as_json
def import_cassettes(
    paths: tuple[Path, ...], name: str, cassette_dir: Path | None, dry_run: bool, as_json: bool
) -> None:
    """Import the LLM calls in vcrpy, cassetter or pytest-mockllm cassettes.

    Credentials are removed. The files themselves stay as they are.
    """
    if not name.strip("/ "):
        raise click.BadParameter("it is empty.", param_hint="--name")
    catalog = options.catalog(cassette_dir)
    settings = Settings({})
    files = importing.files_named(name, catalog.folder, settings.root)
    job = importing.Import(files, settings, progress(list(files_at(paths))))
    if not dry_run:
        importing.write(files, job.calls, progress)
    calls = len(job.calls)
    for warning in job.warnings:
        say(warning, err=True, fg="yellow")
    if as_json:
        cassettes = list(map(catalog.name, job.cassettes))
        say_json(
            {"calls": calls, "cassettes": cassettes, "skipped": job.skipped, "dry_run": dry_run}
        )
        return
    for reason, number in job.skipped.items():
        say(f"Skipped {number:,}: {reason}.")
    done = "Would import" if dry_run else "Imported"
    say(f"{done} {count(calls, 'call')} into {count(len(job.cassettes), 'cassette')}.")
    if calls and not dry_run and files == named_files(catalog.folder, name):
        say(f"They answer in llmtape.tape({name!r}).")
