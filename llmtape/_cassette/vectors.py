"""Embedding vectors, moved from a JSON answer to one side file.

The file has the JSON text of each vector, so replay parses no number and changes none. A zero byte
comes before each, which makes git take the file for binary: it shows no diff and keeps every byte.
"""

import re
from pathlib import Path
from typing import Any

from llmtape._cassette import json_text, side_files
from llmtape._cassette.format_error import MAX_BYTES, TOO_LARGE, FormatError

# As in `embedding`, `embeddings`, Vertex's `imageEmbedding` and Titan's `embeddingsByType`.
_FIELD = re.compile(r"embeddings?(?:ByType)?$", re.IGNORECASE)
_BASE64 = re.compile(r"[A-Za-z0-9+/]+={0,2}")
_SHORTEST = 16  # numbers or characters. A shorter value, such as a label, stays readable.
_MARKER = re.compile(rb'"\$vector:(\d{1,9})[\w ()]*"')


def extract(content: bytes) -> tuple[bytes, dict[str, bytes]]:
    """Swap each vector for a marker, if they are large together. Raises as `jsontext.parse`."""
    if not side_files.LARGE <= len(content) <= MAX_BYTES or b"mbedding" not in content:
        return content, {}
    texts: list[bytes] = []

    def slimmed(value: Any, is_in_field: bool) -> Any:
        if is_in_field and (size := _size_of_vector(value)):
            texts.append(json_text.render(value))
            return f"$vector:{len(texts) - 1} ({size})"
        if type(value) is dict:
            return {k: slimmed(v, is_in_field or bool(_FIELD.search(k))) for k, v in value.items()}
        return [slimmed(item, is_in_field) for item in value] if type(value) is list else value

    slim = json_text.render(slimmed(json_text.parse(content.decode()), False))
    has_only_our_markers = len(_MARKER.findall(slim)) == len(texts)
    if sum(map(len, texts)) < side_files.LARGE or not has_only_our_markers:
        return content, {}
    data = b"\0".join([b"", *texts])
    return slim, {side_files.name_for(data, side_files.VECTORS): data}


def restore(content: bytes, names: list[str], cassette: Path) -> bytes:
    name = next(filter(side_files.holds_vectors, names), None)
    if name is None:
        return content
    texts, size = side_files.read(cassette, name).split(b"\0")[1:], len(content)

    def swap(match: re.Match[bytes]) -> bytes:
        nonlocal size
        if (number := int(match[1])) >= len(texts):
            file = side_files.path_of(cassette, name).name
            raise FormatError(f"the side file {file} has no vector {number}")
        size += len(texts[number])
        if size > MAX_BYTES:
            raise FormatError(f"the answer {TOO_LARGE}")
        return texts[number]

    return _MARKER.sub(swap, content)


def _size_of_vector(value: object) -> str | None:
    """In words. None for a value that is no vector."""
    if type(value) is list and len(value) >= _SHORTEST and set(map(type, value)) <= {int, float}:
        return f"{len(value)} numbers"
    if type(value) is str and len(value) >= _SHORTEST and _BASE64.fullmatch(value):
        return f"{len(value.rstrip('=')) * 3 // 4} bytes in base64"
    return None
