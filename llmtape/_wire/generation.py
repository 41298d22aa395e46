"""A scripted reply, fitted to one request and ready for an API to write."""

import base64
import hashlib
import json
import math
import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from llmtape._errors import ScriptError
from llmtape._wire.loose import Json
from llmtape._wire.usage import TokenUsage

Vector = Sequence[float]

CREATED = 1767225600  # 2026-01-01 00:00 UTC
SIGNATURE = base64.b64encode(b"scripted by llmtape").decode()


class Chunk(Json):
    """An event that carries a piece of the reply. `cut_after` counts these."""


class CalledTool(NamedTuple):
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
    tool_calls: list[CalledTool]
    finish_reason: str  # "stop", "length" or "content_filter"
    usage: TokenUsage
    thinking_tokens: int
    cut_after: int | None

    def tool_call_id(self, prefix: str, index: int) -> str:
        return self.tool_calls[index].id or f"{prefix}{self.id}_{index}"


@dataclass(frozen=True)
class Embedding:
    request: Json
    model: str
    texts: list[str]
    given: Sequence[Vector]  # one for each text, or none
    tokens: int

    def vectors(self, size: int, usual_sizes: Mapping[str, int]) -> Sequence[Vector]:
        """With no `size`, the first key that is part of the model's name gives it."""
        size = size or next(usual for key, usual in usual_sizes.items() if key in self.model)
        return self.given or [_vector(text, size) for text in self.texts]


class Rejection(NamedTuple):
    """An error that the provider answers with."""

    kind: str
    model: str | None
    id: str
    retry_after: float | None


def float32(vector: Vector) -> bytes:
    return struct.pack(f"<{len(vector)}f", *vector)


def _vector(text: str, size: int) -> Vector:
    """Unit length, from the text alone, and in float32 so that both encodings agree."""
    noise = hashlib.shake_256(text.encode(errors="surrogatepass")).digest(2 * size)
    values = [value + 0.5 for value in struct.unpack(f"<{size}h", noise)]
    length = math.sqrt(sum(value * value for value in values))
    return struct.unpack(f"<{size}f", float32([value / length for value in values]))
