"""One line's worth of facts about a cassette."""

from pathlib import Path
from typing import NamedTuple

from .._errors import CassetteError
from .._tape.notices import age_in_days
from .stored import Stored, dollars

_PROMPT_START = 80  # characters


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


def row(path: Path) -> Row:
    try:
        stored = Stored(path)
        calls = stored.calls()
    except CassetteError as error:
        return Row(error=str(error))
    call = calls[0] if calls else stored.call()
    prompt = call._transcript.last_text or stored.request.url
    return Row(
        stored.function,
        stored.cassette.provider,
        call.model or call._output.model or None,
        oldest(stored),
        len(calls),
        sum(each.usage.total_tokens for each in calls),
        dollars(calls),
        " ".join(prompt.lstrip()[:_PROMPT_START].split()),
    )


def oldest(stored: Stored) -> float | None:
    """The age in days of the oldest answer that says when it was recorded."""
    ages = map(age_in_days, stored.cassette.responses)
    return max((age for age in ages if age is not None), default=None)
