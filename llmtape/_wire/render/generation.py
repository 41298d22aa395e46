"""What every renderer starts from."""

import base64
import json
from dataclasses import dataclass
from typing import Any, NamedTuple

from llmtape._errors import ScriptError
from llmtape._wire.usage import TokenUsage

Json = dict[str, Any]

CREATED = 1767225600  # 2026-01-01 00:00 UTC
SIGNATURE = base64.b64encode(b"scripted by llmtape").decode()


class Chunk(Json):
    """An event that carries a piece of the reply. `cut_after` counts these."""


class Invocation(NamedTuple):
    """A tool call, with its arguments as pieces of JSON text."""

    name: str
    pieces: list[str]
    id: str

    @property
    def text(self) -> str:
        return "".join(self.pieces)

    def parsed(self) -> Json:
        try:
            arguments = json.loads(self.text)
        except ValueError:
            arguments = None
        if not isinstance(arguments, dict):
            raise ScriptError(
                f"The arguments of the tool call {self.name!r} are not a JSON object. "
                "This API has no way to send that."
            )
        return arguments


@dataclass(frozen=True)
class Generation:
    """A reply, fitted to one request. Each text is in the pieces that a stream would carry."""

    request: Json
    model: str
    id: str  # what follows the provider's prefix
    thinking: list[str]
    text: list[str]
    refusal: list[str]
    tool_calls: list[Invocation]
    finish_reason: str  # "stop", "length" or "content_filter"
    usage: TokenUsage
    thinking_tokens: int
    cut_after: int | None

    def tool_call_id(self, prefix: str, index: int) -> str:
        return self.tool_calls[index].id or f"{prefix}{self.id}_{index}"
