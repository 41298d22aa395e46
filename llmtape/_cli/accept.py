"""The command `accept`, and the words for a miss that `diff` uses too."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import click

from llmtape._cassette.folder.catalog import Catalog
from llmtape._cassette.folder.tape_files import TapeFiles
from llmtape._cassette.folder.view import made_inside
from llmtape._cli import options
from llmtape._cli.output import ask, count, progress, say, say_diff, say_json
from llmtape._cli.run import as_typed, offline_variables, run_command
from llmtape._commands.accept import copies
from llmtape._commands.accept.copies import Copy
from llmtape._commands.accept.plan import Plan
from llmtape._compare.diff import mask_hints
from llmtape._config import process
from llmtape._errors import CassetteError
from llmtape._run.estimate import cost_to_record
from llmtape._run.journal import last_run_folder
from llmtape._run.miss import Miss
from llmtape._run.run import named_run, run_folder
from llmtape._run.shell_hints import command_line
from llmtape._run.summary import Summary
from llmtape._util.log import shown

_LISTED = 5
_DOUBTFUL = "A message or other input changed. If the answer still fits, name its cassette:"
_SKIPPED = "If those requests changed too, use run_tools=True once. The tools then really run."


class _WithCommand(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """click drops the `--`, which alone tells a command from a pattern."""
        at = args.index("--") if "--" in args else len(args)
        rest = super().parse_args(ctx, args[:at])
        ctx.params["command"] = args[at + 1 :]
        return rest


@click.command(cls=_WithCommand)
@click.argument("patterns", nargs=-1, metavar="[PATTERN]... [-- COMMAND]")
@options.cassette_dir
@options.yes
@options.dry_run
@options.as_json
def accept(
    patterns: Sequence[str],
    cassette_dir: Path | None,
    yes: bool,
    dry_run: bool,
    as_json: bool,
    command: Sequence[str],
) -> None:
    """Keep the recorded answers for requests that have changed.

    It runs COMMAND offline, shows the changes, and asks before it saves. With no command, it takes
    only the last run's misses. PATTERN limits it to some of the old cassettes, and lets --yes take
    their changed messages and tool results too. Exits with 1 if a miss is left.
    """
    catalog = options.catalog(cassette_dir)
    named = _named(catalog, patterns)
    run, exit_code = (
        _borrowing(command, cassette_dir, named, as_json) if command else (last_run(catalog), 0)
    )
    misses = misses_of(run, None if command else catalog)
    skipped, held = _in_replayed_tools(run)
    plan = Plan(misses, run.used | held, run.entered, named)
    if exit_code:
        say(f"The command exited with {exit_code}, so it may not have sent all.", fg="yellow")

    taken, asks, shown_changes = list(plan.copies.values()), not (yes or dry_run), set[str]()
    edits = say_changes(taken, catalog, shown_changes)
    if taken and asks and not ask(f"Carry over the answers of {count(len(taken), 'cassette')}?"):
        say("Nothing was changed.")
        click.get_current_context().exit(1)
    if doubtful := list(plan.doubtful.values()):
        say("What was said has changed too. Do the old answers still fit?", fg="yellow")
        more = say_changes(doubtful, catalog, shown_changes)
        if asks and ask(f"Carry over those of {count(len(doubtful), 'cassette')} too?"):
            taken, edits, doubtful = taken + doubtful, edits + more, []
    plan.declined |= {copy.miss: _DOUBTFUL for copy in doubtful}
    plan.choices |= {copy.miss: [copy.offer] for copy in doubtful}
    declined = [_refusal(miss, plan, catalog) for miss in plan.declined]
    _say_declined(declined, cassette_dir, command)

    if not dry_run:
        copies.write(taken, progress)
    cassettes = count(len(taken), "cassette")
    if as_json:
        copied = [
            {"from": catalog.name(c.offer.source), "to": catalog.name(c.miss.path)} for c in taken
        ]
        say_json({"edits": edits, "copied": copied, "declined": declined, "dry_run": dry_run})
    elif not taken:
        say("Nothing was carried over." if declined else nothing_found(run, misses, catalog))
    elif dry_run:
        say(f"Would carry over {cassettes}.")
    else:
        say(f"Carried over {cassettes}. To remove the old ones:", fg="green")
        say(f"  {_again(['prune'], cassette_dir, command)}{'' if command else ' -- YOUR COMMAND'}")
        if not command:
            say("If later requests miss too, take them all: llmtape accept -- YOUR COMMAND")
    if skipped := skipped - {copy.offer.source for copy in taken}:
        say(f"Not checked: {count(len(skipped), 'cassette')} inside taped tools. {_SKIPPED}")
    if cost := cost_to_record(misses if dry_run else plan.declined):
        say(cost)
    click.get_current_context().exit(1 if declined or exit_code else 0)


def _named(catalog: Catalog, patterns: Sequence[str]) -> set[Path] | None:
    named: set[Path] = set()
    for pattern in patterns:
        if not (paths := catalog.select(pattern)):
            raise CassetteError(
                f"No cassette matches {pattern} in {shown(catalog.folder)}. A command comes after "
                "`--`, as in: llmtape accept -- pytest"
            )
        named.update(paths)
    return named or None


def _in_replayed_tools(run: Summary) -> tuple[set[Path], set[Path]]:
    """The sub-agents' cassettes that the run skipped, and those of them that are spoken for.

    One in another tape than its tool's may be a function's, which a test also calls directly.
    """
    tools = run.used | {miss.offers[0].source for miss in run.borrowed}
    found = [(TapeFiles.of(tool), path) for tool in tools for path in made_inside([tool])]
    held = {path for tape, path in found if TapeFiles.of(path) == tape not in run.ran_tools}
    return {path for _, path in found} - run.used, held


def _borrowing(
    command: Sequence[str], cassette_dir: Path | None, named: set[Path] | None, as_json: bool
) -> tuple[Summary, int]:
    name = process.new_run_id()
    for path in named or ():  # Of cassettes that are equally near, these are lent.
        named_run(name).mark("named", path)
    more = offline_variables(process.ACCEPT)
    outcome = run_command(
        name, command, "replay", cassette_dir, keep_stdout_clear=as_json, more=more
    )
    if outcome.was_interrupted or outcome.summary.is_torn:
        raise CassetteError("The command was interrupted, so nothing was changed.")
    return outcome.summary, outcome.exit_code


def say_changes(taken: list[Copy], catalog: Catalog, known: set[str]) -> list[dict[str, Any]]:
    """Each distinct change once, with the first request in which it was seen."""
    changes: dict[str, tuple[list[str], dict[Path, Miss]]] = {}
    for miss, offer, *_ in taken:
        old = TapeFiles.of(offer.source)
        moved = [[f"tape: {tape_name(old, catalog)} -> {tape_name(miss.files, catalog)}"]]
        hint = [[line] for line in mask_hints(miss.masks)]
        for lines in (moved if old not in miss.tapes else []) + offer.changes + hint:
            if (key := _gist(lines)) not in known:
                changes.setdefault(key, (lines, {}))[1][miss.path] = miss
    known.update(changes)
    last = ""
    for lines, misses in sorted(changes.values(), key=lambda change: -len(change[1])):
        tapes = sorted({tape_name(miss.files, catalog) for miss in misses.values()})
        where = ", ".join(tapes) if len(tapes) <= _LISTED else count(len(tapes), "tape")
        if last != (last := f"In {count(len(misses), 'cassette')} of {where}:"):
            say(last, bold=True)
        say_diff(lines)
    return [{"lines": lines, "cassettes": len(misses)} for lines, misses in changes.values()]


def _gist(lines: list[str]) -> str:
    """Equal for the same words changed, whatever stands around them or before them in a list."""
    path, _, values = lines[0].partition(":")
    old, new = (
        Counter(w for line in lines[1:] if line.startswith(mark) for w in line[5:-1].split())
        for mark in ("  - ", "  + ")
    )
    words = [word for word in [*sorted(old - new), "->", *sorted(new - old)] if "…" not in word]
    if not path.startswith(("messages.0.", "input.0.")):  # which may be the system prompt
        path = re.sub(r"\.\d+", "", path)
    return repr([path, values, words if len(words) > 1 else lines[1:]])


def _refusal(miss: Miss, plan: Plan, catalog: Catalog) -> dict[str, Any]:
    choices = [
        {"name": catalog.name(offer.source), "differences": list(chain(*offer.changes))}
        for offer in plan.choices.get(miss, ())
    ]
    return {**who_missed(miss, catalog), "reason": plan.declined[miss], "choices": choices}


def _say_declined(
    declined: list[dict[str, Any]], cassette_dir: Path | None, command: Sequence[str]
) -> None:
    doubtful = [miss for miss in declined if miss["reason"] == _DOUBTFUL]
    distinct = {(title_of(m), m["reason"], repr(m["choices"])): m for m in declined}
    for miss in distinct.values():
        if miss["reason"] == _DOUBTFUL and len(doubtful) > _LISTED:
            continue
        say(f"Not accepted: {title_of(miss)}", fg="yellow")
        say_diff(miss["reason"].splitlines())
        for choice in miss["choices"]:
            name = re.sub("^-", "./-", choice["name"])  # or it would pass for an option
            say(f"    {_again(['accept', name], cassette_dir, command)}")
            if len(miss["choices"]) > 1:
                say_diff(f"    {line}" for line in choice["differences"])
    if len(doubtful) > 1:
        say(f"Not accepted: {count(len(doubtful), 'request')} with changed input.", fg="yellow")
        say("  If all their answers still fit, name the cassettes, or a tape, or all:")
        say(f"    {_again(['accept', '*'], cassette_dir, command)}")


def _again(words: list[str], cassette_dir: Path | None, command: Sequence[str]) -> str:
    return command_line(["llmtape", *as_typed(words, cassette_dir, command)])


def tape_name(files: TapeFiles, catalog: Catalog) -> str:
    return catalog.name(files.folder / files.stem)


def last_run(catalog: Catalog) -> Summary:
    """An empty one, if no run has used the folder."""
    return Summary(last_run_folder(catalog.folder) or run_folder(process.new_run_id()))


def misses_of(run: Summary, catalog: Catalog | None) -> list[Miss]:
    """With a catalog, only those in its folder."""
    misses = [*run.borrowed, *run.misses]
    return [m for m in misses if not catalog or m.files.folder.is_relative_to(catalog.folder)]


def who_missed(miss: Miss, catalog: Catalog) -> dict[str, str]:
    return {"function": miss.function, "tape": tape_name(miss.files, catalog), "test": miss.test}


def title_of(miss: dict[str, Any]) -> str:
    if miss["test"]:
        return f"{miss['function']} in {miss['test']}"
    is_its_own = miss["tape"].replace("/", ".") == miss["function"]
    return str(miss["function"]) + ("" if is_its_own else f", tape {miss['tape']}")


def nothing_found(run: Summary, misses: Iterable[Miss], catalog: Catalog) -> str:
    if run.entered or last_run_folder(catalog.folder):
        return "Nothing to accept." if misses else "The last run had no misses."
    return f"No run has used {shown(catalog.folder)} lately. Run your tests or program first."
