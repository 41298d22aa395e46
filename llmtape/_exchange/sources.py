"""Where a request's answer comes from.

A tape has a list of sources, which are asked in order. Each gives an answer or nothing, and the
last one reports that there is none.
"""

import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn
from urllib.parse import urljoin, urlsplit

from llmtape._cassette import age
from llmtape._cassette.folder.editing import check_depth, check_writable
from llmtape._config import process
from llmtape._config.endpoints import address_of, is_service
from llmtape._errors import CassetteError, CassetteNotFoundError, LLMTapeError, ScriptError
from llmtape._exchange import budget, late_secrets, mixups
from llmtape._exchange.lookup import Hit, Lookup
from llmtape._exchange.recording import LiveCall, Recording, check_storable
from llmtape._http.kinds import MODEL_CALL, SERVICE_CALL, WEBSOCKET
from llmtape._http.messages import Answer, SentRequest, SocketTurn
from llmtape._providers.call import Call, ServiceCall, parsed
from llmtape._providers.cost import is_unpriced
from llmtape._routing import missing_keys, untaped
from llmtape._run.recording_lock import RecordingLock, held_locks
from llmtape._tape.session import Session
from llmtape._tape.session_cassettes import SessionCassettes

if TYPE_CHECKING:
    from llmtape._script.script import Script
    from llmtape._tape.overrides import Override
    from llmtape._tape.trial import Step, Trial


class Busy(NamedTuple):
    """Another tape is recording this request. `lock` is None if that is in another process."""

    lock: RecordingLock | None


Logged = Call | ServiceCall
_UNDER_A_MOCK = "The test's mock has no response for it, and nothing is recorded under a mock."
# A `LiveCall` means that the request is to be sent. Only an async reply function is awaited.
Decision = Answer | Awaitable[Answer] | LiveCall | Busy


class Sources:
    """Those of one request."""

    def __init__(self, session: Session, sent: SentRequest, retried: "Sources | None") -> None:
        self._session, self._sent = session, sent
        self.wait_until = time.monotonic() + sent.patience  # for another tape's recording
        self.cassette: Path | None = None  # the one that answers, or that will be written
        self._live: tuple[Lookup, Logged] | None = None
        # A scripted error must reach the app, so the client's retries get it again.
        self.error_for_retries: Answer | None = None
        self._number = 0  # that of its `Recording`, in this attempt or an earlier one
        if retried and retried._sent.content == sent.content:
            self.error_for_retries, self._number = retried.error_for_retries, retried._number
        self._lookup: Lookup | None = None  # if it was made early, to name the request
        self._step: Step | None = None  # in a sweep
        self._is_begun = sent.method == WEBSOCKET and not sent.turn  # Only its turns are bent.

    def decide(self) -> Decision:
        return self.error_for_retries or next(filter(None, self._in_order()))

    def _name(self) -> str:
        """The same for each attempt of this request, in each run."""
        from llmtape._tape.trial import masked

        session, sent = self._session, self._sent
        if sent.turn:
            return masked(sent.turn.name, session.settings.mask)
        if cassettes := session.cassettes:
            self._lookup = self._lookup or Lookup(cassettes, sent)
            return self._lookup.key.fingerprint
        target = urlsplit(sent.url)._replace(netloc=address_of(sent.url).host).geturl()
        body = sent.content.decode(errors="backslashreplace")
        return masked(f"{sent.method} {target} {body}", session.settings.mask)

    def _from_sweep(self, trial: "Trial") -> Answer | None:
        from llmtape._exchange.sweeping import answer_to, step_of

        sent, call = self._sent, self._new_call()
        sent.may_repeat |= bool(trial.struck)  # An app that starts over shows what it does twice.
        if sent.is_tool or (sent.kind is MODEL_CALL and self._session.is_in_tool):
            return None
        self._step = step_of(trial, sent, self._session, self._name(), call)
        answer = answer_to(trial, self._step, self._session, call)
        return answer and self._scripted(call, answer)

    def _from_overrides(self) -> Decision | None:
        session, sent = self._session, self._sent
        numbering = session.numbering if sent.kind is MODEL_CALL else ()
        call = parsed(self._new_call())
        numbered = [each.of_next_model_call(call, self._name) for each in numbering]
        by_url = (each.of_request(sent.method, address_of(sent.url)) for each in session.overrides)
        override = next(filter(None, chain(numbered, by_url)), None)
        if override and self._step and override in numbered:
            self._step = None  # The test has its own plan for this call.
        return self._from_override(override) if override else None

    def _in_order(self) -> Iterator[Decision | None]:
        """A source is asked only if those before it gave nothing."""
        session = self._session
        if not self._is_begun:  # These count their calls, so they are asked only once.
            self._is_begun = True
            if session.trial:
                yield self._from_sweep(session.trial)
            if session.overrides and not self._sent.is_tool:
                yield self._from_overrides()
        if self._sent.turn and self._sent.turn.recorded:
            yield from (self._from_script(s, self._new_call()) for s in session.scripts)
            yield self._from_turn(self._sent.turn)
        elif self._sent.kind is SERVICE_CALL:
            yield from self._of_service()
        elif session.cassettes:
            yield from self._of_cassettes(session.cassettes)
        elif session.scripts:
            yield from self._of_scripts(session.scripts)
        else:  # The mode is `off`, and only overrides apply.
            yield self._unrecorded()

    def _from_turn(self, turn: SocketTurn) -> Answer | None:
        turn.is_taken = True
        return parsed(self._log(self._new_call(), "replayed", turn.recorded)).answer

    def _of_cassettes(self, cassettes: SessionCassettes) -> Iterator[Decision | None]:
        sent = self._sent
        # Only a model can answer afresh with no side effect.
        if cassettes.for_apps_own is not cassettes and not parsed(self._new_call()).api:
            cassettes = cassettes.for_apps_own
        early, self._lookup = self._lookup, None
        lookup = early if early and early.cassettes is cassettes else Lookup(cassettes, sent)
        if sent.kind is MODEL_CALL and cassettes is not self._session.cassettes:
            cassettes.run.journal.note("unchecked", request=lookup.key.request.url)
        if sent.method == WEBSOCKET:  # A connection can't go live half-way.
            lookup = Lookup(cassettes.replaying(), sent)
        yield self._replay_or_record(lookup)
        for source in cassettes.further_sources:
            yield self._from_further(source, lookup)
        if not sent.kind.is_apps_own and (handwritten := cassettes.handwritten_script()):
            yield from self._of_scripts([handwritten])
        yield self._from_further(self._borrowed, lookup)
        self._miss(lookup)

    def _of_scripts(self, scripts: Sequence["Script"]) -> Iterator[Decision | None]:
        from llmtape._script.script import exhausted

        call = self._new_call()
        assert isinstance(call, Call)
        for script in () if self._sent.has_turns else scripts:
            yield self._from_script(script, call)
        if not self._sent.turn and (cassettes := self._session.beneath_mocks):
            yield self._only_replayed(cassettes.replaying(), _UNDER_A_MOCK)
        raise exhausted(call, scripts)

    def _of_service(self) -> Iterator[Decision | None]:
        session, sent = self._session, self._sent
        is_listed = session.redirects.get(address := address_of(sent.url)) or is_service(
            session.settings.services, address
        )
        if not is_listed or session.settings.run_tools or session.is_in_tool:
            yield self._unrecorded()
        elif cassettes := session.nearest_cassettes:
            yield from self._of_cassettes(cassettes)
        elif all(each.scripts for each in session.chain()):
            raise CassetteNotFoundError(
                f"No answer for {sent.method} {address}: a script or a mock answers only model "
                f'calls. Give the tape override={{"{sent.method} {address.path}": ...}}, or put a '
                "tape around it and record the call."
            )
        else:
            yield self._unrecorded()

    def _from_override(self, override: "Override") -> Decision:
        from llmtape._exchange.bending import NUMBER, bent, with_fault
        from llmtape._script.render import render
        from llmtape._tape.overrides import only_bends, service_answer

        self._session.check_may_use(override)
        call, timeout = self._new_call(), self._sent.timeout
        if isinstance(override.key, str) or not isinstance(call, Call):  # plain HTTP
            answer = service_answer(override, self._new_service_call())
            return self._when_ready(answer, partial(self._scripted, call))
        reply = override.value
        if override.kind == "outage" and (down := with_fault("outage", parsed(call), Answer())):
            return self._scripted(call, replace(down, delay=reply.delay))
        if not only_bends(reply) or (timeout is not None and reply.delay > timeout):
            answer = render(reply, call, NUMBER + self._session.log.call_count, timeout)
            return self._when_ready(answer, partial(self._in_place_of_recorded, call))
        as_bent = partial(bent, reply=reply, call=parsed(call))
        for script in self._session.scripts:
            if scripted := script.answer(call, timeout):
                return self._when_ready(scripted, lambda a: self._scripted(call, as_bent(a)))
        then = self._scripted if override.kind else self._in_place_of_recorded
        if self._sent.turn and self._sent.turn.recorded:
            return then(call, as_bent(self._sent.turn.recorded))
        lookup, hit = self._recorded(moves_on=False)
        if not lookup:
            raise ScriptError(f"There is no recorded or scripted answer for {override} to change.")
        if not hit:
            self._miss(lookup, f"There is nothing for {override} to change. Record without it.")
        return then(call, as_bent(hit.answer))

    def _in_place_of_recorded(self, call: Call, answer: Answer) -> Answer:
        """A failure leaves the recorded answer for a retry."""
        is_failure = answer.exception or answer.failure or answer.cut or answer.status >= 400
        if self._sent.turn:
            self._sent.turn.is_taken = not is_failure
        elif not is_failure:
            lookup, hit = self._recorded(moves_on=True)
            if lookup and not hit:
                lookup.cursor.has_gap = True
        return self._scripted(call, answer)

    def _recorded(self, *, moves_on: bool) -> tuple[Lookup | None, Hit | None]:
        """What an overridden call would have been given."""
        if not (cassettes := self._session.cassettes or self._session.beneath_mocks):
            return None, None
        lookup = Lookup(cassettes.replaying(moves_on=moves_on), self._sent)
        with cassettes.lock:
            if hit := lookup.replay():
                cassettes.run.journal.note_answer("overridden", hit.path, hit.position)
            return lookup, hit or self._borrowed(lookup)

    def _borrowed(self, lookup: Lookup) -> Hit | None:
        if process.state.offline_for != process.ACCEPT:
            return None
        from llmtape._exchange.borrowing import borrow

        session = self._session
        is_struck = bool(session.trial and session.trial.struck)
        return borrow(lookup, is_struck or any(each.used() for each in session.overrides))

    def _only_replayed(self, cassettes: SessionCassettes, why: str) -> Answer:
        lookup = Lookup(cassettes, self._sent)
        found = (self._from_further(source, lookup) for source in (Lookup.replay, self._borrowed))
        return next(filter(None, found), None) or self._miss(lookup, why)

    def _unrecorded(self) -> LiveCall:
        self._check_may_send()
        if self._session.settings.run_tools and (cassettes := self._session.nearest_cassettes):
            cassettes.note_ran_tools()
        return LiveCall(self._session, self._sent, parsed(self._log(self._new_call(), "live")))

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
            hit = lookup.replay(recheck=not process.state.offline_for)  # Then nothing records.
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

    def _from_script(self, script: "Script", call: Any) -> Answer | Awaitable[Answer] | None:
        answer = script.answer(call, self._sent.timeout)
        then = self._in_place_of_recorded if self._sent.turn else self._scripted
        return answer and self._when_ready(answer, partial(then, call))

    def _when_ready(
        self, answer: Answer | Awaitable[Answer], then: Callable[[Answer], Answer]
    ) -> Answer | Awaitable[Answer]:
        async def later(pending: Awaitable[Answer]) -> Answer:
            return then(await pending)

        return then(answer) if isinstance(answer, Answer) else later(answer)

    def _miss(self, lookup: Lookup, why: str = "") -> NoReturn:
        from llmtape._exchange.explain_miss import MissExplainer

        if self._session.trial and self._session.trial.struck:  # Nobody would read the reasons.
            raise CassetteNotFoundError("No answer for a request that the sweep's fault led to.")
        error = MissExplainer(lookup, self._session, why).noted_error()
        # In a tape that records, what follows a miss must not be paid for.
        if lookup.cassettes is not self._session.cassettes:
            self._session.stop_live_calls(error, around_too=False)
        raise error

    def _lock_and_record(self, lookup: Lookup, may_wait: bool) -> Decision:
        self._check_may_send()
        if lookup.cursor.has_gap:  # In replay, the override would take this answer's place.
            raise CassetteError(
                "This request repeats one that an override has answered, and that one has no "
                "recording. Record the run once without the override."
            )
        mixups.check_has_credentials(lookup)
        check_writable(lookup.cassettes.files.folder)
        check_depth(lookup.key.request.body)
        if lookup.used_up:
            lookup.go_on_from(lookup.used_up)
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
            lookup.cursor.release_if_idle()

    def _check_may_send(self) -> None:
        untaped.refuse_in_sweep()
        self._session.check_not_stopped()
        if self._sent.lacks_key:
            advice = self._sent.key_advice
            raise LLMTapeError(advice) if advice else missing_keys.missing_key()
        missing_keys.refuse_placeholder([self._sent.url, *self._sent.headers.values()])

    def _record(self, lookup: Lookup) -> Recording:
        budget.check(lookup.cassettes, self._sent)
        check_storable(self._session, lookup, lookup.key.request)
        late_secrets.remove_from_saved_answers(lookup)
        call = self._log(self._new_call(), "recorded")
        self.cassette, self._live = lookup.path, (lookup, call)
        lookup.cassettes.used.append(self.cassette)
        recording = Recording(self._session, lookup, parsed(call), self._number)
        self._number = recording.number
        return recording

    def _replayed(self, lookup: Lookup, hit: Hit, logged: Logged | None = None) -> Answer:
        call = logged or self._log(self._new_call(), "replayed")
        call.source, parsed(call).answer = "replayed", hit.answer
        self.cassette, settings = hit.path, lookup.cassettes.settings
        lookup.cassettes.used.append(hit.path)
        self.note_redirect(hit.answer)
        if not hit.is_borrowed:
            lookup.cassettes.run.journal.note_answer("replayed", hit.path, hit.position)
        if settings.mode != "refresh":  # which replays only what it has found or made fresh
            age.warn_if_stale(hit.path, hit.entry, settings.max_age_days)
        if settings.pace and hit.answer.framing.is_stream and not self._session.trial:
            times = (hit.entry.get("metadata", {}).get(k) for k in ("first_chunk_ms", "latency_ms"))
            first, last = (max(0, ms or 0) / 1000 / settings.pace for ms in times)
            hit.answer.pace = first, max(first, last)
        return hit.answer

    def note_redirect(self, answer: Answer) -> None:
        """The request that follows it is the same call, at an address that may be unknown."""
        if 300 <= answer.status < 400 and (location := answer.headers.get("location")):
            with suppress(ValueError):
                self._session.redirects[address_of(urljoin(self._sent.url, location))] = (
                    self._sent.provider
                )

    def _scripted(self, call: Logged, answer: Answer) -> Answer:
        self._log(call, "scripted", answer)
        if isinstance(answer.exception, AssertionError):  # a test's check, not a played failure
            self._session.report(answer.exception)
        if not answer.retry and (answer.failure or answer.status >= 400 or answer.cut):
            answer = replace(answer, headers=answer.headers | {"x-should-retry": "false"})
            self.error_for_retries = replace(answer, delay=0)
        return answer

    def _new_call(self) -> Logged:
        sent, media = self._sent, self._sent.headers.get("content-type", "")
        if sent.kind is SERVICE_CALL:
            return self._new_service_call()
        call = Call(sent.provider, sent.method, sent.path, sent.content, media, sent.kwargs)
        parsed(call).is_unpriced = is_unpriced(sent)
        return call

    def _new_service_call(self) -> ServiceCall:
        sent, media = self._sent, self._sent.headers.get("content-type", "")
        return ServiceCall(sent.method, sent.url, sent.path, sent.content, media)

    def _log(self, call: Logged, source: str, answer: Answer | None = None) -> Logged:
        call.source, parsed(call).answer = source, answer
        if self._step:
            self._step.logged = call
        if isinstance(call, ServiceCall):
            self._session.add_service_call(call)
        elif not (self._sent.is_tool or self._sent.has_turns):
            self._session.add_call(call)
        return call
