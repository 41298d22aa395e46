"""What every connection in a tape has: the client's frames, and the request that they make."""

import json
import threading
from collections.abc import Iterator
from dataclasses import replace
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, urlsplit

from llmtape._cassette import cassette_file
from llmtape._exchange.lookup import Lookup
from llmtape._http import frames
from llmtape._http.frames import AUDIO, CLIENT, Frame
from llmtape._http.messages import SentRequest
from llmtape._providers.lenient_json import Json, as_dict, count, string
from llmtape._providers.parsed_call import ParsedCall
from llmtape._providers.sockets import SocketApi
from llmtape._request.normalize import redacted
from llmtape._request.request import spelled
from llmtape._request.rules import Matched
from llmtape._tape.session import Session
from llmtape._tape.session_cassettes import SessionCassettes

_CHANGING = ("event_id", "audio_end_ms")  # a counter or a random id, and a reading of the clock


class Opening(NamedTuple):
    """That of a cassette."""

    path: Path
    audio: Any  # its size and its digest
    fingerprint: str  # under today's rules
    frames: list[Any]
    audio_size: int
    refused: int  # the connection's number, if it did not open

    def entries(self) -> list[dict[str, Any]]:
        cassette = cassette_file.read_for_replay(self.path)
        return cassette.responses if cassette else []


class Connection:
    """Its adapter tells it of each frame, and whether the app is waiting for one."""

    def __init__(self, session: Session, sent: SentRequest, cassettes: SessionCassettes | None):
        api = ParsedCall(sent.provider, sent.method, sent.path).api
        self.api = api if isinstance(api, SocketApi) else None
        self.session, self.cassettes, self.sent = session, cassettes, sent
        self.lock = threading.RLock()
        self.said: list[Any] = []  # the client's frames, less those that stream audio
        self.audio = bytearray()  # of those
        self.is_open = self.is_begun = True
        self.is_reading = False  # inside `recv`
        self.is_waiting = False  # Its last `recv` has returned no frame.

    def outlives_tape(self, error: BaseException | None, is_block: bool) -> bool:
        return not is_block and error is None  # The function may have returned it.

    def finish(self, error: BaseException | None = None) -> None:
        self.is_open = False

    async def finish_async(self, error: BaseException | None = None) -> None:
        self.finish(error)

    def take(self, data: bytes, is_binary: bool) -> Frame:
        """A frame from the client."""
        start = len(self.audio)
        value = frames.read(data, is_binary, self.audio)
        if frames.is_sound(frame := Frame(AUDIO, self.steady(value))):
            return frame
        # A message that has audio in it counts like one with an image.
        self.said.append(json.loads(data) if len(self.audio) > start else value)
        del self.audio[start:]
        return Frame(CLIENT, self.said[-1])

    def ends_opening(self, frame: Frame) -> bool:
        if not self.api:
            return frame.is_clients
        event = as_dict(frame.value)
        if frame.is_clients:
            return self.api.asks(event) or self.api.ends_speech(event)
        return self.api.ends_speech(event) or self.api.part(event, False) in ("content", "end")

    def counts_place_in_audio(self, value: Any) -> bool:
        """A tool's result may go out at any moment while a microphone streams."""
        return not self.api or self.api.is_audio_control(as_dict(value))

    def body(self, said: list[Any]) -> Json:
        query, first = dict(parse_qsl(urlsplit(self.sent.url).query)), said[0] if said else None
        in_frame = string(first, "model") or string(first, "setup", "model").rpartition("/")[2]
        model = query.get("model") or query.get("deployment") or in_frame
        return ({"model": model} if model and self.api else {}) | {"frames": said}

    def request(self, body: Json) -> SentRequest:
        headers = self.sent.headers | {"content-type": "application/json"}
        content = json.dumps(body).encode()
        return replace(self.sent, headers=headers, content=content, has_turns=bool(self.api))

    def opening(self, frames: int, audio_size: int) -> SentRequest:
        body = self.body([self._clean(value) for value in self.said[:frames]])
        return self.request(body | ({"audio": self.digest(audio_size)} if audio_size else {}))

    def refusal(self, number: int) -> SentRequest:
        """A connection that does not open has no frames to be known by."""
        return self.request(self.body([]) | {"connection": number})

    def take_place(self) -> tuple[str, int]:
        """What stands for its URL, and its number among this entry's connections to that."""
        assert self.cassettes
        with self.cassettes.lock:
            lookup = Lookup(self.cassettes, self.request({}))
            lookup.cursor.used += 1
            return lookup.key.fingerprint, lookup.cursor.used

    def digest(self, size: int) -> Json:
        with memoryview(self.audio) as audio:
            return {"bytes": size, "sha256": sha256(audio[:size]).hexdigest()}

    def has_audio_of(self, opening: Opening) -> bool:
        size = opening.audio_size
        return size <= len(self.audio) and opening.audio == self.digest(size)

    def openings(self) -> Iterator[Opening]:
        """Those that the tape has for this URL."""
        if not self.cassettes:
            return
        key = Lookup(self.cassettes.apart(), self.request({})).key
        wanted = replace(key.after_rules, body=None)
        for files in self.cassettes.tapes:
            with files.indexed() as index:
                names = [n for n, s in index.sections.items() if s["url"].startswith("WEBSOCKET ")]
                stored = [(name, index.intact_request(name, key.hints)) for name in sorted(names)]
            for name, request in stored:
                ruled = request and key.rules.apply_to_stored(request)
                if request and ruled and replace(ruled.request, body=None) == wanted:
                    path, body = files.folder / name, as_dict(request.body)
                    said = body["frames"] if isinstance(body.get("frames"), list) else []
                    sizes = count(body, "audio", "bytes"), count(body, "connection")
                    yield Opening(path, body.get("audio"), ruled.fingerprint, said, *sizes)

    def stored(self, value: Any) -> Any:
        """A client's frame as a cassette has it."""
        return self.lookup(value).key.request.body["frames"][0]

    def ruled(self, lookup: Lookup, stored: Any) -> Matched:
        """A stored frame, under the rules of the one that is looked up."""
        request = replace(lookup.key.request, body={"frames": [self.steady(stored)]})
        return lookup.key.rules.apply(redacted(request, lookup.redactor))

    def is_same(self, lookup: Lookup, stored: Matched) -> bool:
        texts = spelled(lookup.key.after_rules), spelled(stored.request)
        return texts[0] == texts[1] or lookup.redactor.has_dummies_in_gaps(*texts)

    def turn(self) -> Json:
        """The request for the model's next response."""
        is_beta = "openai-beta" in self.sent.headers or "api-version=" in self.sent.url
        is_beta &= bool(self.api and self.api.name == "realtime")
        return self.body(list(self.said)) | ({"beta": True} if is_beta else {})

    def lookup(self, value: Any) -> Lookup:
        assert self.cassettes
        # Each frame would otherwise get a cursor, and pass for a request with no answer.
        return Lookup(self.cassettes.apart(), self.request({"frames": [self._clean(value)]}))

    def _clean(self, value: Any) -> Any:
        """Without secrets. Some fields hold one only at the top of a request, as `token` does."""
        assert self.cassettes
        secrets, value = self.cassettes.secrets, self.steady(value)
        redactor = secrets.redactor(self.cassettes.settings.redact, self.sent)
        redactor = redactor.for_kind(self.sent.kind).knowing(value)
        secrets.add(redactor.lasting, redactor.dummies)
        return redactor.value(value)

    def steady(self, value: Any) -> Any:
        if self.sent.kind.is_plain_http or not isinstance(value, dict):
            return value
        return {name: item for name, item in value.items() if name not in _CHANGING}
