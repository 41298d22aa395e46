"""The command `diff`."""

from pathlib import Path
from typing import Any

import click

from llmtape._cli import options
from llmtape._cli.accept import no_misses, refusal_of, say_refusal, title_of, who_missed
from llmtape._cli.output import say, say_diff, say_json
from llmtape._commands.accept.pairing import LastRun, Pairing
from llmtape._compare.diff import describe, mask_hint, suggest_masks
from llmtape._run.miss import Miss
from llmtape._run.shell_hints import llmtape_command


@click.command()
@options.cassette_dir
@options.as_json
def diff(cassette_dir: Path | None, as_json: bool) -> None:
    """Show the last run's misses beside their nearest cassettes."""
    run = LastRun(options.catalog(cassette_dir))
    pairing = Pairing(run, None)
    misses = [_comparison(run, pairing, miss) for miss in run.misses]
    if as_json:
        say_json({"misses": misses})
        return
    for miss, compared in zip(run.misses, misses, strict=True):
        say(title_of(compared), bold=True)
        say_diff(_findings(compared))
        if (why := pairing.declined.get(miss)) and compared["nearest"]:
            say_refusal(refusal_of(run, miss, why), cassette_dir, with_differences=False)
        say()
    if pairing.pairs:
        say(f"To keep the recorded answers: {llmtape_command('accept', cassette_dir)}")
    elif not misses:
        say(no_misses(run))


def _comparison(run: LastRun, pairing: Pairing, miss: Miss) -> dict[str, Any]:
    is_answered = miss in pairing.answered
    nearest = pairing.pairs.get(miss)
    if not (nearest or is_answered) and miss.kind == "changed":
        nearest = run.nearest(miss)
    before = nearest and run.key(nearest, miss.rules).after_rules
    return {
        **who_missed(run, miss),
        "kind": miss.kind,
        "answered": is_answered,
        "nearest": nearest and run.catalog.name(nearest.path),
        "differences": describe(run.differences(miss, nearest)) if nearest else [],
        "masks": suggest_masks(before, miss.key.after_rules) if before else [],
        "message": miss.message,
    }


def _findings(miss: dict[str, Any]) -> list[str]:
    if miss["answered"]:
        return ["A cassette answers it by now."]
    if not miss["nearest"]:
        return str(miss["message"]).splitlines()
    if not miss["differences"]:
        return [f"Recorded under another name: {miss['nearest']}"]
    hint = [mask_hint(miss["masks"])] if miss["masks"] else []
    return [f"Nearest cassette: {miss['nearest']}", *miss["differences"], *hint]
