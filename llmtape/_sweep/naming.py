"""What a report calls each call, and the override that gives it a fault."""

import json
from collections import Counter
from itertools import pairwise
from typing import NamedTuple

from llmtape._compare.words import cut
from llmtape._http.kinds import TOOL
from llmtape._providers.call import parsed
from llmtape._providers.transcript import Transcript
from llmtape._tape.trial import MODEL, Step, Trial

_WORDS = 6  # of a message, to tell its call from others
_LONGEST = 48  # characters


class Target(NamedTuple):
    step: Step
    title: str
    key: int | str  # of its override
    when: str = ""

    def override(self, fault: str) -> str:
        retries = self.step.method == MODEL and fault in ("rate_limit", "timeout")
        words = [_quoted(fault)] + ["retry=True"] * retries
        words += [f"when={_quoted(self.when)}"] if self.when else []
        value = "TimeoutError" if self.step.method == TOOL else f"llmtape.error({', '.join(words)})"
        return f"override={{{_quoted(self.key)}: {value}}}"


def targets(listing: Trial) -> list[Target]:
    """In an order that does not depend on which of two concurrent calls was first."""
    others = [step for step in listing.steps if step.method != MODEL]
    others.sort(key=lambda step: title_of(step, listing))
    times: Counter[str] = Counter()
    return _of_model_calls(listing) + [
        Target(s, _counted(title_of(s, listing), times), f"{s.key}#{s.number}") for s in others
    ]


def title_of(step: Step, trial: Trial) -> str:
    text = trial.redacted(step.name if step.method == TOOL else step.key or "a model call")
    return cut(text, _LONGEST, "…")


def _of_model_calls(listing: Trial) -> list[Target]:
    steps = [step for step in listing.steps if step.method == MODEL]
    asked = {s: parsed(s.logged).transcript for s in steps if s.logged}
    if all(a.name == b.name or _continues(asked[a], asked[b]) for a, b in pairwise(asked)):
        return [Target(step, f"model call {step.number}", step.number) for step in asked]
    # Their order may differ from run to run, so they go by their words.
    texts = {step: listing.steady(request.last_text, "\n") for step, request in asked.items()}
    different = [text.casefold() for text in set(texts.values())]
    found: list[Target] = []
    times: Counter[str] = Counter()
    for step in sorted(texts, key=lambda step: (texts[step], step.name)):
        words = _telling_words(texts[step], different)
        so_far = (text for each, text in texts.items() if each.number <= step.number)
        number = sum(words.casefold() in text.casefold() for text in so_far)
        title = _counted(f"model call {_quoted(words)}" if words else "model call", times)
        found.append(Target(step, title, number if words else step.number, words))
    return found


def _continues(earlier: Transcript, later: Transcript) -> bool:
    """Whether it is the same conversation, and so can't have come first."""
    before, now = ([message.text for message in each.messages] for each in (earlier, later))
    return len(now) > len(before) and now[:1] == before[:1]


def _telling_words(text: str, all_texts: list[str]) -> str:
    lines = [line.split(" ") for line in text.splitlines()]
    runs = [
        " ".join(w[at : at + _WORDS]) for w in lines for at in range(max(1, len(w) - _WORDS + 1))
    ]
    runs = [run.strip()[:_LONGEST] for run in runs if run.strip() and run.isprintable()]
    own = (run for run in runs if sum(run.casefold() in each for each in all_texts) == 1)
    return next(own, runs[0] if runs else "")


def _counted(title: str, times: Counter[str]) -> str:
    times[title] += 1
    return title if times[title] == 1 else f"{title} #{times[title]}"


def _quoted(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
