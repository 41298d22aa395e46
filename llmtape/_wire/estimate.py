"""Token counts where no provider gave any: one token to four characters."""

import json
from collections.abc import Iterable

from llmtape._wire.terms import ToolCall, Transcript


def prompt_tokens(transcript: Transcript) -> int:
    texts = [transcript.system, *transcript.tools, *(m.full_text for m in transcript.messages)]
    calls = [call for message in transcript.messages for call in message.tool_calls]
    return max(1, tokens("".join(texts), calls))


def tokens(text: str, tool_calls: Iterable[ToolCall] = ()) -> int:
    called = sum(len(c.name) + len(json.dumps(c.arguments, ensure_ascii=False)) for c in tool_calls)
    return (len(text) + called + 3) // 4
