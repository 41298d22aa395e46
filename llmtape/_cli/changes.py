"""The commands that bring in answers with no live call: `diff`, `accept` and `import`."""

from pathlib import Path
from typing import Any

import click

from llmtape._cli import options
from llmtape._cli.output import confirm, count, progress, say, say_diff, say_json
from llmtape._commands import importing
from llmtape._commands.accept import copies
from llmtape._commands.accept.pairing import Declined, LastRun, Pairing, working_choices
from llmtape._commands.accept.plan import Plan
from llmtape._commands.other_recorders import files_at
from llmtape._compare.diff import describe, explain, mask_hint, suggest_masks
from llmtape._config.settings import Settings
from llmtape._errors import CassetteError
from llmtape._run.miss import Miss
from llmtape._run.shell_hints import llmtape_command
from llmtape._tape.session_cassettes import named_files
from llmtape._util.log import shown

_MOST_CHOICES = 5
_NO_CHOICE = "The cassettes that come near it don't fit it, or fit other requests too. Record it."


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
        say(_title(compared), bold=True)
        say_diff(_findings(compared))
        if (why := pairing.declined.get(miss)) and compared["nearest"]:
            _say_refusal(_refusal(run, miss, why), cassette_dir, err=False, with_differences=False)
        say()
    if pairing.pairs:
        say(f"To keep the recorded answers: {llmtape_command('accept', cassette_dir)}")
    elif not misses:
        say(_no_misses(run))


@click.command()
@click.argument("pattern", required=False)
@options.cassette_dir
@options.yes
@options.dry_run
@options.as_json
def accept(
    pattern: str | None, cassette_dir: Path | None, yes: bool, dry_run: bool, as_json: bool
) -> None:
    """Keep the recorded answers for the last run's changed requests.

    PATTERN limits it to some of the old cassettes. A changed user message or tool result is
    taken only if PATTERN is the whole name of its cassette. Exits with 1 if a miss is left.
    """
    run = LastRun(options.catalog(cassette_dir))
    name = run.catalog.name
    if pattern and not run.catalog.select(pattern):
        raise CassetteError(f"No cassette matches {pattern} in {shown(run.catalog.folder)}.")
    plan = Plan(run, pattern, progress)
    declined = [_refusal(run, miss, why) for miss, why in plan.declined.items()]
    for change in plan.changes:
        tapes = sorted({name(copy.files.folder / copy.files.stem) for copy in change.copies})
        where = ", ".join(tapes) if len(tapes) <= 5 else count(len(tapes), "tape")
        say(f"In {count(len(change.copies), 'cassette')} of {where}:", err=as_json, bold=True)
        say_diff(change.lines, err=as_json)
    for miss in declined:
        say(f"Not accepted: {_title(miss)}", err=as_json, fg="yellow")
        _say_refusal(miss, cassette_dir, err=as_json, with_differences=True)

    cassettes = count(len(plan.copies), "cassette")
    if plan.copies and not dry_run:
        confirm(f"Carry over the answers of {cassettes}?", yes)
        copies.write(plan.copies.values(), progress)
    if as_json:
        edits = [{"lines": c.lines, "cassettes": len(c.copies)} for c in plan.changes]
        copied = [{"from": name(c.source.path), "to": name(c.path)} for c in plan.copies.values()]
        say_json({"edits": edits, "copied": copied, "declined": declined, "dry_run": dry_run})
    elif declined and not plan.copies:
        say("Nothing was carried over.")
    elif not plan.copies:
        say("Nothing to accept." if run.misses else _no_misses(run))
    elif dry_run:
        say(f"Would carry over {cassettes}.")
    else:
        say(f"Carried over {cassettes}. To remove the old ones:", fg="green")
        say(f"  {llmtape_command('prune', cassette_dir)} -- YOUR COMMAND")
    click.get_current_context().exit(1 if declined else 0)


def _comparison(run: LastRun, pairing: Pairing, miss: Miss) -> dict[str, Any]:
    is_answered = miss in pairing.answered
    nearest = pairing.pairs.get(miss)
    if not (nearest or is_answered) and miss.kind == "changed":
        nearest = run.nearest(miss)
    before = nearest and run.key(nearest, miss.rules).after_rules
    return {
        **_who(run, miss),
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


def _refusal(run: LastRun, miss: Miss, why: Declined) -> dict[str, Any]:
    choices = [
        {
            "name": run.catalog.name(stored.path),
            "differences": explain(run.key(stored, miss.rules).after_rules, miss.key.after_rules),
        }
        for stored in working_choices(run, miss, why, _MOST_CHOICES)
    ]
    reason = why.reason if choices or not why.choices else _NO_CHOICE
    return {**_who(run, miss), "reason": reason, "choices": choices}


def _say_refusal(
    refusal: dict[str, Any], cassette_dir: Path | None, *, err: bool, with_differences: bool
) -> None:
    say_diff(refusal["reason"].splitlines(), err=err)
    for choice in refusal["choices"]:
        say(f"    {llmtape_command('accept', cassette_dir, choice['name'])}", err=err)
        if with_differences:
            say_diff((f"    {line}" for line in choice["differences"]), err=err)


def _who(run: LastRun, miss: Miss) -> dict[str, str]:
    tape = run.catalog.name(miss.files.folder / miss.files.stem)
    return {"function": miss.function, "tape": tape, "test": miss.test}


def _title(miss: dict[str, Any]) -> str:
    if miss["test"]:
        return f"{miss['function']} in {miss['test']}"
    is_its_own = miss["tape"].replace("/", ".") == miss["function"]
    return str(miss["function"]) + ("" if is_its_own else f", tape {miss['tape']}")


def _no_misses(run: LastRun) -> str:
    if run.exists:
        return "The last run had no misses."
    return f"No run has used {shown(run.catalog.folder)} lately. Run your tests or program first."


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
