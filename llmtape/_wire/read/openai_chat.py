"""OpenAI's chat completions, and the completions and embeddings that share their shape."""

import json

from llmtape._wire.read.loose import Json, count, dicts, dig, narrowed, string, text_of, tool_call
from llmtape._wire.terms import Message, Output, ToolCall, Transcript
from llmtape._wire.usage import TokenUsage


def request(body: Json) -> Transcript:
    system, messages = [], []
    for message in dicts(body.get("messages")):
        role, text = string(message, "role"), text_of(message.get("content"))
        if role in ("system", "developer"):
            system.append(text)
        elif role in ("tool", "function"):
            messages.append(Message("tool", tool_results=[text]))
        else:
            messages.append(Message(role, text, _tool_calls([message])))
    tools = {_name(tool): dig(tool, "function", "parameters") for tool in dicts(body.get("tools"))}
    choice = body.get("tool_choice")
    allowed = dig(choice, "allowed_tools")
    forced = "required" in (choice, dig(allowed, "mode")) or string(choice, "function", "name")
    names = [_name(tool) for tool in dicts(dig(allowed, "tools") or choice)]
    return Transcript(
        "\n".join(system), messages, list(tools), narrowed(tools, names) if forced else {}
    )


def plain_request(body: Json) -> Transcript:
    """A `prompt` or an `input`: text or token ids, alone or in a list."""
    given = body.get("input", body.get("prompt", []))
    if not isinstance(given, list) or (given and isinstance(given[0], int)):
        given = [given]
    texts = [item if isinstance(item, str) else json.dumps(item) for item in given]
    return Transcript(messages=[Message("user", text) for text in texts])


def response(events: list[Json]) -> Output:
    output, pieces = Output(), []
    for event in events:
        output.model = string(event, "model") or output.model
        if usage := event.get("usage") or dig(event, "x_groq", "usage"):
            output.usage = TokenUsage(
                count(usage, "prompt_tokens"),
                count(usage, "completion_tokens"),
                count(usage, "total_tokens"),
                cache_read_tokens=count(usage, "prompt_tokens_details", "cached_tokens"),
                cache_write_tokens=count(usage, "prompt_tokens_details", "cache_write_tokens"),
            )
        for choice in dicts(event.get("choices")):
            if count(choice, "index") == 0:
                piece = choice.get("message") or choice.get("delta")
                pieces += dicts(piece or {"content": choice.get("text")})
    output.text = "".join(text_of(piece.get("content"), "") for piece in pieces)
    output.tool_calls = _tool_calls(pieces)
    return output


def _name(tool: Json) -> str:
    return string(tool, "function", "name") or string(tool, "custom", "name")


def _tool_calls(pieces: list[Json]) -> list[ToolCall]:
    """The calls in a message, or in a stream's deltas, where each comes in fragments."""
    calls: list[list[Json]] = []
    latest: dict[int, list[Json]] = {}
    for piece in pieces:
        for fragment in dicts(piece.get("tool_calls")):
            index = count(fragment, "index")
            # Some hosts give every call the index 0, so a new id also starts a call.
            if index not in latest or string(fragment, "id") not in (
                "",
                latest[index][0].get("id"),
            ):
                latest[index] = []
                calls.append(latest[index])
            latest[index].append(fragment)
    return [
        tool_call(
            _name(fragments[0]),
            "".join(
                string(f, "function", "arguments") or string(f, "custom", "input")
                for f in fragments
            ),
            string(fragments[0], "id"),
        )
        for fragments in calls
    ]
