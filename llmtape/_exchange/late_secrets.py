"""A value that shows itself to be a secret only after an answer that holds it was saved.

A sign-in's token does that, if no rule knows its field: the next request sends it as a credential.
"""

from dataclasses import replace

from llmtape._cassette.folder.cleaning import clean_answers
from llmtape._cassette.folder.editing import editing
from llmtape._cassette.folder.tape_files import TapeFiles
from llmtape._cassette.folder.view import readable
from llmtape._exchange.lookup import Lookup
from llmtape._http.kinds import SERVICE
from llmtape._request.redact import Redactor
from llmtape._request.request import spelled


def remove_from_saved_answers(lookup: Lookup) -> None:
    """From those that this run has recorded in this entry into the tape."""
    cassettes, secrets = lookup.cassettes, lookup.cassettes.secrets
    new, secrets.removed_late = secrets.known - secrets.removed_late, set(secrets.known)
    paths = dict.fromkeys(cassettes.used) if new else ()
    saved = [each for path in paths if (each := readable(path))]
    # A stored request that quotes one would no longer be what the app sends in replay.
    requests = "".join(spelled(each.request) for each in saved)
    new = {value for value in new if value not in requests}
    for stored in saved:
        text = repr(stored.cassette.responses)
        held = [value for value in new if value in text]
        if held and cassettes.run.is_marked("recorded", stored.path, 0):
            entries, side_files = clean_answers(stored, Redactor(known=held))
            with editing(TapeFiles.of(stored.path)) as editor:
                editor.write(replace(stored.cassette, responses=entries), side_files)
            if stored.cassette.provider == SERVICE:
                for slot in range(len(entries)):
                    cassettes.run.mark("gave a credential", stored.path, slot)
