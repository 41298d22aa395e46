"""Picks the renderer for an API, and frames what it writes."""

import json

from llmtape._http import sse
from llmtape._http.answer import Answer
from llmtape._wire import endpoints, eventstream
from llmtape._wire.call import Call
from llmtape._wire.render import anthropic, gemini, openai_chat, openai_responses
from llmtape._wire.render.generation import Chunk, Generation, Json

_RENDERERS = {
    endpoints.CHAT: (openai_chat.whole, openai_chat.stream),
    endpoints.RESPONSES: (openai_responses.whole, openai_responses.stream),
    endpoints.MESSAGES: (anthropic.whole, anthropic.stream),
    endpoints.GENERATE: (gemini.whole, gemini.stream),
}
_STREAM_PATHS = (":streamGenerateContent", ":streamRawPredict", "/invoke-with-response-stream")


def wants_stream(call: Call) -> bool:
    return bool(call.request.get("stream")) or call._path.endswith(_STREAM_PATHS)


def generated(reply: Generation, endpoint: endpoints.Endpoint, call: Call) -> Answer:
    whole, stream = _RENDERERS[endpoint]
    cut = reply.cut_after is not None
    if not wants_stream(call):
        return Answer(failure="connection") if cut else json_answer(whole(reply), call, reply.id)
    events = list(stream(reply))
    if reply.cut_after is not None:
        events = _up_to_chunk(events, reply.cut_after)
    if endpoints.is_bedrock(call._path):
        content_type = eventstream.CONTENT_TYPE
        frames = [eventstream.frame(_dumps(e).encode()) for e in events if e["type"] != "ping"]
    else:
        content_type = "text/event-stream; charset=utf-8"
        frames = [sse.render(_dumps(event), event.get("type")) for event in events]
    if endpoint == endpoints.CHAT and not cut:
        frames.append(sse.render("[DONE]"))
    return Answer(200, _headers(content_type, call, reply.id), b"".join(frames), cut=cut)


def json_answer(body: Json, call: Call, id: str, status: int = 200) -> Answer:
    return Answer(status, _headers("application/json", call, id), _dumps(body).encode())


def _up_to_chunk(events: list[Json], wanted: int) -> list[Json]:
    places = [place for place, event in enumerate(events) if isinstance(event, Chunk)]
    if not places:
        return events[:1]
    return events[: places[:wanted][-1] + 1 if wanted else places[0]]


def _headers(content_type: str, call: Call, id: str) -> dict[str, str]:
    headers = {"content-type": content_type}
    if endpoints.is_bedrock(call._path):
        headers["x-amzn-requestid"] = id
    elif call._api and call._api.provider != "gemini":
        headers["x-request-id" if call._api.provider == "openai" else "request-id"] = f"req_{id}"
    return headers


def _dumps(body: Json) -> str:
    return json.dumps(body, separators=(",", ":"))
