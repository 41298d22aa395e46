"""The command `migrate`."""

import os
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from llmtape._cli import options
from llmtape._cli.accept import say_changes
from llmtape._cli.output import ask, count, say, say_diff
from llmtape._cli.run import STDERR, offline_variables
from llmtape._commands import importing
from llmtape._commands.accept import copies
from llmtape._commands.migrate import findings
from llmtape._commands.migrate.findings import Finding, Job
from llmtape._config import process
from llmtape._errors import LLMTapeError
from llmtape._request.redact import redact_text
from llmtape._util.log import shown

_PLUGINS = ("llmtape._pytest.migrating", "no:recording", "no:vcr", "no:cassetter")
_QUIET = ("-q", "--tb=no", "--no-header", "--no-summary", "--disable-warnings")
_TO_THE_END = ("--maxfail=0", "--continue-on-collection-errors")
_REQUIRES_NONE = ("-o", "required_plugins=")  # The project may list pytest-recording there.
_HAS_RUN = (0, 1, 5)  # pytest's exit codes for passed, failed, and no tests
_MOST_LINES = 12  # of a test's error
_NO_TESTS = (
    "No test is marked @pytest.mark.vcr. If tests call vcr.use_cassette(PATH) themselves, give "
    "each @pytest.mark.vcr(PATH) in its place, with a whole path. Or use `llmtape import`."
)
_UNLOAD = """\
To finish, unload pytest-recording: it keeps the marker for as long as it is loaded.
  pip uninstall pytest-recording      (or add `-p no:recording` to pytest's addopts)
The old cassettes are still there. Keep those of tests that failed, or did not run here.
Delete the others once you have committed the new ones."""
_Findings = dict[str, Finding]


@click.command(context_settings={"ignore_unknown_options": True})
@options.yes
@options.dry_run
@click.argument("pytest_args", nargs=-1, type=click.UNPROCESSED)
def migrate(yes: bool, dry_run: bool, pytest_args: tuple[str, ...]) -> None:
    """Move the tests marked `vcr` from vcrpy's cassettes to llmtape's.

    It runs those tests, with no key and no network, and leaves the old cassettes as they are.
    PYTEST_ARGS choose the tests. Exits with 1 if one of them fails.
    """
    moved, carries = _with_old_cassettes(pytest_args), True
    _say_differences(list(moved.values()))
    if (carried := sum(each.carried for each in moved.values())) and not (yes or dry_run):
        carries = ask(f"Carry over the answers of {count(carried, 'changed request')}?")
    _write(list(moved.values()), carries, dry_run)

    results = moved if dry_run else _run("Replaying the new cassettes", Job(False), pytest_args)
    failed = _report(results, moved, carries, dry_run)
    click.get_current_context().exit(1 if failed else 0)


def _with_old_cassettes(pytest_args: Sequence[str]) -> _Findings:
    if not find_spec("pytest"):
        raise LLMTapeError(f"migrate runs your tests, but {sys.executable} has no pytest.")
    moved = _run("Running the tests on their old cassettes", Job(True), pytest_args)
    if not moved:
        raise LLMTapeError(_NO_TESTS)
    if not any(each.files or each.outcome != "failed" for each in moved.values()):
        _say_failures(list(moved.values()), moved, carries=True)
        raise LLMTapeError("No test could be started, so nothing was changed.")
    if again := {test: each.claims for test, each in moved.items() if each.claims}:
        title = f"Running {count(len(again), 'test')} again, with the nearest answers"
        moved |= _run(title, Job(True, again), pytest_args)
    return moved


def _run(title: str, job: Job, pytest_args: Sequence[str]) -> _Findings:
    say(f"{title}:", err=True, bold=True)
    scratch = click.get_current_context().with_resource(TemporaryDirectory())
    findings.save_job(job, Path(scratch))
    env = {**os.environ, **offline_variables("migrate")}
    env |= {process.MIGRATION: scratch, "LLMTAPE_MODE": "replay"}
    env["PYTHONPATH"] = process.with_startup(env.get("PYTHONPATH"))
    if job.uses_old_cassettes:  # `accept` must not take this for the last run.
        env["LLMTAPE_CACHE_DIR"] = os.path.join(scratch, "llmtape")
    plugins = [word for name in _PLUGINS for word in ("-p", name)]
    cache = ["-o", f"cache_dir={os.path.join(scratch, 'pytest')}"]
    flags = [*plugins, *_REQUIRES_NONE, *_QUIET, *_TO_THE_END, *cache]
    command = [sys.executable, "-m", "pytest", *flags]
    child = subprocess.Popen([*command, *pytest_args], env=env, stdout=STDERR)
    try:
        code = child.wait()
    finally:  # Ctrl-C reaches pytest too. `subprocess.run` would kill it amid its teardown.
        child.wait()
    if code not in _HAS_RUN:
        done = "Nothing was changed." if job.uses_old_cassettes else "The files are written."
        raise LLMTapeError(f"pytest stopped with exit code {code}. {done}")
    return findings.load(Path(scratch))


def _say_differences(moved: list[Finding]) -> None:
    if changed := [copy for each in moved for copy in each.copies]:
        say("These requests have changed since they were recorded, which vcrpy let pass.")
        say_changes(changed, options.catalog(None), set())
    for each in moved:
        for misfit in dict.fromkeys(each.misfits):
            say(f"Worth recording again: {redact_text(each.test)}. {misfit}", fg="yellow")
    if filters := sorted({key for each in moved if each.carried for key in each.filters}):
        say(
            f"Look for secrets above: a changed request is stored as it is sent now, also what "
            f"{' or '.join(filters)} used to hide. To keep one out, put it in `redact` before you "
            "carry the answers over.",
            fg="yellow",
        )


def _write(moved: list[Finding], carries: bool, dry_run: bool) -> None:
    from llmtape._commands.migrate.config import ConfigChange  # Other commands need no tomlkit.

    config = ConfigChange(moved[0].root, {entry for each in moved for entry in each.endpoints})
    for error in dict.fromkeys(error for each in moved for error in each.unreadable):
        say(f"Skipped: {error}", fg="yellow")
    written: set[Path] = set()
    for each in moved:
        if files := each.files:  # Tests that share a `name` share a tape.
            calls = each.unchanged if carries else each.as_recorded
            calls = [call for call in calls if files.path(call.key.fingerprint) not in written]
            written.update(files.path(call.key.fingerprint) for call in calls)
            carried_over = each.copies if carries else []
            written.update(copy.miss.path for copy in carried_over)
            if not dry_run:
                importing.write(files, calls)
                copies.write(carried_over)
    if written:
        folder = shown(Path(os.path.commonpath([path.parent for path in written])))
        carried = sum(each.carried for each in moved) if carries else 0
        more = f", with {count(carried, 'answer')} carried over" if carried else ""
        verb = "Would write" if dry_run else "Wrote"
        say(f"{verb} {count(len(written), 'cassette')} in {folder}{more}.")
    if config.keys:
        if not dry_run:
            config.write()
        say(f"{'Would set' if dry_run else 'Set'} in {shown(config.path)}:")
        say_diff(config.lines())
    if not (written or config.keys):
        say("Nothing to change.")


def _report(results: _Findings, moved: _Findings, carries: bool, dry_run: bool) -> bool:
    """Returns whether a test fails."""
    if dry_run:  # The run gave them answers that would not be kept.
        for each in (each for each in results.values() if each.declined):
            each.outcome = "failed"
    _say_failures(list(results.values()), moved, carries)
    left = Counter(e.error for e in moved.values() if e.outcome == "skipped" and not e.files)
    for why, number in left.items():
        say(f"Not moved: {count(number, 'test')}. {why}", fg="yellow")
    for note in dict.fromkeys(note for each in results.values() for note in each.notes):
        say(f"Note: {note}", fg="yellow")
    outcomes = Counter(each.outcome for each in results.values())
    skipped = f" {outcomes['skipped']:,} skipped." if outcomes["skipped"] else ""
    total = count(len(results) - outcomes["skipped"], "test")
    verb = "should pass" if dry_run else "pass"
    say(f"\n{outcomes['passed']:,} of {total} {verb} on llmtape.{skipped}", bold=True)
    if not dry_run:
        say(_UNLOAD)
    return bool(outcomes["failed"])


def _say_failures(results: list[Finding], moved: _Findings, carries: bool) -> None:
    for result in results:
        if result.outcome == "failed":
            say(f"\nFails: {redact_text(result.test)}", fg="red")
            say_diff(_reasons(result, moved.get(result.test, result), carries))


def _reasons(result: Finding, old: Finding, carries: bool) -> Iterator[str]:
    if old.unreadable:
        yield "Its old cassette can't be read. Mend that and migrate again, or record the test."
    elif recorded := old.other_hosts:
        yield (
            f"Its old cassette has traffic that is no LLM call. To tape that too, add {recorded} "
            "to `endpoints` in llmtape's config, and migrate again."
        )
    elif hosts := result.refused_hosts:
        yield f"It tried to reach {', '.join(hosts)}, and has no recording of that."
    elif old.files and (not old.has_cassette or "DID NOT RAISE" in result.error):
        if not old.has_cassette:
            yield "It has no old cassette."
        yield (
            "If it expects the SDK's error for a missing key, which a tape suppresses, leave it "
            "untaped with @pytest.mark.llm_untaped."
        )
    if old.declined:  # A refused host may be only telemetry, whose error the app catches.
        yield old.declined
    elif old.carried and not carries:
        yield "A request has changed, and its answer was not carried over."
    elif old.carried and old.outcome == "passed":
        yield "Its requests differ from one run to the next. Hide what differs with `mask`."
    yield from result.error.splitlines()[:_MOST_LINES]
