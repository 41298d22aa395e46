"""The command `run`, and running a user's command as one run, which other commands do too."""

import os
import signal
import subprocess
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import click

from llmtape._api.command_tape import CommandTape, open_command_tape
from llmtape._cli import options
from llmtape._cli.output import count, money, say, say_json
from llmtape._config import process
from llmtape._config.options import from_code
from llmtape._config.settings import default_mode, project
from llmtape._run.estimate import cost_to_record
from llmtape._run.journal import half_recorded
from llmtape._run.program import program_of_command
from llmtape._run.run import run_folder
from llmtape._run.shell_hints import llmtape_command
from llmtape._run.summary import Summary
from llmtape._tape import scope
from llmtape._util.cache_folder import cache_dir

_FORWARDED = [s for s in signal.Signals if s.name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT")]
STDERR = 2
_NO_TAPE = "No tape was entered, so nothing was recorded. Add @llmtape.tape or --tape NAME."
_NO_CALL = (
    "No cassette was replayed or recorded. A program in another language reaches the tape only if "
    "its client reads OPENAI_BASE_URL, ANTHROPIC_BASE_URL or GOOGLE_GEMINI_BASE_URL."
)


class Outcome(NamedTuple):
    exit_code: int
    was_interrupted: bool
    summary: Summary


def variables(name: str, mode: str | None, cassette_dir: Path | None) -> dict[str, str]:
    """Those that make a process part of the run."""
    env = {"LLMTAPE_RUN": name, "LLMTAPE_RUN_OWNER": "command"}
    env["LLMTAPE_CACHE_DIR"] = os.path.abspath(cache_dir())  # A child may have another HOME.
    if mode:
        env["LLMTAPE_MODE"] = mode
    if cassette_dir:
        env["LLMTAPE_CASSETTE_DIR"] = str(cassette_dir.expanduser().resolve())
    return env


def offline_variables(command: str) -> dict[str, str]:
    """Those that keep a run on this machine, where a proxy would be a way out."""
    proxies = {name: "" for name in os.environ if name.lower().endswith("_proxy")}
    return proxies | {process.OFFLINE: command, "NO_PROXY": "*", "no_proxy": "*"}


def run_to_join() -> tuple[str, bool]:
    """Its name, and whether it is new. Inside `prune`, a command's tape must be that run's."""
    if os.environ.get("LLMTAPE_RUN_OWNER") == "command" and os.environ.get("LLMTAPE_RUN"):
        return os.environ["LLMTAPE_RUN"], False
    return process.new_run_id(), True


def as_typed(words: list[str], cassette_dir: Path | None, command: Sequence[str]) -> list[str]:
    folder = ["--cassette-dir", str(cassette_dir)] if cassette_dir else []
    return [*words, *folder, *(["--", *command] if command else [])]


def run_command(
    name: str,
    command: Sequence[str],
    mode: str | None,
    cassette_dir: Path | None,
    *,
    keep_stdout_clear: bool = False,
    more: Mapping[str, str] = {},
) -> Outcome:
    # Each script that the command starts is a program of its own, and no part of this one.
    env = {**os.environ, **variables(name, mode, cassette_dir), process.PROGRAM: "", **more}
    if (mode or default_mode()) != "off":
        env["PYTHONPATH"] = process.with_startup(env.get("PYTHONPATH"))
    signals: list[int] = []
    try:
        child = subprocess.Popen(command, env=env, stdout=STDERR if keep_stdout_clear else None)
    except OSError as error:
        say(f"Error: Can't run {command[0]}: {error.strerror}.", err=True, fg="red")
        code = 127 if isinstance(error, FileNotFoundError) else 126  # as a shell would
    else:
        code = _wait(child, signals)
    if notice := half_recorded(run_folder(name)):
        say(notice, err=True, fg="yellow")
    return Outcome(code if code >= 0 else 128 - code, bool(signals), Summary(run_folder(name)))


def _wait(child: subprocess.Popen[bytes], signals: list[int]) -> int:
    started: set[int] = set()

    def forward(number: int, _: object) -> None:
        signals.append(number)
        if not (signal.Signals(number).name in ("SIGINT", "SIGQUIT") and _shares_the_keyboard()):
            started.update(_descendants(child.pid))
            child.send_signal(number)

    previous = {number: signal.signal(number, forward) for number in _FORWARDED}
    try:
        return child.wait()
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
        # A wrapper such as sh or npm dies of a signal without passing it on.
        for pid in started:
            with suppress(OSError):
                os.kill(pid, signal.SIGTERM)


def _descendants(pid: int) -> list[int]:
    """Empty where there is no `ps`. A process group would take the terminal from the command."""
    children = defaultdict(list)
    with suppress(OSError, ValueError):
        table = subprocess.run(["ps", "-A", "-o", "pid=", "-o", "ppid="], capture_output=True)
        for child, parent in map(bytes.split, table.stdout.splitlines()):
            children[int(parent)].append(int(child))
    found = children.pop(pid, [])
    for each in found:
        found += children.pop(each, [])
    return found


def _shares_the_keyboard() -> bool:
    """Then Ctrl-C has reached the command already, and a second one would cut its clean-up."""
    if os.name == "nt":
        return True
    for descriptor in range(3):
        with suppress(OSError):
            return os.tcgetpgrp(descriptor) == os.getpgrp()
    return False


@click.command(context_settings=options.RUNS_A_COMMAND)
@click.option("--tape", metavar="NAME", help="Put each program that it starts inside this tape.")
@options.mode
@options.cassette_dir
@options.as_json
@options.command
def run(
    tape: str | None,
    mode: str | None,
    cassette_dir: Path | None,
    as_json: bool,
    command: tuple[str, ...],
) -> None:
    """Run a command in a mode, and sum up its LLM calls.

    In replay it needs no keys, and LLM calls outside any tape are refused. The exit code is the
    command's, or with --tape 1 if a call missed.
    """
    name, is_own_run = process.new_run_id(), True
    tape_id, more = process.new_run_id(), {}
    # `review --live` and `accept` must see the misses.
    if tape is not None or process.state.trial_dir or process.state.offline_for:
        name, is_own_run = run_to_join()
    with ExitStack() as undo:
        if tape is not None:
            from_code({"name": tape}, "--tape")
            typed = as_typed(["run", "--tape", tape], cassette_dir, command)
            given = CommandTape(tape_id, tape, str(project().root), typed)
            more = given.env | {process.PROGRAM: program_of_command(command, tape, project().root)}
        if is_served := tape is not None and (mode or default_mode()) != "off":
            more |= undo.enter_context(_serving(given, variables(name, mode, cassette_dir) | more))
        outcome = run_command(
            name, command, mode, cassette_dir, keep_stdout_clear=as_json, more=more
        )
        if outcome.was_interrupted and is_served:
            raise KeyboardInterrupt  # so that the server waits for no call
    summary = Summary(run_folder(name)) if tape else outcome.summary  # with the server's last calls
    failures = summary.failures[tape_id]
    if not outcome.exit_code:  # The program has caught them, and may not have shown them.
        for message in dict.fromkeys(failures):
            say(f"Error: {message}", err=True, fg="red")
    if is_served and not (summary.used or summary.misses or failures):
        say(_NO_CALL, err=True, fg="yellow")
    elif not summary.entered and (mode or default_mode()) not in ("replay", "off"):
        say(_NO_TAPE, err=True, fg="yellow")
    exit_code = outcome.exit_code or int(bool(failures))
    if is_own_run or as_json:
        sum_up(summary, exit_code, mode, cassette_dir, as_json)
    click.get_current_context().exit(exit_code)


@contextmanager
def _serving(tape: CommandTape, of_the_run: dict[str, str]) -> Iterator[dict[str, str]]:
    """For programs in other languages. Gives the variables that lead them to the server."""
    # The other commands don't need these.
    from unittest.mock import patch

    from llmtape._api.serve import serve

    with ExitStack() as undo:
        undo.enter_context(patch.dict(os.environ, of_the_run))
        undo.callback(process.change(command=tape.command, counts_live=True))
        session = open_command_tape(tape)
        undo.callback(session.exit, SystemExit(1))  # As a failure, it raises no miss again.
        undo.enter_context(scope.falling_back_on(session))
        undo.enter_context(suppress(KeyboardInterrupt))
        served = undo.enter_context(serve()).env
        kept = {process.SERVED + name: value for name, value in served.items()}
        kept |= {process.UNSERVED + name: os.environ[name] for name in served if name in os.environ}
        yield served | kept


def sum_up(
    summary: Summary, exit_code: int, mode: str | None, cassette_dir: Path | None, as_json: bool
) -> None:
    replayed, recorded = summary.total("replayed"), summary.total("recorded")
    counts = {"replayed": replayed.calls, "recorded": recorded.calls, "missed": len(summary.misses)}
    tokens = replayed.tokens + recorded.tokens
    dollars = {"spent": recorded.cost, "saved": replayed.cost}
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
        if cost := cost_to_record(summary.misses):
            say(cost, err=True)
