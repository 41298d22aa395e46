"""What `list` and `check` say of a cassette."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, unquote

from llmtape._cassette import answers
from llmtape._cassette.age import age_in_days, is_stale
from llmtape._cassette.folder.tape_files import TapeFiles
from llmtape._cassette.folder.view import CassetteView
from llmtape._cassette.python_values.spelling import spelled_tool_call
from llmtape._errors import CassetteError
from llmtape._providers.cost import Prices, total
from llmtape._request.credentials import is_key_by_its_look
from llmtape._request.normalize import redacted
from llmtape._request.redact import Redactor, redact_name, redact_text, redactor_for

_PROMPT_START = 80  # characters
_LONGEST_KEY = 400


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
    carried_over: int = 0  # answers
    answered_by: tuple[str, ...] = ()  # the models that gave those
    edited: int = 0  # answers


def row(path: Path, prices: Prices) -> Row:
    try:
        stored = CassetteView(path)
        calls, carried = stored.calls(), _carried_over(stored, stored.cassette.responses)
    except CassetteError as error:
        return Row(error=str(error))
    call = calls[0] if calls else stored.call()
    request = stored.request
    said = spelled_tool_call(request.url, request.body) if request.is_tool else None
    prompt = (said or call.transcript.last_text or request.url).lstrip()
    # Redacted first: a key that is cut no longer looks like one.
    prompt = redactor_for().value(prompt[: _PROMPT_START + _LONGEST_KEY])
    return Row(
        stored.function,
        stored.cassette.provider,
        call.model or call.output.model or None,
        _oldest(stored.cassette.responses),
        len(calls),
        sum(each.usage.total_tokens for each in calls),
        total([prices.of(each) for each in calls]),
        " ".join(prompt[:_PROMPT_START].split()),
        carried_over=len(carried),
        answered_by=_models(carried),
        edited=sum(answers.is_edited(entry, path) for entry in stored.cassette.responses),
    )


def _carried_over(stored: CassetteView, entries: list[dict[str, Any]]) -> list[str | None]:
    """For each answer that `accept` copied, the model that gave it."""
    return list(map(stored.answered_by, filter(answers.is_carried_over, entries)))


def _models(carried: list[str | None]) -> tuple[str, ...]:
    return tuple(redactor_for().value(model) for model in dict.fromkeys(carried) if model)


def _oldest(entries: list[dict[str, Any]]) -> float | None:
    """The age in days of the oldest answer that says when it was recorded."""
    ages = map(age_in_days, entries)
    return max((age for age in ages if age is not None), default=None)


class Problem(NamedTuple):
    kind: str  # stale, unreadable, secret, edited, gap or carried-over
    detail: str


def problems(
    path: Path, max_age_days: float, redactor: Redactor, carried_over: bool = False
) -> Iterator[Problem]:
    try:
        stored = CassetteView(path)
        found = _secrets(stored, redactor)
        # `refresh` leaves an edited answer alone, so nothing could mend this finding.
        own = [e for e in stored.cassette.responses if not answers.is_edited(e, path)]
        carried = _carried_over(stored, own) if carried_over else []
    except CassetteError as error:
        yield Problem("unreadable", redact_text(str(error).removeprefix(f"{path}, ")))
        return
    if stale := [each for each in stored.cassette.responses if is_stale(path, each, max_age_days)]:
        age = _oldest(stale)
        yield Problem("stale", f"{age:.0f} days old, and the limit is {max_age_days:g}")
    if carried:
        by = f" by {', '.join(models)}" if (models := _models(carried)) else ""
        yield Problem("carried-over", f"answered{by} for another request")
    yield from (Problem("secret", place) for place in dict.fromkeys(found))
    yield from _request_problems(stored)


def _secrets(stored: CassetteView, redactor: Redactor) -> list[str]:
    section, path = stored.cassette.request, stored.path
    redactor = redactor.for_kind(stored.kind)
    found = redactor.places_of_secrets(section["normalized"], "normalized")
    # As parts of a body, the URL and the headers would be taken for those of a tool's server.
    labels: dict[str, Any] = {
        "query": dict(parse_qsl(section.get("url", "").partition("?")[2])),
        "header": section.get("headers"),
        "rules": section.get("rules"),
        "url": unquote(section.get("url", "").partition("?")[0]),
    }
    said = [answers.decode(entry, path) for entry in stored.cassette.responses]
    keys = (name for name, value in labels["query"].items() if is_key_by_its_look(name, value))
    found += [f"an API key in query.{name}" for name in keys]
    redactor = redactor.answering(redacted(stored.request, redactor).body)
    found += [place for part in (labels, *said) for place in redactor.places_of_secrets(part)]
    # The file's text also has the comments and the metadata.
    text = path.read_text("utf-8")
    return found or (["an API key in the text"] if redact_name(text) != text else [])


def _request_problems(stored: CassetteView) -> Iterator[Problem]:
    section, files = stored.cassette.request, TapeFiles.of(stored.path)
    if files.path(section["fingerprint"]) != stored.path:
        yield Problem("edited", "its fingerprint does not fit its file name")
    if stored.is_intact:
        return
    if earlier := stored.continues:
        with files.indexed() as index:
            if not index.whole_request(earlier.name):
                state = "is not whole" if earlier.exists() else "is missing"
                yield Problem("gap", f"it continues {earlier.name}, which {state}")
                return
            if not index.intact_request(earlier.name):
                return  # The earlier turn is reported.
    yield Problem("edited", "its request no longer fits its fingerprint")
