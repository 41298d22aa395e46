"""OpenAI's Responses API."""

from llmtape._wire.read.loose import Json, count, dicts, dig, narrowed, string, text_of, tool_call
from llmtape._wire.terms import Message, Output, ToolCall, Transcript
from llmtape._wire.usage import TokenUsage

_TOOL_CALLS = ("function_call", "custom_tool_call")


def request(body: Json) -> Transcript:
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
    return Transcript(
        "\n".join(filter(None, system)),
        messages,
        [string(tool, "name") or string(tool, "type") for tool in offered],
        narrowed(functions, names) if forced else {},
    )


def response(events: list[Json]) -> Output:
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
    usage = dig(whole, "usage")
    return Output(
        "".join(texts) or "".join(deltas),
        [_tool_call(item) for item in items if item.get("type") in _TOOL_CALLS],
        TokenUsage(
            count(usage, "input_tokens"),
            count(usage, "output_tokens"),
            count(usage, "total_tokens"),
            cache_read_tokens=count(usage, "input_tokens_details", "cached_tokens"),
            cache_write_tokens=count(usage, "input_tokens_details", "cache_write_tokens"),
        ),
        string(whole, "model"),
    )


def _tool_call(item: Json) -> ToolCall:
    arguments = string(item, "arguments") or string(item, "input")
    return tool_call(string(item, "name"), arguments, string(item, "call_id"))
