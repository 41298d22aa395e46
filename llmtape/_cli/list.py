"""The command `list`."""

from pathlib import Path

import click

from llmtape._cli import options
from llmtape._cli.output import count, money, progress, say, say_json, say_table
from llmtape._commands import listing
from llmtape._providers.cost import Prices
from llmtape._util.log import shown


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
    prices = Prices()
    rows = {catalog.name(path): listing.row(path, prices) for path in progress(paths)}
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
        if carried := sum(row.carried_over > 0 for row in rows.values()):
            totals.append(f"{carried:,} carried over")
        say(", ".join(totals), bold=True)


def _cells(row: listing.Row) -> list[str]:
    if row.error:
        return [*"-----", "unreadable: see llmtape check"]
    age = "-" if row.age_days is None else f"{max(0, int(row.age_days))}d"
    age += " (edited)" if row.edited else ""
    prompt = row.prompt if len(row.prompt) <= 50 else f"{row.prompt[:47]}..."
    return [age, row.function or "-", _model(row), f"{row.tokens:,}", money(row.cost), prompt]


def _model(row: listing.Row) -> str:
    if not row.carried_over:
        return row.model or "-"
    share = f"{row.carried_over} of {row.answers} " if row.carried_over < row.answers else ""
    return f"{', '.join(row.answered_by) or '-'} ({share}carried over)"
