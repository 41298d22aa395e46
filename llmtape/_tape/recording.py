"""One live call, from the decision to record it until its answer is saved or dropped."""

import time
from datetime import datetime, timezone

from llmtape._cassette.editing import Draft, NewAnswer, editing
from llmtape._cassette.shelf import Found
from llmtape._errors import CassetteError
from llmtape._http.messages import Answer
from llmtape._tape.lookup import Lookup
from llmtape._tape.notices import logger
from llmtape._tape.session import Session
from llmtape._wire.errors import error_in
from llmtape._wire.interaction import Interaction


class Recording:
    def __init__(self, session: Session, lookup: Lookup, logged: Interaction) -> None:
        self.session, self.timeout = session, lookup.sent.patience
        self._lookup, self._logged = lookup, logged
        self._started = time.perf_counter()
        self._first_chunk_ms: int | None = None
        lookup.order.start(self)

    def chunk_arrived(self) -> None:
        if self._first_chunk_ms is None:
            self._first_chunk_ms = self._milliseconds()

    def save(self, answer: Answer) -> Answer | None:
        """End with a complete answer. Returns another recorder's, if that one came first."""
        self._logged.answer, order = answer, self._lookup.order
        with order.lock:
            try:
                return self._save(answer)
            finally:
                order.end(self)

    def drop(self, arrived: Answer, reason: str | None = None) -> None:
        """End with nothing saved, unless it has ended already."""
        if self._logged.answer is None:
            self._logged.answer = arrived
            if reason:
                logger.warning("%s was not saved: %s.", self._lookup.path, reason)
            with self._lookup.order.lock:
                self._lookup.order.end(self)

    def _save(self, answer: Answer) -> Answer | None:
        lookup = self._lookup
        deck, order, path, slot = lookup.deck, lookup.order, lookup.path, lookup.order.used
        error = None if deck.settings.record_errors else error_in(answer, bool(self._logged.api))
        if error and error.is_temporary:
            return None
        times = {"latency_ms": self._milliseconds(), "first_chunk_ms": self._first_chunk_ms}
        redacted, now = lookup.redactor.answer(answer), datetime.now(timezone.utc)
        new = NewAnswer.of(lookup.sent, redacted, deck.origin.function_name, now, **times)
        with editing(deck.shelf) as editor:
            draft = Draft(editor, lookup.query, self._elsewhere(), mend=deck.mode == "record")
            draft.settles_tie |= bool(lookup.tied)
            if slot < len(draft.entries):
                if deck.run.is_marked("recorded", path, slot):
                    order.recorded(self, by_us=False)
                    self._logged.answer = draft.decode(slot)
                    return self._logged.answer
                if error and self._is_success(draft, slot):
                    logger.warning("%s keeps its answer: the new one is an error.", path)
                    return None
            at = min(order.place_for(self), len(draft.entries))
            draft.save(new, at, slot, deck.earlier_turns())
            deck.run.mark("recorded", path, slot)
        order.recorded(self)
        deck.remember(lookup.query)
        deck.run.journal.note_answer("recorded", path, min(slot, len(draft.entries) - 1))
        return None

    def _milliseconds(self) -> int:
        return round((time.perf_counter() - self._started) * 1000)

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

    def _is_success(self, draft: Draft, slot: int) -> bool:
        try:
            return not error_in(draft.decode(slot), bool(self._logged.api))
        except CassetteError:
            return False
