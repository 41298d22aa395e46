"""Where an answer holds the model's words. Typed there without quotes, 42 or JSON is no text.

A few servers do send such values. Their answers are marked, which tells them from an edit.
"""

from typing import Any

from llmtape._cassette.format_error import FormatError

MARK = "verbatim"
_Keys = tuple[str | int, ...]

# Each tree of keys ends in `str` where text belongs. A list has the tree of its items. A name in
# place of `str` means text only beside that key, as other APIs have a mapping there.
_PARTS = {"text": str, "thinking": str, "refusal": str}
_MESSAGE = _PARTS | {"content": str, "reasoning": str, "reasoning_content": str}
_CHAT = _MESSAGE | {"tool_calls": {"function": {"arguments": str}}}
_EVENT = {
    "choices": {"text": str, "message": _CHAT, "delta": _CHAT},  # OpenAI's chat
    "candidates": {"content": {"parts": _PARTS}},  # Gemini
    "delta": _PARTS,  # Anthropic and Converse
}
_BODY = _EVENT | {
    # OpenAI's Responses, and Converse
    "output": {"content": _PARTS, "arguments": "name", "message": {"content": _PARTS}},
    "content": _PARTS,  # Anthropic
    "message": _MESSAGE,  # Ollama and Cohere
    "response": "created_at",  # Ollama's generate
    "text": "generation_id",  # Cohere's first API
}
_ANSWER = {"body": _BODY, "stream": {"events": {"data": _EVENT}}}


def mark(entry: Any) -> None:
    """For an answer that is known to be the provider's."""
    if type(entry) is dict and _not_text(entry, _ANSWER):
        entry[MARK] = True


def check(entry: dict[str, Any]) -> None:
    if not entry.get(MARK) and (keys := _not_text(entry, _ANSWER)):
        raise FormatError(
            f"`{keys[-1]}` must be text; put it in single quotes. To send it as it is, give the "
            f"answer `{MARK}: true`",
            *keys,
        )


def _not_text(value: Any, tree: Any) -> _Keys | None:
    """The keys of the first value that should be text, and is not."""
    if type(value) is list:
        for place, item in enumerate(value):
            if keys := _not_text(item, tree):
                return place, *keys
    elif type(value) is dict:
        for key, branch in tree.items():
            item = value.get(key)
            if item is None or type(item) is str:
                continue
            is_tree = type(branch) is dict
            if not is_tree and (branch is str or branch in value) and not _are_parts(item):
                return (key,)
            if keys := _not_text(item, branch if is_tree else _PARTS):
                return key, *keys
    return None


def _are_parts(value: Any) -> bool:
    """Cohere and Mistral send these in place of one text."""
    parts = value if type(value) is list else []
    return bool(parts) and all(type(part) is dict and "type" in part for part in parts)
