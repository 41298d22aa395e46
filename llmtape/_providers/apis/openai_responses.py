"""OpenAI's Responses API."""

from collections import Counter
from collections.abc import Iterator
from functools import partial

from llmtape._providers.api import CREATED, SIGNATURE, Chunk, Generation, has, has_event
from llmtape._providers.apis.openai import PREFIX, logprobs, openai_api, tokens
from llmtape._providers.lenient_json import Json, as_dict, count, dicts, dig, string, text_of
from llmtape._providers.transcript import Charge, Message, Output, ToolCall, Transcript, tool_call

_TOOL_CALLS = ("function_call", "custom_tool_call")
# The fields in which a built-in tool's item says what the model asked of it.
_ASKED = ("action", "actions", "queries", "code", "operation", "arguments")
# Tools that cost only their tokens.
_FREE_CALLS = (
    *_TOOL_CALLS,
    "apply_patch_call",
    "computer_call",
    "local_shell_call",
    "mcp_call",
    "tool_search_call",
)
INCOMPLETE = {"length": "max_output_tokens", "content_filter": "content_filter"}

# A response repeats these settings of its request, or else shows their defaults.
_ECHOED: Json = {
    "background": False,
    "instructions": None,
    "max_output_tokens": None,
    "max_tool_calls": None,
    "metadata": {},
    "parallel_tool_calls": True,
    "previous_response_id": None,
    "prompt_cache_key": None,
    "reasoning": {"effort": None, "summary": None},
    "safety_identifier": None,
    "store": True,
    "temperature": 1.0,
    "tool_choice": "auto",
    "top_logprobs": 0,
    "top_p": 1.0,
    "truncation": "disabled",
    "user": None,
}


def _read_request(body: Json) -> Transcript:
    system, messages = [string(body, "instructions")], []
    if text := string(body, "input"):
        messages.append(Message("user", text))
    for item in dicts(body.get("input")):
        role, kind = string(item, "role"), string(item, "type")
        if role in ("system", "developer"):
            system.append(text_of(item.get("content")))
        elif role:
            messages.append(Message(role, text_of(item.get("content"))))
        elif kind in _TOOL_CALLS:
            messages.append(Message("assistant", tool_calls=[_tool_call(item)]))
        elif kind.endswith("_call_output"):
            messages.append(Message("tool", tool_results=[text_of(item.get("output"))]))
    offered = dicts(body.get("tools"))
    functions = {string(tool, "name"): tool.get("parameters") for tool in offered if "name" in tool}
    choice = body.get("tool_choice")
    forced = "required" in (choice, dig(choice, "mode")) or string(choice, "name")
    names = [string(tool, "name") for tool in dicts(dig(choice, "tools") or choice)]
    tools = [string(tool, "name") or string(tool, "type") for tool in offered]
    instructions = "\n".join(filter(None, system))
    return Transcript(instructions, messages, tools, functions, names if forced else None)


def _read_answer(events: list[Json]) -> Output:
    whole: Json = {}
    deltas, finished = [], []
    for event in events:
        kind = string(event, "type")
        if kind == "response.output_text.delta":
            deltas.append(string(event, "delta"))
        elif kind == "response.output_item.done":
            finished += dicts(event.get("item"))
        elif "response" in event or "output" in event:
            whole = (dicts(event.get("response")) or [event])[0]
    items = dicts(whole.get("output")) or finished
    texts = [text_of(item.get("content"), "") for item in items if item.get("type") == "message"]
    used = tokens(whole.get("usage"), "input", "output")
    tier = {"service_tier": string(whole, "service_tier")}
    return Output(
        "".join(texts) or "".join(deltas),
        [_tool_call(item) for item in items if item.get("type") in _TOOL_CALLS],
        used,
        string(whole, "model"),
        charges=[Charge(used, _units(whole, items), tier)],
        other_calls=list(_built_in_calls(items)),
    )


def _built_in_calls(items: list[Json]) -> Iterator[ToolCall]:
    for item in items:
        kind, asked = string(item, "type"), {key: item[key] for key in _ASKED if item.get(key)}
        if kind in ("mcp_call", "mcp_approval_request"):
            yield _tool_call(item)
        elif kind.endswith("_call") and kind not in _TOOL_CALLS:
            if action := as_dict(asked.get("action")):  # Its sources are a search's results.
                asked = {key: value for key, value in action.items() if key != "sources"}
            yield ToolCall(kind.removesuffix("_call"), asked)


def _units(whole: Json, items: list[Json]) -> Counter[str]:
    units = Counter(filter(None, map(_fee, items)))
    if searched := dig(whole, "tool_usage", "web_search"):  # the billed ones, where it is given
        units["web_searches"] = count(searched, "num_requests")
    written = dig(whole, "usage", "input_tokens_details", "cache_write_tokens_details")
    units["cache_write_12h_tokens"] = count(written, "ttl_12h_tokens")
    return units


def _fee(item: Json) -> str | None:
    """The unit in which an output item is billed, apart from its tokens."""
    kind = string(item, "type")
    if kind == "web_search_call":
        is_on_page = dig(item, "action", "type") in ("open_page", "find_in_page")
        return None if is_on_page else "web_searches"
    if kind == "file_search_call":
        return "storage_searches"
    if kind == "shell_call":
        return "containers" if dig(item, "environment", "container_id") else None
    return "other_tools" if kind.endswith("_call") and kind not in _FREE_CALLS else None


def _tool_call(item: Json) -> ToolCall:
    arguments = string(item, "arguments") or string(item, "input")
    return tool_call(string(item, "name"), arguments, string(item, "call_id"))


def _write_whole(reply: Generation) -> Json:
    reason = INCOMPLETE.get(reply.finish_reason)
    usage = reply.usage
    return {
        **_started(reply),
        "status": _status(reply),
        "completed_at": None if reason else CREATED,
        "incomplete_details": {"reason": reason} if reason else None,
        "output": [item for item, _, _ in _items(reply)],
        "usage": {
            "input_tokens": usage.prompt_tokens,
            "input_tokens_details": {
                "cached_tokens": usage.cache_read_tokens,
                "cache_write_tokens": usage.cache_write_tokens,
            },
            "output_tokens": usage.completion_tokens,
            "output_tokens_details": {"reasoning_tokens": reply.thinking_tokens},
            "total_tokens": usage.total_tokens,
        },
    }


def write_stream(reply: Generation) -> Iterator[Json]:
    for number, event in enumerate(_events(reply)):
        event["sequence_number"] = number
        yield event


def _events(reply: Generation) -> Iterator[Json]:
    yield event_of("created", response=_started(reply))
    yield event_of("in_progress", response=_started(reply))
    for index, (item, blank, steps) in enumerate(_items(reply)):
        yield event_of("output_item.added", output_index=index, item={**item, **blank})
        for step in steps:
            step.update(item_id=item["id"], output_index=index)
            yield step
        yield event_of("output_item.done", output_index=index, item=item)
    yield event_of(_status(reply), response=_write_whole(reply))


def _started(reply: Generation) -> Json:
    request = {key: value for key, value in reply.request.items() if value is not None}
    return {
        "id": f"resp_{reply.id}",
        "object": "response",
        "created_at": CREATED,
        "status": "in_progress",
        "completed_at": None,
        "error": None,
        "incomplete_details": None,
        "model": reply.model,
        "output": [],
        "service_tier": "default",
        **{key: request.get(key, default) for key, default in _ECHOED.items()},
        "text": {"format": {"type": "text"}, "verbosity": "medium", **as_dict(request.get("text"))},
        "tools": dicts(request.get("tools")),
        "usage": None,
    }


def _status(reply: Generation) -> str:
    return "incomplete" if reply.finish_reason in INCOMPLETE else "completed"


def _items(reply: Generation) -> Iterator[tuple[Json, Json, list[Json]]]:
    """Each output item, the fields that it starts with, and the events that fill it in."""
    if reply.thinking:
        yield _reasoning(reply)
    if reply.words or not (reply.tool_calls or reply.is_stopped_before_answer):
        yield _message(reply)
    for index, call in enumerate(reply.tool_calls):
        item = {
            "id": f"fc_{reply.id}_{index}",
            "type": "function_call",
            "status": _status(reply),
            "arguments": call.text,
            "call_id": call.id,
            "name": call.name,
        }
        steps = deltas_of("function_call_arguments", call.pieces, "arguments")
        yield item, {"status": "in_progress", "arguments": ""}, steps


def _reasoning(reply: Generation) -> tuple[Json, Json, list[Json]]:
    part = {"type": "summary_text", "text": "".join(reply.thinking)}
    item = {
        "id": f"rs_{reply.id}",
        "type": "reasoning",
        "encrypted_content": SIGNATURE,
        "summary": [part],
    }
    steps = [
        event_of("reasoning_summary_part.added", summary_index=0, part={**part, "text": ""}),
        *deltas_of("reasoning_summary_text", reply.thinking, "text", summary_index=0),
        event_of("reasoning_summary_part.done", summary_index=0, part=part),
    ]
    return item, {"summary": []}, steps


def _message(reply: Generation) -> tuple[Json, Json, list[Json]]:
    part: Json
    if reply.refusal:
        key, part = "refusal", {"type": "refusal"}
        deltas = deltas_of("refusal", reply.refusal, key, content_index=0)
    else:
        key, part = "text", {"type": "output_text", "annotations": [], "logprobs": []}
        deltas = deltas_of("output_text", reply.text, key, content_index=0)
        include = reply.request.get("include")
        wants_logprobs = isinstance(include, list) and "message.output_text.logprobs" in include
        for event in deltas:
            pieces = [event["delta"]] if "delta" in event else reply.text
            event["logprobs"] = logprobs(reply, pieces) if wants_logprobs else []
    filled = {**part, key: "".join(reply.words)}
    item = {
        "id": f"msg_{reply.id}",
        "type": "message",
        "status": _status(reply),
        # The item has the logprobs, though the part in `content_part.done` has none.
        "content": [filled if reply.refusal else filled | {"logprobs": deltas[-1]["logprobs"]}],
        "role": "assistant",
    }
    steps = [
        event_of("content_part.added", content_index=0, part={**part, key: ""}),
        *deltas,
        event_of("content_part.done", content_index=0, part=filled),
    ]
    return item, {"status": "in_progress", "content": []}, steps


def deltas_of(kind: str, pieces: list[str], key: str, **fields: object) -> list[Json]:
    return [
        *(Chunk(event_of(f"{kind}.delta", delta=piece, **fields)) for piece in pieces),
        event_of(f"{kind}.done", **{key: "".join(pieces)}, **fields),
    ]


def event_of(kind: str, /, **fields: object) -> Json:
    return {"type": f"response.{kind}", **fields}


_api = partial(
    openai_api,
    dialogue_fields=("input", "prompt", "previous_response_id", "conversation"),
    read_request=_read_request,
    read_answer=_read_answer,
)
APIS = (
    _api(
        "responses",
        f"{PREFIX}/responses",
        # In the background, a response that is only queued is all there is to get.
        is_answer=lambda body: has("output")(body) and dig(body, "status") != "failed",
        has_ended=has_event("response.completed", "response.incomplete", "response.done"),
        write_whole=_write_whole,
        write_stream=write_stream,
    ),
    _api(
        "count_tokens",
        f"{PREFIX}/responses/input_tokens",
        is_answer=has("input_tokens"),
        write_count=lambda tokens: {"object": "response.input_tokens", "input_tokens": tokens},
    ),
)
