"""What llmtape knows about one API, and the replies that it is asked to write."""

import base64
import hashlib
import json
import math
import struct
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from llmtape._errors import ScriptError
from llmtape._http.framing import JSON_LINES, SSE, Event, Framing, compact
from llmtape._http.messages import Answer
from llmtape._providers.lenient_json import Json, count, dicts, dig, loads
from llmtape._providers.transcript import Output, Transcript
from llmtape._providers.usage import TokenUsage

Vector = Sequence[float]

CREATED = 1767225600  # 2026-01-01 00:00 UTC
SIGNATURE = base64.b64encode(b"scripted by llmtape").decode()
_MOST_LIKELY = 20  # tokens for one place; no provider gives more
_STATUSES = {"auth": 401, "not_found": 404, "rate_limit": 429, "server": 500, "overloaded": 503}


class Chunk(Json):
    """An event that carries a piece of the reply. `cut_after` counts these."""


class CalledTool(NamedTuple):
    """A tool call, with its arguments as pieces of JSON text."""

    name: str
    pieces: list[str]
    id: str

    @property
    def text(self) -> str:
        return "".join(self.pieces)

    def parsed(self) -> Json:
        try:
            arguments = json.loads(self.text)
        except ValueError:
            arguments = None
        if not isinstance(arguments, dict):
            raise ScriptError(
                f"The arguments of the tool call {self.name!r} are not a JSON object. "
                "This API has no way to send that."
            )
        return arguments


@dataclass(frozen=True)
class Generation:
    """A reply, fitted to one request. Each text is in the pieces that a stream would carry."""

    request: Json
    model: str
    id: str  # what follows the provider's prefix
    thinking: list[str]
    text: list[str]
    refusal: list[str]
    tool_calls: list[CalledTool]
    finish_reason: str  # "stop", "length" or "content_filter"
    usage: TokenUsage
    thinking_tokens: int
    cut_after: int | None

    @property
    def is_stopped_before_answer(self) -> bool:
        """By a filter or a limit. Providers then leave the answer out, and send no empty text."""
        return self.finish_reason != "stop" and not (self.text or self.refusal or self.tool_calls)

    @property
    def words(self) -> list[str]:
        """The text or the refusal. A reply never has both."""
        return self.text or self.refusal

    @property
    def has_text_block(self) -> bool:
        """A reply with nothing else in it has an empty one."""
        has_other = self.thinking or self.tool_calls or self.is_stopped_before_answer
        return bool(self.words or not has_other)

    @property
    def ending(self) -> str:
        """The finish reason, with "refusal" or "tool_calls" in place of a "stop" that has those."""
        if self.finish_reason != "stop":
            return self.finish_reason
        return "refusal" if self.refusal else "tool_calls" if self.tool_calls else "stop"


@dataclass(frozen=True)
class Embedding:
    request: Json
    model: str
    texts: list[str]
    given: Sequence[Vector]  # one for each text, or none
    tokens: int

    def vectors(self, size: int, usual_sizes: Mapping[str, int]) -> Sequence[Vector]:
        """With no `size`, the first key that is part of the model's name gives it."""
        size = size or next(usual for key, usual in usual_sizes.items() if key in self.model)
        return self.given or [_vector(text, size) for text in self.texts]


class Rejection(NamedTuple):
    """An error that the provider answers with."""

    kind: str
    model: str | None
    id: str
    retry_after: float | None
    message: str  # if not the provider's usual one

    @property
    def status(self) -> int:
        """As most providers send it."""
        return _STATUSES.get(self.kind, 400)

    def worded(self, template: str) -> str:
        return self.message or template.format(model=self.model)


def likely_tokens(chosen: str, wanted: int) -> list[tuple[str, float]]:
    """Made-up tokens and log probabilities, likeliest first. The chosen one is always there."""
    others = [(f"<alt{n}>", math.log(0.008 / 2**n)) for n in range(1, min(wanted, _MOST_LIKELY))]
    # Rounded, as the last digit of a logarithm differs between platforms.
    return [(token, round(log, 6)) for token, log in [(chosen, math.log(0.99)), *others]]


def in_base64(vector: Vector) -> str:
    return base64.b64encode(_float32(vector)).decode()


def _float32(vector: Vector) -> bytes:
    return struct.pack(f"<{len(vector)}f", *vector)


def _vector(text: str, size: int) -> Vector:
    """Unit length, from the text alone, and in float32 so that both encodings agree."""
    noise = hashlib.shake_256(text.encode(errors="surrogatepass")).digest(2 * size)
    values = [value + 0.5 for value in struct.unpack(f"<{size}h", noise)]
    length = math.sqrt(sum(value * value for value in values))
    return struct.unpack(f"<{size}f", _float32([value / length for value in values]))


def framing_of(answer: Answer) -> Framing:
    """Some servers label their streams wrongly, and the SDKs read them all the same."""
    framing, content = answer.framing, answer.content
    if content.startswith((b"data:", b"event:", b": ")):
        return SSE
    is_lines = not framing.is_stream and content.startswith(b"{") and b"}\n{" in content
    return JSON_LINES if is_lines else framing


def events_in(answer: Answer) -> list[Event]:
    return framing_of(answer).events(answer.content)


def has(*fields: str) -> Callable[[object], bool]:
    """For `is_answer`: the body has one of these fields."""
    return lambda body: any(dig(body, field) is not None for field in fields)


def has_event(*types: str) -> Callable[[list[Json]], bool]:
    """For `has_ended`: an event has one of these types."""
    return lambda events: any(event.get("type") in types for event in events)


def all_finished(events: list[Json], choices: str, reason: str) -> bool:
    """Whether each of a stream's choices has got its finish reason."""
    pieces = [piece for event in events for piece in dicts(event.get(choices))]
    finished = {count(piece, "index") for piece in pieces if piece.get(reason)}
    return bool(finished) and finished == {count(piece, "index") for piece in pieces}


def json_events(answer: Answer) -> list[Json]:
    return [item for event in events_in(answer) for item in dicts(loads(event.data or ""))]


@dataclass(frozen=True)
class Api:
    provider: str
    name: str
    path: str  # a pattern for the end of a POST's path
    dialogue_fields: tuple[str, ...]  # those of the body that hold what was said, not its setup
    read_request: Callable[[Json], Transcript]
    read_answer: Callable[[list[Json]], Output]  # from events; a whole answer is one event
    # What a whole, successful answer looks like: a body, and the events of a stream.
    is_answer: Callable[[object], bool]
    has_ended: Callable[[list[Json]], bool] | None = None  # if not with an event like that body
    sends_bare_text: bool = False  # in its events, so what looks like an error there is none
    # Status, headers and body. Only an API that scripts answer needs it.
    write_error: Callable[[Rejection], tuple[int, dict[str, str], Json]] | None = None
    needs_sender: bool = False  # others use the path too, so it counts only from its own client
    id_header: tuple[str, str] | None = None  # that of a request's id, and the id's prefix
    tool_id_prefix: str = "call_"
    has_only_whole_tool_calls: bool = False  # One that the token limit cuts is left out.
    seller: str | None = None  # whose prices apply, where the model's name does not tell
    has_price: Callable[[Json], bool] = lambda request: True  # whether list prices can cover it
    # Whether a request pays for nothing but the text that the readers see. If so, that text
    # can stand in for a usage that was not reported.
    bills_only_text: Callable[[Json], bool] = lambda request: False

    # An API has the first two, or one of the others. With none, a script can't answer it.
    write_whole: Callable[[Generation], Json] | None = None
    write_stream: Callable[[Generation], Iterator[Json]] | None = None
    write_embedding: Callable[[Embedding], Json] | None = None
    write_count: Callable[[int], Json] | None = None
    write_ranking: Callable[[Json, list[float]], Json] | None = None  # the request, and scores
    # The answer to a request that only loads the model. None for any other request.
    write_loaded: Callable[[Json], Json | None] = lambda request: None
    usage_headers: Callable[[TokenUsage], dict[str, str]] = lambda usage: {}  # of a whole answer

    framing: Framing = SSE
    events: Callable[[Answer], list[Json]] = json_events  # what `read_answer` is given
    # How an event of `write_stream` is sent.
    data_and_name: Callable[[Json], tuple[Json, str | None]] = lambda e: (e, e.get("type"))
    streams_by_default: bool = False
    stream_paths: tuple[str, ...] = ()  # endings that ask for a stream, as the body's `stream` does
    last_event: str | None = None  # the data after which a stream has nothing more to say

    @property
    def is_scriptable(self) -> bool:
        writers = self.write_whole, self.write_embedding, self.write_count, self.write_ranking
        return any(writers)

    def is_stream(self, path: str, request: Json) -> bool:
        asked = request.get("stream")
        by_body = self.streams_by_default if asked is None else bool(asked)
        return by_body or path.endswith(self.stream_paths)

    def is_finished(self, events: list[Json]) -> bool:
        return self.has_ended(events) if self.has_ended else any(map(self.is_answer, events))

    def json_answer(self, body: Json, id: str, status: int = 200) -> Answer:
        return Answer(status, self._headers("application/json", id), compact(body).encode())

    def generated(self, reply: Generation, streamed: bool) -> Answer:
        assert self.write_whole and self.write_stream
        cut = reply.cut_after is not None
        if not streamed:
            if cut:
                return Answer(failure="connection")
            answer = self.json_answer(self.write_whole(reply), reply.id)
            answer.headers |= self.usage_headers(reply.usage)
            return answer
        events = _up_to_chunk(list(self.write_stream(reply)), reply.cut_after)
        named = map(self.data_and_name, events)
        blocks = [self.framing.write(compact(data), name) for data, name in named]
        if self.last_event and not cut:
            blocks.append(self.framing.write(self.last_event))
        headers = self._headers(self.framing.content_type, reply.id)
        return Answer(200, headers, b"".join(blocks), cut=cut)

    def rejected(self, error: Rejection) -> Answer:
        assert self.write_error
        status, headers, body = self.write_error(error)
        answer = self.json_answer(body, error.id, status)
        if error.retry_after is not None:
            answer.headers["retry-after"] = str(math.ceil(error.retry_after))
        answer.headers |= headers
        return answer

    def _headers(self, content_type: str, id: str) -> dict[str, str]:
        headers = {"content-type": content_type}
        return headers | {self.id_header[0]: self.id_header[1] + id} if self.id_header else headers


def _up_to_chunk(events: list[Json], wanted: int | None) -> list[Json]:
    if wanted is None:
        return events
    places = [place for place, event in enumerate(events) if isinstance(event, Chunk)]
    if not places:
        return events[:1]
    return events[: places[:wanted][-1] + 1 if wanted else places[0]]
