"""Dotted paths, and removing the fields that they name."""

import re
from collections.abc import Iterable, Sequence
from typing import Any
from urllib.parse import unquote

from llmtape._errors import ConfigError
from llmtape._request.request import Request

Steps = tuple[str, ...]

_DOT = re.compile(r"(?<!\\)\.")
_GONE: Any = object()


def parse_path(path: str) -> Steps:
    if isinstance(path, str) and not re.search(r"\[(?:\d+|\*)\]|^\$\.", path):
        steps = tuple(step.replace("\\.", ".") for step in _DOT.split(path))
        if all(
            step == "*" or (step and "*" not in step and step == step.strip()) for step in steps
        ):
            return steps
    raise ConfigError(
        f"Can't ignore {path!r}. A path is names, list positions or * between dots, "
        "such as 'messages.0.content' or 'tools.*.function.description'."
    )


def spell_path(steps: Iterable[str | int]) -> str:
    return ".".join(str(step).replace(".", "\\.") for step in steps)


def without(request: Request, paths: Sequence[Steps]) -> Request:
    method, _, target = request.url.partition(" ")
    address, _, query = target.partition("?")
    if ("host",) in paths:
        address = "*/" + address.partition("/")[2]
    if ("query", "*") in paths:
        query = ""
    query = "&".join(
        pair for pair in query.split("&") if ("query", unquote(pair.partition("=")[0])) not in paths
    )
    body = _pruned(request.body, paths)
    return Request(
        f"{method} {address}{'?' if query else ''}{query}",
        () if ("betas",) in paths else request.betas,
        None if body is _GONE else body,
    )


def _pruned(value: Any, paths: Sequence[Steps]) -> Any:
    """`value` without those paths, or `_GONE` if that leaves it empty. Shares what is unchanged."""
    if not isinstance(value, dict | list):
        return _GONE if value is None else value
    kept = {}
    for name, item in value.items() if isinstance(value, dict) else enumerate(value):
        rests = [path[1:] for path in paths if path[0] in ("*", str(name))]
        if () in rests:
            continue
        item = _pruned(item, rests) if rests else item
        if item is not _GONE:
            kept[name] = item
        elif isinstance(value, list):
            kept[name] = None  # an emptied item keeps its place
    if not kept:
        return _GONE
    return kept if isinstance(value, dict) else list(kept.values())
