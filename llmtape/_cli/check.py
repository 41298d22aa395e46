"""The command `check`."""

from pathlib import Path

import click

from llmtape._cli import options
from llmtape._cli.output import count, progress, say, say_json
from llmtape._commands import fixing, listing
from llmtape._config.settings import Settings
from llmtape._request.redact import redactor_for
from llmtape._util.log import shown

_REMEDIES = {
    "stale": "Refresh stale cassettes: llmtape run --mode refresh -- YOUR COMMAND",
    "carried-over": "Refresh carried-over answers: llmtape run --mode refresh -- YOUR COMMAND",
    "unreadable": "Mend unreadable cassettes, or record them again.",
    "secret": "Revoke a secret that was committed. To remove it: llmtape check --fix\n"
    "Where that leaves it, run llmtape delete NAME, and record again.",
    "edited": "Undo the edit of a request. To change one, edit the code and use llmtape accept.",
    "gap": "Restore a missing turn, or record the conversation again.",
}


@click.command()
@click.option(
    "--max-age",
    type=click.FloatRange(min=0),
    metavar="DAYS",
    help="Older answers are stale. Default: max_age_days, or 30.",
)
@click.option("--carried-over", is_flag=True, help="Also fail on answers that accept carried over.")
@click.option("--fix", is_flag=True, help="First remove secrets, and write today's format.")
@options.cassette_dir
@options.as_json
def check(
    max_age: float | None, carried_over: bool, fix: bool, cassette_dir: Path | None, as_json: bool
) -> None:
    """Find stale, unreadable or edited cassettes, and secrets.

    Exits with 1 if there are any.
    """
    catalog, settings = options.catalog(cassette_dir), Settings({})
    limit = settings.max_age_days if max_age is None else max_age
    redactor, fixed = redactor_for(settings.redact), {}
    if fix:
        fixed["rewritten"] = fixing.fix(catalog, redactor, progress)
        say(f"Rewrote {count(fixed['rewritten'], 'cassette')}.")
        catalog = options.catalog(cassette_dir)
    found = [
        {"name": catalog.name(path), **problem._asdict()}
        for path in progress(catalog.paths)
        for problem in listing.problems(path, limit, redactor, carried_over)
    ]
    if as_json:
        say_json({"checked": len(catalog.paths), "problems": found, **fixed})
    else:
        for problem in found:
            say("{name}: {kind}: {detail}".format_map(problem))
        checked = f"{count(len(catalog.paths), 'cassette')} in {shown(catalog.folder)}"
        say(f"{checked}, {count(len(found), 'problem')}.", fg="red" if found else "green")
        for kind in dict.fromkeys(problem["kind"] for problem in found):
            say(_REMEDIES[kind])
    click.get_current_context().exit(1 if found else 0)
