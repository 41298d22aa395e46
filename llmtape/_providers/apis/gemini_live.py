"""Gemini Live, also on Vertex."""

from collections.abc import Iterator

from llmtape._http.frames import BINARY, CLOSE, Frame
from llmtape._providers.api import Chunk, Generation, has
from llmtape._providers.apis import gemini
from llmtape._providers.apis.gemini import field
from llmtape._providers.lenient_json import Json, as_dict, dicts, dig, string
from llmtape._providers.sockets import Part, SocketApi
from llmtape._providers.transcript import Output, Transcript

_HTTP = gemini.APIS[0]
_SILENCE = {"inlineData": {"mimeType": "audio/pcm;rate=24000", "data": "A" * 6400}}  # 0.1 s


def _asks(frame: Json) -> bool:
    spoken = field(frame, "realtimeInput")
    ends = field(spoken, "text"), field(spoken, "activityEnd"), field(frame, "toolResponse")
    return (
        any(end is not None for end in ends)
        or field(frame, "clientContent", "turnComplete") is True
    )


def _part(event: Json, is_open: bool) -> Part:
    content = as_dict(event.get("serverContent"))
    if "toolCall" in event or (content.get("turnComplete") and (is_open or "modelTurn" in content)):
        return "end"
    if "modelTurn" in content or dig(content, "outputTranscription", "text"):
        return "content"
    # After a tool call, the end of the turn and its usage may come before the next words.
    is_models = content.keys() - {"inputTranscription"} or "usageMetadata" in event
    return "more" if is_models else None


def _setup(request: Json) -> Json:
    return as_dict(dig([*dicts(request.get("frames")), {}][0], "setup"))


def _read_request(request: Json) -> Transcript:
    contents: list[Json] = []
    for frame in dicts(request.get("frames")):
        contents += dicts(field(frame, "clientContent", "turns"))
        parts = [{"text": text}] if (text := field(frame, "realtimeInput", "text")) else []
        results = dicts(field(frame, "toolResponse", "functionResponses"))
        parts += ({"functionResponse": result} for result in results)
        contents += [{"parts": parts}] if parts else []
    return _HTTP.read_request(_setup(request) | {"contents": contents})


def _read_response(events: list[Json]) -> Output:
    chunks = []
    for event in events:
        content, usage = event.get("serverContent"), as_dict(event.get("usageMetadata"))
        parts = [*dicts(dig(content, "modelTurn", "parts")), dig(content, "outputTranscription")]
        parts += ({"functionCall": call} for call in dicts(dig(event, "toolCall", "functionCalls")))
        candidate = {"content": {"parts": parts}, **as_dict(content)}
        usage = {name.replace("response", "candidates"): value for name, value in usage.items()}
        chunks.append({"candidates": [candidate], "usageMetadata": usage})
    return _HTTP.read_answer(chunks)


def _write_stream(reply: Generation) -> Iterator[Json]:
    def turn(part: Json) -> Json:
        return {"serverContent": {"modelTurn": {"role": "model", "parts": [part]}}}

    modes = field(_setup(reply.request), "generationConfig", "responseModalities") or ["AUDIO"]
    yield from (Chunk(turn({"text": piece, "thought": True})) for piece in reply.thinking)
    for piece in reply.words:
        spoken = {"serverContent": {"outputTranscription": {"text": piece}}}
        yield Chunk(spoken if "AUDIO" in modes else turn({"text": piece}))
    if reply.has_text_block and ("AUDIO" in modes or not reply.words):
        yield turn(_SILENCE if "AUDIO" in modes else {"text": ""})
    if calls := [{"name": c.name, "args": c.parsed(), "id": c.id} for c in reply.tool_calls]:
        yield Chunk({"toolCall": {"functionCalls": calls}})
        return
    used = reply.usage
    usage = {"promptTokenCount": used.input_tokens, "totalTokenCount": used.total_tokens}
    # Vertex, whose models have a longer name, has another name for this too.
    name = "candidates" if "publishers/" in string(_setup(reply.request), "model") else "response"
    usage[f"{name}TokenCount"] = used.output_tokens
    yield {"serverContent": {"generationComplete": True}}
    yield {"serverContent": {"turnComplete": True}, "usageMetadata": usage}


def _write_failure(status: int, body: Json) -> Frame:
    code = 1007 if status == 400 else 1008 if status in (401, 404) else 1011
    return Frame(CLOSE, {"code": code, "reason": string(body, "error", "message")})


def _acknowledge(request: Json) -> list[Frame]:
    return [Frame(BINARY, {"setupComplete": {}})] if len(request["frames"]) == 1 else []


_LIVE: SocketApi = SocketApi(
    "gemini",
    "live",
    r"[./]BidiGenerateContent(?:Constrained)?",
    dialogue_fields=("frames", "audio"),
    read_request=_read_request,
    read_answer=_read_response,
    is_answer=lambda event: (
        has("toolCall")(event) or bool(dig(event, "serverContent", "turnComplete"))
    ),
    write_error=_HTTP.write_error,
    write_whole=_HTTP.write_whole,
    write_stream=_write_stream,
    seller="google",
    data_and_name=lambda event: (event, BINARY),
    asks=_asks,
    part=_part,
    write_failure=_write_failure,
    acknowledge=_acknowledge,
    ends_speech=lambda frame: bool(field(frame, "realtimeInput", "audioStreamEnd")),
    is_audio_control=lambda frame: any(
        name.startswith(("activity", "audio")) for name in as_dict(field(frame, "realtimeInput"))
    ),
)
APIS = (_LIVE,)
