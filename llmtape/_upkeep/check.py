"""What is wrong with a cassette."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from llmtape._cassette import answers
from llmtape._cassette.conversation import exact_fingerprint
from llmtape._cassette.shelf import Shelf
from llmtape._errors import CassetteError
from llmtape._request.redact import find_secrets, redact_text
from llmtape._request.request import fingerprint
from llmtape._upkeep.listing import oldest
from llmtape._upkeep.stored import Stored


class Problem(NamedTuple):
    kind: str  # stale, unreadable, secret, edited or gap
    detail: str


def problems(path: Path, max_age_days: float, redact: Sequence[str]) -> Iterator[Problem]:
    try:
        stored = Stored(path)
        cassette = stored.cassette
        said = [answers.decode(entry, path) for entry in cassette.responses]
    except CassetteError as error:
        yield Problem("unreadable", redact_text(str(error).removeprefix(f"{path}, ")))
        return
    age = oldest(stored)
    if age is not None and age > max_age_days:
        yield Problem("stale", f"{age:.0f} days old, and the limit is {max_age_days:g}")
    found = [place for part in (cassette.request, *said) for place in find_secrets(part, redact)]
    # The file's text also has the comments and the metadata.
    for place in dict.fromkeys(found or find_secrets(path.read_text("utf-8"))):
        yield Problem("secret", place)
    if cassette.version > 1:
        yield from _request_problems(stored)


def _request_problems(stored: Stored) -> Iterator[Problem]:
    section, shelf = stored.cassette.request, Shelf.of(stored.path)
    if shelf.path(section["fingerprint"]) != stored.path:
        yield Problem("edited", "its fingerprint does not fit its file name")
    request, earlier = stored.whole_request, stored.continues
    if request and fingerprint(request) == exact_fingerprint(section):
        return
    if earlier:
        with shelf.indexed() as index:
            if not index.whole_request(earlier.name):
                state = "is not whole" if earlier.exists() else "is missing"
                yield Problem("gap", f"it continues {earlier.name}, which {state}")
                return
            if not index.intact_request(earlier.name):
                return  # The earlier turn is reported.
    yield Problem("edited", "its request no longer fits its fingerprint")
