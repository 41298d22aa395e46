"""The options that several commands share."""

from pathlib import Path

import click

from llmtape._cassette.folder.catalog import Catalog
from llmtape._config.options import MODES
from llmtape._config.settings import Settings

cassette_dir = click.option(
    "--cassette-dir",
    type=click.Path(file_okay=False, path_type=Path),
    help="Where the cassettes are. Default: as configured, or .cassettes in the project root.",
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
yes = click.option("--yes", "-y", is_flag=True, help="Don't ask.")
dry_run = click.option("--dry-run", is_flag=True, help="Only say what would change.")
mode = click.option(
    "--mode",
    type=click.Choice(MODES, case_sensitive=False),
    help="Default: LLMTAPE_MODE, the config file, or replay.",
)
command = click.argument("command", nargs=-1, required=True, type=click.UNPROCESSED)

# The options after the command's first word are the command's own.
RUNS_A_COMMAND = {"allow_interspersed_args": False}


def catalog(folder: Path | None) -> Catalog:
    return Catalog(folder.expanduser() if folder else Settings({}).cassette_dir)
