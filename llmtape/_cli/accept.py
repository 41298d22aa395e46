"""The command `accept`, and the words for a miss that `diff` uses too."""

from pathlib import Path
from typing import Any

import click

from llmtape._cli import options
from llmtape._cli.output import confirm, count, progress, say, say_diff, say_json
from llmtape._commands.accept import copies
from llmtape._commands.accept.pairing import Declined, LastRun, working_choices
from llmtape._commands.accept.plan import Plan
from llmtape._compare.diff import explain
from llmtape._errors import CassetteError
from llmtape._run.miss import Miss
from llmtape._run.shell_hints import llmtape_command
from llmtape._util.log import shown

_MOST_CHOICES = 5
_NO_CHOICE = "The cassettes that come near it don't fit it, or fit other requests too. Record it."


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
    declined = [refusal_of(run, miss, why) for miss, why in plan.declined.items()]
    for change in plan.changes:
        tapes = sorted({name(copy.files.folder / copy.files.stem) for copy in change.copies})
        where = ", ".join(tapes) if len(tapes) <= 5 else count(len(tapes), "tape")
        say(f"In {count(len(change.copies), 'cassette')} of {where}:", bold=True)
        say_diff(change.lines)
    for miss in declined:
        say(f"Not accepted: {title_of(miss)}", fg="yellow")
        say_refusal(miss, cassette_dir, with_differences=True)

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
        say("Nothing to accept." if run.misses else no_misses(run))
    elif dry_run:
        say(f"Would carry over {cassettes}.")
    else:
        say(f"Carried over {cassettes}. To remove the old ones:", fg="green")
        say(f"  {llmtape_command('prune', cassette_dir)} -- YOUR COMMAND")
    click.get_current_context().exit(1 if declined else 0)


def refusal_of(run: LastRun, miss: Miss, why: Declined) -> dict[str, Any]:
    choices = [
        {
            "name": run.catalog.name(stored.path),
            "differences": explain(run.key(stored, miss.rules).after_rules, miss.key.after_rules),
        }
        for stored in working_choices(run, miss, why, _MOST_CHOICES)
    ]
    reason = why.reason if choices or not why.choices else _NO_CHOICE
    return {**who_missed(run, miss), "reason": reason, "choices": choices}


def say_refusal(
    refusal: dict[str, Any], cassette_dir: Path | None, *, with_differences: bool
) -> None:
    say_diff(refusal["reason"].splitlines())
    for choice in refusal["choices"]:
        say(f"    {llmtape_command('accept', cassette_dir, choice['name'])}")
        if with_differences:
            say_diff(f"    {line}" for line in choice["differences"])


def who_missed(run: LastRun, miss: Miss) -> dict[str, str]:
    tape = run.catalog.name(miss.files.folder / miss.files.stem)
    return {"function": miss.function, "tape": tape, "test": miss.test}


def title_of(miss: dict[str, Any]) -> str:
    if miss["test"]:
        return f"{miss['function']} in {miss['test']}"
    is_its_own = miss["tape"].replace("/", ".") == miss["function"]
    return str(miss["function"]) + ("" if is_its_own else f", tape {miss['tape']}")


def no_misses(run: LastRun) -> str:
    if run.exists:
        return "The last run had no misses."
    return f"No run has used {shown(run.catalog.folder)} lately. Run your tests or program first."
