"""A connection whose server is a script. One that replays builds on it."""

import json
from collections import deque
from dataclasses import replace
from itertools import groupby

from llmtape._errors import ScriptExhaustedError
from llmtape._exchange.exchange import Exchange
from llmtape._exchange.sockets.connection import Connection
from llmtape._http import frames
from llmtape._http.frames import CLIENT, CLOSE, DROPPED, Frame
from llmtape._http.messages import Answer, SentRequest, SocketTurn
from llmtape._providers.lenient_json import as_dict
from llmtape._tape.session import Session
from llmtape._tape.session_cassettes import SessionCassettes

PATIENCE = 5  # seconds that a `recv` waits for a frame from the client


class Offline(Connection):
    """Its adapter passes on what is in `outbox`. An error of ours is raised, and fails the tape."""

    def __init__(self, session: Session, sent: SentRequest, cassettes: SessionCassettes | None):
        super().__init__(session, sent, cassettes)
        self.head = Answer(frames.SWITCHED)
        self.outbox: deque[Frame | float | BaseException] = deque()  # a number is a pause
        self.has_closed = False  # The server has. The app may not know that yet.
        self.start()

    def start(self) -> None:
        self.outbox.extend(self.api.acknowledge(self.turn()) if self.api else ())

    def passed(self, data: bytes, is_binary: bool) -> None:
        assert self.api
        frame = self.take(data, is_binary)
        self.audio.clear()
        if frame.kind == CLIENT:
            self.outbox.extend(self.api.acknowledge(self.turn()))
        if frame.kind == CLIENT and self.api.asks(as_dict(frame.value)):
            self.respond(self.ask()[0])

    def ask(self, recorded: Answer | None = None) -> tuple[Answer, bool]:
        """The model's next response, and whether it leaves the recorded one for a retry."""
        said = [value for value, _ in groupby(map(self.steady, self.said))]  # less the retries
        turn = SocketTurn(f"{self.sent.path} {self.body(said)}", recorded)
        sent = replace(self.request(self.turn()), has_turns=False, turn=turn)
        answer = Exchange(self.session, sent).answer(waits_for_delay=False)
        assert answer
        self.outbox.append(float(answer.delay))
        return answer, not turn.is_taken

    def overdue(self) -> None:
        """The app has waited for a frame all through `PATIENCE`, and has sent none."""
        message = (
            f"The app has waited {PATIENCE} seconds on {self.sent.path}, and has asked for no "
            "response. A script answers text turns, tool results and `response.create`. It does "
            "not listen to audio."
        )
        raise self.session.report(ScriptExhaustedError(message))

    def respond(self, answer: Answer) -> None:
        """With a reply of a script, or an override."""
        assert self.api
        if answer.exception is not None or answer.failure == "timeout":
            self.outbox.append(answer.exception or TimeoutError("timed out"))
            self.has_closed = True
        elif answer.status >= 400:
            self.give(self.api.write_failure(answer.status, json.loads(answer.content)))
        else:
            for frame in frames.frames_in(answer.content):
                self.give(frame)
        if answer.cut or answer.failure == "connection":
            self.give(Frame(CLOSE, {"code": DROPPED}))

    def give(self, frame: Frame) -> None:
        if not self.has_closed:
            self.outbox.append(frame)
        self.has_closed |= frame.kind == CLOSE
