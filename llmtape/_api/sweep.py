"""`sweep`, for a function and with no pytest."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, overload

from llmtape._errors import TapeUnsupportedError
from llmtape._sweep.outcomes import Row
from llmtape._sweep.report import Rows
from llmtape._sweep.runs import Sweep, checked_faults
from llmtape._tape import scope
from llmtape._tape.trial import Trial
from llmtape._util.context import assigned


@overload
def sweep(  # type: ignore[overload-overlap]
    run: Callable[[], Coroutine[Any, Any, object]], faults: Iterable[str] | None = None
) -> Coroutine[Any, Any, list[Row]]: ...
@overload
def sweep(run: Callable[[], object], faults: Iterable[str] | None = None) -> list[Row]: ...
def sweep(run: Callable[[], Any], faults: Iterable[str] | None = None) -> Any:
    """Replay a taped function once for each of its calls and each fault, and say what it did.

    The faults are rate_limit, outage, timeout, cut, length, refusal, empty and broken_json.
    Each row has `call`, `fault`, `outcome` and `detail`, and the list prints as a table.
    If `run` is async, await the result.
    """
    chosen, runs = checked_faults(faults), Sweep(getattr(run, "__name__", "the run"))
    with _running(runs, runs.listing):
        runs.listing.result = run()
    if inspect.iscoroutine(runs.listing.result):
        runs.listing.result.close()
        return _sweep_async(run, Sweep(runs.title), chosen)
    for trial in _trials(runs, chosen):
        with _running(runs, trial):
            trial.result = run()
    return Rows(runs.rows)


async def _sweep_async(run: Callable[[], Any], runs: Sweep, faults: Sequence[str]) -> list[Row]:
    with _running(runs, runs.listing):
        runs.listing.result = await _cancellable(run(), runs.listing)
    for trial in _trials(runs, faults):
        with _running(runs, trial):
            trial.result = await _cancellable(run(), trial)
    return Rows(runs.rows)


def _cancellable(running: Awaitable[object], trial: Trial) -> Awaitable[object]:
    """Under asyncio, a run that hangs must end without taking the caller's loop along."""
    with suppress(RuntimeError):
        task = asyncio.ensure_future(running, loop=asyncio.get_running_loop())
        trial.watchdog.cancel = partial(task.get_loop().call_soon_threadsafe, task.cancel)
        return task
    return running


def _trials(runs: Sweep, faults: Sequence[str]) -> Iterator[Trial]:
    if runs.listing.steps:
        yield (again := Trial())
        if not runs.listing.has_same_result(again):
            raise TapeUnsupportedError(
                "The sweep compares results, but two plain runs gave results that are not equal. "
                "Return something that `==` can compare, such as the answer's text."
            )
    yield from runs.trials(faults)


@contextmanager
def _running(runs: Sweep, trial: Trial) -> Iterator[None]:
    """Outside the caller's tape, which would go on from where the last run left off."""
    with runs.running(trial), assigned(scope.entered, None), scope.falling_back_on(None):
        try:
            yield
        except BaseException as error:
            is_callers = isinstance(error, asyncio.CancelledError) and not trial.watchdog.has_fired
            if not trial.struck and error.__cause__ in trial.errors:  # An SDK has wrapped ours.
                raise error.__cause__ from None
            if is_callers or isinstance(error, KeyboardInterrupt) or not trial.struck:
                raise
            trial.error = error
