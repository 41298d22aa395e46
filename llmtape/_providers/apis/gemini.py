"""Gemini's generateContent, embeddings and token counts, also on Vertex."""

import json
import re
import zlib
from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import Any

from llmtape._providers.api import (
    SIGNATURE,
    Api,
    Chunk,
    Embedding,
    Generation,
    Rejection,
    all_finished,
    has,
    likely_tokens,
)
from llmtape._providers.lenient_json import Json, as_dict, count, dicts, dig, string, text_of
from llmtape._providers.transcript import (
    Charge,
    Message,
    Output,
    ToolCall,
    Transcript,
    estimate_tokens,
    tool_call,
)
from llmtape._providers.usage import TokenUsage

_MODEL = "/(?:models|tunedModels|endpoints)/[^/]+"
_INPUTS = ("content", "requests", "instances")  # the fields that may hold texts to embed
# Each list of tokens by modality, and the price table's name for an entry.
_MODALITIES = {
    "promptTokensDetails": "input_{}_tokens",
    "toolUsePromptTokensDetails": "input_{}_tokens",
    "cacheTokensDetails": "cache_{}_read_tokens",
    "candidatesTokensDetails": "output_{}_tokens",
}
_SIZES = {"gemini-embedding": 3072, "": 768}  # of embeddings
_FINISH_REASONS = {"stop": "STOP", "tool_calls": "STOP", "length": "MAX_TOKENS"}
_BLOCKED = [
    {"category": "HARM_CATEGORY_HATE_SPEECH", "probability": "NEGLIGIBLE"},
    {"category": "HARM_CATEGORY_DANGEROUS_CONTENT", "probability": "HIGH", "blocked": True},
    {"category": "HARM_CATEGORY_HARASSMENT", "probability": "NEGLIGIBLE"},
    {"category": "HARM_CATEGORY_SEXUALLY_EXPLICIT", "probability": "NEGLIGIBLE"},
]
_VOCABULARY = 2**18  # tokens
_ERRORS = {
    "rate_limit": ("RESOURCE_EXHAUSTED", "Resource has been exhausted (e.g. check quota)."),
    "auth": ("UNAUTHENTICATED", "Request had invalid authentication credentials."),
    "server": ("INTERNAL", "An internal error has occurred."),
    "invalid_request": ("INVALID_ARGUMENT", "Request contains an invalid argument."),
    "context_length": (
        "INVALID_ARGUMENT",
        "The input token count (1100000) exceeds the maximum number of tokens allowed (1048576).",
    ),
    "not_found": ("NOT_FOUND", "models/{model} is not found."),
    "overloaded": ("UNAVAILABLE", "The model is overloaded. Please try again later."),
}


def field(value: Any, *keys: str) -> Any:
    """Gemini takes camelCase and snake_case, and its SDK sends both."""
    for key in keys:
        found = dig(value, key)
        value = dig(value, re.sub("([A-Z])", r"_\1", key).lower()) if found is None else found
    return value


def _read_request(body: Json) -> Transcript:
    tools = {
        string(function, "name"): function.get("parameters")
        or field(function, "parametersJsonSchema")
        for tool in dicts(body.get("tools"))
        for function in dicts(field(tool, "functionDeclarations"))
    }
    calling = field(body, "toolConfig", "functionCallingConfig")
    allowed = field(calling, "allowedFunctionNames")
    names = [str(name) for name in allowed] if isinstance(allowed, list) else []
    forced = names if string(calling, "mode").upper() == "ANY" else None
    system = text_of(field(body, "systemInstruction", "parts"))
    messages = [_message(content) for content in dicts(body.get("contents"))]
    return Transcript(system, messages, list(tools), tools, forced)


def _embed_inputs(body: Json) -> list[Json]:
    """A batch has `requests`, Vertex has `instances`, and a single input is the body."""
    return dicts(body.get("requests") or body.get("instances") or body)


def _read_inputs(body: Json) -> Transcript:
    contents = (item.get("content") for item in _embed_inputs(body))
    return Transcript.of_inputs(string(each) or text_of(dig(each, "parts")) for each in contents)


def _embeds_only_text(body: Json) -> bool:
    return all(
        string(item, "content") or all("text" in p for p in dicts(dig(item, "content", "parts")))
        for item in _embed_inputs(body)
    )


def _read_answer(events: list[Json]) -> Output:
    output, parts, searches, queries = Output(), [], 0, None
    usage: Json = {}
    for event in events:
        output.model = string(event, "modelVersion") or output.model
        usage = as_dict(event.get("usageMetadata")) or usage
        for candidate in dicts(event.get("candidates")):
            searches += _has_searched(as_dict(candidate.get("groundingMetadata")))
            if count(candidate, "index") == 0:
                parts += dicts(dig(candidate, "content", "parts"))
                queries = dig(candidate, "groundingMetadata", "webSearchQueries") or queries
    output.text = text_of([part for part in parts if not part.get("thought")], "")
    output.tool_calls = _tool_calls(parts)
    asked = [("code_execution", {"code": dig(part, "executableCode", "code")}) for part in parts]
    asked.append(("google_search", {"queries": queries}))
    output.other_calls = [ToolCall(name, args) for name, args in asked if any(args.values())]
    output.usage = TokenUsage(
        count(usage, "promptTokenCount") + count(usage, "toolUsePromptTokenCount"),
        count(usage, "candidatesTokenCount") + count(usage, "thoughtsTokenCount"),
        count(usage, "totalTokenCount"),
        cache_read_tokens=count(usage, "cachedContentTokenCount"),
    )
    # Not "web_searches": some models pay for each query and others for each prompt, and the
    # table does not say which.
    units = {**_by_modality(usage), "groundings": searches}
    output.charges = [Charge(output.usage, units, {"service_tier": _tier(usage)})]
    return output


def _is_blocked(body: object) -> bool:
    return bool(dig(body, "promptFeedback", "blockReason"))


def _has_ended(events: list[Json]) -> bool:
    return any(map(_is_blocked, events)) or all_finished(events, "candidates", "finishReason")


def _has_searched(grounding: Json) -> bool:
    """The user's own files and URLs are cited here too, and cost only their tokens."""
    has_queries = any(value for key, value in grounding.items() if key.endswith("Queries"))
    return has_queries or any("maps" in chunk for chunk in dicts(grounding.get("groundingChunks")))


def _by_modality(usage: Json) -> Counter[str]:
    units: Counter[str] = Counter()
    for key, unit in _MODALITIES.items():
        for entry in dicts(usage.get(key)):
            modality = string(entry, "modality").lower().replace("document", "image")
            if modality not in ("text", ""):
                units[unit.format(modality)] += count(entry, "tokenCount")
    return units


def _tier(usage: Json) -> str:
    """Vertex says ON_DEMAND_FLEX for "flex"."""
    name = string(usage, "serviceTier") or string(usage, "trafficType")
    return name.lower().removeprefix("on_demand_").removeprefix("traffic_type_")


def _message(content: Json) -> Message:
    parts = [part for part in dicts(content.get("parts")) if not part.get("thought")]
    results = [
        json.dumps(result.get("response"), ensure_ascii=False)
        for result in dicts([field(part, "functionResponse") for part in parts])
    ]
    text = text_of(parts)
    if content.get("role") == "model":
        return Message("assistant", text, _tool_calls(parts))
    return Message("tool" if results and not text else "user", text, tool_results=results)


def _tool_calls(parts: list[Json]) -> list[ToolCall]:
    return [
        tool_call(string(call, "name"), call.get("args"), string(call, "id"))
        for call in dicts([field(part, "functionCall") for part in parts])
    ]


def _write_whole(reply: Generation) -> Json:
    thinking, text = (["".join(each)] if each else [] for each in (reply.thinking, reply.words))
    parts = [part for group in _parts(reply, thinking, text) for part in group]
    return _response(reply, parts, reply.words, last=True)


def _write_stream(reply: Generation) -> Iterator[Json]:
    groups = _parts(reply, reply.thinking, reply.words)
    for number, parts in enumerate(groups, 1):
        # There is no closing event: the last piece brings the finish reason.
        last = number == len(groups) and reply.cut_after is None
        tokens = [part["text"] for part in parts if part.get("text") and not part.get("thought")]
        yield Chunk(_response(reply, parts, tokens, last))


def _parts(reply: Generation, thinking: list[str], text: list[str]) -> list[list[Json]]:
    """The parts, grouped as a stream sends them: tool calls arrive whole and together."""
    thoughts: list[list[Json]] = [[{"text": piece, "thought": True}] for piece in thinking]
    if reply.is_stopped_before_answer:
        return [*thoughts, []]
    answer: list[list[Json]] = [[{"text": piece}] for piece in text]
    calls: list[Json] = [
        {"functionCall": {"name": call.name, "args": call.parsed(), "id": call.id}}
        for call in reply.tool_calls
    ]
    if calls or not answer:
        answer.append(calls or [{"text": ""}])
    if thinking:
        (calls or answer[0])[0]["thoughtSignature"] = SIGNATURE
    return [*thoughts, *answer]


def _response(reply: Generation, parts: list[Json], tokens: list[str], last: bool) -> Json:
    content: Json = {"parts": parts, "role": "model"}
    if not parts:
        content = {} if reply.finish_reason == "content_filter" else {"role": "model"}
    candidate: Json = {"content": content, **_logprobs(reply, tokens)}
    if last:
        candidate["finishReason"] = _FINISH_REASONS.get(reply.ending, "SAFETY")
        if candidate["finishReason"] == "SAFETY":
            candidate["safetyRatings"] = _BLOCKED
    wanted = field(reply.request, "generationConfig", "candidateCount") or 1
    return {
        "candidates": [{**candidate, "index": index} for index in range(wanted)],
        "usageMetadata": _usage(reply, last),
        "modelVersion": reply.model,
        "responseId": reply.id,
    }


def _logprobs(reply: Generation, tokens: list[str]) -> Json:
    config = field(reply.request, "generationConfig")
    if not (tokens and field(config, "responseLogprobs")):
        return {}
    wanted = count(config, "logprobs")
    places = [[_token(*likely) for likely in likely_tokens(token, wanted)] for token in tokens]
    result: Json = {"chosenCandidates": [place[0] for place in places]}
    if wanted:
        result["topCandidates"] = [{"candidates": place} for place in places]
    # Every chosen token is as likely as the first.
    return {"avgLogprobs": places[0][0]["logProbability"], "logprobsResult": result}


def _token(text: str, logprob: float) -> Json:
    id = zlib.crc32(text.encode(errors="surrogatepass")) % _VOCABULARY
    return {"token": text, "tokenId": id, "logProbability": logprob}


def _usage(reply: Generation, last: bool) -> Json:
    usage = reply.usage
    counts = {
        "promptTokenCount": usage.prompt_tokens,
        "totalTokenCount": usage.total_tokens if last else usage.prompt_tokens,
        "promptTokensDetails": [{"modality": "TEXT", "tokenCount": usage.prompt_tokens}],
    }
    if usage.cache_read_tokens:
        counts["cachedContentTokenCount"] = usage.cache_read_tokens
    said = usage.completion_tokens - reply.thinking_tokens
    if last and (said or not reply.is_stopped_before_answer):
        counts["candidatesTokenCount"] = said
    if last and reply.thinking_tokens:
        counts["thoughtsTokenCount"] = reply.thinking_tokens
    return counts


def _vectors(reply: Embedding) -> list[Json]:
    places = [*_embed_inputs(reply.request)[:1], reply.request.get("parameters")]
    places.append(field(places[0], "embedContentConfig"))
    size = max(field(place, "outputDimensionality") or 0 for place in places)
    return [{"values": vector} for vector in reply.vectors(size, _SIZES)]


def _write_predictions(reply: Embedding) -> Json:
    counts = ({"truncated": False, "token_count": estimate_tokens(text)} for text in reply.texts)
    pairs = zip(_vectors(reply), counts, strict=True)
    return {"predictions": [{"embeddings": vector | {"statistics": n}} for vector, n in pairs]}


def _write_count(tokens: int) -> Json:
    details = [{"modality": "TEXT", "tokenCount": tokens}]
    return {"totalTokens": tokens, "promptTokensDetails": details}


def _write_error(error: Rejection) -> tuple[int, dict[str, str], Json]:
    name, message = _ERRORS[error.kind]
    body: Json = {"code": error.status, "message": error.worded(message), "status": name}
    if error.retry_after is not None:
        info = "type.googleapis.com/google.rpc.RetryInfo"
        body["details"] = [{"@type": info, "retryDelay": f"{error.retry_after:g}s"}]
    return error.status, {}, {"error": body}


_api = partial(
    Api,
    "gemini",
    dialogue_fields=("contents", "cachedContent", "generateContentRequest"),
    read_request=_read_request,
    read_answer=_read_answer,
    write_error=_write_error,
    seller="google",
)
_embed = partial(
    _api,
    "embed_content",
    dialogue_fields=_INPUTS,
    read_request=_read_inputs,
    is_answer=has("embedding", "embeddings", "predictions"),
    bills_only_text=_embeds_only_text,
)
APIS = (
    _api(
        "generate_content",
        f"{_MODEL}:(?:generate|streamGenerate)Content",
        is_answer=lambda body: bool(dig(body, "candidates")) or _is_blocked(body),
        has_ended=_has_ended,
        write_whole=_write_whole,
        has_only_whole_tool_calls=True,
        write_stream=_write_stream,
        stream_paths=(":streamGenerateContent",),
    ),
    _api(
        "count_tokens",
        f"{_MODEL}:countTokens",
        is_answer=has("totalTokens"),
        write_count=_write_count,
    ),
    _embed(f"{_MODEL}:embedContent", write_embedding=lambda r: {"embedding": _vectors(r)[0]}),
    _embed(f"{_MODEL}:batchEmbedContents", write_embedding=lambda r: {"embeddings": _vectors(r)}),
    _embed(
        "/publishers/google/models/[^/]*embedding[^/]*:predict", write_embedding=_write_predictions
    ),
)
