"""What a sweep does to a model call or a service call."""

import inspect
from collections.abc import Sequence
from dataclasses import replace

from llmtape._exchange.bending import with_fault
from llmtape._http.messages import Answer, SentRequest
from llmtape._providers.call import Call, ServiceCall, parsed
from llmtape._script.script import Script
from llmtape._tape.session import Session
from llmtape._tape.trial import MODEL, Step, Trial


def step_of(
    trial: Trial, sent: SentRequest, session: Session, name: str, call: Call | ServiceCall
) -> Step:
    trial.follow(session.settings)
    trial.secrets.meet(sent.url, sent.headers)
    if isinstance(call, Call):
        return Step(MODEL, "", name, logged=call)
    path = "*".join(trial.steady(sent.path, "*").split())  # as an override can spell it
    return Step(sent.method, f"{sent.method} {path}", name, logged=call)


def answer_to(
    trial: Trial, step: Step, session: Session, call: Call | ServiceCall
) -> Answer | None:
    """None leaves the call to the tape."""
    is_struck = trial.meet(step)
    if not trial.target:
        return None
    scripts = _scripts(session) if isinstance(call, Call) else ()
    was_asked, trial.scripts[step.name] = trial.scripts.get(step.name) == scripts, scripts
    if not trial.struck:
        return None
    if is_struck:
        if isinstance(call, Call) and (step is trial.struck[0] or not was_asked):
            _take_reply(scripts, call)
        return with_fault(trial.fault, parsed(call), _answer_of(trial.target))
    listed = [each for each in trial.listing.steps if each.name == step.name] if scripts else []
    if trial.owes_retry and step.name == trial.struck[0].name:
        trial.owes_retry, listed = False, [trial.target]
        for attempt in trial.struck:  # or a test that counts its calls could never recover
            session.forget(attempt.logged)
    elif step.occurrence <= len(listed):
        return None
    if scripts and listed and was_asked:  # The script has moved on.
        return replace(_answer_of(listed[-1]))
    # Where only a time or the like is new, the order still says which reply is whose.
    is_new = not listed and trial.struck[0].name in trial.listing.counts
    trial.is_guessed |= is_new and any(script.has_order for script in scripts)
    return None


def _scripts(session: Session) -> Sequence[Script]:
    handwritten = session.cassettes and session.cassettes.handwritten_script()
    return (handwritten,) if handwritten else session.scripts


def _take_reply(scripts: Sequence[Script], call: Call) -> None:
    """Or the next call would get it, if the app doesn't try again."""
    taken = next(filter(None, (script.answer(call, None) for script in scripts)), None)
    if inspect.iscoroutine(taken):
        taken.close()


def _answer_of(step: Step) -> Answer:
    return (step.logged and parsed(step.logged).answer) or Answer(failure="connection")
