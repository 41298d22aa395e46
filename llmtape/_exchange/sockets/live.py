"""A connection that goes out, and is saved when it ends."""

import atexit
import os
import sys
import threading
import time
from contextlib import suppress
from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import Any

from llmtape._cassette import answers
from llmtape._cassette.folder.editing import check_writable, editing
from llmtape._cassette.folder.tape_files import TapeFiles
from llmtape._errors import CassetteError
from llmtape._exchange import budget, late_secrets, mixups
from llmtape._exchange.lookup import Lookup
from llmtape._exchange.recording import Recording
from llmtape._exchange.sockets.connection import Connection, Opening
from llmtape._exchange.streams import is_interruption
from llmtape._http import frames
from llmtape._http.frames import AUDIO, BINARY, CLIENT, CLOSE, OPENING, RECEIVED, SENT, TEXT, Frame
from llmtape._http.messages import Answer, SentRequest
from llmtape._providers.call import Call, ServiceCall, parsed
from llmtape._providers.completeness import Completeness
from llmtape._providers.lenient_json import dig
from llmtape._providers.parsed_call import ParsedCall
from llmtape._providers.sockets import Responses, without_ids
from llmtape._request.credentials import LONG
from llmtape._routing import missing_keys
from llmtape._tape.session import Session
from llmtape._tape.session_cassettes import SessionCassettes

_unsaved: list["Live"] = []  # in the order they began, which is that of their answers
_saving = threading.RLock()


class Live(Connection):
    cassettes: SessionCassettes

    def __init__(self, session: Session, sent: SentRequest, cassettes: SessionCassettes) -> None:
        super().__init__(session, sent, cassettes)
        session.check_not_stopped()
        missing_keys.refuse_placeholder([sent.url, *sent.headers.values()])
        budget.check(cassettes, sent)
        check_writable(cassettes.files.folder)
        cassettes.note_first_recording()
        self.place = self.take_place()
        self._had_opened = any(not each.refused for each in self.openings())
        self.head = Answer(failure="connection")  # until the server answers
        self._frames: list[Frame] = []
        self._received, self._started = bytearray(), time.perf_counter()
        self._opening: tuple[int, int] | None = None  # its frames, and its bytes of audio
        self._is_timed = True  # The opening has as much audio as happened to go out.
        self._responses = Responses(self.api) if self.api else None
        self._calls: list[Call | ServiceCall] = []  # with no known API, one for the connection
        self._is_broken_off = self._has_failed = False  # by the app, and by the server
        # These are still connecting, and in replay any of them may be the first to open.
        self._rivals = [each for each in self._peers() if each.is_open and each.head.failure]
        self._slots: dict[Path, int] = {}  # where it has been saved
        if sent.kind.is_plain_http:
            self._calls.append(call := ServiceCall(sent.method, sent.url, sent.path, b"", ""))
            call.source = "recorded"
            session.add_service_call(call)
        elif not self.api:
            self._log()
        session.add_stream(self)
        _unsaved.append(self)

    def passed(self, data: bytes, is_binary: bool, is_clients: bool) -> None:
        with self.lock:
            if self.is_open and is_clients:
                self._add(self.take(data, is_binary))
            elif self.is_open:
                value = frames.read(data, is_binary, self._received)
                self._add(Frame(BINARY if is_binary else TEXT, value))

    def closed(self, code: int, reason: str, by_client: bool) -> None:
        with self.lock:
            if self.is_open and not by_client:
                close = {"code": code} | ({"reason": reason} if reason else {})
                self._frames.append(Frame(CLOSE, close))
                self._has_failed = code != 1000
            # The SDKs close with 1000 even while the app's error, or a cancellation, unwinds.
            is_unwinding = not isinstance(sys.exc_info()[1], GeneratorExit | None)
            is_orderly = code in (1000, 1001, 1005) and not is_unwinding
            self._is_broken_off |= self.is_open and by_client and not is_orderly
        self.finish()

    def finish(self, error: BaseException | None = None) -> None:
        with self.lock:
            if self.is_open:
                self.is_open = False
                self._is_broken_off |= is_interruption(error)
                self.head.left = "waiting" if self.is_waiting else None
                for number in self._responses.open if self._responses else ():
                    self._note_response(number)
        with _saving:
            for each in self._peers():
                if each.is_open:
                    break
                _unsaved.remove(each)
                try:
                    each._save()
                except Exception as failure:  # The library would take it for a broken connection.
                    each.session.report(failure)

    def _peers(self) -> list["Live"]:
        """The unsaved connections of this entry into the tape, to this URL."""
        ours = self.cassettes.lock, self.sent.url
        return [each for each in list(_unsaved) if (each.cassettes.lock, each.sent.url) == ours]

    def _add(self, frame: Frame) -> None:
        last = self._frames[-1] if self._frames else None
        if last and last.kind == frame.kind == AUDIO and last.label == frame.label:
            self._frames[-1] = last.with_size(last.size + frame.size)
        else:
            self._frames.append(frame)
        if not self._opening and self.ends_opening(frame):
            self._opening = len(self.said), len(self.audio)
            self._is_timed = not (frame.is_clients and self.counts_place_in_audio(frame.value))
        if self._responses and (number := self._responses.add(frame)) is not None:
            if number == len(self._calls):
                self._log()
            if number not in self._responses.open:
                self._note_response(number)

    def _log(self) -> None:
        call = Call(self.sent.provider, self.sent.method, self.sent.path, b"", "", None)
        call.source, parsed(call).request = "recorded", self.turn()
        self.session.add_call(call)
        self._calls.append(call)

    def _note_response(self, number: int) -> None:
        assert self._responses
        read = parsed(self._calls[number])
        read.answer = frames.as_answer(self._responses.all[number])
        read.forget_output()  # Its usage may come after its end.

    def _save(self) -> None:
        cassettes, run = copy(self.cassettes), self.cassettes.run
        size, heard = self._opening or (len(self.said), len(self.audio))
        answer, has_opened = self._answer(size), self.head.status == frames.SWITCHED
        self._frames, self._responses = [], None  # Saving needs the room.
        # Timing decides how much audio an opening has, but must not give it another cassette.
        openings = list(self.openings())
        sizes = [
            each.audio_size
            for each in openings
            if (each.audio_size <= heard or run.is_marked("recorded", each.path, 0))
            and self._is_alike(each, size)
        ]
        heard = min(sizes, default=heard)
        request = self.opening(size, heard) if has_opened else self.refusal(self.place[1])
        lookup = Lookup(cassettes, request)
        whole = ParsedCall(self.sent.provider, self.sent.method, self.sent.path)
        read = whole if self.api else parsed(self._calls[0])
        read.answer, read.content, read.content_type = answer, lookup.sent.content, "json"
        late_secrets.remove_from_saved_answers(lookup)
        cassettes.used.append(lookup.path)
        with cassettes.lock:
            slot = self._slots[lookup.path] = lookup.cursor.used
            raced = {each._slots.get(lookup.path, slot) for each in self._rivals} - {slot}
            with mixups.stopping(self.session):
                if any(self._differs(answer, _stored(lookup, each)) for each in raced):
                    raise mixups.differing_connection(lookup.path, at_once=True)
                if self._keeps_saved(lookup, answer):
                    budget.note(lookup, read)
                    lookup.cursor.used += 1
                    run.journal.note_answer("recorded", lookup.path, slot)
                    return
            cassettes.mode, recording = "record", Recording(self.session, lookup, read)
            recording.started = self._started
            if reason := self._why_unsaved(lookup, answer, read):
                recording.drop(answer, reason)
                return
            recording.save(answer)
        if lookup.cursor.used > slot:
            with mixups.stopping(self.session):
                first = run.first(str(has_opened), "opened", cassettes.files, *self.place)
                if first != str(has_opened):
                    raise mixups.differing_connection(lookup.path)
            for each in openings if has_opened else ():  # A refusal would replay in its place.
                files = TapeFiles.of(each.path)
                if each.refused == self.place[1] and files in cassettes.own_tapes:
                    with editing(files) as editor:
                        editor.remove(each.path)

    def _answer(self, opening_size: int) -> Answer:
        if self.head.status != frames.SWITCHED:
            return replace(self.head, left=None)
        stored, said = [], 0
        for frame in self._frames:
            if frame.kind == CLIENT and (said := said + 1) <= opening_size:
                labels = {key: dig(frame.value, key) for key in ("type", "event_id")}
                frame = Frame(OPENING, {"frame": said} | {k: v for k, v in labels.items() if v})
            elif frame.kind == CLIENT:
                id = dig(frame.value, "event_id") if self.api else None
                value = self.stored(frame.value)
                frame = Frame(CLIENT, value | {"event_id": id} if id else value)
            stored.append(frame)
        answer = frames.as_answer(stored, frames.SWITCHED)
        sides: dict[str, Any] = {SENT: self.audio, RECEIVED: self._received}
        answer.audio = {side: audio for side, audio in sides.items() if audio}
        answer.headers, answer.left = self.head.headers | answer.headers, self.head.left
        return answer

    def _is_alike(self, other: Opening, size: int) -> bool:
        """Whether replay would take it for this connection's, though its fingerprint may differ."""
        is_same = self._is_timed and other.audio_size > 0 and self.has_audio_of(other)
        return is_same and self._match(self.said[:size], other.frames)

    def _match(self, ours: list[Any], stored: list[Any]) -> bool:
        pairs = zip(map(self.lookup, ours), stored, strict=True)
        return len(ours) == len(stored) and all(self.is_same(a, self.ruled(a, b)) for a, b in pairs)

    def _keeps_saved(self, lookup: Lookup, answer: Answer) -> bool:
        """Another entry into the tape may have recorded it, or someone may have edited it."""
        slot, found = lookup.cursor.used, lookup.in_own_tape()
        if not (found and slot < len(found[0].answers)):
            return False
        entry, path = found[0].answers[slot], found[0].cassette.path
        if not self.cassettes.run.is_marked("recorded", path, slot):
            return self.cassettes.mode != "record" and answers.is_edited(entry, path)
        saved = answers.decode(entry, path)
        mixups.check_port_and_secrets(lookup)
        if lookup.is_on_other_objects():  # A service may answer each credential in its own way.
            mixups.settle_repeat(lookup, saved, lookup.redactor.answer(answer), is_other=True)
        if self._differs(answer, saved):
            raise mixups.differing_connection(path)
        return True

    def _differs(self, answer: Answer, saved: Answer | None) -> bool:
        """In what the app has sent."""
        if not saved:
            return False
        ours, theirs = (_sent_in(frames.frames_in(each.content)) for each in (answer, saved))
        return self.audio != saved.audio.get(SENT, b"") or not self._match(ours, theirs)

    def _goes_further(self, old: Answer, answer: Answer) -> bool:
        before, now = frames.frames_in(old.content), frames.frames_in(answer.content)
        if self._turns_in(before) <= self._turns_in(now):
            return False
        # An app may always end by a cancellation, so what it has changed must be saved.
        return self._has_failed or self._is_start_of(before, now)

    def _is_start_of(self, whole: list[Frame], said: list[Frame]) -> bool:
        """In what the app sent up to its last answer. What follows may be its clean-up."""
        turn_of = Responses(self.api).add if self.api else lambda frame: 0
        answered = [i for i, f in enumerate(said) if turn_of(f) is not None and not f.is_clients]
        ours = _sent_in(said[: max(answered, default=0)])
        return self._match(ours, _sent_in(whole)[: len(ours)])

    def _turns_in(self, said: list[Frame]) -> int:
        """The model's responses, or with no known API the app's frames."""
        if not self.api:
            return sum(frame.is_clients for frame in said)
        return len(set(map(Responses(self.api).add, said)) - {None})

    def _why_unsaved(self, lookup: Lookup, answer: Answer, read: ParsedCall) -> str | None:
        for secret in self.cassettes.secrets.known:
            if len(secret) >= LONG and any(secret.encode() in a for a in answer.audio.values()):
                return "a binary frame holds a secret, which can't be removed from it"
        if self.cassettes.settings.record_errors:
            return None
        whole = read.completeness_of(answer)
        if self._is_broken_off and whole is Completeness.DOUBTFUL:
            return "the app broke the connection off during a response"
        if self._is_broken_off or self._has_failed:
            old = _stored(lookup, lookup.cursor.used, with_audio=False)
            if old and self._goes_further(old, answer):
                return (
                    "the connection broke off, and the session that is stored goes further. "
                    "To replace that one, delete the file"
                )
        is_refused = answer.status != frames.SWITCHED and whole is not Completeness.NO_ANSWER
        if is_refused and self._had_opened:
            return "the server refused a connection that it has accepted before"
        return None


def _sent_in(said: list[Frame]) -> list[Any]:
    return [without_ids(frame.value) for frame in said if frame.kind == CLIENT]


def _stored(lookup: Lookup, slot: int, with_audio: bool = True) -> Answer | None:
    """That session of the tape's own cassette, if it opened and can be read."""
    with suppress(CassetteError, IndexError):
        found = lookup.in_own_tape()[0]
        answer = answers.decode(found.answers[slot], found.cassette.path, with_audio)
        return answer if answer.status == frames.SWITCHED else None
    return None


@atexit.register
def _save_at_exit() -> None:
    for each in list(_unsaved):
        each.finish()


if hasattr(os, "register_at_fork"):  # the connections are the parent's
    os.register_at_fork(after_in_child=_unsaved.clear)
