"""The command `review`."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

import click

from llmtape._cassette.folder.catalog import Catalog
from llmtape._cli import options, review_text
from llmtape._cli.accept import last_run, tape_name
from llmtape._cli.output import progress, say, say_diff, say_json
from llmtape._cli.run import run_command
from llmtape._commands.review.report import Files, Report
from llmtape._commands.review.revision import check_out
from llmtape._commands.review.turns import TurnReader
from llmtape._config import process
from llmtape._errors import CassetteError, LLMTapeError
from llmtape._run.scratch import real_files
from llmtape._util.log import shown


@click.command()
@click.argument("words", nargs=-1, metavar="[REV | --live -- COMMAND]")
@click.option("--check", is_flag=True, help="Exit with 1 if behaviour differs.")
@click.option("--markdown", is_flag=True, help="Print Markdown, for a pull request.")
@click.option(
    "--html",
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    help="Also write a page with old and new side by side.",
)
@click.option("--live", is_flag=True, help="Ask the model again, and change no cassette.")
@options.cassette_dir
@options.as_json
def review(
    words: tuple[str, ...],
    check: bool,
    markdown: bool,
    html: Path | None,
    live: bool,
    cassette_dir: Path | None,
    as_json: bool,
) -> None:
    """Show how the answers differ from those in a git revision, HEAD by default.

    With --live it runs a command against the real model, and compares that with the cassettes.
    """
    if markdown and as_json:
        raise click.UsageError("Give either --markdown or --json.")
    if not words if live else len(words) > 1:
        raise click.UsageError("Give one revision, or --live and then -- and a command.")
    if html and not html.parent.is_dir():  # before a live run is paid for
        raise click.UsageError(f"Can't write {html}: there is no folder {html.parent}.")
    catalog, exit_code = options.catalog(cassette_dir), 0
    with tempfile.TemporaryDirectory(prefix="llmtape-review-") as scratch:
        if live:
            report, exit_code = _live(words, catalog, cassette_dir, Path(scratch).resolve())
        else:
            report = _since(words[0] if words else "HEAD", catalog, Path(scratch).resolve())
    try:
        if as_json:
            say_json(review_text.as_json(report))
        elif markdown:
            say(review_text.markdown(report))
        else:
            _say(report)
    finally:  # also if the output's reader has gone, as `head` does
        if html:
            _write_page(report, html, cassette_dir)
    click.get_current_context().exit(1 if check and report.counts()["behaviour"] else exit_code)


def _since(revision: str, catalog: Catalog, scratch: Path) -> Report:
    old = Catalog(check_out(revision, catalog.folder, scratch))
    if not (old.paths or catalog.paths):
        raise CassetteError(f"There are no cassettes in {shown(catalog.folder)}, now or then.")
    report = Report(revision, "now", last_run(catalog), is_live=False)
    try:
        report.compare(_files(old), _files(catalog), progress)
    except CassetteError as error:
        message = str(error).replace(str(old.folder), f"{revision}:{shown(catalog.folder)}")
        raise CassetteError(message) from None
    return report


def _live(
    command: Sequence[str], catalog: Catalog, cassette_dir: Path | None, scratch: Path
) -> tuple[Report, int]:
    def name(folder: Path, stem: str) -> str:
        return catalog.name(folder.resolve() / stem)

    # Read each cassette now, so that a damaged one stops the review before any call is paid for.
    reader = TurnReader()
    read = {path: list(reader.turns(path)) for path in progress(catalog.paths)}
    more, run = {process.TRIAL_DIR: str(scratch)}, process.new_run_id()
    outcome = run_command(
        run, command, process.TRIAL_MODE, cassette_dir, keep_stdout_clear=True, more=more
    )
    if outcome.was_interrupted:
        raise click.Abort
    new, old = {}, dict(_files(catalog))
    for files, paths in Catalog(scratch).tapes.items():
        real = real_files(files, scratch)
        # As in replay, the tape's own cassette for a request comes before another tape's.
        tapes = *sorted(outcome.summary.also[real]), real
        by_digits = {p.stem.rpartition("_")[2]: p for tape in tapes for p in tape.paths()}
        new[name(*real)], old[name(*real)] = paths, list(by_digits.values())
    report = Report("the cassettes", "the model today", outcome.summary, is_live=True)
    report.compare(old, new, progress)
    report.add_unchecked({t: [x for p in ps for x in read[p]] for t, ps in _files(catalog).items()})
    for miss in {(m.files, m.fingerprint): m for m in outcome.summary.misses}.values():
        report.add_miss(name(*miss.files), miss)
    if not report.conversations:
        raise LLMTapeError("The command got no answer from a model, so there is nothing to review.")
    if outcome.exit_code:
        say(f"The command exited with {outcome.exit_code}.", err=True, fg="yellow")
    return report, outcome.exit_code or int(outcome.summary.has_unsaved_answer)


def _files(catalog: Catalog) -> Files:
    return {tape_name(files, catalog): paths for files, paths in catalog.tapes.items()}


def _say(report: Report) -> None:
    for title, lines in review_text.sections(report).items():
        say(f"{title}:", bold=True)
        if title == "Behaviour":
            say_diff(lines)
        else:
            say("\n".join(f"  {line}" for line in lines))
        say()
    say(review_text.summary(report), bold=True)


def _write_page(report: Report, path: Path, cassette_dir: Path | None) -> None:
    from llmtape._cli.review_page import render  # Jinja is slow to import.

    try:
        path.write_text(render(report, cassette_dir), encoding="utf-8")
    except OSError as error:
        raise LLMTapeError(f"Can't write {path}: {error.strerror}.") from None
    say(f"Wrote {path}", err=True)
