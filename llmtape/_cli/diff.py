"""The command `diff`."""

from pathlib import Path
from typing import Any

import click

from llmtape._cassette.folder.catalog import Catalog
from llmtape._cli import options
from llmtape._cli.accept import last_run, misses_of, nothing_found, title_of, who_missed
from llmtape._cli.output import say, say_diff, say_json
from llmtape._commands.accept.plan import distinct, is_answered
from llmtape._compare.diff import mask_hints
from llmtape._run.estimate import cost_to_record
from llmtape._run.miss import Miss
from llmtape._run.shell_hints import llmtape_command


@click.command()
@options.cassette_dir
@options.as_json
def diff(cassette_dir: Path | None, as_json: bool) -> None:
    """Show the last run's misses beside their nearest cassettes."""
    catalog = options.catalog(cassette_dir)
    run = last_run(catalog)
    misses = distinct(misses_of(run, catalog))
    compared = [_comparison(miss, catalog) for miss in misses]
    if as_json:
        say_json({"misses": compared})
        return
    for miss, facts in zip(misses, compared, strict=True):
        say(title_of(facts), bold=True)
        say_diff(_findings(facts, miss))
        say()
    left = [miss for miss in misses if not is_answered(miss)]
    if any(miss.offers for miss in left):
        accept = llmtape_command("accept", cassette_dir)
        say(f"To keep the recorded answers: {accept} -- YOUR COMMAND")
    if last := cost_to_record(left) if misses else nothing_found(run, misses, catalog):
        say(last)


def _comparison(miss: Miss, catalog: Catalog) -> dict[str, Any]:
    nearest = None if is_answered(miss) else miss.nearest
    return {
        **who_missed(miss, catalog),
        "kind": miss.kind,
        "answered": is_answered(miss),
        "nearest": nearest and catalog.name(nearest),
        "differences": miss.change if nearest else [],
        "masks": miss.masks if nearest else [],
        "message": miss.message,
    }


def _findings(facts: dict[str, Any], miss: Miss) -> list[str]:
    if facts["answered"]:
        return ["A cassette answers it by now."]
    if not miss.offers:
        return miss.message.splitlines()
    if not miss.change:
        return [f"Recorded under another name: {facts['nearest']}"]
    return [f"Nearest cassette: {facts['nearest']}", *miss.change, *mask_hints(miss.masks)]
