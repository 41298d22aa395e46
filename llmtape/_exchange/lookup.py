"""Finding the recorded answer to one request."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain, product
from pathlib import Path
from typing import Any, NamedTuple

from llmtape._cassette import age, answers, upgrade
from llmtape._cassette.folder.tape_files import MatchingCassette, MatchKey, TapeFiles
from llmtape._config import process
from llmtape._config.endpoints import OTHER
from llmtape._errors import CassetteError
from llmtape._http.kinds import SERVICE
from llmtape._http.messages import Answer, SentRequest
from llmtape._request import echo
from llmtape._request.normalize import normalize, port_and_credentials, rules_without_secrets
from llmtape._request.redact import ANY_WORD, REDACTED, has_gap
from llmtape._request.rules import Rules
from llmtape._tape.session_cassettes import SessionCassettes
from llmtape._util import log


class Hit(NamedTuple):
    answer: Answer
    entry: dict[str, Any]  # as the cassette has it
    path: Path
    position: int  # among the cassette's answers
    is_borrowed: bool = False  # from another request's cassette


class Lookup:
    def __init__(self, cassettes: SessionCassettes, sent: SentRequest) -> None:
        self.cassettes, self.sent = cassettes, sent
        settings, rules = cassettes.settings, cassettes.rules_for(sent)
        redactor = cassettes.secrets.redactor(settings.redact, sent)
        request, self.redactor = normalize(sent, redactor, settings.match)
        cassettes.secrets.add(self.redactor.lasting, self.redactor.dummies)
        rules = rules_without_secrets(rules, self.redactor) if rules.mask else rules
        self.key = MatchKey(request, rules, self.redactor, sent)
        self.cursor = cassettes.cursor(self.key.fingerprint)
        self.used_up: MatchingCassette | None = None  # it matches, but has no answer left
        self.tied: list[MatchingCassette] = []  # several that match equally well
        # The cassette and the place of a saved failure, if that is why nothing was replayed.
        self.saved_failure: tuple[Path, int] | None = None
        self._may_retry = cassettes.mode != "replay" and not settings.record_errors
        if sent.kind.is_plain_http and cassettes.mode != "replay":
            sent.hidden, self._may_retry = (port_and_credentials(sent, settings.ignore),), False

    @property
    def path(self) -> Path:
        """Where a new recording goes."""
        return self.cassettes.files.path(self.key.fingerprint)

    def replay(self, recheck: bool = False) -> Hit | None:
        """Take the next answer. `recheck` also sees files that changed a moment ago."""
        self.used_up, self.tied, self.saved_failure = None, [], None
        if self._is_repeated_poll():
            if self.cassettes.mode == "refresh":  # The statuses after a new one are old too.
                self.cursor.outdated = self._find(self.key, recheck)
            return None
        if self.is_on_other_objects():
            return None
        if self.cassettes.mode == "record":
            hit = self._replay_from_this_run()
            if hit or not self.cassettes.always_reads_also or self.in_own_tape():
                return hit
        for key, values in chain(self._forms(), self._with_real_secrets()):
            found = self._find(key, recheck)
            if found and self.cassettes.mode != "replay" and self._is_outdated(found):
                if self._was_asked_in_this_run(found):  # perhaps since we read it
                    self.cursor.unplayed = self.saved_failure = None
                    found = self._find(key, recheck)
                else:
                    self.go_on_from(found)
                    self.cursor.outdated = found._replace(current_values=values)
                    return None
            if found and (hit := self.play_next(found, values)):
                return hit
            self.used_up = self.used_up or (found and found._replace(current_values=values))
            if self.tied or self.cursor.outdated:
                return None
        first = self.used_up and self.used_up.cassette
        others = TapeFiles.of(first.path).once_distinct(self.key, first) if first else ()
        return next(filter(None, (self.play_next(each, self.key.values) for each in others)), None)

    def replay_failure(self) -> Hit | None:
        """The saved failure, if asking again has put no answer in its place."""
        if not (self.saved_failure and self.cursor.used == self.saved_failure[1]):
            return None
        self._may_retry = False
        return self.replay()

    def used_of(self, found: MatchingCassette) -> int:
        return self.cassettes.cursor(found.counted_as).used

    def go_on_from(self, found: MatchingCassette) -> None:
        """Let a new answer follow those that the cassette has given."""
        if found.counted_as == self.key.exact != self.key.fingerprint:  # It serves under no rule.
            self.key = MatchKey(self.key.request, Rules(), self.redactor, self.sent)
            self.cursor = self.cassettes.cursor(self.key.fingerprint)
        self.cursor.used = max(self.cursor.used, self.used_of(found))

    def in_own_tape(self) -> list[MatchingCassette]:
        """For `record`, which reads no other tape and may replace a file that it can't read."""
        found = []
        for (key, values), files in product(self._forms(), self.cassettes.own_tapes):
            with suppress(CassetteError):
                if len(matches := files.find(key)) == 1 and self._serves(matches[0], key):
                    found.append(matches[0]._replace(current_values=values))
        return found

    def _forms(self) -> Iterator[tuple[MatchKey, dict[str, str]]]:
        """The request, and then the other forms in which it may have been stored."""
        yield self.key, self.key.values
        for files in self.cassettes.tapes:
            yield from files.with_other_readings(self.key)
        if self.sent.kind.is_plain_http:
            yield from self._as_model_call()
        free_text = self.cassettes.settings.review_wording
        if free_text and self.sent.is_tool and process.state.trial_dir:  # `review --live`
            from llmtape._compare.pairing import reworded

            for old in reworded(self.key, self.cassettes.tapes, free_text):
                yield old, old.values | self.key.values

    def _as_model_call(self) -> Iterator[tuple[MatchKey, dict[str, str]]]:
        """A service call as it was stored while `endpoints` listed it."""
        cassettes, sent = self.cassettes, replace(self.sent, provider=OTHER)
        redactor = cassettes.secrets.redactor(cassettes.settings.redact, self.sent)
        request, redactor = normalize(sent, redactor, cassettes.settings.match)
        rules = rules_without_secrets(cassettes.rules, redactor)
        if (matched := rules.apply_to_stored(request)) and matched[0] != self.key.fingerprint:
            key = MatchKey(request, rules, redactor, sent)
            found = [each.cassette for files in cassettes.tapes for each in files.find(key)]
            # A service's cassette that fits this form is for a request with other headers.
            if found and all(cassette.provider != SERVICE for cassette in found):
                yield key, key.values

    def _with_real_secrets(self) -> Iterator[tuple[MatchKey, dict[str, str]]]:
        """The request as it was stored with a secret, where it now has a key such as `test`.

        Not while recording: there the word may be just what a test wants to ask about.
        """
        redactor = self.redactor
        if self.used_up or self.cassettes.mode != "replay" or not redactor.dummies:
            return
        for files in self.cassettes.tapes:
            for key in files.with_gaps_for_dummies(self.key):
                # Markers count gaps, and this request has fewer. So nothing is put back.
                self.redactor = redactor.with_rules_only().with_values(redactor.known)
                yield key, self.key.values

    def _find(self, key: MatchKey, recheck: bool) -> MatchingCassette | None:
        """The first cassette with an answer left, or else the first that matches."""
        if self.cassettes.mode != "refresh" and (
            unplayed := self.cassettes.cursor(key.fingerprint).unplayed
        ):
            return unplayed
        first = None
        for files in self.cassettes.tapes:
            matches = files.find(key, recheck=recheck)
            if len(matches) > 1:
                self.tied = matches
                break
            if matches and self._serves(matches[0], key):
                if self.used_of(matches[0]) < len(matches[0].answers):
                    return matches[0]
                first = first or matches[0]
        return first

    def _serves(self, found: MatchingCassette, key: MatchKey) -> bool:
        """A cassette that only its exact request may have is not for other clock readings."""
        return key is self.key or found.counted_as == key.fingerprint

    def _is_outdated(self, found: MatchingCassette) -> bool:
        path, at = found.cassette.path, self.used_of(found)
        if at >= len(found.answers):
            return False
        entry, limit = found.answers[at], self.cassettes.settings.max_age_days
        is_old = self.cassettes.mode == "refresh" and (
            answers.is_carried_over(entry) or age.is_stale(path, entry, limit)
        )
        is_failure = self._may_retry and entry.get("metadata", {}).get("ask_again") is True
        if not (is_old or is_failure) or answers.is_edited(entry, path):
            return False
        self.saved_failure = None if is_old else (path, at)
        return True

    def _was_asked_in_this_run(self, found: MatchingCassette) -> bool:
        run, place = self.cassettes.run, (found.cassette.path, self.used_of(found))
        return run.is_marked("recorded", *place) or run.is_marked("asked again", *place)

    def _is_repeated_poll(self) -> bool:
        """Replayed while recording, a status that the run has saved itself would never change."""
        if not self.sent.is_poll or self.cassettes.mode == "replay":
            return False
        used, run = self.cursor.used, self.cassettes.run
        return any(run.is_marked("recorded", self.path, at) for at in (used, used - 1))

    def is_on_other_objects(self) -> bool:
        """Than those on which this run has recorded the call. It is made, to see if they matter."""
        if not self.sent.hidden or self.cassettes.mode == "replay":
            return False
        run, answer = self.cassettes.run, (self.path, self.cursor.used)
        return run.is_marked("recorded", *answer) and (
            # A sign-in is sent again too, since the app needs the credential for its live calls.
            run.is_marked("gave a credential", *answer)
            or not run.has_seen(*answer, self.sent.hidden)
        )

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
        return self.play_next(matches[0], self.key.values)

    def play_next(self, found: MatchingCassette, values: dict[str, str]) -> Hit | None:
        cursor, path = self.cassettes.cursor(found.counted_as), found.cassette.path
        at = min(cursor.used, len(found.answers) - 1)
        may_repeat = self.cassettes.settings.repeat or self.sent.may_repeat
        if at < 0 or (
            at < cursor.used and not (may_repeat or upgrade.repeats(found.cassette.request))
        ):
            return None
        answer = answers.decode(found.answers[at], path)
        if recorded := found.recorded_values:
            warn = partial(_warn_of_short_value, path)
            answer = echo.swap(answer, recorded, values, warn, self.sent.provider)
        if REDACTED.encode() in answer.content:  # The recording run knew that value from here on.
            self.cassettes.secrets.add((), [ANY_WORD])
        cursor.played(found, at)
        self.cassettes.remember(self.key)
        answer = self.redactor.restored(answer)
        may_go_live = self.sent.kind.is_plain_http and self.cassettes.mode != "replay"
        if may_go_live and has_gap(answer.headers, answer.content):
            self.cassettes.run.mark("replayed a gap")
        return Hit(answer, found.answers[at], path, at)


def _warn_of_short_value(path: Path, value: str) -> None:
    log.warn_once(
        ("short", path, value),
        "%s: the answer has %r, which was a masked value. It is too short to tell from chance, so "
        "it stays as recorded where the mask itself does not match.",
        path,
        value,
    )
