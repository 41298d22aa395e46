"""A connection whose server is a cassette.

Which cassette, only the whole opening can tell. Until then the server's small talk comes from one
that opens alike so far, or is made up as for a script. The model's words never do.
"""

from collections import Counter
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple, NoReturn

from llmtape._cassette import answers
from llmtape._compare import diff
from llmtape._errors import CassetteError
from llmtape._exchange.exchange import Exchange
from llmtape._exchange.explain_miss import MissExplainer
from llmtape._exchange.sockets.connection import Opening
from llmtape._exchange.sockets.offline import PATIENCE, Offline
from llmtape._exchange.streams import is_interruption
from llmtape._http import frames
from llmtape._http.frames import AUDIO, CLIENT, CLOSE, OPENING, RECEIVED, SENT, SWITCHED, Frame
from llmtape._http.messages import Answer, SentRequest
from llmtape._providers.lenient_json import as_dict, dig
from llmtape._providers.sockets import Responses, SocketApi
from llmtape._request import echo
from llmtape._util.log import shown


class _Step(NamedTuple):
    frame: Frame
    said: int  # the client's frames before it, less those of audio
    heard: int  # the client's bytes of audio before it
    start: int  # of its own audio, in the server's
    response: int | None


def _type_of(frame: Frame) -> str:
    return str(dig(frame.value, "type") or list(as_dict(frame.value)))


class _Transcript:
    def __init__(self, answer: Answer, api: SocketApi | None, is_guide: bool = False) -> None:
        self.answer, self.responses = answer, Responses(api) if api and not is_guide else None
        self.servers: list[_Step] = []
        self.clients: list[_Step] = []
        self.labels: set[str] = set()  # of the app's audio
        heard = start = 0
        for frame in frames.shared_frames_in(answer.content) if answer.status == SWITCHED else ():
            number = self.responses.add(frame) if self.responses else None
            step = _Step(frame, len(self.clients), heard, start, number)
            if frame.kind == AUDIO:
                heard += frame.size
                self.labels.add(frame.label)
            elif frame.is_clients:
                self.clients.append(step)
            else:  # A greeting waits for nothing, even if the client was quicker.
                is_greeting = api and _type_of(frame) == "session.created"
                self.servers.append(step._replace(said=0, heard=0) if is_greeting else step)
                start += frame.size


class Replaying(Offline):
    _is_found = False  # whether the opening has led to a transcript
    _transcript: _Transcript
    _failed: int | None = None  # the response that has got a fault, if the app may ask again

    def start(self) -> None:
        self._openings = list(self.openings())
        self._alike = [each for each in self._openings if not each.refused]  # so far
        self._guide: tuple[Opening, _Transcript] | None = None
        self._told = Counter[str]()  # the small talk, by its type
        self._next = self._said = self._heard = 0  # the places in the transcript
        self._given: dict[int, bool] = {}  # by response: whether it is the recorded one
        self._labels: set[str] = set()
        self._opening_exchange: Exchange | None = None
        number = self.take_place()[1] if self.cassettes else 0
        if any(each.refused == number for each in self._openings if each.refused):
            self._find(self.refusal(number))
        elif not (self._alike or self.api) or self._is_whole_opening():
            self._settle()
        else:
            self._preface()
        self.session.add_stream(self)

    def passed(self, data: bytes, is_binary: bool) -> None:
        frame = self.take(data, is_binary)
        if frame.kind == AUDIO:
            self._labels.add(frame.label)
        if self._is_found:
            return self._follow(frame)
        if frame.kind == AUDIO:
            return self._listen()
        lookup, at = self.lookup(frame.value), len(self.said) - 1
        alike = (each for each in self._alike if at < len(each.frames))
        self._alike = [e for e in alike if self.is_same(lookup, self.ruled(lookup, e.frames[at]))]
        if self.ends_opening(frame) or self._is_whole_opening():
            return self._listen(has_ended=True)
        return self._preface()

    def overdue(self) -> None:
        if not self._is_found:
            self._settle()
            if self.outbox:
                return
        clients, answer = self._transcript.clients, self._transcript.answer
        due = [*(step.heard for step in clients), len(answer.audio.get(SENT, b""))][self._said]
        waited = f"The app has waited {PATIENCE} seconds for the server"
        if due > self._heard:
            self._miss(f"{waited}. In the recording, it first sent more audio.")
        if self._said < len(clients):
            expected = diff.summary(self.stored(clients[self._said].frame.value))
            self._miss(f"{waited}. In the recording, it first sent {expected}")
        if answer.left != "waiting":
            self._miss(f"{waited}. It now reads further than when it was recorded.")

    def finish(self, error: BaseException | None = None) -> None:
        with self.lock:
            was_open, self.is_open = self.is_open, False
            if was_open and not self._opening_exchange and not is_interruption(error):
                with suppress(Exception):  # It has been reported.
                    self._settle()

    def _is_whole_opening(self) -> bool:
        """Of each cassette that is left. The server may go on unasked."""
        ends = {(len(each.frames), each.audio_size) for each in self._alike}
        return ends == {(len(self.said), 0)}

    def _listen(self, has_ended: bool = False) -> None:
        """Audio ends an opening where it is all that a cassette's has, or more than any has."""
        pool = [each for each in self._alike or self._openings if each.audio_size]
        here = [each for each in pool if len(each.frames) == len(self.said)]
        due = [each for each in here if has_ended or self._heard < each.audio_size]
        self._heard = heard = len(self.audio)
        if sizes := [each.audio_size for each in due if self.has_audio_of(each)]:
            is_exact = has_ended and self.counts_place_in_audio(self.said[-1])
            return self._settle(max(sizes) if is_exact else min(sizes))
        if has_ended:  # A microphone may have been quicker in the recording.
            may_wait = self._alike and not self.counts_place_in_audio(self.said[-1])
            goes_on = may_wait and any(each.audio_size > heard for each in here)
        else:
            goes_on = any((e.audio_size, len(e.frames)) > (heard, len(self.said)) for e in pool)
        return None if goes_on else self._settle()

    def _preface(self) -> None:
        if not self._alike:
            made_up = self.api.acknowledge(self.turn()) if self.api else []
            self._told.update(map(_type_of, made_up))
            return self.outbox.extend(made_up)
        if not (self._guide and self._guide[0] in self._alike):
            self._guide = self._next_guide()
        guide, seen = self._guide[1], Counter[str]()
        self.head = replace(self.head, headers=guide.answer.headers)
        for step in guide.servers:
            is_due = step.said <= len(self.said) and not step.heard and step.frame.kind != CLOSE
            if not is_due or self.ends_opening(step.frame):
                break
            seen[kind := _type_of(step.frame)] += 1
            if seen[kind] > self._told[kind]:
                self._told[kind] += 1
                self._give_recorded(guide, step)
        return None

    def _next_guide(self) -> tuple[Opening, _Transcript]:
        """The least used, and then the longest: a short one may have ended in an error."""
        assert self.cassettes
        cursor = self.cassettes.replaying(moves_on=False).cursor
        best = min(self._alike, key=lambda each: (cursor(each.fingerprint).used, -len(each.frames)))
        try:
            entries = best.entries()[: cursor(best.fingerprint).used + 1]
            answer = answers.decode(entries[-1], best.path) if entries else Answer()
        except CassetteError as error:
            raise self.session.report(error) from None
        return best, _Transcript(answer, self.api, is_guide=True)

    def _settle(self, audio_size: int | None = None) -> None:
        size = len(self.audio) if audio_size is None else audio_size
        self._guide, self._heard = None, 0
        self._find(self.opening(len(self.said), size))
        # After `accept`, the cassette may be for an opening of more frames, or fewer.
        kinds = [step.frame.kind for step in self._transcript.clients]
        self._said = self._opening_size = kinds.count(OPENING)
        self._follow(None)

    def _find(self, opening: SentRequest) -> None:
        opening.may_repeat = bool(self.session.trial and self.session.trial.struck)
        self._opening_exchange = Exchange(self.session, opening)
        answer = self._opening_exchange.answer()
        assert answer
        if answer.exception is not None:
            raise answer.exception
        self.head, self._transcript = replace(answer, audio={}), _Transcript(answer, self.api)
        self._is_found = True

    def _follow(self, frame: Frame | None) -> None:
        """Check what the client has sent, and release what the server sent after that."""
        transcript = self._transcript
        recorded = transcript.answer.audio.get(SENT, b"")
        if not recorded.startswith(self.audio, self._heard):
            how = "more audio than" if self._heard >= len(recorded) else "other audio than"
            self._miss(f"The app sent {how} the recording has, after {self._heard:,} equal bytes.")
        for label in self._labels - transcript.labels:
            self._miss(f"The audio is labelled {label}, not {' or '.join(transcript.labels)}.")
        self._heard += len(self.audio)
        self.audio.clear()
        if frame and frame.kind == CLIENT and not self._is_retry():
            self._check(frame.value)
        self._release()

    def _check(self, value: Any) -> None:
        transcript, number = self._transcript, f"The app's frame {len(self.said)}"
        if self._said >= len(transcript.clients):
            self._miss(f"{number} is not in the recording: {diff.summary(self.stored(value))}")
        step = transcript.clients[self._said]
        lookup = self.lookup(value)
        stored, sent = self.ruled(lookup, step.frame.value), lookup.key
        if not self.is_same(lookup, stored):
            lines = diff.explain(stored.request, sent.after_rules)
            self._miss("\n".join([f"{number} changed.", *lines]).replace("frames.0", "frames.*"))
        if self._heard != step.heard and self.counts_place_in_audio(value):
            self._miss(f"{number} follows {self._heard:,} bytes of audio, not {step.heard:,}.")
        self._said += 1
        if stored.values != sent.values:
            provider = self.sent.provider
            swapped = echo.swap(transcript.answer, stored.values, sent.values, provider=provider)
            self._transcript = _Transcript(swapped, self.api)

    def _give_recorded(self, transcript: _Transcript, step: _Step) -> None:
        frame = step.frame
        if self.api and (id := dig(frame.value, "error", "event_id")):
            matched = transcript.clients[: self._said or len(self.said)]
            for old, new in zip(reversed(matched), reversed(self.said), strict=False):
                if dig(old.frame.value, "event_id") == id:  # Frameworks compare the two.
                    error = frame.value["error"] | {"event_id": dig(new, "event_id")}
                    frame = Frame(frame.kind, frame.value | {"error": error})
        if frame.size:  # One with no audio must not keep a guide's in memory.
            audio = memoryview(transcript.answer.audio[RECEIVED])[step.start :][: frame.size]
            frame = Frame(frame.kind, frame.value, frame.text, audio)
        self.give(frame)

    def _release(self) -> None:
        while self._next < len(self._transcript.servers) and not self.has_closed:
            step = self._transcript.servers[self._next]
            if step.said > self._said or step.heard > self._heard:
                break
            if step.response is not None and step.response not in self._given:
                self._begin_response(step.response)
            self._next += 1
            if step.said <= self._opening_size and self._told[_type_of(step.frame)]:
                self._told[_type_of(step.frame)] -= 1
            elif step.response is None or self._given[step.response]:
                self._give_recorded(self._transcript, step)

    def _begin_response(self, number: int, is_retry: bool = False) -> None:
        transcript = self._transcript
        assert transcript.responses and self.cassettes and self._opening_exchange
        recorded = frames.as_answer(transcript.responses.all[number])
        answer, is_left = self.ask(recorded)
        self._given[number] = answer.content == recorded.content and not answer.cut
        if answer.cut and recorded.content.startswith(answer.content):  # with its audio
            self._give_start(number, len(frames.frames_in(answer.content)))
            answer = Answer(cut=True)
        if not self._given[number]:
            self.respond(answer)
        elif is_retry:
            passed = transcript.servers[: self._next]
            self._give_start(number, sum(step.response == number for step in passed))
        self._failed = number if is_left else None
        # After a fault the app may also connect again, and then needs this transcript.
        for each in self._openings if is_left != is_retry else ():
            if each.path == self._opening_exchange.cassette:
                cursor = self.cassettes.cursor(each.fingerprint)
                cursor.used, cursor.unplayed = max(0, cursor.used + is_retry - is_left), None

    def _give_start(self, number: int, count: int) -> None:
        for step in [step for step in self._transcript.servers if step.response == number][:count]:
            self._give_recorded(self._transcript, step)

    def _is_retry(self) -> bool:
        """After a fault, the app sends its last frame again."""
        failed, self._failed, last = self._failed, None, [*map(self.steady, self.said[-2:])]
        if is_retry := failed is not None and last[:1] == last[1:]:
            self._begin_response(failed or 0, is_retry=True)
            self.said.pop()
        return is_retry

    def _miss(self, problem: str) -> NoReturn:
        exchange, lookup = self._opening_exchange, self.lookup(self.said[-1] if self.said else None)
        assert exchange and exchange.cassette
        details = [f"Cassette: {shown(exchange.cassette)}", problem]
        explainer = MissExplainer(lookup, self.session)
        raise exchange.fail(explainer.noted_error(("went on", "the connection changed", details)))
