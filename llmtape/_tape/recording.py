"""One live call, from the decision to record it until its answer is saved or dropped."""

from __future__ import annotations

import time
from datetime import datetime, timezone
from typing import TYPE_CHECKING, Any

from llmtape._cassette.filing import editing
from llmtape._cassette.saving import Draft, NewAnswer
from llmtape._cassette.shelf import Found
from llmtape._errors import CassetteError
from llmtape._http.messages import Answer
from llmtape._request.normalize import api_version
from llmtape._tape.claims import Claim
from llmtape._tape.notices import logger
from llmtape._wire.call import interaction_of
from llmtape._wire.errors import error_in

if TYPE_CHECKING:
    from llmtape._tape.decide import Lookup


class Recording:
    """Identical calls that overlap are saved in the order they started, as replay gives them."""

    def __init__(self, lookup: Lookup, claim: Claim) -> None:
        self._lookup, self._claim = lookup, claim
        self.session = lookup.session
        self._started = time.perf_counter()
        self._first_chunk: float | None = None
        self._saved = self._ended = False
        self._call = lookup.sent.new_call()
        self._call.source = "recorded"
        self.session.add_call(self._call)
        claim.recordings.append(self)
        lookup.position.claim = claim

    def chunk_arrived(self) -> None:
        self._first_chunk = self._first_chunk or time.perf_counter()

    def finish(self, answer: Answer) -> Answer | None:
        """Save a complete answer. Returns another recorder's, if that one came first."""
        interaction_of(self._call).answer = answer
        with self._lookup.position.lock:
            try:
                error = error_in(answer, False)
                if error and error.is_temporary and not self.session.settings.record_errors:
                    return None
                return self._save(answer)
            finally:
                self._end()

    def drop(self, arrived: Answer, reason: str | None = None) -> None:
        """End with nothing saved."""
        if self._ended:
            return
        interaction_of(self._call).answer = arrived
        if reason:
            logger.warning("%s was not saved: %s.", self._lookup.path, reason)
        with self._lookup.position.lock:
            self._end()

    def _end(self) -> None:
        self._ended = True
        position = self._lookup.position
        if position.claim is self._claim and all(r._ended for r in self._claim.recordings):
            position.claim = None
            self._claim.recordings.clear()
            self._claim.release()

    def _save(self, answer: Answer) -> Answer | None:
        lookup = self._lookup
        deck, position, path = lookup.deck, lookup.position, lookup.path
        new = self._as_stored(answer)
        overlapping = self._claim.recordings
        overtaken_by = sum(later._saved for later in overlapping[overlapping.index(self) :])
        slot = position.used
        with editing(deck.shelf) as editor:
            draft = Draft(editor, lookup.query, self._elsewhere(), mend=deck.mode == "record")
            draft.settles_tie |= bool(lookup.tied)
            if slot < len(draft.entries):
                if deck.run.is_marked("recorded", path, slot):
                    position.used += 1
                    interaction_of(self._call).answer = draft.decode(slot)
                    return interaction_of(self._call).answer
                if self._would_replace_success(draft, slot, answer):
                    logger.warning("%s keeps its answer: the new one is an error.", path)
                    return None
            at = min(slot - overtaken_by, len(draft.entries))
            draft.save(new, at, slot, deck.earlier_turns())
            deck.run.mark("recorded", path, slot)
        self._saved, position.used, position.found = True, slot + 1, None
        deck.remember(lookup.query)
        deck.run.journal.note_answer("recorded", path, min(slot, len(draft.entries) - 1))
        return None

    def _elsewhere(self) -> Found | None:
        """A cassette that holds the request's other answers under another file name."""
        lookup = self._lookup
        if lookup.deck.mode != "record":
            return lookup.found
        try:
            matches = lookup.deck.shelf.find(lookup.query)
        except CassetteError:
            return None
        return matches[0] if len(matches) == 1 else None

    def _would_replace_success(self, draft: Draft, slot: int, answer: Answer) -> bool:
        if self.session.settings.record_errors or not error_in(answer, False):
            return False
        try:
            return not error_in(draft.decode(slot), False)
        except CassetteError:
            return False

    def _as_stored(self, answer: Answer) -> NewAnswer:
        lookup, sent = self._lookup, self._lookup.sent
        metadata: dict[str, Any] = {
            "recorded_at": datetime.now(timezone.utc).isoformat(timespec="seconds"),
            "sdk_version": sent.sdk_version,
            "api_version": api_version(sent.url, sent.headers, sent.content),
            "latency_ms": round((time.perf_counter() - self._started) * 1000),
        }
        if answer.framing.is_stream and self._first_chunk:
            metadata["first_chunk_ms"] = round((self._first_chunk - self._started) * 1000)
        known = {key: value for key, value in metadata.items() if value is not None}
        function_name = lookup.deck.origin.function_name
        return NewAnswer(lookup.redactor.answer(answer), known, sent.provider, function_name)
