"""Fits what a reply says to the request that it answers."""

import json
import re
from typing import Any

from llmtape._errors import ScriptError
from llmtape._script.content import Content
from llmtape._wire import estimate
from llmtape._wire.call import Call
from llmtape._wire.read.loose import as_dict, dig
from llmtape._wire.render.answers import wants_stream
from llmtape._wire.render.generation import Generation, Invocation
from llmtape._wire.terms import ToolCall
from llmtape._wire.usage import TokenUsage

# A word with the space before it. Long runs are cut, so JSON and Chinese come in pieces too.
_PIECE = re.compile(r"\s*\S{1,16}|\s+")


def fit(content: Content, call: Call, id: str) -> Generation:
    streamed = wants_stream(call)

    def pieces(text: str, given: tuple[str, ...] = ()) -> list[str]:
        return list(given) if given and streamed else _PIECE.findall(text)

    text, chunks = content.text, content.chunks
    calls, call_chunks = content.tool_calls, content.tool_call_chunks
    if content.json is not None:
        if call._transcript.forced_tools and not calls:
            calls = (ToolCall(_output_tool(content.json, call), content.json),)
            chunks, call_chunks = (), chunks
        else:
            text = _dumps(content.json)
    thinking_tokens = estimate.tokens(content.thinking)
    usage = content.usage or TokenUsage(
        estimate.prompt_tokens(call._transcript),
        estimate.tokens(text + content.refusal, calls) + thinking_tokens,
    )
    return Generation(
        request=call.request,
        model=call.model or "scripted",
        id=id,
        thinking=pieces(content.thinking),
        text=pieces(text, chunks),
        refusal=pieces(content.refusal),
        tool_calls=[
            Invocation(c.name, pieces(_dumps(c.arguments), () if n else call_chunks), c.id or "")
            for n, c in enumerate(calls)
        ],
        finish_reason=content.finish_reason,
        usage=usage,
        thinking_tokens=min(thinking_tokens, usage.completion_tokens),
        cut_after=content.cut_after,
    )


def _output_tool(value: Any, call: Call) -> str:
    """The tool through which the request wants its structured output."""
    tools = call._transcript.forced_tools
    if isinstance(value, dict):
        names = [name for name, schema in tools.items() if len(tools) == 1 or _fits(value, schema)]
        if len(names) == 1:
            return names[0]
    raise ScriptError(
        f"The request forces a tool call ({', '.join(tools)}), and the reply's JSON is not the "
        "arguments of exactly one. Name the tool: tool_call(name, **arguments)."
    )


def _fits(value: dict[str, Any], schema: Any) -> bool:
    return (
        set(dig(schema, "required") or ()) <= set(value) <= set(as_dict(dig(schema, "properties")))
    )


def _dumps(value: Any) -> str:
    if isinstance(value, str):
        return value
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
