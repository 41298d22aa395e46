"""Taking secrets out of cassettes that are stored already."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from llmtape._cassette import answers, cassette_file
from llmtape._cassette.folder.view import CassetteView
from llmtape._errors import CassetteError
from llmtape._request.normalize import knowing_stored, redacted
from llmtape._request.redact import Redactor

_Entry = dict[str, Any]


def knowing_tape(cassettes: Iterable[CassetteView], redactor: Redactor) -> Redactor:
    """What one cassette shows to be a secret, another may quote with no sign of that."""
    found: set[str] = set()
    for stored in cassettes:
        own = redactor_of(stored, redactor)
        found |= own.lasting
        for entry in stored.cassette.responses:
            with suppress(CassetteError):  # It is for the caller to report that.
                found |= own.secrets_of(answers.decode(entry, stored.path))
    return redactor.with_values(found)


def redactor_of(stored: CassetteView, redactor: Redactor) -> Redactor:
    """For a cassette's answers, which may repeat what was left in its request."""
    request, redactor = stored.as_stored or stored.request, redactor.for_kind(stored.kind)
    return knowing_stored(request, redactor).answering(redacted(request, redactor).body)


def clean_answers(
    stored: CassetteView, redactor: Redactor
) -> tuple[list[_Entry], dict[str, bytes]]:
    """The entries as recording would store them today, and their side files."""
    redactor, entries = redactor_of(stored, redactor), []
    side_files = cassette_file.read_side_files(stored.cassette)
    for entry in stored.cassette.responses:
        answer = answers.decode(entry, stored.path)
        if (clean := redactor.answer(answer)) != answer:
            entry, new_files = answers.rewritten(entry, clean)
            side_files |= new_files
        entries.append(entry)
    return entries, side_files
