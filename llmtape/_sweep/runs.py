"""The runs of a sweep: a plain one, and then one for each call and each fault that fits it."""

import os
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from llmtape._adapters.guard.network import only_this_machine
from llmtape._adapters.shared.patch import install
from llmtape._config import process
from llmtape._errors import ConfigError, TapeUnsupportedError
from llmtape._exchange.bending import with_fault
from llmtape._http.kinds import TOOL
from llmtape._providers.call import parsed
from llmtape._run.run import SWEEP
from llmtape._sweep.naming import targets
from llmtape._sweep.outcomes import Row, row_of
from llmtape._tape.session import Session
from llmtape._tape.trial import Step, Trial

FAULTS = ("rate_limit", "outage", "timeout", "cut", "length", "refusal", "empty", "broken_json")
_PROGRESS_EVERY = 10  # seconds


def checked_faults(given: object) -> Sequence[str]:
    names = [given] if isinstance(given, str) else FAULTS if given is None else given
    if not isinstance(names, list | tuple | set | frozenset) or not names:
        raise ConfigError(f"faults must be a list of some of {', '.join(FAULTS)}, not {given!r}.")
    for name in names:
        if name not in FAULTS:
            raise ConfigError(f"{name!r} is no fault. The faults are {', '.join(FAULTS)}.")
    return [fault for fault in FAULTS if fault in names]


class Sweep:
    """Its user runs the code inside `running`, for `listing` and then for each of `trials`."""

    def __init__(self, title: str) -> None:
        self.title = title
        self.listing = Trial()
        self.rows: list[Row] = []

    @contextmanager
    def running(self, trial: Trial) -> Iterator[None]:
        if Session.trial:
            raise TapeUnsupportedError("One sweep can't run inside or beside another.")
        install()
        with ExitStack() as undo:
            undo.callback(process.change(mode="replay", run=SWEEP))
            for name, value in ("LLMTAPE_MODE", "replay"), ("LLMTAPE_RUN", SWEEP):
                if name in os.environ:
                    undo.callback(os.environ.update, {name: os.environ[name]})
                undo.callback(os.environ.pop, name, None)
                os.environ[name] = value
            guard = undo.enter_context(only_this_machine("The sweep"))
            undo.enter_context(trial.watchdog.watching())
            undo.callback(setattr, Session, "trial", None)
            Session.trial, started = trial, time.monotonic()
            yield
        trial.seconds, trial.refused_hosts = time.monotonic() - started, guard.refused

    def trials(self, faults: Sequence[str]) -> Iterator[Trial]:
        if not self.listing.steps:
            raise TapeUnsupportedError("The sweep saw no taped call of a model, tool or service.")
        cases = [(t, f) for t in targets(self.listing) for f in faults if _fits(f, t.step)]
        said_at = time.monotonic()
        for done, (target, fault) in enumerate(cases):
            if time.monotonic() > said_at + _PROGRESS_EVERY:
                said_at = time.monotonic()
                print(f"\nSweeping {self.title}: {done} of {len(cases)}", end="", file=sys.stderr)
            yield (trial := Trial(self.listing, target.step, fault))
            if not trial.struck:
                raise TapeUnsupportedError(
                    f"The sweep needs the same calls in each run, but {target.title} was not made "
                    "again. Is its answer cached, or is something left over from the run before?"
                )
            self.rows.append(row_of(trial, target))


def _fits(fault: str, step: Step) -> bool:
    if step.method == TOOL:
        return fault == "timeout"
    call = step.logged and parsed(step.logged)  # It has no answer if an override took it.
    if not (call and call.answer and call.output.outcome == "success"):
        return False
    return with_fault(fault, call, call.answer) is not None
