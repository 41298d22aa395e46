"""A request as cassettes store it, and its fingerprint."""

import json
import re
from collections.abc import Callable, Container
from dataclasses import dataclass
from hashlib import sha256
from typing import Any

from llmtape._http.kinds import TOOL
from llmtape._request.schemas import Path, argument_orders, property_orders

# How `canonical` spells a whole float: `1.0` before punctuation, or `1e+16`.
_POINT_ZERO = re.compile(r"\.0[,\]}]")
_EXPONENT = re.compile(r"\+(?<=\de\+)")


@dataclass(frozen=True, slots=True)
class StoredRequest:
    """Normalized and redacted, before any matching rule."""

    url: str  # "POST api.openai.com/v1/chat/completions?sorted=query"
    betas: tuple[str, ...]
    body: Any
    headers: tuple[tuple[str, str], ...] = ()  # others that count, sorted

    @property
    def method(self) -> str:
        return self.url.partition(" ")[0]

    @property
    def is_tool(self) -> bool:
        return self.method == TOOL

    @property
    def path(self) -> str:
        return "/" + self.url.partition("?")[0].partition("/")[2]

    @property
    def orders(self) -> dict[Path, list[str]]:
        """The keys of each object whose order counts."""
        return (argument_orders if self.is_tool else property_orders)(self.body)


def _number(literal: str) -> float:
    number = float(literal)
    return int(number) if number.is_integer() else number


parse_json = json.JSONDecoder(parse_float=_number).decode
_encode = json.JSONEncoder(sort_keys=True, separators=(",", ":"), check_circular=False).encode


def canonical(container: dict[str, Any] | list[Any]) -> str:
    """Compact, key-sorted ASCII JSON, with whole floats as integers."""
    text = _encode(container)
    if _POINT_ZERO.search(text) or ("+" in text and _EXPONENT.search(text)):
        return _encode(parse_json(text))
    return text


def fingerprint(request: StoredRequest) -> str:
    return "sha256:" + sha256(spelled(request).encode()).hexdigest()


def spelled(request: StoredRequest) -> str:
    """One text for all that counts."""
    url, body = request.url, request.body
    if "&" in url:
        address, mark, query = url.partition("?")
        url = address + mark + "&".join(sorted(query.split("&")))
    if isinstance(body, dict) and body.get("stream") is False:
        body = {name: value for name, value in body.items() if name != "stream"}
    parts = [url, sorted(request.betas), body]
    # Left out where they are empty, so that a new part changes few fingerprints.
    if request.headers:
        parts.append({"headers": request.headers})
    if orders := request.orders:
        parts.append({"order": list(orders.values())})
    return canonical(parts)


def map_texts(
    value: Any, change: Callable[[str, str], str], skipped: Container[str] = (), field: str = ""
) -> Any:
    """A copy of a JSON value with `change(text, its field's name)` for each string.

    Fields are visited in sorted order, so that key order can't change how masks are numbered.
    """
    if isinstance(value, str):
        return change(value, field)
    if isinstance(value, dict):
        changed = value.copy()
        for name in sorted(value):
            if name not in skipped:
                changed[name] = map_texts(value[name], change, skipped, name)
        return changed
    if isinstance(value, list):
        return [map_texts(item, change, skipped, field) for item in value]
    return value
