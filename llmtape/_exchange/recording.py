"""One live call, from the decision to record it until its answer is saved or dropped."""

import os
import re
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import datetime, timezone
from pathlib import Path

from llmtape._cassette import answers, disk
from llmtape._cassette.folder.editing import CassetteUpdate, NewAnswer, editing
from llmtape._cassette.folder.tape_files import MatchingCassette
from llmtape._cassette.format_error import MAX_BYTES, TOO_LARGE
from llmtape._errors import CassetteError, ConfigError
from llmtape._exchange import abandoned, budget, mixups
from llmtape._exchange.lookup import Lookup
from llmtape._http.framing import SSE
from llmtape._http.messages import Answer, SentRequest
from llmtape._providers.apis import is_free
from llmtape._providers.completeness import Completeness
from llmtape._providers.errors import error_in, is_download
from llmtape._providers.lenient_json import dig, loads
from llmtape._providers.parsed_call import ParsedCall
from llmtape._request import credentials
from llmtape._request.redact import has_gap
from llmtape._run.journal import note_last_error
from llmtape._tape.session import Session
from llmtape._util.log import logger, warn_once

_ONE_GENERATION = re.compile(r"/(?:responses|interactions)/[^/]+$")  # fetched again, as a stream
_OF_A_TOOL = "a timeout, a failed connection or a status such as 429"


class LiveCall:
    """One that goes out and is only logged, as a service's under `run_tools`."""

    def __init__(self, session: Session, sent: SentRequest, logged: ParsedCall) -> None:
        self.session, self.timeout = session, sent.patience
        self._sent, self._logged = sent, logged

    def may_never_end(self, head: Answer) -> bool:
        """A feed of events, such as an agent session's, stays open after each turn."""
        sent = self._sent
        is_feed = sent.method == "GET" or "/sessions" in sent.path
        has_end = _ONE_GENERATION.search(sent.path) or is_download(sent.method, sent.path, head)
        return head.framing is SSE and is_feed and not (has_end or self._logged.api)

    def signed(self, headers: Mapping[str, str]) -> None:
        pass

    def chunk_arrived(self) -> None:
        pass

    def check_size(self, size: int) -> None:
        pass

    def save(self, answer: Answer, inside: Iterable[Path] = ()) -> Answer | None:
        self._logged.answer = answer
        return None

    def drop(self, arrived: Answer, reason: str | None = None) -> None:
        self._logged.answer = self._logged.answer or arrived


def check_storable(session: Session, lookup: Lookup, *stored: object) -> None:
    if why := lookup.cassettes.why_not_stored(lookup.sent, *stored):
        session.stop_live_calls(error := ConfigError(f"A call was not recorded. {why}"))
        raise error


class Recording(LiveCall):
    def __init__(
        self, session: Session, lookup: Lookup, logged: ParsedCall, retried: int = 0
    ) -> None:
        super().__init__(session, lookup.sent, logged)
        self._lookup = lookup
        self._redactor = lookup.redactor.answering(lookup.key.request.body)
        self.started = time.perf_counter()
        self._first_chunk_ms: int | None = None
        self._has_ended, self._is_abandoned = False, abandoned.has_given_up()
        self._inside: list[Path] = []
        self.number = lookup.cursor.start(retried)

    def signed(self, headers: Mapping[str, str]) -> None:
        """For a client that signs only a live request. AWS's errors may quote its credentials."""
        url, sent = self._lookup.sent.url, credentials.headers_with_any(headers)
        self._redactor = self._redactor.with_secrets(credentials.sent_in(url, sent))
        self._lookup.cassettes.secrets.meet(url, headers)

    def chunk_arrived(self) -> None:
        if self._first_chunk_ms is None:
            self._first_chunk_ms = self._milliseconds()

    def check_size(self, size: int) -> None:
        """Of the body so far, or as its head announces it."""
        if size > MAX_BYTES:
            option = "services" if self._sent.kind.is_plain_http else "endpoints"
            raise CassetteError(
                f"Can't record {self._lookup.path}: the answer {TOO_LARGE}. To let the call out, "
                f"give it an entry with `!` in `{option}`."
            )

    def as_replayed(self, answer: Answer) -> Answer:
        return self._redactor.restored(self._redacted(answer))

    def save(self, answer: Answer, inside: Iterable[Path] = ()) -> Answer | None:
        """End with what has arrived. Returns another recorder's answer, if that one came first."""
        lookup, self._inside = self._lookup, list(inside)
        answer.is_file = is_download(lookup.sent.method, lookup.sent.path, answer)
        self._logged.answer, self._has_ended = answer, True
        with disk.holding_lock(), lookup.cassettes.lock:
            slot = lookup.cursor.used
            try:
                lookup.cassettes.secrets.add(self._redactor.secrets_of(answer))
                with mixups.stopping(self.session):
                    return self._save(answer, slot)
            finally:
                self._end(slot)

    def drop(self, arrived: Answer, reason: str | None = None) -> None:
        """End with nothing saved, unless it has ended already."""
        if not self._has_ended:
            self._logged.answer, self._has_ended = arrived, True
            if reason:
                logger.warning("%s was not saved: %s.", self._lookup.path, reason)
            with self._lookup.cassettes.lock:
                self._end(self._lookup.cursor.used)

    def _end(self, slot: int) -> None:
        lookup = self._lookup
        if lookup.saved_failure:
            lookup.cassettes.run.mark("asked again", *lookup.saved_failure)
        lookup.cursor.end(self.number)
        budget.note(lookup, self._logged)
        if lookup.cursor.used == slot and not lookup.saved_failure:
            lookup.cassettes.note_unanswered(lookup.path, slot, live=True)

    def _save(self, answer: Answer, slot: int) -> Answer | None:
        lookup, cassettes, path = self._lookup, self._lookup.cassettes, self._lookup.path
        # With record_errors, a failure is what the user came for.
        saves_errors = cassettes.settings.record_errors
        ours = Completeness.WHOLE if saves_errors else self._logged.completeness_of(answer)
        if ours is Completeness.NO_ANSWER:
            if lookup.sent.is_tool and lookup.is_on_other_objects():
                raise mixups.differing_result(lookup)
            self._explain_unsaved(answer)
            return None
        if ours is Completeness.FAILURE and self._is_failing_as_before(answer):
            return None
        new, outdated, key = self._as_stored(answer), lookup.cursor.outdated, lookup.key
        check_storable(self.session, lookup, new.answer, answer)
        # A tool, a service, a lookup or a deletion may fail only in the state of that moment.
        sent = lookup.sent
        may_be_state = sent.kind.is_apps_own or is_free(sent.method, sent.path)
        if ours is Completeness.FAILURE and not may_be_state:
            new.metadata["ask_again"] = True
        is_late = self._is_abandoned()
        replaces = cassettes.mode == "record" or outdated is not None
        with editing(cassettes.files) as editor:
            if cassettes.run.is_marked("mixed up", path):  # while this call was under way
                return None
            mixups.check_port_and_secrets(lookup)
            # `record` takes over a cassette that other rules or other clock readings have named.
            own = lookup.in_own_tape() if replaces else []
            draft = CassetteUpdate(
                editor, key, [*own, lookup.used_up or outdated][0], mend=replaces
            )
            draft.settles_tie |= bool(lookup.tied)
            draft.settles_tie |= bool(outdated and outdated.cassette.request.get("settles_tie"))
            if slot < len(draft.entries) and cassettes.run.is_marked("recorded", path, slot):
                if not self._replaces_this_runs(draft, slot, answer, ours):
                    return self._give_way(draft, slot)
            elif slot < len(draft.entries) and not replaces:
                return self._give_way(draft, slot)
            elif self._has_better(ours, [draft.base, outdated, *own], slot):
                logger.warning(
                    "%s keeps its answer: the new one is an error, or is not complete. To record "
                    "that, give the tape record_errors=True.",
                    path,
                )
                return None
            if slot < len(draft.entries) and not cassettes.run.is_marked("recorded", path, slot):
                with suppress(CassetteError):  # `record` may replace one that is damaged.
                    mixups.keep_replaced(lookup, slot, draft)
            place = min(lookup.cursor.place_for(self.number, is_late), len(draft.entries))
            draft.save(new, place, slot, cassettes.earlier_turns())
            cassettes.run.mark("recorded", path, slot)
            cassettes.run.note_objects(path, slot, sent.hidden)
            if sent.kind.is_plain_http and has_gap(new.answer.headers, new.answer.content):
                cassettes.run.mark("gave a credential", path, slot)
            if lookup.sent.is_poll:
                cassettes.polls.setdefault(path, False)
                mixups.check_polls(cassettes)
            # Left there, they would answer whenever the readings fall their way.
            for other in {each.counted_as for each in own} - {key.fingerprint, key.exact}:
                if not cassettes.run.is_marked("recorded", cassettes.files.path(other), 0):
                    editor.remove(cassettes.files.path(other))
        self._warn_if_unusual(answer, ours)
        lookup.cursor.recorded(self.number, is_late=is_late)
        cassettes.remember(lookup.key)
        cassettes.run.journal.note_answer("recorded", path, min(slot, len(draft.entries) - 1))
        note_last_error(path, None)
        return None

    def _replaces_this_runs(
        self, draft: CassetteUpdate, slot: int, answer: Answer, ours: Completeness
    ) -> bool:
        # A poll moves on, even to a failed job, but not to a 404 for what the run deleted.
        lookup, hidden = self._lookup, self._sent.hidden
        is_other = bool(hidden) and not lookup.cassettes.run.has_seen(lookup.path, slot, hidden)
        if not (is_other or (self._sent.is_poll and ours >= Completeness.DOUBTFUL)):
            return False
        return mixups.settle_repeat(lookup, draft.decode(slot), self._redacted(answer), is_other)

    def _give_way(self, draft: CassetteUpdate, slot: int) -> Answer | None:
        lookup = self._lookup
        first: Answer | None = lookup.redactor.restored(draft.decode(slot))
        if first and self._sent.kind.is_plain_http and has_gap(first.headers, first.content):
            first = None  # The app needs the real credential.
        elif first and first.framing.is_stream:
            logger.warning(
                "%s was recorded by another run at the same moment, and keeps that answer. This "
                "run has read its own, so its later turns may miss in replay.",
                lookup.path,
            )
        else:
            self._logged.answer = first
        lookup.cursor.recorded(self.number, by_us=False)
        lookup.cassettes.run.journal.note_answer("recorded", lookup.path, slot)
        return first

    def _has_better(
        self, ours: Completeness, cassettes: list[MatchingCassette | None], slot: int
    ) -> bool:
        """Also in an older file, which the new one would hide."""
        if ours is Completeness.WHOLE:
            return False
        stored = [(each.answers[slot : slot + 1], each.cassette.path) for each in cassettes if each]
        with suppress(CassetteError):
            said = (answers.decode(entry, path) for entries, path in stored for entry in entries)
            if self._sent.kind.is_plain_http:
                said = (answer for answer in said if answer.status < 300)
            return any(self._logged.completeness_of(answer) > ours for answer in said)
        return False

    def _is_failing_as_before(self, answer: Answer) -> bool:
        """Then the file stays as it is, or each run would give it a new date and request id."""
        failure, outdated = self._lookup.saved_failure, self._lookup.cursor.outdated
        if not (failure and outdated and answer.status >= 400):
            return False
        with suppress(CassetteError):
            old = answers.decode(outdated.answers[failure[1]], failure[0])
            return _gist(old) == _gist(self._redactor.answer(answer))
        return False

    def _explain_unsaved(self, answer: Answer) -> None:
        path = self._lookup.path
        if not (error := error_in(answer, self._logged.api)):
            logger.warning(
                "%s was not saved: the answer is empty, is a web page, or stops early. If this "
                "server's good answers look like that, record them with record_errors=True.",
                path,
            )
            return
        status = f", status {answer.status}" if answer.status >= 400 else ""
        cause = _OF_A_TOOL if self._lookup.sent.is_tool else error.kind + status
        if self._lookup.saved_failure:
            logger.warning("%s keeps its failure: asking again ended in %s.", path, cause)
            return
        note_last_error(path, cause)
        logger.warning(
            "%s was not saved: the call ended in a temporary error (%s). If a test expects that, "
            "record it with record_errors=True.",
            path,
            cause,
        )

    def _warn_if_unusual(self, answer: Answer, ours: Completeness) -> None:
        api, path = self._logged.api, self._lookup.path
        if ours is Completeness.WHOLE or not api or answer.status >= 300 or error_in(answer, api):
            return
        message = (
            "%s was saved, but its stream lacks the usual end. If it was cut, record it again."
            if ours is Completeness.DOUBTFUL
            else "%s was saved as a failure, as it does not look like this API's answers, so "
            "record-missing will ask again. If it is a good answer, use record_errors=True."
        )
        warn_once(("unusual", path), message, path)

    def _as_stored(self, answer: Answer) -> NewAnswer:
        lookup, cassettes = self._lookup, self._lookup.cassettes
        times = {"latency_ms": self._milliseconds(), "first_chunk_ms": self._first_chunk_ms}
        redacted, now = self._redacted(answer), datetime.now(timezone.utc)
        function, kept = cassettes.owner.function_name, cassettes.settings.keep_headers
        new = NewAnswer.of(lookup.sent, redacted, function, kept, now, **times)
        if self._inside:
            paths = (Path(os.path.relpath(path, lookup.path.parent)) for path in self._inside)
            new.metadata["inside"] = sorted(path.as_posix() for path in paths)
        return new._replace(program=cassettes.program)

    def _redacted(self, answer: Answer) -> Answer:
        """The tape may have met more secrets since the call began, as inside a tool."""
        return self._redactor.with_values(self._lookup.cassettes.secrets.known).answer(answer)

    def _milliseconds(self) -> int:
        return round((time.perf_counter() - self.started) * 1000)


def _gist(failure: Answer) -> object:
    body = loads(failure.content)
    return failure.status, dig(body, "error") or dig(body, "message") or body or failure.content
