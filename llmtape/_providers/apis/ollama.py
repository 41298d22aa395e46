"""Ollama's own API. Its OpenAI-compatible routes are read as OpenAI's."""

from collections.abc import Iterator
from functools import partial

from llmtape._errors import ScriptError
from llmtape._http.framing import JSON_LINES
from llmtape._providers.api import Api, Chunk, Embedding, Generation, Rejection, has
from llmtape._providers.apis import openai_chat
from llmtape._providers.apis.openai import logprobs
from llmtape._providers.lenient_json import Json, count, dicts, dig, string, strings
from llmtape._providers.transcript import Output, Transcript
from llmtape._providers.usage import TokenUsage

_CREATED = "2026-01-01T00:00:00Z"
_SIZES = {"minilm": 384, "mxbai": 1024, "bge-": 1024, "": 768}  # of embeddings
_ERRORS = {
    "rate_limit": "too many requests",
    "auth": "unauthorized",
    "server": "model runner has unexpectedly stopped",
    "invalid_request": "invalid request",
    "context_length": "the input length exceeds the context length",
    "not_found": "model '{model}' not found",
    "overloaded": "server busy, please try again",
}


def _read_inputs(body: Json) -> Transcript:
    texts = strings(body.get("input", body.get("prompt")))
    return Transcript.of_inputs(texts, system=string(body, "system"))


def _read_answer(events: list[Json]) -> Output:
    last = events[-1] if events else {}
    return Output(
        "".join(string(e, "message", "content") or string(e, "response") for e in events),
        [call for e in events for call in openai_chat.tool_calls(dicts(e.get("message")))],
        TokenUsage(count(last, "prompt_eval_count"), count(last, "eval_count")),
        string(last, "model"),
    )


def _write_whole(reply: Generation, is_chat: bool) -> Json:
    thinking, text = "".join(reply.thinking), reply.words
    return _event(reply, is_chat, text, thinking=thinking, tool_calls=_calls(reply)) | _done(reply)


def _write_stream(reply: Generation, is_chat: bool) -> Iterator[Json]:
    event = partial(_event, reply, is_chat)
    yield from (Chunk(event([], thinking=piece)) for piece in reply.thinking)
    yield from (Chunk(event([piece])) for piece in reply.words)
    yield from (Chunk(event([], tool_calls=[call])) for call in _calls(reply))
    yield event([]) | _done(reply)


def _event(reply: Generation, is_chat: bool, pieces: list[str], **others: object) -> Json:
    text, given = "".join(pieces), {name: value for name, value in others.items() if value}
    said: Json = {"response": text, **given}
    if is_chat:
        said = {"message": {"role": "assistant", "content": text, **given}}
    elif reply.tool_calls:
        raise ScriptError("A tool call can't answer Ollama's generate, which has no tools.")
    if text and reply.request.get("logprobs"):
        said["logprobs"] = logprobs(reply, pieces)
    return {"model": reply.model, "created_at": _CREATED, **said, "done": False}


def _calls(reply: Generation) -> list[Json]:
    return [
        {"id": call.id, "function": {"index": index, "name": call.name, "arguments": call.parsed()}}
        for index, call in enumerate(reply.tool_calls)
    ]


def _done(reply: Generation) -> Json:
    return {
        "done": True,
        "done_reason": "length" if reply.finish_reason == "length" else "stop",
        # In nanoseconds. Apps divide by these.
        "total_duration": 3_000_000,
        "load_duration": 1_000_000,
        "prompt_eval_count": reply.usage.prompt_tokens,
        "prompt_eval_duration": 1_000_000,
        "eval_count": reply.usage.completion_tokens,
        "eval_duration": 1_000_000,
    }


def _write_loaded(request: Json, is_chat: bool) -> Json | None:
    if request.get("messages" if is_chat else "prompt"):
        return None
    said = {"message": {"role": "assistant", "content": ""}} if is_chat else {"response": ""}
    reason = "unload" if request.get("keep_alive") in (0, "0", "0s", "0m") else "load"
    done = {"done": True, "done_reason": reason}
    return {"model": request.get("model"), "created_at": _CREATED, **said, **done}


def _write_embeddings(reply: Embedding) -> Json:
    vectors = reply.vectors(count(reply.request, "dimensions"), _SIZES)
    return {"model": reply.model, "embeddings": vectors, "prompt_eval_count": reply.tokens}


def _write_one_embedding(reply: Embedding) -> Json:
    return {"embedding": next(iter(reply.vectors(0, _SIZES)), [])}


def _write_error(error: Rejection) -> tuple[int, dict[str, str], Json]:
    return error.status, {}, {"error": error.worded(_ERRORS[error.kind])}


_api = partial(
    Api,
    "ollama",
    read_answer=_read_answer,
    is_answer=has("embedding", "embeddings"),
    write_error=_write_error,
    needs_sender=True,
    # Its models have the names of hosted ones, whose prices don't apply.
    has_price=lambda body: False,
)


def _generation(name: str, dialogue_fields: tuple[str, ...]) -> Api:
    is_chat = name == "chat"
    return _api(
        name,
        f"/api/{name}",
        dialogue_fields,
        openai_chat.read_request if is_chat else _read_inputs,
        is_answer=lambda body: dig(body, "done") is True,
        has_only_whole_tool_calls=is_chat,
        write_whole=partial(_write_whole, is_chat=is_chat),
        write_stream=partial(_write_stream, is_chat=is_chat),
        write_loaded=partial(_write_loaded, is_chat=is_chat),
        framing=JSON_LINES,
        streams_by_default=True,
    )


APIS = (
    _generation("chat", ("messages",)),
    _generation("generate", ("prompt", "suffix", "images", "context")),
    _api("embed", "/api/embed", ("input",), _read_inputs, write_embedding=_write_embeddings),
    _api(
        "embed", "/api/embeddings", ("prompt",), _read_inputs, write_embedding=_write_one_embedding
    ),
)
