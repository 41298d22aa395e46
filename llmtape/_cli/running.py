"""Running the user's command as one run, for `run` and `prune`."""

import os
import signal
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import click

from llmtape._cache import cache_dir
from llmtape._cli import options
from llmtape._cli.output import count, money, say, say_json
from llmtape._tape import process
from llmtape._tape.commands import llmtape_command
from llmtape._tape.journal import half_recorded
from llmtape._tape.run import run_folder
from llmtape._tape.settings import default_mode
from llmtape._upkeep.summary import Summary

_WATCHER = f"{__package__}.pytest_watch"
_FORWARDED = [s for s in signal.Signals if s.name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT")]
_STDERR = 2


class Outcome(NamedTuple):
    exit_code: int
    was_interrupted: bool
    summary: Summary


def run_command(
    name: str,
    command: Sequence[str],
    mode: str | None,
    cassette_dir: Path | None,
    *,
    keep_stdout_clear: bool,
    watch_pytest: bool = False,
) -> Outcome:
    env = os.environ | {"LLMTAPE_RUN": name, "LLMTAPE_RUN_OWNER": "command"}
    env["LLMTAPE_CACHE_DIR"] = os.path.abspath(cache_dir())  # A child may have another HOME.
    if watch_pytest:
        env["PYTEST_PLUGINS"] = ",".join(filter(None, [env.get("PYTEST_PLUGINS"), _WATCHER]))
    if mode:
        env["LLMTAPE_MODE"] = mode
    if cassette_dir:
        env["LLMTAPE_CASSETTE_DIR"] = str(cassette_dir.expanduser().resolve())
    if (mode or default_mode()) != "off":
        env["PYTHONPATH"] = process.with_startup(env.get("PYTHONPATH"))
    signals: list[int] = []
    try:
        child = subprocess.Popen(command, env=env, stdout=_STDERR if keep_stdout_clear else None)
    except OSError as error:
        say(f"Error: Can't run {command[0]}: {error.strerror}.", err=True, fg="red")
        code = 127 if isinstance(error, FileNotFoundError) else 126  # as a shell would
    else:
        code = _wait(child, signals)
    if notice := half_recorded(run_folder(name)):
        say(notice, err=True, fg="yellow")
    return Outcome(code if code >= 0 else 128 - code, bool(signals), Summary(run_folder(name)))


def _wait(child: subprocess.Popen[bytes], signals: list[int]) -> int:
    def forward(number: int, _: object) -> None:
        signals.append(number)
        if not (signal.Signals(number).name in ("SIGINT", "SIGQUIT") and _shares_the_keyboard()):
            child.send_signal(number)

    previous = {number: signal.signal(number, forward) for number in _FORWARDED}
    try:
        return child.wait()
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def _shares_the_keyboard() -> bool:
    """Then Ctrl-C has reached the command already, and a second one would cut its clean-up."""
    if os.name == "nt":
        return True
    for descriptor in range(3):
        with suppress(OSError):
            return os.tcgetpgrp(descriptor) == os.getpgrp()
    return False


@click.command(context_settings=options.RUNS_A_COMMAND)
@options.mode
@options.cassette_dir
@options.as_json
@options.command
def run(
    mode: str | None, cassette_dir: Path | None, as_json: bool, command: tuple[str, ...]
) -> None:
    """Run a command in a mode, and sum up its LLM calls.

    In replay it needs no keys, and LLM calls outside any tape are refused. The exit code is the
    command's.
    """
    name = process.new_run_id()
    outcome = run_command(name, command, mode, cassette_dir, keep_stdout_clear=as_json)
    exit_code, summary = outcome.exit_code, outcome.summary
    replayed, recorded = summary.total("replayed"), summary.total("recorded")
    counts = {"replayed": replayed.calls, "recorded": recorded.calls, "missed": len(summary.misses)}
    tokens = replayed.tokens + recorded.tokens
    dollars = {"spent": recorded.dollars, "saved": replayed.dollars}
    if summary.live:
        counts["live"] = len(summary.live)
    if summary.live or (mode or default_mode()) == "off":  # Nobody has seen what those calls cost.
        dollars["spent"] = None
    if as_json:
        say_json({"exit_code": exit_code, **counts, "tokens": tokens, **dollars})
    else:
        parts = [f"{number:,} {what}" for what, number in counts.items()]
        parts.append(count(tokens, "token"))
        parts += [f"{money(amount)} {what}" for what, amount in dollars.items() if amount]
        say(f"llmtape: {', '.join(parts)}", err=True, bold=True)
        if summary.misses:
            say(f"To see what changed: {llmtape_command('diff', cassette_dir)}", err=True)
    click.get_current_context().exit(exit_code)
