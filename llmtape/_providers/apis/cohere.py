"""Cohere's chat, embed and rerank, in versions 1 and 2."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from llmtape._errors import ScriptError
from llmtape._http.framing import JSON_LINES, compact
from llmtape._providers.api import (
    Api,
    Chunk,
    Embedding,
    Generation,
    Rejection,
    Vector,
    has,
    has_event,
    in_base64,
)
from llmtape._providers.apis import openai_chat
from llmtape._providers.lenient_json import Json, as_dict, dicts, dig, string, strings, text_of
from llmtape._providers.transcript import Charge, Message, Output, ToolCall, Transcript, tool_call
from llmtape._providers.usage import TokenUsage

V1_DIALOGUE = ("message", "chat_history", "tool_results", "documents", "conversation_id")
_SIZES = {"light": 384, "v4": 1536, "": 1024}  # of embeddings
_OTHER_UNITS = ("search_units", "classifications", "images", "image_tokens", "pages")
_ERRORS = {
    "rate_limit": "You are past the rate limit. Please wait and try again.",
    "auth": "invalid api token",
    "server": "internal server error",
    "invalid_request": "invalid request",
    "context_length": "too many tokens: the prompt is longer than the model allows",
    "not_found": "model '{model}' not found",
    "overloaded": "service unavailable",
}


def _read_request(body: Json) -> Transcript:
    messages = [m | {"content": _text(m.get("content"))} for m in dicts(body.get("messages"))]
    choice = string(body, "tool_choice").lower()
    return openai_chat.read_request(body | {"messages": messages, "tool_choice": choice})


def _text(content: object) -> str:
    """A tool's result may be documents."""
    documents = [dig(part, "document", "data") for part in dicts(content) if "document" in part]
    return "\n".join(filter(None, [text_of(content), *map(_as_text, documents)]))


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else string(value, "text") or compact(value)


def read_v1_request(body: Json) -> Transcript:
    system, messages = strings(body.get("preamble")), []
    for turn in [*dicts(body.get("chat_history")), body]:
        role, text = string(turn, "role").lower(), string(turn, "message")
        results = [compact(result.get("outputs")) for result in dicts(turn.get("tool_results"))]
        if role == "system":
            system.append(text)
        else:
            role = "assistant" if role == "chatbot" else "tool" if results and not text else "user"
            messages.append(Message(role, text, _v1_tool_calls(turn), results))
    tools = [string(tool, "name") for tool in dicts(body.get("tools"))]
    return Transcript("\n".join(system), messages, tools)


def _read_inputs(body: Json) -> Transcript:
    mixed = [text_of(each.get("content")) for each in dicts(body.get("inputs"))]
    return Transcript.of_inputs([*strings(body.get("texts")), *strings(body.get("images")), *mixed])


def read_ranking(body: Json) -> Transcript:
    """The query comes last, where a script's `when` looks."""
    documents = body.get("documents")
    texts = map(_as_text, documents if isinstance(documents, list) else [])
    return Transcript.of_inputs([*texts, string(body, "query")])


def _read_answer(events: list[Json]) -> Output:
    text, pieces = "", []
    usage: Json = {}
    for event in events:
        said = as_dict(event.get("delta")) or event
        text += text_of(dig(said, "message", "content"), "")
        calls = dicts(dig(said, "message", "tool_calls"))
        pieces.append({"tool_calls": [call | {"index": event.get("index")} for call in calls]})
        usage = as_dict(said.get("usage")) or usage
    return _output(text, openai_chat.tool_calls(pieces), usage)


def read_v1_answer(events: list[Json]) -> Output:
    """Also of embed and rerank. A stream's last event has the whole answer."""
    last = events[-1] if events else {}
    has_ended = last.get("event_type") in (None, "stream-end")
    whole = (as_dict(last.get("response")) or last) if has_ended else {}
    pieces = [event for event in events if event.get("event_type") == "text-generation"]
    text = string(whole, "text") or text_of(pieces, "")
    return _output(text, _v1_tool_calls(whole), as_dict(whole.get("meta")))


def _v1_tool_calls(turn: Json) -> list[ToolCall]:
    calls = dicts(turn.get("tool_calls"))
    return [tool_call(string(call, "name"), call.get("parameters"), "") for call in calls]


def _output(text: str, calls: list[ToolCall], usage: Json) -> Output:
    """Cohere bills fewer tokens than the model sees: its own prompt template is free."""
    billed, cached = usage.get("billed_units"), _number(usage, "cached_tokens")
    used = replace(_tokens(usage.get("tokens") or billed), cache_read_tokens=cached)
    units = {unit: _number(billed, unit) for unit in _OTHER_UNITS}
    return Output(text, calls, used, charges=[Charge(_tokens(billed), units)])


def _tokens(counts: object) -> TokenUsage:
    return TokenUsage(_number(counts, "input_tokens"), _number(counts, "output_tokens"))


def _number(counts: object, name: str) -> int:
    """Cohere's counts may be written as floats."""
    number = dig(counts, name)
    return int(number) if isinstance(number, int | float) and 0 < number < 1e15 else 0


def _write_whole(reply: Generation) -> Json:
    content = [{"type": kind, kind: "".join(pieces)} for kind, pieces in _contents(reply)]
    calls = [openai_chat.write_tool_call(call, call.text) for call in reply.tool_calls]
    parts = {name: part for name, part in [("content", content), ("tool_calls", calls)] if part}
    return {"id": reply.id, "message": {"role": "assistant", **parts}, **_end(reply)}


def _write_stream(reply: Generation) -> Iterator[Json]:
    def event(kind: str, index: int, **message: object) -> Json:
        return {"type": kind, "index": index} | ({"delta": {"message": message}} if message else {})

    yield {"type": "message-start", "id": reply.id, "delta": {"message": {"role": "assistant"}}}
    for index, (kind, pieces) in enumerate(_contents(reply)):
        yield event("content-start", index, content={"type": kind, kind: ""})
        yield from (Chunk(event("content-delta", index, content={kind: p})) for p in pieces)
        yield event("content-end", index)
    for index, call in enumerate(reply.tool_calls):
        yield event("tool-call-start", index, tool_calls=openai_chat.write_tool_call(call, ""))
        for piece in call.pieces:
            fragment = {"function": {"arguments": piece}}
            yield Chunk(event("tool-call-delta", index, tool_calls=fragment))
        yield event("tool-call-end", index)
    yield {"type": "message-end", "delta": _end(reply)}


def _contents(reply: Generation) -> Iterator[tuple[str, list[str]]]:
    if reply.thinking:
        yield "thinking", reply.thinking
    if reply.has_text_block:
        yield "text", reply.words


def _end(reply: Generation) -> Json:
    reason = "TOOL_CALL" if reply.tool_calls else "COMPLETE"
    reason = "MAX_TOKENS" if reply.finish_reason == "length" else reason
    return {"finish_reason": reason, "usage": _usage(reply.usage)}


def _usage(usage: TokenUsage) -> Json:
    counts = {"input_tokens": usage.prompt_tokens, "output_tokens": usage.completion_tokens}
    return {"billed_units": counts, "tokens": counts, "cached_tokens": usage.cache_read_tokens}


def _write_v1_whole(reply: Generation) -> Json:
    text = "".join(reply.words)
    calls = [{"name": call.name, "parameters": call.parsed()} for call in reply.tool_calls]
    called = {"tool_calls": calls} if calls else {}
    # Apps pass this history back in their next call.
    history = dicts(reply.request.get("chat_history"))
    if message := string(reply.request, "message"):
        history.append({"role": "USER", "message": message})
    if results := reply.request.get("tool_results"):
        history.append({"role": "TOOL", "tool_results": results})
    reasons = {"stop": "COMPLETE", "length": "MAX_TOKENS", "content_filter": "ERROR_TOXIC"}
    return {
        "response_id": reply.id,
        "generation_id": reply.id,
        "text": text,
        **called,
        "chat_history": [*history, {"role": "CHATBOT", "message": text, **called}],
        "finish_reason": reasons[reply.finish_reason],
        "meta": _usage(reply.usage),
    }


def _write_v1_stream(reply: Generation) -> Iterator[Json]:
    def event(kind: str, **fields: object) -> Json:
        return {"is_finished": kind == "stream-end", "event_type": kind, **fields}

    whole = _write_v1_whole(reply)
    yield event("stream-start", generation_id=reply.id)
    yield from (Chunk(event("text-generation", text=p)) for p in reply.words)
    for index, call in enumerate(reply.tool_calls):
        yield event("tool-calls-chunk", tool_call_delta={"index": index, "name": call.name})
        for piece in call.pieces:
            delta = {"index": index, "parameters": piece}
            yield Chunk(event("tool-calls-chunk", tool_call_delta=delta))
    if reply.tool_calls:
        yield event("tool-calls-generation", tool_calls=whole["tool_calls"])
    yield event("stream-end", finish_reason=whole["finish_reason"], response=whole)


def _write_embeddings(reply: Embedding, usual_types: list[str]) -> Json:
    vectors = reply.vectors(_number(reply.request, "output_dimension"), _SIZES)
    types = strings(reply.request.get("embedding_types")) or usual_types
    by_type = {kind: [_encoded(vector, kind) for vector in vectors] for kind in types}
    return {
        "id": "scripted",
        "response_type": "embeddings_by_type" if types else "embeddings_floats",
        "embeddings": by_type or vectors,
        "texts": strings(reply.request.get("texts")),
        "meta": {"billed_units": {"input_tokens": reply.tokens}},
    }


def _encoded(vector: Vector, kind: str) -> object:
    if kind == "float":
        return vector
    if kind == "base64":
        return in_base64(vector)
    if kind in ("int8", "uint8"):
        largest = max(map(abs, vector)) or 1
        unsigned = [128 + round(127 * value / largest) for value in vector]
    elif kind in ("binary", "ubinary"):
        signs = "".join("01"[value > 0] for value in vector)
        unsigned = [int(signs[at : at + 8].ljust(8, "0"), 2) for at in range(0, len(signs), 8)]
    else:
        raise ScriptError(f"Cohere has no embedding type {kind!r}.")
    return unsigned if kind.startswith("u") else [value - 128 for value in unsigned]


def _write_ranking(request: Json, scores: list[float]) -> Json:
    results: list[Json] = [{"index": i, "relevance_score": s} for i, s in enumerate(scores)]
    if request.get("return_documents"):
        for result in results:
            given = request["documents"][result["index"]]
            result["document"] = given if isinstance(given, dict) else {"text": given}
    results.sort(key=lambda result: -result["relevance_score"])
    return {
        "id": "scripted",
        "results": results[: _number(request, "top_n") or None],
        "meta": {"billed_units": {"search_units": 1}},
    }


def _write_error(error: Rejection) -> tuple[int, dict[str, str], Json]:
    return error.status, {}, {"id": error.id, "message": error.worded(_ERRORS[error.kind])}


# Apps have a /v1/chat or a /v2/embed of their own. A /v2/rerank is a model's, on any host.
_api = partial(
    Api, "cohere", read_answer=read_v1_answer, write_error=_write_error, needs_sender=True
)
_embed = partial(
    _api,
    "embed",
    dialogue_fields=("texts", "images", "inputs"),
    read_request=_read_inputs,
    is_answer=has("embeddings"),
)
APIS = (
    _api(
        "chat",
        "/v2/chat",
        ("messages", "documents"),
        _read_request,
        read_answer=_read_answer,
        is_answer=has("finish_reason"),
        has_ended=has_event("message-end"),
        write_whole=_write_whole,
        write_stream=_write_stream,
        last_event="[DONE]",
    ),
    _api(
        "chat",
        "/v1/chat",
        V1_DIALOGUE,
        read_v1_request,
        is_answer=has("text", "finish_reason"),
        has_ended=lambda events: any(event.get("event_type") == "stream-end" for event in events),
        write_whole=_write_v1_whole,
        write_stream=_write_v1_stream,
        framing=JSON_LINES,
    ),
    _embed("/v2/embed", write_embedding=partial(_write_embeddings, usual_types=["float"])),
    _embed("/v1/embed", write_embedding=partial(_write_embeddings, usual_types=[])),
    _api(
        "rerank",
        "/v[12]/rerank",
        ("query", "documents"),
        read_ranking,
        is_answer=has("results", "data"),  # the second is Voyage's, at the same path
        needs_sender=False,
        write_ranking=_write_ranking,
    ),
)
