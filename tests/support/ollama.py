"""Ollama's answers, for `provider.queue`. It shares no code with llmtape."""

import json

from tests.support import answers, wire


def lines(*events):
    return wire.raw(*(json.dumps(e) + "\n" for e in events), content_type="application/x-ndjson")


def _event(content, **fields):
    message = {"role": "assistant", "content": content, **fields}
    return {"model": "m", "created_at": "2026-01-01T00:00:00Z", "message": message, "done": False}


def streamed(text):
    return lines(*map(_event, answers.words(text)), _last(""))


def _last(content, **fields):
    counts = {"prompt_eval_count": 5, "eval_count": 3}
    return _event(content, **fields) | {"done": True, "done_reason": "stop", **counts}


def chat(text):
    """Whole or streamed, as the request asks."""
    return lambda request: (
        streamed(text) if request.json.get("stream", True) else wire.whole(_last(text))
    )


def tool_call(name, **arguments):
    calls = [{"function": {"name": name, "arguments": arguments}}]
    return lines(_event("", tool_calls=calls), _last(""))
