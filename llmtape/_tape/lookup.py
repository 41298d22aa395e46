"""Finding the recorded answer to one request."""

from pathlib import Path
from typing import Any, NamedTuple

from llmtape._cassette import answers, version1
from llmtape._cassette.shelf import Found, Query
from llmtape._http.messages import Answer, Outgoing
from llmtape._request import echo
from llmtape._request.normalize import normalize
from llmtape._request.redact import redactor_for
from llmtape._request.rules import Rules
from llmtape._tape import notices
from llmtape._tape.deck import Deck


class Contested(Exception):
    """A new rule makes several cassettes match, one of them exactly.

    Each must go on serving its own request, so the caller looks again with no rules.
    """


class Hit(NamedTuple):
    answer: Answer
    entry: dict[str, Any]  # as the cassette has it
    path: Path
    position: int  # among the cassette's answers


class Lookup:
    def __init__(self, deck: Deck, sent: Outgoing, rules: Rules) -> None:
        self.deck, self.sent = deck, sent
        self.redactor = redactor_for(deck.settings.redact, sent.url, sent.headers)
        request = normalize(sent.method, sent.url, sent.headers, sent.content, self.redactor)
        self.query = Query(request, rules)
        self.order = deck.order(self.query)
        self.found: Found | None = None  # the cassette that matches, even if it is used up
        self.tied: list[Found] = []  # several that match equally well

    @property
    def path(self) -> Path:
        """Where a new recording goes."""
        return self.deck.shelf.path(self.query.fingerprint)

    def replay(self, recheck: bool = False) -> Hit | None:
        """Take the next answer. `recheck` also sees files that changed a moment ago."""
        if self.deck.mode == "record":
            return self._replay_from_this_run()
        found, used = self.order.unplayed or self._find(recheck), self.order.used
        if found is None:
            return None if self.tied else self._replay_version1()
        if used < len(found.answers) or (self.deck.settings.repeat and found.answers):
            return self._play(found, min(used, len(found.answers) - 1))
        return None

    def _find(self, recheck: bool) -> Found | None:
        """The first cassette with an answer left, or else the first that matches."""
        self.found, self.tied = None, []
        for shelf in self.deck.shelves:
            matches = shelf.find(self.query, recheck=recheck)
            if len(matches) > 1:
                self.tied = matches
                break
            if matches and matches[0].contested:
                raise Contested
            if matches and self.order.used < len(matches[0].answers):
                return matches[0]
            self.found = self.found or next(iter(matches), None)
        return self.found

    def _replay_from_this_run(self) -> Hit | None:
        if not self.deck.run.is_marked("recorded", self.path, self.order.used):
            return None
        matches = self.deck.shelf.find(self.query)
        if len(matches) != 1 or self.order.used >= len(matches[0].answers):
            return None
        notices.warn_once(
            ("replayed while recording", self.deck.run.name),
            "%s was recorded earlier in this run, so its answer is replayed. For a fresh "
            "answer to each call, put `with llmtape.tape():` around the loop.",
            self.path,
        )
        return self._play(matches[0], self.order.used)

    def _replay_version1(self) -> Hit | None:
        shelf = self.deck.version1_shelf
        match = version1.find(shelf, self.query, self.sent.provider, self.redactor)
        if match is None:
            return None
        path, entry = match.cassette.path, match.cassette.responses[0]
        for field in match.unchecked:
            message = "%s is from llmtape 0.1, which did not store `%s`, so that is not checked."
            notices.warn_once(("unchecked", path, field), message, path, field)
        answer = echo.swap(answers.decode(entry, path), match.values, match.current)
        return Hit(answer, entry, path, 0)

    def _play(self, found: Found, at: int) -> Hit:
        entry, path = found.answers[at], found.cassette.path
        answer = answers.decode(entry, path)
        if found.values:
            answer = echo.swap(answer, found.values, self.query.values)
        self.order.played(found, at)
        self.deck.remember(self.query)
        return Hit(answer, entry, path, at)
