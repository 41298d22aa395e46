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
from llmtape._errors import CassetteError, CassetteNotFoundError
from llmtape._exchange.bending import bent
from llmtape._exchange.borrowing import as_miss
from llmtape._exchange.exchange import Exchange, wait_for
from llmtape._exchange.sockets.connection import Opening
from llmtape._exchange.sockets.offline import PATIENCE, Offline, Outgoing
from llmtape._exchange.streams import is_interruption
from llmtape._http import frames
from llmtape._http.frames import AUDIO, CLIENT, CLOSE, OPENING, RECEIVED, SENT, Frame
from llmtape._http.messages import Answer, SentRequest
from llmtape._providers.call import parsed
from llmtape._providers.lenient_json import as_dict, dig
from llmtape._providers.sockets import Responses, SocketApi
from llmtape._request import echo
from llmtape._run.shell_hints import rerun_command
from llmtape._script.render import render
from llmtape._tape.overrides import only_bends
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
    def __init__(self, answer: Answer, api: SocketApi | None) -> None:
        self.answer, self.responses = answer, Responses(api) if api else None
        self.servers: list[_Step] = []
        self.clients: list[_Step] = []
        self.around_audio: list[Any] = []
        heard = start = 0
        for frame in frames.frames_in(answer.content) if answer.status == frames.SWITCHED else ():
            number = self.responses.add(frame) if self.responses else None
            step = _Step(frame, len(self.clients), heard, start, number)
            if frame.kind == AUDIO:
                heard += frame.size
                if (around := frames.with_size(frame.value, 0)) not in self.around_audio:
                    self.around_audio.append(around)
            elif frame.is_clients:
                self.clients.append(step)
            else:  # A greeting waits for nothing, even if the client was quicker.
                is_greeting = api and _type_of(frame) == "session.created"
                self.servers.append(step._replace(said=0, heard=0) if is_greeting else step)
                start += frame.size


class Replaying(Offline):
    _transcript: _Transcript | None = None  # once the opening has found it
    _retried: Any = None  # the frame that the app may send again, after an override's error

    def start(self) -> None:
        self._alike = [each for each in self.openings if not each.refused]  # so far
        self._guide: tuple[Opening, _Transcript] | None = None
        self._told = Counter[str]()  # the small talk, by its type
        self._next = self._said = self._heard = 0  # the places in the transcript
        self._given: dict[int, bool] = {}  # by response: whether it is the recorded one
        self._around_audio: dict[str, Any] = {}
        self._event_ids: dict[str, Any] = {}
        self._opening_exchange: Exchange | None = None
        number = self.take_place()[1] if self.cassettes else 0
        if any(each.refused == number for each in self.openings if each.refused):
            self._find(self.refusal(number))
        elif not (self._alike or self.api) or self._is_whole_opening():
            self._settle()
        else:
            self._preface()
        self.session.add_stream(self)

    def passed(self, data: bytes, is_binary: bool) -> None:
        frame = self.take(data, is_binary)
        if frame.kind == AUDIO:
            around = frames.with_size(frame.value, 0)
            self._around_audio[repr(around)] = around
        if self._transcript:
            return self._follow(frame)
        if frame.kind == AUDIO:
            return self._listen()
        compare, at = self.comparing(frame.value), len(self.said) - 1
        alike = (each for each in self._alike if at < len(each.frames))
        self._alike = [each for each in alike if compare(each.frames[at]).is_same]
        if self.ends_opening(frame) or self._is_whole_opening():
            return self._listen(has_ended=True)
        return self._preface()

    def overdue(self) -> None:
        if not self._transcript:
            self._settle()
            if self.outbox:
                return
        assert self._transcript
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
        pool = [each for each in self._alike or self.openings if each.audio_size]
        here = [each for each in pool if len(each.frames) == len(self.said)]
        due = [each for each in here if has_ended or self._heard < each.audio_size]
        self._heard = heard = len(self.audio)
        if sizes := [each.audio_size for each in due if self.has_audio_of(each)]:
            return self._settle(max(sizes))
        if has_ended:  # A microphone may have been quicker in the recording.
            may_wait = self._alike and not self._counts_place_in_audio(self.said[-1])
            goes_on = may_wait and any(each.audio_size > heard for each in here)
        else:
            goes_on = any((e.audio_size, len(e.frames)) > (heard, len(self.said)) for e in pool)
        return None if goes_on else self._settle()

    def _preface(self) -> None:
        if not self._alike:
            made_up = self.api.acknowledge(self.turn()) if self.api else []
            self._told.update(map(_type_of, made_up))
            return self.outbox.extend(map(Outgoing, made_up))
        if not (self._guide and self._guide[0] in self._alike):
            self._guide = self._next_guide()
        guide, seen = self._guide[1], Counter[str]()
        self.head = replace(self.head, headers=guide.answer.headers)
        self._note_event_ids(guide.clients, self.said)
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
        return best, _Transcript(answer, self.api)

    def _settle(self, audio_size: int | None = None) -> None:
        size = len(self.audio) if audio_size is None else audio_size
        self._guide, self._heard = None, 0
        self._find(self.opening(len(self.said), size))
        assert self._transcript
        # After `accept`, the cassette may be for an opening of more frames, or fewer.
        opening = [step for step in self._transcript.clients if step.frame.kind == OPENING]
        self._note_event_ids(opening, self.said)
        self._said = self._opening_size = len(opening)
        self._follow(None)

    def _find(self, opening: SentRequest) -> None:
        self._opening_exchange = Exchange(self.session, opening)
        answer = self._opening_exchange.answer()
        assert answer
        if answer.exception is not None:
            raise answer.exception
        self.head, self._transcript = replace(answer, audio={}), _Transcript(answer, self.api)

    def _follow(self, frame: Frame | None) -> None:
        """Check what the client has sent, and release what the server sent after that."""
        assert self._transcript
        transcript = self._transcript
        recorded = transcript.answer.audio.get(SENT, b"")
        if not recorded.startswith(self.audio, self._heard):
            how = "more audio than" if self._heard >= len(recorded) else "other audio than"
            self._miss(f"The app sent {how} the recording has, after {self._heard:,} equal bytes.")
        for around in self._around_audio.values():
            if around not in transcript.around_audio:
                lines = diff.describe(diff.compare([*transcript.around_audio, {}][0], around, ()))
                self._miss("\n".join(["The audio is labelled otherwise.", *lines]))
        self._heard += len(self.audio)
        self.audio.clear()
        if frame and frame.kind == CLIENT:
            self._check(frame.value)
        self._release()

    def _check(self, value: Any) -> None:
        assert self._transcript
        transcript, number = self._transcript, f"The app's frame {len(self.said)}"
        if self._said >= len(transcript.clients):
            self._miss(f"{number} is not in the recording: {diff.summary(self.stored(value))}")
        step = transcript.clients[self._said]
        expected = self._retried if step.frame.kind == OPENING else step.frame.value
        stored, sent, is_same = self.comparing(value)(expected)
        if not is_same:
            lines = diff.explain(stored.request, sent.request)
            self._miss("\n".join([f"{number} changed.", *lines]).replace("frames.0", "frames.*"))
        if self._heard != step.heard and self._counts_place_in_audio(value):
            self._miss(f"{number} follows {self._heard:,} bytes of audio, not {step.heard:,}.")
        self._said += 1
        self._note_event_ids([step], [value])
        if stored.values != sent.values:
            swapped = echo.swap(transcript.answer, stored.values, sent.values)
            self._transcript = _Transcript(swapped, self.api)

    def _counts_place_in_audio(self, value: Any) -> bool:
        """A tool's result may go out at any moment while a microphone streams."""
        return not self.api or self.api.is_audio_control(as_dict(value))

    def _note_event_ids(self, steps: list[_Step], values: list[Any]) -> None:
        for step, value in zip(steps, values, strict=False):
            if self.api and (id := dig(step.frame.value, "event_id")):
                self._event_ids[str(id)] = dig(value, "event_id")

    def _give_recorded(self, transcript: _Transcript, step: _Step) -> None:
        error = as_dict(dig(step.frame.value, "error"))
        if (id := str(error.get("event_id"))) in self._event_ids:
            error["event_id"] = self._event_ids[id]  # Frameworks compare the two.
        # A frame with no audio must not keep a guide's in memory.
        audio = transcript.answer.audio[RECEIVED] if step.frame.size else b""
        self.give(Outgoing(step.frame, memoryview(audio)[step.start :]))

    def _release(self) -> None:
        assert self._transcript
        transcript = self._transcript
        while self._next < len(transcript.servers) and not self.has_closed:
            step = transcript.servers[self._next]
            if step.said > self._said or step.heard > self._heard:
                break
            is_new = step.response is not None and step.response not in self._given
            if is_new and not self._begin_response(step):
                break
            self._next += 1
            if step.said <= self._opening_size and self._told[_type_of(step.frame)]:
                self._told[_type_of(step.frame)] -= 1
            elif step.response is None or self._given[step.response]:
                self._give_recorded(transcript, step)

    def _begin_response(self, first: _Step) -> bool:
        """Returns False if an override fails it, which leaves the recorded one for a retry."""
        transcript, number = self._transcript, first.response
        assert transcript and transcript.responses and number is not None
        answer = frames.as_answer(transcript.responses.all[number])
        if not (override := self.next_override()):
            self._given[number] = True
            self.log("replayed", answer)
            return True
        call, reply = self.new_call(), override.value
        if only_bends(reply):
            answer = bent(answer, reply, parsed(call))
            self.outbox.append(float(answer.delay))
            steps = [step for step in transcript.servers if step.response == number]
            for step in steps[: len(frames.frames_in(answer.content))] if answer.cut else ():
                self._give_recorded(transcript, step)
            self.respond(Answer(cut=answer.cut))
        else:
            pending = render(reply, call, 500 + self.session.log.call_count, None)
            answer = pending if isinstance(pending, Answer) else wait_for(pending)
            self.respond(answer)
        call.source, parsed(call).answer = "scripted", answer
        self.session.add_call(call)
        if isinstance(answer.exception, AssertionError):
            self.session.report(answer.exception)
        if not (answer.exception or answer.failure or answer.cut or answer.status >= 400):
            self._given[number] = only_bends(reply)
            return True
        self._take_back()
        return False

    def _take_back(self) -> None:
        """The app may send its last frame again, or connect again."""
        assert self.cassettes and self._opening_exchange
        if self.has_closed or isinstance(self.outbox[-1], BaseException):
            self.has_closed, path = True, self._opening_exchange.cassette
            for each in (each for each in self.openings if each.path == path):
                cursor = self.cassettes.cursor(each.fingerprint)
                cursor.used, cursor.unplayed = max(0, cursor.used - 1), None
        elif self.said:
            self._said, self._retried = self._said - 1, self.stored(self.said[-1])

    def _miss(self, problem: str) -> NoReturn:
        cassettes, exchange = self.cassettes, self._opening_exchange
        assert cassettes and exchange and exchange.cassette
        name = cassettes.name or cassettes.owner.function_name
        lookup = self.lookup(self.said[-1] if self.said else None)
        key = lookup.key
        lines = [f"No answer for {name}: the connection changed.", f"Request: {key.request.url}"]
        lines += f"Cassette: {shown(exchange.cassette)}", problem
        if used := [str(each) for some in self.session.overrides for each in some.used()]:
            lines.append(f"The run has taken another way since {' and '.join(used)}.")
        else:
            lines.append(f"To record it:\n  {rerun_command('record', cassettes.settings)}")
        error = exchange.fail(CassetteNotFoundError("\n".join(lines)))
        miss = as_miss(lookup, "went on", [], [])
        miss.message, miss.is_replay_only = str(error), cassettes.settings.replay_only
        cassettes.run.journal.note("miss", miss=miss.to_json())
        raise error
