"""One live call, from the decision to record it until its answer is saved or dropped."""

import time
from contextlib import suppress
from datetime import datetime, timezone

from llmtape._cassette import answers
from llmtape._cassette.editing import Draft, NewAnswer, editing
from llmtape._cassette.shelf import Found
from llmtape._errors import CassetteError
from llmtape._http.framing import JSON_LINES, SSE
from llmtape._http.messages import Answer
from llmtape._tape.journal import note_last_error
from llmtape._tape.lookup import Lookup
from llmtape._tape.notices import logger
from llmtape._tape.session import Session
from llmtape._wire.errors import error_in, is_success
from llmtape._wire.interaction import Interaction

_DOWNLOADS = ("/content", ":download", "/results")  # how their paths end


class Recording:
    def __init__(self, session: Session, lookup: Lookup, logged: Interaction) -> None:
        self.session, self.timeout = session, lookup.sent.patience
        self._lookup, self._logged = lookup, logged
        self._started = time.perf_counter()
        self._first_chunk_ms: int | None = None
        self._has_ended = False
        lookup.order.start(self)

    def may_never_end(self, head: Answer) -> bool:
        """A feed of events, such as an agent session's, stays open after each turn."""
        sent = self._lookup.sent
        return head.framing is SSE and (sent.method == "GET" or "/sessions" in sent.path)

    def chunk_arrived(self) -> None:
        if self._first_chunk_ms is None:
            self._first_chunk_ms = self._milliseconds()

    def save(self, answer: Answer) -> Answer | None:
        """End with what has arrived. Returns another recorder's answer, if that one came first."""
        lookup, sent = self._lookup, self._lookup.sent
        if sent.method == "GET" and answer.status < 300 and answer.framing is not SSE:
            is_marked = "content-disposition" in answer.headers or answer.framing is JSON_LINES
            answer.is_file = is_marked or sent.path.endswith(_DOWNLOADS)
        self._logged.answer, self._has_ended = answer, True
        with lookup.deck.lock:
            slot = lookup.order.used
            try:
                return self._save(answer, slot)
            finally:
                self._end(slot)

    def drop(self, arrived: Answer, reason: str | None = None) -> None:
        """End with nothing saved, unless it has ended already."""
        if not self._has_ended:
            self._logged.answer, self._has_ended = arrived, True
            if reason:
                logger.warning("%s was not saved: %s.", self._lookup.path, reason)
            with self._lookup.deck.lock:
                self._end(self._lookup.order.used)

    def _end(self, slot: int) -> None:
        lookup = self._lookup
        lookup.order.end(self)
        if lookup.order.used == slot:
            lookup.deck.note_unanswered(lookup.path, slot, live=True)

    def _save(self, answer: Answer, slot: int) -> Answer | None:
        lookup, deck, path = self._lookup, self._lookup.deck, self._lookup.path
        saves_errors, is_known = deck.settings.record_errors, self._logged.api is not None
        if not saves_errors and (error := error_in(answer, is_known)) and error.is_temporary:
            self._explain_temporary(
                error.kind + f", status {answer.status}" * (answer.status >= 400)
            )
            return None
        new = self._as_stored(answer)
        with editing(deck.shelf) as editor:
            # `record` takes over a cassette that other rules or other clock readings have named.
            others = (
                [o for o in lookup.other_forms() if o.in_own_tape()]
                if deck.mode == "record"
                else []
            )
            regrouped = [other for other in others if other.query.request.version >= 3]
            elsewhere = lookup.in_own_tape() if deck.mode == "record" else lookup.found
            elsewhere = elsewhere or (regrouped[0].lent() if regrouped else None)
            draft = Draft(editor, lookup.query, elsewhere, mend=deck.mode == "record")
            draft.settles_tie |= bool(lookup.tied)
            if slot < len(draft.entries) and self._came_second(slot):
                return self._give_way(draft, slot)
            is_failure = not (saves_errors or is_success(answer, is_known))
            if is_failure and self._has_success([draft.base, *(o.found for o in others)], slot):
                logger.warning("%s keeps its answer: the new one is an error.", path)
                return None
            draft.save(
                new,
                min(lookup.order.place_for(self), len(draft.entries)),
                slot,
                deck.earlier_turns(),
            )
            deck.run.mark("recorded", path, slot)
            for (
                other
            ) in regrouped:  # Left there, it would answer whenever the readings fall its way.
                if not deck.run.is_marked("recorded", other.path, 0):
                    editor.remove(other.path)
        lookup.order.recorded(self)
        deck.remember(lookup.query)
        deck.run.journal.note_answer("recorded", path, min(slot, len(draft.entries) - 1))
        note_last_error(path, None)
        return None

    def _came_second(self, slot: int) -> bool:
        """Whether the answer that is there now must stay. Only `record` replaces an older run's."""
        lookup = self._lookup
        if lookup.deck.run.is_marked("recorded", lookup.path, slot):
            return not lookup.sent.is_poll
        return lookup.deck.mode != "record"

    def _give_way(self, draft: Draft, slot: int) -> Answer:
        lookup = self._lookup
        first = lookup.redactor.restored(draft.decode(slot))
        if first.framing.is_stream:
            logger.warning(
                "%s was recorded by another run at the same moment, and keeps that answer. This "
                "run has read its own, so its later turns may miss in replay.",
                lookup.path,
            )
        lookup.order.recorded(self, by_us=False)
        lookup.deck.run.journal.note_answer("recorded", lookup.path, slot)
        self._logged.answer = first
        return first

    def _has_success(self, cassettes: list[Found | None], slot: int) -> bool:
        """Also in an older file, which the new one would hide."""
        stored = [(each.answers[slot : slot + 1], each.cassette.path) for each in cassettes if each]
        with suppress(CassetteError):
            if old := self._lookup.version1_match():
                stored.append((old.cassette.responses, old.cassette.path))
            said = (answers.decode(entry, path) for entries, path in stored for entry in entries)
            return any(is_success(answer, self._logged.api is not None) for answer in said)
        return False

    def _explain_temporary(self, error: str) -> None:
        note_last_error(self._lookup.path, error)
        logger.warning(
            "%s was not saved: the call ended in a temporary error (%s). If a test expects that, "
            "record it with record_errors=True.",
            self._lookup.path,
            error,
        )

    def _as_stored(self, answer: Answer) -> NewAnswer:
        lookup, deck = self._lookup, self._lookup.deck
        times = {"latency_ms": self._milliseconds(), "first_chunk_ms": self._first_chunk_ms}
        redacted, now = lookup.redactor.answer(answer), datetime.now(timezone.utc)
        function, kept = deck.origin.function_name, deck.settings.keep_headers
        return NewAnswer.of(lookup.sent, redacted, function, kept, now, **times)

    def _milliseconds(self) -> int:
        return round((time.perf_counter() - self._started) * 1000)
