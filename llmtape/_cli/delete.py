"""The command `delete`."""

from pathlib import Path

import click

from llmtape._cassette.folder.catalog import Catalog
from llmtape._cli import options
from llmtape._cli.output import confirm, count, prints_json, progress, say, say_json
from llmtape._commands.prune import remove
from llmtape._util.log import shown


@click.command()
@click.argument("patterns", metavar="PATTERN...", nargs=-1, required=True)
@options.cassette_dir
@options.yes
@options.dry_run
@options.as_json
def delete(
    patterns: tuple[str, ...], cassette_dir: Path | None, yes: bool, dry_run: bool, as_json: bool
) -> None:
    """Delete cassettes by name, tape, glob or part of a name.

    Conversations that continue a deleted cassette stay whole.
    """
    if not all(patterns):  # as from a shell variable that is not set
        raise click.UsageError("PATTERN is empty. To delete every cassette, give '*'.")
    catalog = options.catalog(cassette_dir)
    chosen = {path: "" for pattern in patterns for path in catalog.select(pattern)}
    nothing = f"No cassettes match {' '.join(patterns)} in {shown(catalog.folder)}."
    delete_listed(catalog, chosen, nothing, yes, dry_run)


def delete_listed(
    catalog: Catalog, reasons: dict[Path, str], if_none: str, yes: bool, dry_run: bool
) -> None:
    for path, reason in reasons.items():
        say(f"  {catalog.name(path)}  {reason}".rstrip())
    cassettes = count(len(reasons), "cassette")
    if not reasons:
        say(if_none)
    elif dry_run:
        say(f"Would delete {cassettes}.")
    else:
        confirm(f"Delete {cassettes}?", yes)
        remove(reasons, progress)
        say(f"Deleted {cassettes}.", fg="green")
    if prints_json():
        say_json({"deleted": list(map(catalog.name, reasons)), "dry_run": dry_run})
