"""Finding the recorded answer to one request.

Today's form of the request is tried first. Each other form is a lookup of its own, so a file that
was written by older rules goes on matching by them, with its own order of answers.
"""

from collections.abc import Iterator
from copy import copy
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple

from llmtape._cassette import age, answers
from llmtape._cassette.continued import exact_fingerprint
from llmtape._cassette.folder import version1
from llmtape._cassette.folder.tape_files import MatchingCassette, MatchKey, TapeFiles
from llmtape._errors import CassetteError
from llmtape._http.messages import Answer, SentRequest
from llmtape._request import echo
from llmtape._request.masks import BUILT_IN
from llmtape._request.normalize import normalize
from llmtape._request.redact import Redactor, redactor_for
from llmtape._request.request import VERSION, StoredRequest
from llmtape._request.rules import Rules
from llmtape._routing.router import ALWAYS_TAPED_ON_HTTPX
from llmtape._tape.session_cassettes import SessionCassettes
from llmtape._util import log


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
    def __init__(self, cassettes: SessionCassettes, sent: SentRequest, rules: Rules) -> None:
        self.cassettes, self.sent, self._rules = cassettes, sent, rules
        settings = cassettes.settings
        redactor = redactor_for((*settings.redact, *cassettes.secrets), sent.url, sent.headers)
        request, self.redactor = normalize(sent, redactor, settings.match)
        rules = _without_secrets(rules, self.redactor) if rules.mask else rules
        # Older files hold no tools, and don't say what `match` asks about.
        oldest = 3 if settings.match or sent.is_tool else 2
        self._look_for(self._first_query(request, rules, oldest))

    def _first_query(self, request: StoredRequest, rules: Rules, oldest: int) -> MatchKey:
        """A `normalize` that was written for llmtape 0.2 knows only the three SDKs' bodies."""
        if not rules.normalize:
            return MatchKey(request, rules, oldest)
        self._rules = self._rules.forgiving()
        try:
            key = MatchKey(request, rules, oldest)
        except Exception as error:
            if self.sent.provider in ALWAYS_TAPED_ON_HTTPX:
                raise
            key, name = MatchKey(request, rules.forgiving(), oldest), rules.describe()["normalize"]
            log.warn_once(
                ("normalize", name, request.url),
                "normalize=%s failed on the body of %s (%s), so it is skipped for that request.",
                name,
                request.url,
                self.redactor.text(f"{type(error).__name__}: {error}"),
            )
        key.rules = rules.forgiving()  # They are also applied to the tape's other cassettes.
        return key

    def _look_for(self, key: MatchKey) -> None:
        self.key, self.cursor = key, self.cassettes.cursor(key)
        self.values = key.values  # this run's masked values
        self._lent_values: dict[str, str] = {}
        self.found: MatchingCassette | None = (
            None  # the cassette that matches, even if it is used up
        )
        self.tied: list[MatchingCassette] = []  # several that match equally well
        self._used_up: Lookup | None = None  # another form that has a cassette with no answer left

    @property
    def path(self) -> Path:
        """Where a new recording goes."""
        return self.cassettes.files.path(self.key.fingerprint)

    def is_repeated_poll(self) -> bool:
        """Replayed while recording, a status that the run has saved itself would never change."""
        if not self.sent.is_poll or self.cassettes.mode == "replay":
            return False
        used = self.cursor.used
        return any(
            self.cassettes.run.is_marked("recorded", self.path, at) for at in (used, used - 1)
        )

    def replay(self, recheck: bool = False) -> Hit | None:
        """Take the next answer. `recheck` also sees files that changed a moment ago."""
        if self.is_repeated_poll():
            if (
                self.cassettes.mode == "refresh"
            ):  # The statuses after a new one are out of date too.
                self.cursor.outdated = self._find(recheck)
            return None
        if self.cassettes.mode == "record":
            return self._replay_from_this_run()
        if (hit := self._replay_own_form(recheck)) or self.tied or self.cursor.outdated:
            return hit
        for other in self.other_forms():
            if hit := other._replay_own_form(recheck):
                return hit
            if outdated := other.cursor.outdated:
                self._replace_in_own_form(other, outdated)
                return None
            self.tied = self.tied or other.tied
            if other.found and not self._used_up:
                self._used_up = other
        return None if self.found or self.tied or self._used_up else self._replay_version1()

    def other_forms(self) -> Iterator["Lookup"]:
        """The request as other cassettes have it: older ones, or with other clock readings."""
        for files in self.cassettes.tapes:
            for stored, current_values, stored_values in files.with_other_readings(self.key):
                other = self._in_form(stored)
                other.values, other._lent_values = current_values, stored_values
                yield other
        is_todays = self.found is not None and self.found.cassette.version == VERSION
        if (
            2 in self.key.versions
            and not is_todays
            and any(map(TapeFiles.has_version2, self.cassettes.tapes))
        ):
            yield self._in_form(self.as_version2()[0])

    def as_version2(self) -> tuple[MatchKey, Redactor]:
        redactor = redactor_for(self.cassettes.settings.redact, self.sent.url, self.sent.headers, 2)
        return MatchKey(normalize(self.sent, redactor)[0], self._rules), redactor

    def used_up(self) -> "Lookup | None":
        """This or another form, if it has a cassette whose answers are all used."""
        return self if self.found else self._used_up

    def for_recording(self) -> "Lookup":
        """The form in which a missing answer is saved after those that have been used."""
        other = None if self.cursor.outdated else self._used_up
        if not (other and other.found) or (self.found and other.cursor is not self.cursor):
            return self
        # A version 2 file may serve several of today's requests in turn, so it takes the answer.
        stored, key = other.found.cassette, other.key
        is_as_stored = (
            exact_fingerprint(stored.request) == key.exact and key.rules == self.key.rules
        )
        if stored.version == 2 and stored.path == other.path and is_as_stored:
            return other
        self.cursor.take_over(other.cursor)
        self.found = other.lent()
        return self

    def lent(self) -> MatchingCassette | None:
        """What was found, with its masked values under the placeholders of the first form."""
        return self.found and self.found._replace(values=self._lent_values or self.found.values)

    def in_own_tape(self) -> MatchingCassette | None:
        """For `record`, which reads no other tape and may replace a file that it can't read."""
        try:
            matches = self.cassettes.files.find(self.key)
        except CassetteError:
            return None
        self.found = matches[0] if len(matches) == 1 else None
        return self.found

    def version1_match(self) -> version1.Match | None:
        if self.cassettes.settings.match or self.cassettes.version1_shelf.is_empty():
            return None
        key, redactor = self.as_version2()
        return version1.find(self.cassettes.version1_shelf, key, self.sent.provider, redactor)

    def _in_form(self, key: MatchKey) -> "Lookup":
        other = copy(self)
        other._look_for(key)
        return other

    def _replay_own_form(self, recheck: bool) -> Hit | None:
        found, used = self.cursor.unplayed or self._find(recheck), self.cursor.used
        if found and (old := self._too_old(found)):
            if not all(
                self.cassettes.run.is_marked("recorded", found.cassette.path, at) for at in old
            ):
                self.cursor.outdated, self.cursor.unplayed = found, None
                return None
            found = self._find(recheck)  # The run has replaced them, perhaps since we read them.
        may_repeat = self.cassettes.settings.repeat or self.sent.may_repeat
        if found and (used < len(found.answers) or (may_repeat and found.answers)):
            return self._play(found, min(used, len(found.answers) - 1))
        return None

    def _too_old(self, found: MatchingCassette) -> list[int]:
        """The places of the answers that keep `refresh` from giving the next one.

        An older file counts as a whole. It may serve several of today's requests in turn, so a new
        file for one of them would shift the others' answers.
        """
        if self.cassettes.mode != "refresh" or self.cursor.used >= len(found.answers):
            return []
        is_todays = found.cassette.version == VERSION
        places = [self.cursor.used] if is_todays else range(len(found.answers))
        return [at for at in places if self._needs_refresh(found.answers[at])]

    def _needs_refresh(self, entry: dict[str, Any]) -> bool:
        limit = self.cassettes.settings.max_age_days
        return answers.is_carried_over(entry) or age.is_stale(entry, limit)

    def _replace_in_own_form(self, other: "Lookup", outdated: MatchingCassette) -> None:
        self.cursor.outdated = outdated._replace(values=other._lent_values or outdated.values)
        if outdated.cassette.version == VERSION:
            self.cursor.take_over(other.cursor)

    def _find(self, recheck: bool) -> MatchingCassette | None:
        """The first cassette with an answer left, or else the first that matches."""
        self.found, self.tied = None, []
        for files in self.cassettes.tapes:
            matches = files.find(self.key, recheck=recheck)
            if len(matches) > 1:
                self.tied = matches
                break
            if matches and matches[0].contested:
                raise Contested
            if matches and self.cursor.used < len(matches[0].answers):
                return matches[0]
            self.found = self.found or next(iter(matches), None)
        return self.found

    def _replay_from_this_run(self) -> Hit | None:
        if not self.cassettes.run.is_marked("recorded", self.path, self.cursor.used):
            return None
        matches = self.cassettes.files.find(self.key)
        if len(matches) != 1 or self.cursor.used >= len(matches[0].answers):
            return None
        log.warn_once(
            ("replayed while recording", self.cassettes.run.name),
            "%s was recorded earlier in this run, so its answer is replayed. For a fresh "
            "answer to each call, put `with llmtape.tape():` around the loop.",
            self.path,
        )
        return self._play(matches[0], self.cursor.used)

    def _replay_version1(self) -> Hit | None:
        if (match := self.version1_match()) is None:
            return None
        path, entry = match.cassette.path, match.cassette.responses[0]
        if self.cassettes.mode == "refresh" and self._needs_refresh(entry):
            return None
        for field in match.unchecked:
            message = "%s is from llmtape 0.1, which did not store `%s`, so that is not checked."
            log.warn_once(("unchecked", path, field), message, path, field)
        return self._hit(entry, path, 0, match.values, match.current)

    def _play(self, found: MatchingCassette, at: int) -> Hit:
        hit = self._hit(found.answers[at], found.cassette.path, at, found.values, self.values)
        self.cursor.played(found, at)
        self.cassettes.remember(self.key)
        return hit

    def _hit(
        self,
        entry: dict[str, Any],
        path: Path,
        at: int,
        recorded: dict[str, str],
        current: dict[str, str],
    ) -> Hit:
        answer = answers.decode(entry, path)
        if recorded:
            answer = echo.swap(answer, recorded, current, partial(_warn_of_short_value, path))
        return Hit(self.redactor.restored(answer), entry, path, at)


@lru_cache(maxsize=64)
def _without_secrets(rules: Rules, redactor: Redactor) -> Rules:
    """Cassettes and the journal spell out each mask."""
    masks = (mask if mask in BUILT_IN else redactor.mask(mask) for mask in rules.mask)
    return Rules(rules.ignore, filter(None, masks), rules.normalize)


def _warn_of_short_value(path: Path, value: str) -> None:
    log.warn_once(
        ("short", path, value),
        "%s: the answer has %r, which was a masked value. It is too short to tell from chance, so "
        "it stays as recorded where the mask itself does not match.",
        path,
        value,
    )
