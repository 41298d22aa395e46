"""OpenAI's two APIs on a WebSocket: Realtime, and Responses."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from llmtape._http.frames import TEXT, Frame
from llmtape._providers.api import Generation, has, has_event
from llmtape._providers.apis import openai_responses
from llmtape._providers.apis.openai import PREFIX
from llmtape._providers.apis.openai_responses import INCOMPLETE, deltas_of, event_of, write_stream
from llmtape._providers.lenient_json import Json, as_dict, count, dicts, dig, string
from llmtape._providers.sockets import Part, SocketApi
from llmtape._providers.transcript import Charge, Output, Transcript
from llmtape._providers.usage import TokenUsage

_HTTP = openai_responses.APIS[0]
_ENDS = ("response.done", "response.completed", "response.incomplete", "response.failed")
_ENDS_OF_SPEECH = ("commit", "committed", "speech_stopped")
_SILENCE = "A" * 6400  # a tenth of a second, in base64


def _asks(frame: Json) -> bool:
    return frame.get("type") == "response.create"


def _part(event: Json, is_open: bool) -> Part:
    kind, item = string(event, "type"), as_dict(event.get("item"))
    if kind.startswith("response."):
        is_start = kind == "response.created"
        return "content" if is_start else "end" if is_open and kind in _ENDS else "more"
    is_models = item.get("role") == "assistant" or item.get("type") == "function_call"
    return "more" if is_open and is_models else None


def _session(request: Json) -> Json:
    updates = (as_dict(frame.get("session")) for frame in dicts(request.get("frames")))
    return {name: value for update in updates for name, value in update.items()}


def _last_asked(request: Json) -> Json:
    return [{}, *filter(_asks, dicts(request.get("frames")))][-1]


def _read_request(request: Json) -> Transcript:
    items = [frame["item"] for frame in dicts(request.get("frames")) if "item" in frame]
    own = as_dict(_last_asked(request).get("response"))
    return _HTTP.read_request(_session(request) | {"input": items} | own)


def _read_response(events: list[Json]) -> Output:
    output, last = _HTTP.read_answer(events), [{}, *events][-1]
    usage = dig(last, "response", "usage") or last.get("usage")  # xAI has it there.
    words = (e for e in events if string(e, "type").endswith(("text.delta", "transcript.delta")))
    output.text = "".join(string(event, "delta") for event in words) or output.text
    read, written = dig(usage, "input_token_details"), dig(usage, "output_token_details")
    tokens = (count(usage, f"{name}_tokens") for name in ("input", "output", "total"))
    output.usage = TokenUsage(*tokens, cache_read_tokens=count(read, "cached_tokens"))
    units = {
        "input_audio_tokens": count(read, "audio_tokens"),
        "input_image_tokens": count(read, "image_tokens"),
        "cache_audio_read_tokens": count(read, "cached_tokens_details", "audio_tokens"),
        "output_audio_tokens": count(written, "audio_tokens"),
    }
    output.charges = [Charge(output.usage, units)]
    return output


def _acknowledge(request: Json) -> list[Frame]:
    frames = request["frames"]
    last, id = as_dict(frames[-1] if frames else None), f"tape_{len(frames)}"
    kind, events = string(last, "type"), list[Json]()
    if not frames or kind == "session.update":
        session = {"id": "sess_tape", "object": "realtime.session", "type": "realtime"}
        session |= {"model": request.get("model") or "scripted"} | _session(request)
        events = [{"type": "session.updated" if frames else "session.created", "session": session}]
    elif kind == "conversation.item.create":
        item = {"id": f"item_{id}", "object": "realtime.item", "status": "completed"}
        steps = ["created"] if request.get("beta") else ["added", "done"]
        item |= as_dict(last.get("item"))
        events = [{"type": f"conversation.item.{step}", "item": item} for step in steps]
    elif kind in ("input_audio_buffer.commit", "input_audio_buffer.clear"):
        done = kind.replace("commit", "committ") + "ed"
        events = [{"type": done, "item_id": f"item_{id}"}]
    elif kind == "conversation.item.truncate":
        events = [last | {"type": f"{kind}d"}]
    return [Frame(TEXT, event | {"event_id": f"event_{id}_{n}"}) for n, event in enumerate(events)]


def _write_stream(reply: Generation) -> Iterator[Json]:
    for number, event in enumerate(_events(reply)):
        event["event_id"] = f"event_{reply.id}_{number}"
        yield event


def _events(reply: Generation) -> Iterator[Json]:
    id, reason = f"resp_{reply.id}", INCOMPLETE.get(reply.finish_reason)
    own = as_dict(_last_asked(reply.request).get("response"))
    response = {"id": id, "object": "realtime.response", "metadata": own.get("metadata")}
    yield event_of("created", response=response | {"status": "in_progress", "output": []})
    items = list(_items(reply, _session(reply.request) | own))
    for index, (item, blank, steps) in enumerate(items):
        place = {"response_id": id, "output_index": index}
        item |= {"id": f"item_{reply.id}_{index}", "object": "realtime.item", "status": "completed"}
        yield event_of("output_item.added", **place, item=item | blank | {"status": "in_progress"})
        for step in steps:
            step.update(place, item_id=item["id"], content_index=0)
            yield step
        yield event_of("output_item.done", **place, item=item)
    used = reply.usage
    usage = {
        "total_tokens": used.total_tokens,
        "input_tokens": used.input_tokens,
        "output_tokens": used.output_tokens,
        "input_token_details": {"cached_tokens": used.cache_read_tokens},
        "output_token_details": {"text_tokens": used.output_tokens},
    }
    response |= {
        "status": "incomplete" if reason else "completed",
        "status_details": {"type": "incomplete", "reason": reason} if reason else None,
    }
    output = [item for item, _, _ in items]
    yield event_of("done", response=response | {"output": output, "usage": usage})


def _items(reply: Generation, settings: Json) -> Iterator[tuple[Json, Json, list[Json]]]:
    """Each output item, the fields that it starts with, and the events that fill it in."""
    if reply.has_text_block:
        modes = settings.get("output_modalities") or settings.get("modalities") or ["audio"]
        mode, key = ("audio", "transcript") if "audio" in modes else ("text", "text")
        kind, said = mode if "beta" in reply.request else f"output_{mode}", "".join(reply.words)
        sound = [event_of(f"{kind}.delta", delta=_SILENCE), event_of(f"{kind}.done")]
        steps = [
            event_of("content_part.added", part={"type": mode, key: ""}),
            *deltas_of(f"{kind}_transcript" if mode == "audio" else kind, list(reply.words), key),
            *(sound if mode == "audio" else ()),
            event_of("content_part.done", part={"type": mode, key: said}),
        ]
        item = {"type": "message", "role": "assistant", "content": [{"type": kind, key: said}]}
        yield item, {"content": []}, steps
    for call in reply.tool_calls:
        named = {"name": call.name, "call_id": call.id}
        steps = deltas_of("function_call_arguments", call.pieces, "arguments", **named)
        yield {"type": "function_call", **named, "arguments": call.text}, {"arguments": ""}, steps


def _write_failure(status: int, body: Json) -> Frame:
    return Frame(TEXT, {"type": "error", "event_id": "event_tape", "status": status, **body})


_api = partial(
    SocketApi,
    "openai",
    dialogue_fields=("frames", "audio"),
    is_answer=has("response"),
    has_ended=has_event(*_ENDS),
    write_error=_HTTP.write_error,
    write_whole=_HTTP.write_whole,
    data_and_name=lambda event: (event, TEXT),
    asks=_asks,
    write_failure=_write_failure,
)
_REALTIME: SocketApi = _api(
    "realtime",
    f"(?:{PREFIX}|/voice-live)/realtime",
    read_request=_read_request,
    read_answer=_read_response,
    write_stream=_write_stream,
    part=_part,
    acknowledge=_acknowledge,
    ends_speech=lambda f: string(f, "type").removeprefix("input_audio_buffer.") in _ENDS_OF_SPEECH,
    is_audio_control=lambda frame: string(frame, "type").startswith("input_audio_buffer."),
)
_RESPONSES: SocketApi = _api(
    "responses",
    _HTTP.path,
    read_request=lambda request: _HTTP.read_request(_last_asked(request)),
    read_answer=_HTTP.read_answer,
    write_stream=lambda reply: write_stream(replace(reply, request=_last_asked(reply.request))),
    part=lambda event, is_open: "end" if event.get("type") == "error" else _part(event, is_open),
)
# OpenAI's base URL needs no version in it.
APIS = (
    _REALTIME,
    _RESPONSES,
    replace(_REALTIME, path="/realtime", needs_sender=True),
    replace(_RESPONSES, path="/responses", needs_sender=True),
)
