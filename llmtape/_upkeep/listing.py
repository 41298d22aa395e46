"""One line's worth of facts about a cassette."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from llmtape._cassette import conversation
from llmtape._errors import CassetteError
from llmtape._request.redact import Redactor
from llmtape._request.request import Request
from llmtape._tape.notices import age_in_days
from llmtape._upkeep.stored import Stored
from llmtape._wire.cost import Prices, total

_PROMPT_START = 80  # characters
_LONGEST_KEY = 400
_REDACTOR = Redactor()


class Row(NamedTuple):
    function: str = ""
    provider: str = ""
    model: str | None = None
    age_days: float | None = None
    answers: int = 0
    tokens: int = 0
    cost: float | None = None
    prompt: str = ""
    error: str | None = None


def rows(paths: Iterable[Path]) -> dict[Path, Row]:
    """A later turn waits for the request that it continues, so that no file is read twice."""
    prices = Prices()
    found: dict[Path, Row] = {}
    requests: dict[Path | None, Request | None] = {None: None}
    waiting: dict[Path | None, list[Stored]] = defaultdict(list)
    for path in paths:
        try:
            stored = Stored(path)
        except CassetteError as error:
            found[path] = Row(error=str(error))
            continue
        found[path] = Row()  # keeps its place
        ready = [stored]
        if stored.continues not in requests:
            waiting[stored.continues].append(ready.pop())
        for stored in ready:  # grows as it goes
            if earlier := requests[stored.continues]:
                stored.whole_request = conversation.restore(stored.cassette.request, earlier)
            found[stored.path], requests[stored.path] = _row(stored, prices), stored.whole_request
            ready += waiting.pop(stored.path, ())
    return found | {
        stored.path: _row(stored, prices) for rest in waiting.values() for stored in rest
    }


def _row(stored: Stored, prices: Prices) -> Row:
    try:
        calls = stored.calls()
    except CassetteError as error:
        return Row(error=str(error))
    call = calls[0] if calls else stored.call()
    prompt = (call.transcript.last_text or stored.request.url).lstrip()
    # Redacted first: a key that is cut no longer looks like one.
    prompt = _REDACTOR.value(prompt[: _PROMPT_START + _LONGEST_KEY])
    return Row(
        stored.function,
        stored.cassette.provider,
        call.model or call.output.model or None,
        oldest(stored),
        len(calls),
        sum(each.usage.total_tokens for each in calls),
        total([prices.of(each) for each in calls]),
        " ".join(prompt[:_PROMPT_START].split()),
    )


def oldest(stored: Stored) -> float | None:
    """The age in days of the oldest answer that says when it was recorded."""
    ages = map(age_in_days, stored.cassette.responses)
    return max((age for age in ages if age is not None), default=None)
