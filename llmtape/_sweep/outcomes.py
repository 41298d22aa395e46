"""What one run with a fault shows about the app."""

import re
import reprlib
from traceback import walk_tb
from typing import NamedTuple

from llmtape._http.kinds import TOOL
from llmtape._providers.call import Call, parsed
from llmtape._request.redact import redact_text
from llmtape._sweep.naming import Target, title_of
from llmtape._tape.trial import MOST_ATTEMPTS, Step, Trial
from llmtape._util.tracebacks import place_in_app

OUTCOMES = ("repeated", "different", "raised", "unrecorded", "recovered")  # the worst first
SPOILED = ("length", "refusal", "empty", "broken_json")  # The client raises no error for these.
HALF = "went on with half an answer"
_WENT_ON = dict.fromkeys(["cut", "length", "broken_json"], HALF)
_WENT_ON |= dict.fromkeys(["refusal", "empty"], "went on with an empty answer")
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
    return Row(*("".join(c if c.isprintable() else " " for c in redact_text(t)) for t in texts))


def _judged(trial: Trial, called_at: str) -> tuple[str, str, str]:
    """The outcome, the cause, and the detail if that says more."""
    error, listing, at_call = _innermost(trial.error), trial.listing, _at(called_at)
    went_on = _WENT_ON.get(trial.fault, "went on with no answer") + at_call
    if step := trial.repeated:
        did = "ran" if step.method == TOOL else "sent"
        return "repeated", f"{did} {step.key}", f"{did} {title_of(step)} again{_at(step.place)}"
    if trial.is_endless:
        return "repeated", f"was still trying after {MOST_ATTEMPTS} attempts{at_call}", ""
    if trial.watchdog.has_fired:
        return "repeated", f"was still waiting when the sweep gave up{at_call}", ""
    is_same = error is None and trial.has_same_result(listing)
    if hosts := sorted({*trial.refused_hosts} - {*listing.refused_hosts}):
        return "unrecorded", f"tried to reach {hosts[0]}", ""
    if _has_missed(trial) or (trial.is_guessed and not is_same):
        new = trial.new or trial.struck[0]
        if _holds_the_half(new, trial):
            return "different", went_on, f"{went_on}: gave it to {title_of(new)}"
        return "unrecorded", f"new {new.key}", f"asked for something new: {title_of(new)}"
    if is_same:
        return "recovered", "", ""
    if error is None:
        return "different", went_on, f"{went_on}: it gave {_short(_shown(trial.result))}"
    at_error = _at(place_in_app(reversed(list(walk_tb(error.__traceback__)))))
    # pytest's own failures, as of `pytest.raises`, are no AssertionError.
    if isinstance(error, AssertionError) or type(error).__name__ == "Failed":
        return (
            "different",
            went_on,
            f"{went_on}: {_short(str(error)) or 'a check failed'}{at_error}",
        )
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

    struck = trial.struck[0]
    if trial.fault not in ("cut", "length") or not isinstance(struck.logged, Call):
        return False
    half = _letters(struck.logged.text)
    return half in letters(new) and half not in letters(struck)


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


def _shown(result: object) -> str:
    return repr(result) if isinstance(result, str) else reprlib.repr(result)


def _short(text: str) -> str:
    line = redact_text(text).strip().partition("\n")[0]  # redacted first, or half a key could stay
    return line if len(line) <= _LONGEST else f"{line[: _LONGEST - 1]}…"
