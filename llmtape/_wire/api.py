"""What llmtape knows about one API. The modules in `apis` fill this in."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from llmtape._http.framing import SSE, Framing, compact
from llmtape._http.messages import Answer
from llmtape._wire.generation import Chunk, Embedding, Generation, Rejection
from llmtape._wire.loose import Json
from llmtape._wire.terms import Output, Transcript


@dataclass(frozen=True)
class Api:
    provider: str
    name: str
    path: str  # a pattern for the end of a POST's path
    dialogue_fields: tuple[str, ...]  # those of the body that hold what was said, not its setup
    read_request: Callable[[Json], Transcript]
    read_answer: Callable[[list[Json]], Output]  # from events; a whole answer is one event
    write_error: Callable[[Rejection], tuple[int, dict[str, str], Json]]  # status, headers, body
    id_header: tuple[str, str] | None = None  # that of a request's id, and the id's prefix
    seller: str | None = None  # whose prices apply, where the model's name does not tell

    # An API has the first two, or one of the others. With none, a script can't answer it.
    write_whole: Callable[[Generation], Json] | None = None
    write_stream: Callable[[Generation], Iterator[Json]] | None = None
    write_embedding: Callable[[Embedding], Json] | None = None
    write_count: Callable[[int], Json] | None = None

    framing: Framing = SSE
    stream_paths: tuple[str, ...] = ()  # endings that ask for a stream, as the body's `stream` does
    last_event: str | None = None  # the data after which a stream has nothing more to say

    def json_answer(self, body: Json, id: str, status: int = 200) -> Answer:
        return Answer(status, self._headers("application/json", id), compact(body).encode())

    def generated(self, reply: Generation, streamed: bool) -> Answer:
        assert self.write_whole and self.write_stream
        cut = reply.cut_after is not None
        if not streamed:
            if cut:
                return Answer(failure="connection")
            return self.json_answer(self.write_whole(reply), reply.id)
        events = _up_to_chunk(list(self.write_stream(reply)), reply.cut_after)
        blocks = [self.framing.write(compact(event), event.get("type")) for event in events]
        if self.last_event and not cut:
            blocks.append(self.framing.write(self.last_event))
        headers = self._headers(self.framing.content_type, reply.id)
        return Answer(200, headers, b"".join(blocks), cut=cut)

    def rejected(self, error: Rejection) -> Answer:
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
