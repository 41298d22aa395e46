"""OpenAI's chat completions, and the completions and embeddings that share their shape."""

import json
import re
from collections.abc import Iterator
from functools import partial

from llmtape._providers.api import (
    CREATED,
    CalledTool,
    Chunk,
    Embedding,
    Generation,
    all_finished,
    has,
    in_base64,
)
from llmtape._providers.apis.openai import PREFIX, logprobs, openai_api, tokens
from llmtape._providers.lenient_json import Json, as_dict, count, dicts, dig, string, text_of
from llmtape._providers.transcript import Charge, Message, Output, ToolCall, Transcript, tool_call

_SIZES = {"3-large": 3072, "mistral": 1024, "": 1536}  # of embeddings
_NEVER_REASONS = re.compile(r"(?:ft:|chat)?gpt-[34]")  # later models bill thinking that they hide
# Fields that add tokens or fees which a call's text does not show.
_BEYOND_TEXT = ("tools", "functions", "audio", "prediction", "web_search_options")


def read_request(body: Json) -> Transcript:
    """Also for Ollama and Cohere, whose chats are laid out alike."""
    system, messages = [], []
    for message in dicts(body.get("messages")):
        role, text = string(message, "role"), text_of(message.get("content"))
        if role in ("system", "developer"):
            system.append(text)
        elif role in ("tool", "function"):
            messages.append(Message("tool", tool_results=[text]))
        else:
            messages.append(Message(role, text, tool_calls([message])))
    tools = {_name(tool): dig(tool, "function", "parameters") for tool in dicts(body.get("tools"))}
    choice = body.get("tool_choice")
    allowed = dig(choice, "allowed_tools")
    forced = "required" in (choice, dig(allowed, "mode")) or string(choice, "function", "name")
    names = [_name(tool) for tool in dicts(dig(allowed, "tools") or choice)]
    return Transcript("\n".join(system), messages, list(tools), tools, names if forced else None)


def _read_inputs(body: Json) -> Transcript:
    """A `prompt` or an `input`: text or token ids, alone or in a list."""
    given = body.get("input", body.get("prompt", []))
    if not isinstance(given, list) or (given and isinstance(given[0], int)):
        given = [given]
    return Transcript.of_inputs(each if type(each) is str else json.dumps(each) for each in given)


def _bills_only_text(body: Json) -> bool:
    parts = [part for each in dicts(body.get("messages")) for part in dicts(each.get("content"))]
    return (
        bool(_NEVER_REASONS.match(string(body, "model")))
        and all("text" in part for part in parts)
        and count(body, "n") <= 1
        and not any(map(body.get, _BEYOND_TEXT))
        and not dig(body, "response_format", "json_schema")
    )


def read_answer(events: list[Json]) -> Output:
    output, pieces, tier = Output(), [], ""
    usage: Json = {}
    for event in events:
        output.model = string(event, "model") or output.model
        tier = string(event, "service_tier") or tier
        usage = as_dict(event.get("usage") or dig(event, "x_groq", "usage")) or usage
        for choice in dicts(event.get("choices")):
            if count(choice, "index") == 0:
                piece = choice.get("message") or choice.get("delta")
                pieces += dicts(piece or {"content": choice.get("text")})
    output.text = "".join(text_of(piece.get("content"), "") for piece in pieces)
    output.tool_calls = tool_calls(pieces)
    functions = [{"function": p["function_call"]} for p in pieces if p.get("function_call")]
    output.other_calls = tool_calls([{"tool_calls": functions}])
    used = output.usage = tokens(usage, "prompt", "completion")
    searches = count(usage, "server_tool_use_details", "web_search_requests")  # OpenRouter's
    units = {
        "input_audio_tokens": count(usage, "prompt_tokens_details", "audio_tokens"),
        "input_image_tokens": count(usage, "prompt_tokens_details", "image_tokens"),
        "output_audio_tokens": count(usage, "completion_tokens_details", "audio_tokens"),
        "output_image_tokens": count(usage, "completion_tokens_details", "image_tokens"),
        # OpenAI's search models have a fee for each call, and don't report it.
        "web_searches": searches or int("-search-" in output.model),
        # Some hosts count thinking in the total alone.
        "other_tokens": max(0, used.total_tokens - used.prompt_tokens - used.completion_tokens),
    }
    output.charges = [Charge(used, units, {"service_tier": tier})]
    return output


def _has_choice(body: object) -> bool:
    return any(map(has("message", "text", "finish_reason"), dicts(dig(body, "choices"))))


def _name(tool: Json) -> str:
    return string(tool, "function", "name") or string(tool, "custom", "name")


def tool_calls(pieces: list[Json]) -> list[ToolCall]:
    """The calls in a message, or in a stream's deltas, where each comes in fragments."""
    calls: list[list[Json]] = []
    latest: dict[int, list[Json]] = {}
    for piece in pieces:
        for place, fragment in enumerate(dicts(piece.get("tool_calls"))):
            index = place if fragment.get("index") is None else count(fragment, "index")
            id = string(fragment, "id")
            # Some hosts give every call the index 0, so a new id also starts a call.
            if index not in latest or id not in ("", latest[index][0].get("id")):
                latest[index] = []
                calls.append(latest[index])
            latest[index].append(fragment)
    return [tool_call(_name(call[0]), _arguments(call), string(call[0], "id")) for call in calls]


def _arguments(fragments: list[Json]) -> Json | str:
    """Ollama's come parsed."""
    pieces = (string(f, "function", "arguments") or string(f, "custom", "input") for f in fragments)
    return as_dict(dig(fragments[0], "function", "arguments")) or "".join(pieces)


def _write_whole(reply: Generation) -> Json:
    message: Json = {
        "role": "assistant",
        "content": "".join(reply.text) or _no_text(reply),
        "refusal": "".join(reply.refusal) or None,
        "annotations": [],
    }
    if reply.thinking:
        # OpenAI shows no thinking here. This is the field that compatible hosts use.
        message["reasoning_content"] = "".join(reply.thinking)
    if reply.tool_calls:
        message["tool_calls"] = [write_tool_call(call, call.text) for call in reply.tool_calls]
    choice = {"message": message, "logprobs": _logprobs(reply, message, reply.words)}
    return {
        **_head(reply, "chat.completion"),
        "choices": _choices(reply, choice, reply.ending),
        "usage": _usage(reply),
    }


def _write_stream(reply: Generation) -> Iterator[Json]:
    head = _head(reply, "chat.completion.chunk")
    include_usage = dig(reply.request, "stream_options", "include_usage")
    if include_usage:
        head["usage"] = None

    def events(delta: Json, ending: str | None = None) -> list[Json]:
        piece = string(delta, "content") or string(delta, "refusal")
        odds = _logprobs(reply, delta, [piece]) if piece or "role" in delta else None
        choices = _choices(reply, {"delta": delta, "logprobs": odds}, ending)
        return [{**head, "choices": [choice]} for choice in choices]

    refusal = "" if reply.refusal else None
    yield from events({"role": "assistant", "content": _no_text(reply), "refusal": refusal})
    texts = {"reasoning_content": reply.thinking, "content": reply.text, "refusal": reply.refusal}
    for key, pieces in texts.items():
        for piece in pieces:
            yield from map(Chunk, events({key: piece}))
    for index, call in enumerate(reply.tool_calls):
        yield from events({"tool_calls": [{"index": index, **write_tool_call(call, "")}]})
        for piece in call.pieces:
            fragment = {"index": index, "function": {"arguments": piece}}
            yield from map(Chunk, events({"tool_calls": [fragment]}))
    yield from events({}, reply.ending)
    if include_usage:
        yield {**head, "choices": [], "usage": _usage(reply)}


def _head(reply: Generation, kind: str) -> Json:
    return {
        "id": f"chatcmpl-{reply.id}",
        "object": kind,
        "created": CREATED,
        "model": reply.model,
        "service_tier": "default",
        "system_fingerprint": "fp_llmtape",
    }


def _choices(reply: Generation, content: Json, ending: str | None) -> list[Json]:
    choice = {**content, "finish_reason": "stop" if ending == "refusal" else ending}
    return [{"index": index, **choice} for index in range(count(reply.request, "n") or 1)]


def _logprobs(reply: Generation, message: Json, pieces: list[str]) -> Json | None:
    """They go under the key that the message has its text under."""
    if not reply.request.get("logprobs"):
        return None
    return {
        key: None if message.get(key) is None else logprobs(reply, pieces)
        for key in ("content", "refusal")
    }


def _no_text(reply: Generation) -> str | None:
    """A reply that ran out of tokens has "", unlike in the other APIs."""
    has_other = reply.tool_calls or reply.refusal or reply.finish_reason == "content_filter"
    return None if has_other and not reply.text else ""


def write_tool_call(call: CalledTool, arguments: str) -> Json:
    function = {"name": call.name, "arguments": arguments}
    return {"id": call.id, "type": "function", "function": function}


def _usage(reply: Generation) -> Json:
    return {
        "prompt_tokens": reply.usage.prompt_tokens,
        "completion_tokens": reply.usage.completion_tokens,
        "total_tokens": reply.usage.total_tokens,
        "prompt_tokens_details": {
            "cached_tokens": reply.usage.cache_read_tokens,
            "audio_tokens": 0,
        },
        "completion_tokens_details": {
            "reasoning_tokens": reply.thinking_tokens,
            "audio_tokens": 0,
            "accepted_prediction_tokens": 0,
            "rejected_prediction_tokens": 0,
        },
    }


def _write_embedding(reply: Embedding) -> Json:
    vectors = reply.vectors(count(reply.request, "dimensions"), _SIZES)
    is_packed = reply.request.get("encoding_format") == "base64"
    embeddings = map(in_base64, vectors) if is_packed else vectors
    data = [{"object": "embedding", "index": n, "embedding": e} for n, e in enumerate(embeddings)]
    usage = {"prompt_tokens": reply.tokens, "total_tokens": reply.tokens}
    return {"object": "list", "data": data, "model": reply.model or None, "usage": usage}


_generation = partial(
    openai_api,
    is_answer=_has_choice,
    has_ended=lambda events: all_finished(events, "choices", "finish_reason"),
    last_event="[DONE]",
)
APIS = (
    _generation(
        "chat",
        "/chat/completions",
        ("messages",),
        read_request,
        read_answer,
        bills_only_text=_bills_only_text,
        write_whole=_write_whole,
        write_stream=_write_stream,
    ),
    _generation(
        "completions",
        f"{PREFIX}(?:/fim)?/completions",
        ("prompt", "suffix"),
        _read_inputs,
        read_answer,
    ),
    openai_api(
        "embeddings",
        f"{PREFIX}/embeddings",
        ("input",),
        _read_inputs,
        read_answer,
        has("data"),
        write_embedding=_write_embedding,
    ),
)
