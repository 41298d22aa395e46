"""What llmtape knows about an API on a WebSocket, and whether a connection to one was whole.

A request to it is the `model` and the client's `frames` so far. Each response is a stream.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Literal

from llmtape._http.frames import (
    AUDIO,
    CLIENT,
    CLOSE,
    DROPPED,
    SWITCHED,
    Frame,
    as_answer,
    frames_in,
)
from llmtape._http.messages import Answer
from llmtape._providers.api import Api
from llmtape._providers.completeness import Completeness
from llmtape._providers.errors import ProviderError, error_in
from llmtape._providers.lenient_json import Json, as_dict, dicts, dig, string, without_fields
from llmtape._providers.transcript import Charge, Output

# A server's frame begins a response unless one is open, belongs to the latest, or ends it.
Part = Literal["content", "more", "end", None]
_ABOUT_THE_REQUEST = (1002, 1003, 1007, 1008, 1009)  # close codes


@dataclass(frozen=True, kw_only=True)
class SocketApi(Api):
    asks: Callable[[Json], bool]  # whether a client's frame asks for a response
    part: Callable[[Json, bool], Part]  # It is also told whether a response is open.
    write_failure: Callable[[int, Json], Frame]  # from the status and the body of an HTTP error
    # For a script: the frames that answer the request's last one, or greet if it has none.
    acknowledge: Callable[[Json], list[Frame]] = lambda request: []
    # Whether a frame of either side says that the user has finished speaking.
    ends_speech: Callable[[Json], bool] = lambda frame: False
    is_audio_control: Callable[[Json], bool] = lambda frame: False  # Its place in the audio counts.
    streams_by_default: bool = True


class Responses:
    """Sorts a connection's frames into the model's responses."""

    def __init__(self, api: SocketApi) -> None:
        self._api = api
        self.all: list[list[Frame]] = []
        self.open: set[int] = set()
        self.is_asked = False  # and no response has begun since
        self._by_id: dict[str, int] = {}  # Realtime can give several at once.

    def add(self, frame: Frame) -> int | None:
        """The number of the response that it belongs to."""
        event = as_dict(frame.value)
        if frame.is_clients or frame.kind == CLOSE:
            self.is_asked |= frame.is_clients and self._api.asks(event)
            return None
        id = string(event, "response_id") or string(event, "response", "id")
        number = self._by_id.get(id, len(self.all) - 1)
        is_open = number in self.open and event.get("type") != "response.created"
        part = self._api.part(event, is_open)
        if not is_open and part in ("content", "end"):
            number, self.is_asked = len(self.all), False
            self.all.append([])
            self.open.add(number)
            self._by_id |= {id: number} if id else {}
        if part is None or number < 0:
            return None
        self.all[number].append(frame)
        self.open -= {number} if part == "end" else set()
        return number


def turns(request: Json, answer: Answer, api: SocketApi) -> Iterator[tuple[Json, Answer]]:
    """A connection as a request and an answer for each response, and for anything after those."""
    said, responses, between = dicts(request.get("frames")), Responses(api), []
    asked: list[int] = []  # how many of the client's frames came before each response
    for frame in frames_in(answer.content):
        said += [frame.value] * (frame.kind == CLIENT)
        if (number := responses.add(frame)) is None:
            between.append(frame)
        elif number == len(asked):
            asked, between = [*asked, len(said)], []
    answers, has_failed = list(map(as_answer, responses.all)), bool(judged(answer, api)[1])
    if has_failed or asked[-1:] != [len(said)]:
        asked.append(len(said))
        answers.append(as_answer(between * (has_failed or not answers), SWITCHED))
    said = without_ids(said)
    return ((request | {"frames": said[:n]}, each) for n, each in zip(asked, answers, strict=True))


def output(answer: Answer, api: Api | None) -> Output:
    """Of all the responses on a connection."""
    error = judged(answer, api)[1]
    whole = Output(outcome=error.kind if error else "success")
    if isinstance(api, SocketApi):
        responses = Responses(api)
        between = [frame for frame in frames_in(answer.content) if responses.add(frame) is None]
        if not responses.all:  # It may be a session that only transcribes.
            whole.text = "\n".join(filter(None, (string(f.value, "transcript") for f in between)))
        for each in (api.read_answer([as_dict(f.value) for f in one]) for one in responses.all):
            whole.text = "\n".join(filter(None, [whole.text, each.text]))
            whole.tool_calls += each.tool_calls
            whole.usage, whole.model = whole.usage + each.usage, each.model or whole.model
            whole.charges = [*whole.charges, *(each.charges or [Charge(each.usage)])]
    return whole


def without_ids(value: Any) -> Any:
    """The server makes up other ids in each session, and the client repeats them."""
    return without_fields(value, lambda name: f"_{name}".endswith("_id"))


def judged(answer: Answer, api: Api | None) -> tuple[Completeness, ProviderError | None]:
    """A close or a drop is no failure once the server has answered all that it was asked."""
    close = next((f.value for f in frames_in(answer.content) if f.kind == CLOSE), None)
    frames = [f for f in frames_in(answer.content) if f.kind not in (CLOSE, AUDIO)]
    error, has_answered = None, any(not frame.is_clients for frame in frames)
    is_waiting = not has_answered or frames[-1].is_clients
    if isinstance(api, SocketApi):
        responses = Responses(api)
        numbers = [responses.add(frame) for frame in frames]
        has_answered = bool(responses.all)
        is_waiting = responses.is_asked or bool(responses.open) or bool(close and not has_answered)
        # An error between responses, as for a late `response.cancel`, leaves the session whole.
        suspects = (
            frame
            for frame, number in zip(frames, numbers, strict=True)
            if not frame.is_clients and (number is not None or is_waiting or not has_answered)
        )
        error = error_in(as_answer(suspects), api)
    elif close is None or close["code"] == 1000:
        is_waiting = False  # Not every frame gets an answer.
    if close and is_waiting and not error:
        status = 400 if close["code"] in _ABOUT_THE_REQUEST or close["code"] >= 4000 else 500
        error = error_in(Answer(status, content=str(dig(close, "reason")).encode()), None)
        error = error if close["code"] != DROPPED else ProviderError("connection", True)
    if error:
        return Completeness.NO_ANSWER if error.is_temporary else Completeness.FAILURE, error
    if is_waiting and not has_answered:
        return Completeness.NO_ANSWER, ProviderError("connection", True)
    return Completeness.DOUBTFUL if is_waiting else Completeness.WHOLE, None
