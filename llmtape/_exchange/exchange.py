"""One request's way through a tape. An adapter talks to nothing else in the engine.

It asks for `answer`. If that is None, it sends the request, and hands the outcome to `save`,
to `tee` or to `cancel`. Each method has the same job for sync and async code.
"""

import threading
import time
from collections.abc import AsyncIterator, Awaitable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import urljoin

from llmtape._cassette import age
from llmtape._cassette.folder.editing import check_depth, check_writable
from llmtape._config import process
from llmtape._config.endpoints import address_of
from llmtape._errors import CassetteError, CassetteNotFoundError, LLMTapeError
from llmtape._exchange import streams
from llmtape._exchange.lookup import Contested, Hit, Lookup
from llmtape._exchange.recording import Recording
from llmtape._exchange.streams import LiveResponse
from llmtape._http.messages import Answer, SentRequest
from llmtape._providers.call import Call, parsed
from llmtape._request.normalize import local_port
from llmtape._request.redact import redactor_for
from llmtape._routing import missing_keys
from llmtape._run.recording_lock import RecordingLock, held_locks
from llmtape._run.shell_hints import rerun_command
from llmtape._tape.session import Session
from llmtape._tape.session_cassettes import NO_RULES
from llmtape._util import event_loops, log

if TYPE_CHECKING:
    from llmtape._exchange.async_streams import AsyncStream
    from llmtape._script.script import Script

_POLL = 0.01  # seconds between looks at another recorder's progress


class _Busy(NamedTuple):
    """Another tape is recording this request. `claim` is None if it is in another process."""

    claim: RecordingLock | None


_Decision = Answer | Awaitable[Answer] | _Busy | None


class Exchange:
    def __init__(
        self, session: Session, sent: SentRequest, retried: "Exchange | None" = None
    ) -> None:
        """`retried` is the attempt before, if the client's own retry loop sends this one."""
        self._session, self._sent = session, sent
        self._wait_until = time.monotonic() + sent.patience
        self.recording: Recording | None = None  # if the request goes out live
        self.cassette: Path | None = None  # the one that answers, or that will be written
        # A scripted error must reach the app, so the client's retries get it again.
        self._error_for_retries: Answer | None = None
        if retried and retried._sent.content == sent.content:
            self._error_for_retries = retried._error_for_retries

    def answer(self) -> Answer | None:
        """An error of ours, or of a user's rule or reply, comes as the answer's `exception`."""
        try:
            while isinstance(decision := self._decide(), _Busy):
                if decision.claim and decision.claim.thread == threading.get_ident():
                    # Only this thread can finish its streams, or run a call on its event loop.
                    streams.finish(lambda stream: stream.thread == threading.get_ident())
                    if decision.claim.is_held:
                        self._wait_until = 0
                streams.finish(streams.is_idle)
                time.sleep(_POLL)
            if decision is None:
                streams.finish(streams.is_abandoned)
                return None
            answer = decision if isinstance(decision, Answer) else _wait_for(decision)
        except BaseException as error:
            return self._failed(error)
        if answer.delay:
            time.sleep(answer.delay)
        return answer

    async def answer_async(self) -> Answer | None:
        try:
            while isinstance(decision := self._decide(), _Busy):
                await streams.finish_async(streams.is_idle)
                await event_loops.sleep(_POLL)
            if decision is None:
                await streams.finish_async(streams.is_abandoned)
                return None
            answer = decision if isinstance(decision, Answer) else await decision
        except BaseException as error:
            return self._failed(error)
        if answer.delay:
            await event_loops.sleep(answer.delay)
        return answer

    def save(self, answer: Answer, inside: Iterable[Path] = ()) -> Answer | None:
        """For a whole response or a failure. Returns an answer that the app must get instead.

        `inside` are the cassettes that a tool used while it ran.
        """
        assert self.recording
        self._note_redirect(answer)
        try:
            return self.recording.save(answer, inside)
        except Exception as error:
            return self._failed(error)

    def as_replayed(self, answer: Answer) -> Answer:
        """What redaction would leave of an answer that is about to be saved."""
        assert self.recording
        return self.recording.as_replayed(answer)

    def fail(self, error: Exception) -> Exception:
        """End with an error that must fail the tape. Returns the error."""
        self.cancel()
        return self._reported(error)

    def tee(self, live: LiveResponse[Iterator[bytes], None]) -> streams.SyncStream:
        """The body to give the app. It records what passes through."""
        assert self.recording
        return streams.SyncStream(self.recording, live)

    def tee_async(self, live: LiveResponse[AsyncIterator[bytes], Awaitable[None]]) -> "AsyncStream":
        from llmtape._exchange.async_streams import AsyncStream

        assert self.recording
        return AsyncStream(self.recording, live)

    def cancel(self) -> None:
        """The live call was interrupted, or failed in a way that is not the network's."""
        if self.recording:
            self.recording.drop(Answer(failure="connection"))

    def play(self, answer: Answer, dropped: Exception, closed: threading.Event) -> Iterator[bytes]:
        """The body of an answer that `is_played`. If it is cut, it ends in `dropped`.

        The adapter sets `closed` when the app closes the response.
        """
        for pause, block in _steps(answer):
            if pause:
                time.sleep(pause)
            yield block
        if answer.left == "waiting":  # as it was, until another thread closed it
            closed.wait(self._sent.patience)
        if not closed.is_set():
            self._after_last_event(answer, dropped)

    async def play_async(
        self, answer: Answer, dropped: Exception, closed: threading.Event
    ) -> AsyncIterator[bytes]:
        for pause, block in _steps(answer):
            if pause:
                await event_loops.sleep(pause)
            yield block
        deadline = time.monotonic() + self._sent.patience
        while answer.left == "waiting" and not closed.is_set() and time.monotonic() < deadline:
            await event_loops.sleep(_POLL)  # as it was, until it was cancelled or closed
        if not closed.is_set():
            self._after_last_event(answer, dropped)

    def _after_last_event(self, answer: Answer, dropped: Exception) -> None:
        if answer.cut:
            raise dropped
        if answer.left:
            command = rerun_command("record", self._session.settings)
            message = (
                f"No answer for {self._sent.path}: this stream has no end, and is now read further "
                f"than when it was recorded.\nTo record it again:\n  {command}"
            )
            raise self._reported(CassetteNotFoundError(message))

    def _failed(self, error: BaseException) -> Answer:
        self.cancel()
        if not isinstance(error, Exception):
            raise error
        return Answer(exception=self._reported(error))

    def _reported(self, error: Exception) -> Exception:
        if isinstance(error, LLMTapeError):
            redactor = redactor_for(
                self._session.settings.redact, self._sent.url, self._sent.headers
            )
            error.args = (redactor.text(str(error)),)
        if (cassettes := self._session.cassettes) and not self.recording:
            with suppress(CassetteError):
                cassettes.note_unanswered(cassettes.files.folder, 0, live=False)
        return self._session.report(error)

    def _decide(self) -> _Decision:
        cassettes = self._session.cassettes
        if self._error_for_retries or cassettes is None:
            return self._error_for_retries or self._from_scripts(self._session.scripts)
        if self._sent.is_tool and cassettes.recorded:
            cassettes = cassettes.recorded
        try:
            return self._from_cassettes(
                Lookup(cassettes, self._sent, cassettes.rules_for(self._sent))
            )
        except Contested:
            pass
        return self._from_cassettes(Lookup(cassettes, self._sent, NO_RULES))

    def _from_cassettes(self, lookup: Lookup) -> _Decision:
        cassettes, cursor = lookup.cassettes, lookup.cursor
        may_wait = time.monotonic() < self._wait_until
        if cassettes.mode != "replay":
            _warn_of_second_port(lookup)
        with cassettes.lock:
            if cursor.is_recording and cassettes.mode != "replay":
                self._check_may_send()
                self._record(lookup)  # beside an identical call of this tape
                return None
            if held_locks and may_wait and (rival := cursor.rival(lookup.path)):
                return _Busy(rival)
            if hit := lookup.replay():
                return self._replayed(lookup, hit)
            # One of several that are tied may have the very name that a new cassette needs.
            if cassettes.mode != "replay" and all(
                f.cassette.path != lookup.path for f in lookup.tied
            ):
                return self._claim_and_record(lookup.for_recording(), may_wait)
            if hit := lookup.replay(recheck=True):
                return self._replayed(lookup, hit)
            if process.state.old_cassettes and (hit := process.state.old_cassettes(lookup)):
                return self._replayed(lookup, hit)
        if script := cassettes.handwritten_script():
            return self._from_scripts([script])
        from llmtape._exchange.explain_miss import MissExplainer

        miss = MissExplainer(lookup).miss()
        cassettes.run.journal.note("miss", miss=miss.to_json())
        error = CassetteNotFoundError(miss.message)
        # A trial run must not pay for what follows a tool's miss.
        if cassettes is not self._session.cassettes:
            self._session.stop_live_calls(error, around_too=False)
        raise error

    def _claim_and_record(self, lookup: Lookup, may_wait: bool) -> _Decision:
        self._check_may_send()
        check_writable(lookup.cassettes.files.folder)
        check_depth(lookup.key.request.body)
        if lookup.cursor.is_recording:  # in another form
            self._record(lookup)
            return None
        try:
            if not lookup.cursor.claim(lookup.cassettes.run, lookup.path) and may_wait:
                return _Busy(None)
            found = lookup.found
            if hit := lookup.replay():  # The last holder may have finished since we looked.
                return self._replayed(lookup, hit)
            lookup.found = lookup.found or found
            lookup.cassettes.note_first_recording()
            self._record(lookup)
            return None
        finally:
            lookup.cursor.end(None)

    def _check_may_send(self) -> None:
        if earlier := self._session.stopped_by():
            raise CassetteError(f"Nothing more is recorded, after this error: {earlier}")
        if self._sent.lacks_key:
            advice = self._sent.key_advice
            raise LLMTapeError(advice) if advice else missing_keys.missing_key()
        missing_keys.refuse_placeholder([self._sent.url, *self._sent.headers.values()])

    def _record(self, lookup: Lookup) -> None:
        call = self._log(self._new_call(), "recorded")
        self.cassette = lookup.path
        lookup.cassettes.used.append(self.cassette)
        self.recording = Recording(self._session, lookup, parsed(call))

    def _replayed(self, lookup: Lookup, hit: Hit) -> Answer:
        self._log(self._new_call(), "replayed", hit.answer)
        self.cassette, settings = hit.path, lookup.cassettes.settings
        lookup.cassettes.used.append(hit.path)
        self._note_redirect(hit.answer)
        lookup.cassettes.run.journal.note_answer("replayed", hit.path, hit.position)
        if settings.mode != "refresh":  # which replays only what it has found or made fresh
            age.warn_if_stale(hit.path, hit.entry, settings.max_age_days)
        if settings.pace and hit.answer.framing.is_stream:
            times = (hit.entry.get("metadata", {}).get(k) for k in ("first_chunk_ms", "latency_ms"))
            first, last = (max(0, ms or 0) / 1000 / settings.pace for ms in times)
            hit.answer.pace = first, max(first, last)
        return hit.answer

    def _note_redirect(self, answer: Answer) -> None:
        """The request that follows it is the same call, at an address that may be unknown."""
        if 300 <= answer.status < 400 and (location := answer.headers.get("location")):
            with suppress(ValueError):
                self._session.redirects.add(address_of(urljoin(self._sent.url, location)))

    def _from_scripts(self, scripts: Sequence["Script"]) -> Answer | Awaitable[Answer]:
        from llmtape._script.script import exhausted

        async def later(pending: Awaitable[Answer]) -> Answer:
            return self._scripted(call, await pending)

        call = self._new_call()
        for script in scripts:
            if answer := script.answer(call, self._sent.timeout):
                return self._scripted(call, answer) if isinstance(answer, Answer) else later(answer)
        raise exhausted(call, scripts)

    def _scripted(self, call: Call, answer: Answer) -> Answer:
        self._log(call, "scripted", answer)
        if isinstance(answer.exception, AssertionError):  # a test's check, not a played failure
            self._session.report(answer.exception)
        if not answer.retry and (answer.failure or answer.status >= 400 or answer.cut):
            answer = replace(answer, headers=answer.headers | {"x-should-retry": "false"})
            self._error_for_retries = replace(answer, delay=0)
        return answer

    def _new_call(self) -> Call:
        sent, kind = self._sent, self._sent.headers.get("content-type", "")
        return Call(sent.provider, sent.method, sent.path, sent.content, kind, sent.kwargs)

    def _log(self, call: Call, source: str, answer: Answer | None = None) -> Call:
        call.source, parsed(call).answer = source, answer
        if not self._sent.is_tool:
            self._session.add_call(call)
        return call


def _warn_of_second_port(lookup: Lookup) -> None:
    port = local_port(lookup.sent.url)
    if lookup.cassettes.run.ports.setdefault(lookup.path, port) != port:
        log.warn_once(
            ("ports", lookup.path),
            "%s is asked for through two local ports, which count as one server. If they are "
            'different servers, give the tape match=["port"].',
            lookup.path,
        )


def _steps(answer: Answer) -> Iterator[tuple[float, bytes]]:
    blocks, (first, last) = answer.framing.split(answer.content), answer.pace or (0, 0)
    for number, block in enumerate(blocks):
        yield (last - first) / (len(blocks) - 1) if number else first, block


def _wait_for(reply: Awaitable[Answer]) -> Answer:
    """Run an async reply for a sync call, in a thread, as this one may have a loop running."""
    import asyncio
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(1) as pool:
        return pool.submit(asyncio.run, asyncio.wait_for(reply, None)).result()
