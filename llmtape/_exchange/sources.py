"""Where a request's answer comes from.

A tape has a list of sources, which are asked in order. Each gives an answer or nothing, and the
last one reports that there is none.
"""

import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, NoReturn
from urllib.parse import urljoin

from llmtape._cassette import age
from llmtape._cassette.folder.editing import check_depth, check_writable
from llmtape._config.endpoints import address_of
from llmtape._errors import CassetteError, CassetteNotFoundError, LLMTapeError
from llmtape._exchange import mixups
from llmtape._exchange.lookup import Hit, Lookup
from llmtape._exchange.recording import Recording
from llmtape._http.messages import Answer, SentRequest
from llmtape._providers.call import Call, parsed
from llmtape._providers.cost import is_unpriced
from llmtape._routing import missing_keys
from llmtape._run.recording_lock import RecordingLock, held_locks
from llmtape._tape.session import Session

if TYPE_CHECKING:
    from llmtape._script.script import Script


class Busy(NamedTuple):
    """Another tape is recording this request. `lock` is None if that is in another process."""

    lock: RecordingLock | None


# A `Recording` means that the request is to be sent. Only an async reply function is awaited.
Decision = Answer | Awaitable[Answer] | Recording | Busy


class Sources:
    """Those of one request."""

    def __init__(self, session: Session, sent: SentRequest, retried: "Sources | None") -> None:
        self._session, self._sent = session, sent
        self.wait_until = time.monotonic() + sent.patience  # for another tape's recording
        self.cassette: Path | None = None  # the one that answers, or that will be written
        self._live: tuple[Lookup, Call] | None = None
        # A scripted error must reach the app, so the client's retries get it again.
        self.error_for_retries: Answer | None = None
        if retried and retried._sent.content == sent.content:
            self.error_for_retries = retried.error_for_retries

    def decide(self) -> Decision:
        return self.error_for_retries or next(filter(None, (ask() for ask in self._in_order())))

    def _in_order(self) -> Iterator[Callable[[], Decision | None]]:
        scripts = self._session.scripts
        if cassettes := self._session.cassettes:
            lookup = Lookup(cassettes.for_tools if self._sent.is_tool else cassettes, self._sent)
            yield partial(self._replay_or_record, lookup)
            for source in lookup.cassettes.further_sources:
                yield partial(self._from_further, source, lookup)
            if not (handwritten := lookup.cassettes.handwritten_script()):
                yield partial(self._miss, lookup)
                return
            scripts = (handwritten,)
        yield partial(self._from_scripts, scripts)

    def _replay_or_record(self, lookup: Lookup) -> Decision | None:
        may_record = lookup.cassettes.mode != "replay"
        may_wait = time.monotonic() < self.wait_until
        with lookup.cassettes.lock:
            if may_record:
                with mixups.stopping(self._session):
                    mixups.check_request(lookup)
            if may_record and lookup.cursor.is_recording:
                self._check_may_send()
                return self._record(lookup)  # beside an identical call of this tape
            if held_locks and may_wait and (rival := lookup.cursor.rival(lookup.path)):
                return Busy(rival)
            if hit := lookup.replay():
                return self._replayed(lookup, hit)
            # One of several that are tied may have the very name that a new cassette needs.
            if may_record and all(each.cassette.path != lookup.path for each in lookup.tied):
                try:
                    return self._lock_and_record(lookup, may_wait)
                except LLMTapeError:  # It can't be sent.
                    if hit := lookup.replay_failure():
                        return self._replayed(lookup, hit)
                    raise
            hit = lookup.replay(recheck=True)
            return hit and self._replayed(lookup, hit)

    def saved_failure(self) -> Answer | None:
        """After a live call that asked again for a saved failure, and got nothing new."""
        if not self._live:
            return None
        lookup, call = self._live
        with lookup.cassettes.lock:
            hit = lookup.replay_failure()
            return hit and self._replayed(lookup, hit, call)

    def _from_further(
        self, source: Callable[[Lookup], Hit | None], lookup: Lookup
    ) -> Answer | None:
        with lookup.cassettes.lock:
            hit = source(lookup)
            return hit and self._replayed(lookup, hit)

    def _from_scripts(self, scripts: Sequence["Script"]) -> Answer | Awaitable[Answer]:
        from llmtape._script.script import exhausted

        async def later(pending: Awaitable[Answer]) -> Answer:
            return self._scripted(call, await pending)

        call = self._new_call()
        for script in scripts:
            if answer := script.answer(call, self._sent.timeout):
                return self._scripted(call, answer) if isinstance(answer, Answer) else later(answer)
        raise exhausted(call, scripts)

    def _miss(self, lookup: Lookup) -> NoReturn:
        from llmtape._exchange.explain_miss import MissExplainer

        miss = MissExplainer(lookup).miss()
        lookup.cassettes.run.journal.note("miss", miss=miss.to_json())
        error = CassetteNotFoundError(miss.message)
        # Where only the tools are replayed, what follows their miss must not be paid for.
        if lookup.cassettes is not self._session.cassettes:
            self._session.stop_live_calls(error, around_too=False)
        raise error

    def _lock_and_record(self, lookup: Lookup, may_wait: bool) -> Decision:
        self._check_may_send()
        check_writable(lookup.cassettes.files.folder)
        check_depth(lookup.key.request.body)
        if lookup.found:
            lookup.go_on_from(lookup.found)
        if lookup.cursor.is_recording:  # in another form
            return self._record(lookup)
        try:
            if not lookup.cursor.take_lock(lookup.cassettes.run, lookup.path) and may_wait:
                return Busy(None)
            if hit := lookup.replay():  # The last holder may have finished since we looked.
                return self._replayed(lookup, hit)
            lookup.cassettes.note_first_recording()
            return self._record(lookup)
        finally:
            lookup.cursor.end(None)

    def _check_may_send(self) -> None:
        if earlier := self._session.stopped_by():
            raise CassetteError(f"Nothing more is recorded, after this error: {earlier}")
        if self._sent.lacks_key:
            advice = self._sent.key_advice
            raise LLMTapeError(advice) if advice else missing_keys.missing_key()
        missing_keys.refuse_placeholder([self._sent.url, *self._sent.headers.values()])

    def _record(self, lookup: Lookup) -> Recording:
        call = self._log(self._new_call(), "recorded")
        self.cassette, self._live = lookup.path, (lookup, call)
        lookup.cassettes.used.append(self.cassette)
        return Recording(self._session, lookup, parsed(call))

    def _replayed(self, lookup: Lookup, hit: Hit, logged: Call | None = None) -> Answer:
        call = logged or self._log(self._new_call(), "replayed")
        call.source, parsed(call).answer = "replayed", hit.answer
        self.cassette, settings = hit.path, lookup.cassettes.settings
        lookup.cassettes.used.append(hit.path)
        self.note_redirect(hit.answer)
        lookup.cassettes.run.journal.note_answer("replayed", hit.path, hit.position)
        if settings.mode != "refresh":  # which replays only what it has found or made fresh
            age.warn_if_stale(hit.path, hit.entry, settings.max_age_days)
        if settings.pace and hit.answer.framing.is_stream:
            times = (hit.entry.get("metadata", {}).get(k) for k in ("first_chunk_ms", "latency_ms"))
            first, last = (max(0, ms or 0) / 1000 / settings.pace for ms in times)
            hit.answer.pace = first, max(first, last)
        return hit.answer

    def note_redirect(self, answer: Answer) -> None:
        """The request that follows it is the same call, at an address that may be unknown."""
        if 300 <= answer.status < 400 and (location := answer.headers.get("location")):
            with suppress(ValueError):
                self._session.redirects.add(address_of(urljoin(self._sent.url, location)))

    def _scripted(self, call: Call, answer: Answer) -> Answer:
        self._log(call, "scripted", answer)
        if isinstance(answer.exception, AssertionError):  # a test's check, not a played failure
            self._session.report(answer.exception)
        if not answer.retry and (answer.failure or answer.status >= 400 or answer.cut):
            answer = replace(answer, headers=answer.headers | {"x-should-retry": "false"})
            self.error_for_retries = replace(answer, delay=0)
        return answer

    def _new_call(self) -> Call:
        sent, kind = self._sent, self._sent.headers.get("content-type", "")
        call = Call(sent.provider, sent.method, sent.path, sent.content, kind, sent.kwargs)
        parsed(call).is_unpriced = is_unpriced(sent)
        return call

    def _log(self, call: Call, source: str, answer: Answer | None = None) -> Call:
        call.source, parsed(call).answer = source, answer
        if not self._sent.is_tool:
            self._session.add_call(call)
        return call
