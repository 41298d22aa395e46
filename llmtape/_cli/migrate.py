"""The command `migrate`."""

import os
import signal
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from importlib.metadata import distributions
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from llmtape._cli import options
from llmtape._cli.accept import say_changes
from llmtape._cli.output import ask, count, say, say_diff
from llmtape._cli.run import STDERR, offline_variables
from llmtape._commands import importing
from llmtape._commands.accept import copies
from llmtape._commands.migrate import findings, left_behind
from llmtape._commands.migrate.findings import Claims, Finding, Job
from llmtape._config import process
from llmtape._config.settings import project
from llmtape._errors import LLMTapeError
from llmtape._request.redact import redact_text
from llmtape._util.log import shown

_PLUGINS = ("llmtape._pytest.migrating", *(f"no:{name}" for name in findings.PLUGINS))
_QUIET = ("-q", "--tb=no", "--no-header", "--no-summary", "--disable-warnings")
_TO_THE_END = ("--maxfail=0", "--continue-on-collection-errors", "-o", "required_plugins=")
_HAS_RUN = (0, 1, 5)  # pytest's exit codes for passed, failed, and no tests
_MOST_LINES = 12  # of a test's error
_NO_TESTS = "No test is marked @pytest.mark.vcr, or uses the `vcr` fixture of pytest-vcr."
_THE_OTHERS = "Running the other tests"
_ABOUT_OTHERS = {  # by outcome, about the tests that use no cassette
    "unchecked": "Not checked. These have no cassette, and migrate refused their calls. Plain "
    "pytest refuses only the calls to a model beyond this machine. Mark such a test llm_record "
    "or llm_untaped.",
    "failed": "Also failing, with no cassette. If one of these passed before, it may notice the "
    "wrappers that llmtape puts around clients.",
}
_Findings = dict[str, Finding]


@click.command(context_settings={"ignore_unknown_options": True})
@options.yes
@options.dry_run
@click.argument("pytest_args", nargs=-1, type=click.UNPROCESSED)
def migrate(yes: bool, dry_run: bool, pytest_args: tuple[str, ...]) -> None:
    """Move the tests of pytest-recording or pytest-vcr to llmtape's cassettes.

    It runs the tests, with no key and no network, and leaves the old cassettes as they are.
    PYTEST_ARGS choose the tests. Exits with 1 if one for vcrpy fails, or was not moved.
    """
    if next((int(each.version.split(".")[0]) for each in distributions(name="pytest")), 0) < 8:
        raise LLMTapeError(f"migrate needs pytest 8 or later. Install that for {sys.executable}.")
    old: findings.Old = {path: set() for path in left_behind.old_cassettes(project().root)}
    moved = _run("Running the tests on their old cassettes", Job(True, pytest_args), old)
    if again := {test: each.claims for test, each in moved.items() if each.claims}:
        title = f"Running {count(len(again), 'test')} again, with the nearest answers"
        moved |= _run(title, Job(True, pytest_args, again), old)
    tests = list(moved.values())
    if not any(each.as_recorded or each.outcome == "passed" for each in tests):
        others = _run(_THE_OTHERS, Job(False, pytest_args, {}), old) if old else {}
        _say_what_is_left(moved, moved, True, left_behind.by_reason(old, moved, others))
        raise LLMTapeError(
            "No test could be started, so nothing was changed." if tests else _NO_TESTS
        )

    carries = _agrees(tests, asks=not (yes or dry_run))
    # Half of a request's answers would pass for all of them, so Ctrl-C has to wait.
    waiting: list[int] = []
    usual = signal.signal(signal.SIGINT, lambda number, _: waiting.append(number))
    try:
        _write(tests, carries, dry_run)
    finally:
        signal.signal(signal.SIGINT, usual)
    if waiting:
        raise KeyboardInterrupt
    replayed: dict[str, Claims] = {e.test: {} for e in tests if not (dry_run or e.unreadable)}
    title = "Running all tests, on the new cassettes" if replayed else _THE_OTHERS
    last = moved | _run(title, Job(False, pytest_args, replayed), old)
    results = {test: last[test] for test in moved if last[test].outcome != "unchecked"}
    others = {test: each for test, each in last.items() if test not in results}
    left = left_behind.by_reason(old, moved, others)
    _say_others(others, set[str]().union(*old.values()))
    failed = _report(results, moved, carries, dry_run, left)
    click.get_current_context().exit(1 if failed or left.keys() - {left_behind.UNUSED} else 0)


def _run(title: str, job: Job, old: findings.Old) -> _Findings:
    say(f"{title}:", err=True, bold=True)
    scratch = click.get_current_context().with_resource(TemporaryDirectory())
    findings.save_job(job, old, Path(scratch))
    env = {**os.environ, **offline_variables("migrate")}
    env |= {process.MIGRATION: scratch, "LLMTAPE_MODE": "replay"}
    env["PYTHONPATH"] = process.with_startup(env.get("PYTHONPATH"))
    env["LLMTAPE_CACHE_DIR"] = os.path.join(scratch, "llmtape")  # A miss may hold hidden text.
    plugins = [word for name in _PLUGINS for word in ("-p", name)]
    cache = ["-o", f"cache_dir={os.path.join(scratch, 'pytest')}"]
    command = [sys.executable, "-m", "pytest", *plugins, *_QUIET, *_TO_THE_END, *cache]
    child = subprocess.Popen([*command, *job.args], env=env, stdout=STDERR)
    try:
        code = child.wait()
    finally:  # Ctrl-C reaches pytest too. `subprocess.run` would kill it amid its teardown.
        child.wait()
    if code not in _HAS_RUN:
        done = "The files are written." if job.only and not job.uses_old else "Nothing was changed."
        raise LLMTapeError(f"pytest stopped with exit code {code}. {done}")
    return findings.load(Path(scratch), old)


def _agrees(moved: list[Finding], asks: bool) -> bool:
    if changed := [copy for each in moved for copy in each.copies]:
        say("These requests have changed since they were recorded, which vcrpy let pass.")
        say_changes(changed, options.catalog(None), set())
    for misfit in dict.fromkeys(misfit for each in moved for misfit in each.misfits):
        say(f"Worth recording again. {misfit}", fg="yellow")
        say_diff(redact_text(each.test) for each in moved if misfit in each.misfits)
    changes = count(carried := sum(each.carried for each in moved), "changed request")
    return not (carried and asks) or ask(f"Carry over the answers of {changes}?")


def _write(moved: list[Finding], carries: bool, dry_run: bool) -> None:
    from llmtape._commands.migrate.config import ConfigChange  # Other commands need no tomlkit.

    config = ConfigChange(
        moved[0].root,
        moved[0].marker,
        endpoints={entry for each in moved for entry in each.endpoints},
        services={entry for each in moved for entry in each.services},
    )
    written: set[Path] = set()
    for each in moved:
        for files, calls in each.unchanged if carries else each.as_recorded:  # Tests may share one.
            calls = [call for call in calls if files.path(call.key.fingerprint) not in written]
            written.update(files.path(call.key.fingerprint) for call in calls)
            importing.write(files, [] if dry_run else calls)
        written.update(copy.miss.path for copy in each.copies if carries)
        copies.write(each.copies if carries and not dry_run else [])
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


def _report(
    results: _Findings, moved: _Findings, carries: bool, dry_run: bool, left: left_behind.Left
) -> bool:
    """Returns whether a test fails."""
    if dry_run:  # The run gave them answers that would not be kept.
        for each in (each for each in results.values() if each.declined):
            each.outcome = "failed"
    _say_what_is_left(results, moved, carries, left)
    for note in dict.fromkeys(note for each in results.values() for note in each.notes):
        say(f"Note: {note}", fg="yellow")
    outcomes = Counter(each.outcome for each in results.values())
    skipped = f" {outcomes['skipped']:,} skipped." if outcomes["skipped"] else ""
    total = count(len(results) - outcomes["skipped"], "test")
    verb = "should pass" if dry_run else "pass"
    say(f"\n{outcomes['passed']:,} of {total} {verb} on llmtape.{skipped}", bold=True)
    stay = {path for files in left.values() for path, _ in files}
    stay.update(*(moved[t].read for t, each in results.items() if each.outcome == "failed"))
    done = {path for each in moved.values() for path in each.read} - stay
    say(f"Old cassettes: {len(done):,} moved, and {len(stay):,} not moved.")
    for name in [] if dry_run else findings.old_plugins():
        say(
            f"To finish, unload {findings.PLUGINS[name]}. Until then it keeps the marker:\n"
            f"  pip uninstall {findings.PLUGINS[name]}   (or put `-p no:{name}` in addopts)"
        )
    return bool(outcomes["failed"])


def _say_others(others: _Findings, stopped: set[str]) -> None:
    """Those that were `stopped` at an old cassette are named beside it."""
    for outcome, about in _ABOUT_OTHERS.items():
        if found := [e for e in others.values() if e.outcome == outcome and e.test not in stopped]:
            say(f"\n{about}", fg="yellow")
            for each in found:
                why = each.error.partition("\n")[0] * (outcome == "failed")
                say(f"  {redact_text(each.test)}  {why}".rstrip())


def _say_what_is_left(
    results: _Findings, moved: _Findings, carries: bool, left: left_behind.Left
) -> None:
    for test, result in results.items():
        if result.outcome == "failed":
            say(f"\nFails: {redact_text(test)}", fg="red")
            say_diff(dict.fromkeys(_reasons(result, moved[test], carries)))
    for why, files in left.items():
        say(f"\nNot moved. {why}", fg="yellow")
        say_diff(redact_text(f"{shown(path)}  {test}".rstrip()) for path, test in files)


def _reasons(result: Finding, old: Finding, carries: bool) -> Iterator[str]:
    yield from (redact_text(f"Keep {shown(path)}") for path in sorted(old.read))
    if old.unreadable:
        yield "Its old cassette can't be read. Mend that and migrate again, or record the test."
    elif hosts := result.refused_hosts:
        yield f"It tried to reach {', '.join(hosts)}, and has no recording of that."
    elif old.as_recorded and not old.read:
        yield "It has no old cassette. If its call is meant to fail, mark it llm_untaped."
    if "DID NOT RAISE" in result.error:
        yield "If it expects the SDK's error for a missing key, mark it llm_untaped."
    if not old.read and old.marker is True and findings.old_plugins() != ["recording"]:
        yield 'If the suite is written for pytest-vcr, set vcr_marker = "pytest-vcr" in the config.'
    if old.declined:  # A refused host may be only telemetry, whose error the app catches.
        yield old.declined
    elif old.carried and not carries:
        yield "A request has changed, and its answer was not carried over."
    elif old.carried and old.outcome == "passed":
        yield "Its requests differ from one run to the next. Hide what differs with `mask`."
    yield from result.error.splitlines()[:_MOST_LINES]
