"""The decision for each request: script, replay, record or miss. Sync and async share it."""

from collections.abc import Awaitable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from llmtape._cassette import answers
from llmtape._cassette.shelf import Found, Query
from llmtape._http.messages import Answer
from llmtape._request import echo
from llmtape._request.normalize import normalize
from llmtape._request.redact import redactor_for
from llmtape._request.rules import Rules
from llmtape._tape import claims, notices
from llmtape._tape.claims import Busy, Claim
from llmtape._tape.deck import NO_RULES, Deck
from llmtape._tape.outgoing import Outgoing, Served
from llmtape._tape.session import Session
from llmtape._wire.call import interaction_of

if TYPE_CHECKING:
    from llmtape._tape.recording import Recording

    Decision = Served | Awaitable[Served] | Recording | Busy


def decide(session: Session, sent: Outgoing, *, may_wait: bool = True) -> "Decision":
    """Raises an LLMTapeError where there is no answer. `Busy` means: ask again shortly."""
    if session.deck is None:
        from llmtape._tape.scripted import from_scripts

        return from_scripts(session, session.scripts, sent)
    try:
        return Lookup(session, session.deck, sent, session.deck.rules).decide(may_wait)
    except _Contested:
        pass
    return Lookup(session, session.deck, sent, NO_RULES).decide(may_wait)


class _Contested(Exception):
    """A new rule makes several cassettes match. Each goes on serving its exact request, with an
    order of answers of its own, as if there were no rule."""


class Lookup:
    """One request on its way through a deck."""

    def __init__(self, session: Session, deck: Deck, sent: Outgoing, rules: Rules) -> None:
        self.session, self.deck, self.sent = session, deck, sent
        self.redactor = redactor_for(deck.settings.redact, sent.url, sent.headers)
        request = normalize(sent.method, sent.url, sent.headers, sent.content, self.redactor)
        self.query = Query(request, rules)
        self.position = deck.position(self.query)
        self.found: Found | None = None  # the cassette that matches, even if it is used up
        self.tied: list[Found] = []

    @property
    def path(self) -> Path:
        return self.deck.shelf.path(self.query.fingerprint)

    def decide(self, may_wait: bool) -> "Decision":
        deck, position = self.deck, self.position
        with position.lock:
            if position.claim and deck.mode != "replay":
                return self._record(position.claim)  # beside an identical call of this tape
            if claims.in_this_process and may_wait:
                claim = claims.in_this_process.get(self.path)
                if claim and claim is not position.claim:
                    return Busy(claim)
            if served := self._replay(recheck=False):
                return served
            # One of several that are tied may have the very name that a new cassette needs.
            if deck.mode != "replay" and all(f.cassette.path != self.path for f in self.tied):
                return self._claim_and_record(may_wait)
            if served := self._replay(recheck=True):
                return served
        from llmtape._tape.miss import Miss
        from llmtape._tape.scripted import from_handwritten

        if scripted := from_handwritten(self.session, deck, self.sent):
            return scripted
        raise Miss(self).error()

    def _claim_and_record(self, may_wait: bool) -> "Decision":
        from llmtape._cassette.filing import check_writable

        self.sent.check_key()
        check_writable(self.deck.shelf.folder)
        claim = claims.try_claim(self.deck.run, self.path)
        if claim is None and may_wait:
            return Busy(claims.in_this_process.get(self.path))
        claim = claim or Claim(self.path, None)
        try:
            # The last holder may have finished since we looked.
            if served := self._replay(recheck=False):
                return served
            self.deck.note_first_recording()
            return self._record(claim)
        finally:
            if not claim.recordings:
                claim.release()

    def _record(self, claim: Claim) -> "Recording":
        from llmtape._tape.recording import Recording

        self.sent.check_key()
        return Recording(self, claim)

    def _replay(self, recheck: bool) -> Served | None:
        deck, position = self.deck, self.position
        if deck.mode == "record":
            return self._replay_from_this_run()
        found = position.found
        if not (found and position.used < len(found.answers)):
            found = self._find(recheck)
        if found is None:
            return None if self.tied else self._replay_version1()
        at = position.used
        if at >= len(found.answers):
            if not (deck.settings.repeat and found.answers):
                return None
            at = len(found.answers) - 1
        return self._play(found, at)

    def _find(self, recheck: bool) -> Found | None:
        """The first cassette with an answer left, or else the first that matches."""
        self.found, self.tied = None, []
        shelves = (
            [self.deck.shelf, *self.deck.also] if self.deck.settings.also else [self.deck.shelf]
        )
        for shelf in shelves:
            matches = shelf.find(self.query, recheck=recheck)
            if len(matches) > 1:
                self.tied = matches
                break
            if matches and matches[0].contested:
                raise _Contested
            if matches and self.position.used < len(matches[0].answers):
                return matches[0]
            self.found = self.found or next(iter(matches), None)
        return self.found

    def _replay_from_this_run(self) -> Served | None:
        if not self.deck.run.is_marked("recorded", self.path, self.position.used):
            return None
        matches = self.deck.shelf.find(self.query)
        if len(matches) != 1 or self.position.used >= len(matches[0].answers):
            return None
        if self.deck.run.first_time("replayed while recording"):
            notices.logger.warning(
                "%s was recorded earlier in this run, so its answer is replayed. For a fresh "
                "answer to each call, put `with llmtape.tape():` around the loop.",
                self.path,
            )
        return self._play(matches[0], self.position.used)

    def _replay_version1(self) -> Served | None:
        from llmtape._cassette import version1

        match = version1.find(
            self.deck.version1_shelf, self.query, self.sent.provider, self.redactor
        )
        if match is None:
            return None
        path = match.cassette.path
        for field in match.unchecked:
            message = "%s is from llmtape 0.1, which did not store `%s`, so that is not checked."
            notices.warn_once(("unchecked", path, field), message, path, field)
        entry = match.cassette.responses[0]
        answer = echo.swap(answers.decode(entry, path), match.values, match.current)
        return self._served(answer, entry, path, 0)

    def _play(self, found: Found, at: int) -> Served:
        entry, path = found.answers[at], found.cassette.path
        answer = answers.decode(entry, path)
        if found.values:
            answer = echo.swap(answer, found.values, self.query.values)
        self.position.used = at + 1
        serves_next = at + 1 < len(found.answers) and "settles_tie" not in found.cassette.request
        self.position.found = found if serves_next else None
        self.deck.remember(self.query)
        return self._served(answer, entry, path, at)

    def _served(self, answer: Answer, entry: dict[str, Any], path: Path, at: int) -> Served:
        call = self.sent.new_call()
        call.source, interaction_of(call).answer = "replayed", answer
        self.session.add_call(call)
        self.deck.run.journal.note_answer("replayed", path, at)
        settings = self.deck.settings
        notices.warn_if_stale(path, entry, settings.max_age_days)
        if not (settings.pace and answer.framing.is_stream):
            return Served(answer)
        first, total = (_seconds(entry, key) / settings.pace for key in _TIMES)
        return Served(answer, first_chunk=first, duration=max(first, total))


_TIMES = ("first_chunk_ms", "latency_ms")


def _seconds(entry: dict[str, Any], key: str) -> float:
    value = entry.get("metadata", {}).get(key)
    return max(0, value) / 1000 if isinstance(value, (int, float)) else 0.0
