"""What one run with a fault shows about the app."""

import re
from traceback import walk_tb
from typing import NamedTuple

from llmtape._compare.words import cut
from llmtape._http.kinds import TOOL
from llmtape._providers.call import Call, parsed
from llmtape._sweep.naming import Target, title_of
from llmtape._tape.trial import MOST_ATTEMPTS, Step, Trial
from llmtape._util.tracebacks import place_in_app

OUTCOMES = ("repeated", "different", "raised", "unrecorded", "recovered")  # the worst first
SPOILED = ("length", "refusal", "empty", "broken_json")  # The client raises no error for these.
HALF = "went on with half an answer"
_LONGEST = 70  # characters of a message


class Row(NamedTuple):
    """What the app did when one call got one fault."""

    call: str
    fault: str
    outcome: str
    detail: str
    override: str  # the options of a tape that make this case a test
    cause: str  # the same for rows that one fix would mend


def row_of(trial: Trial, target: Target) -> Row:
    outcome, cause, detail = _judged(trial, target.step.place)
    override = target.override(trial.fault) + ", repeat=True" * trial.has_repeats
    texts = target.title, trial.fault, outcome, detail or cause, override, cause
    return Row(*(_printable(trial.redacted(text)) for text in texts))


def one_line(text: str, trial: Trial) -> str:
    line = _printable(trial.redacted(text).strip().partition("\n")[0])  # or half a key could stay
    return cut(line, _LONGEST, "…")


def _printable(text: str) -> str:
    return "".join(c if c.isprintable() else " " for c in text)


def _judged(trial: Trial, called_at: str) -> tuple[str, str, str]:
    """The outcome, the cause, and the detail if that says more."""
    error, listing, at_call = _innermost(trial.error), trial.listing, _at(called_at)
    went_on, after = HALF + at_call, at_call and f", after the call{at_call}"
    if step := trial.repeated:
        did = "ran" if step.method == TOOL else "sent"
        again = f"{title_of(step, trial)} again{_at(step.place)}"
        return "repeated", f"{did} {step.key}", f"{did} {again}"
    if trial.is_endless:
        return "repeated", f"was still trying after {MOST_ATTEMPTS} attempts{at_call}", ""
    if trial.watchdog.has_fired:
        return "repeated", f"was still waiting when the sweep gave up{after}", ""
    is_same = error is None and trial.has_same_result(listing)
    if hosts := sorted({*trial.refused_hosts} - {*listing.refused_hosts}):
        return "unrecorded", f"tried to reach {hosts[0]}", ""
    if _has_missed(trial) or (trial.is_guessed and not is_same):
        new = trial.new or trial.struck[0]
        if _holds_the_half(new, trial):
            return "different", went_on, f"{went_on}: gave it to {title_of(new, trial)}"
        return "unrecorded", f"new {new.key}", f"asked for something new: {title_of(new, trial)}"
    if is_same:
        return "recovered", "", ""
    at_error = _at(place_in_app(reversed(list(walk_tb(error.__traceback__ if error else None)))))
    # pytest's own failures, as of `pytest.raises`, are no AssertionError.
    if error is None or isinstance(error, AssertionError) or type(error).__name__ == "Failed":
        said = f"it gave {trial.result!r}" if error is None else str(error) or "a check failed"
        if _shows_the_half(said, trial):
            return "different", went_on, f"{went_on}: {one_line(said, trial)}{at_error}"
        cause = f"{'a bad answer' if trial.fault in SPOILED else 'an error'}{at_call}"
        return "different", cause, f"{one_line(said, trial)}{at_error}{after}"
    raised = type(error).__name__ + at_error
    return "raised", raised if trial.fault in SPOILED else f"an error{at_error}", raised


def _holds_the_half(new: Step, trial: Trial) -> bool:
    """In place of the whole answer. An app that asks the model to go on sends it as the model's."""

    def letters(step: Step) -> str:
        call = step.logged and parsed(step.logged)
        if call and call.api:
            said = [m.full_text for m in call.transcript.messages if m.role != "assistant"]
            return _letters(" ".join([call.transcript.system, *said]))
        return _letters(str(getattr(step.logged, "request", step.name)))

    half = _said(trial.struck[0])
    return half in letters(new) and half not in letters(trial.struck[0])


def _shows_the_half(text: str, trial: Trial) -> bool:
    """Its end, without what follows in the whole answer. pytest leaves out a long text's middle."""
    half, whole, text = _said(trial.struck[0]), _said(trial.target), _letters(text)
    end = half[-8:]
    return bool(end) and text.count(end) > text.count(end + whole[len(half) :][:3])


def _said(step: Step | None) -> str:
    return _letters(step.logged.text) if step and isinstance(step.logged, Call) else ""


def _letters(text: str) -> str:
    return re.sub(r"\\[nrt]|\W", "", text)


def _has_missed(trial: Trial) -> bool:
    """An error of the tape that the plain run lacks. A reply's own check is the test's."""
    ours = [
        [e for e in t.errors if not isinstance(e, AssertionError)] for t in (trial, trial.listing)
    ]
    return len(ours[0]) > len(ours[1])


def _innermost(error: BaseException | None) -> BaseException | None:
    """A task group puts it in a group."""
    while members := getattr(error, "exceptions", None):
        error = members[0]
    return error


def _at(place: str) -> str:
    return place and f" at {place}"
