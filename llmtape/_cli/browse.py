"""`list` and `check`."""

from pathlib import Path

import click

from llmtape._cli import options
from llmtape._cli.output import count, money, progress, say, say_json, say_table
from llmtape._tape.command import shown
from llmtape._tape.settings import Settings
from llmtape._upkeep import listing
from llmtape._upkeep.check import problems

_REMEDIES = {
    "stale": "Refresh stale cassettes: llmtape run --mode record -- YOUR COMMAND",
    "unreadable": "Mend unreadable cassettes, or record them again.",
    "secret": "Revoke a secret that was committed, then take it out or record again.",
    "edited": "Undo the edit of a request. To change one, edit the code and run: llmtape accept",
    "gap": "Restore a missing turn, or record the conversation again.",
}


@click.command("list")
@click.argument("pattern", required=False)
@options.cassette_dir
@options.as_json
def list_cassettes(pattern: str | None, cassette_dir: Path | None, as_json: bool) -> None:
    """List cassettes, with totals.

    PATTERN is a name, a glob or any part of a name.
    """
    catalog = options.catalog(cassette_dir)
    paths = catalog.select(pattern) if pattern else catalog.paths
    rows = {catalog.name(path): row for path, row in listing.rows(progress(paths)).items()}
    tokens = sum(row.tokens for row in rows.values())
    costs = [row.cost for row in rows.values() if row.cost is not None]
    cost, unpriced = sum(costs) if costs else None, len(rows) - len(costs)
    if as_json:
        total = {"cassettes": len(rows), "tokens": tokens, "cost": cost, "unpriced": unpriced}
        cassettes = [{"name": name, **row._asdict()} for name, row in rows.items()]
        say_json({"cassettes": cassettes, "total": total})
    elif not rows:
        say(f"No cassettes {f'match {pattern} ' if pattern else ''}in {shown(catalog.folder)}.")
    else:
        header = "Name", "Age", "Function", "Model", "Tokens", "Cost", "Prompt"
        say_table(header, [(name, *_cells(row)) for name, row in rows.items()], {1, 4, 5})
        totals = [count(len(rows), "cassette"), count(tokens, "token")]
        if costs:
            totals.append(
                money(cost) + (f" ({unpriced:,} with no known price)" if unpriced else "")
            )
        say(", ".join(totals), bold=True)


def _cells(row: listing.Row) -> list[str]:
    if row.error:
        return [*"-----", "unreadable: see llmtape check"]
    age = "-" if row.age_days is None else f"{max(0, int(row.age_days))}d"
    prompt = row.prompt if len(row.prompt) <= 50 else f"{row.prompt[:47]}..."
    return [age, row.function or "-", row.model or "-", f"{row.tokens:,}", money(row.cost), prompt]


@click.command()
@click.option(
    "--max-age",
    type=click.FloatRange(min=0),
    metavar="DAYS",
    help="Older answers are stale. Default: max_age_days, or 30.",
)
@options.cassette_dir
@options.as_json
def check(max_age: float | None, cassette_dir: Path | None, as_json: bool) -> None:
    """Find stale, unreadable or edited cassettes, and secrets.

    Exits with 1 if there are any.
    """
    catalog, settings = options.catalog(cassette_dir), Settings({})
    limit = settings.max_age_days if max_age is None else max_age
    found = [
        {"name": catalog.name(path), **problem._asdict()}
        for path in progress(catalog.paths)
        for problem in problems(path, limit, settings.redact)
    ]
    if as_json:
        say_json({"checked": len(catalog.paths), "problems": found})
    else:
        for problem in found:
            say("{name}: {kind}: {detail}".format_map(problem))
        checked = f"{count(len(catalog.paths), 'cassette')} in {shown(catalog.folder)}"
        say(f"{checked}, {count(len(found), 'problem')}.", fg="red" if found else "green")
        for kind in dict.fromkeys(problem["kind"] for problem in found):
            say(_REMEDIES[kind])
    click.get_current_context().exit(1 if found else 0)
