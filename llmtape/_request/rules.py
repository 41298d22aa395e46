"""The user's matching rules: `normalize`, then `ignore`, then `mask`."""

import json
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple
from urllib.parse import unquote

from llmtape._errors import ConfigError
from llmtape._http.rewrite import within_depth
from llmtape._request.masks import Masker, mask_source
from llmtape._request.request import StoredRequest, fingerprint

_Steps = tuple[str, ...]  # of a path to ignore
Normalizer = Callable[[dict[str, Any]], dict[str, Any]]
_DOT = re.compile(r"(?<!\\)\.")
_GONE: Any = object()


class Matched(NamedTuple):
    fingerprint: str
    request: StoredRequest  # after the rules
    values: dict[str, str]  # what each placeholder stands for in this request


@dataclass(frozen=True, init=False)
class Rules:
    """Rules are equal whatever the order and repetition in which they were given."""

    ignore: tuple[str, ...]
    mask: tuple[str, ...]
    normalize: Normalizer | None
    _paths: tuple[_Steps, ...] = field(repr=False, compare=False)

    def __init__(
        self,
        ignore: Iterable[str] = (),
        mask: Iterable[str | re.Pattern[str]] = (),
        normalize: Normalizer | None = None,
    ) -> None:
        ignore = tuple(sorted(set(ignore)))
        vars(self).update(
            _paths=tuple(map(parse_path, ignore)),
            ignore=ignore,
            mask=tuple(sorted(set(map(mask_source, mask)))),
            normalize=normalize,
        )

    @classmethod
    def from_description(cls, description: Mapping[str, Any]) -> "Rules":
        """Rebuild `ignore` and `mask`. A function can't be rebuilt from its name."""
        return cls(description.get("ignore", ()), description.get("mask", ()))

    def __bool__(self) -> bool:
        return bool(self.ignore or self.mask or self.normalize)

    def describe(self) -> dict[str, Any]:
        description = {
            "ignore": list(self.ignore),
            "mask": list(self.mask),
            "normalize": self.normalize and _qualified_name(self.normalize),
        }
        return {name: value for name, value in description.items() if value}

    def apply(self, request: StoredRequest) -> Matched:
        values = {}
        if self.normalize and isinstance(request.body, dict) and not request.is_tool:
            request = replace(request, body=_normalized(self.normalize, request.body))
        if self.ignore and not request.is_tool:
            request = without(request, self._paths)
        if self.mask:
            masker = Masker(self.mask)
            with within_depth():
                url, body = masker.url(request.url), masker.body(request.body)
            request = replace(request, url=url, body=body)
            values = {placeholder: value for value, placeholder in masker.placeholders.items()}
        return Matched(fingerprint(request), request, values)

    def apply_to_stored(self, request: StoredRequest) -> Matched | None:
        """None if `normalize` fails on it. Such a cassette is for some other call of the app."""
        try:
            return self.apply(request)
        except Exception:
            if not self.normalize:
                raise
            return None


def _qualified_name(function: Any) -> str:
    function = getattr(function, "func", function)  # a functools.partial
    named = function if hasattr(function, "__qualname__") else type(function)
    return f"{named.__module__}.{named.__qualname__}"


def _normalized(normalize: Normalizer, body: dict[str, Any]) -> Any:
    result: object = normalize(deepcopy(body))
    name = _qualified_name(normalize)
    if not isinstance(result, dict):
        returned = "None" if result is None else f"a {type(result).__name__}"
        raise ConfigError(f"normalize={name} returned {returned}. It must return the body, a dict.")
    try:
        return json.loads(json.dumps(result))
    except (TypeError, ValueError) as error:
        raise ConfigError(f"normalize={name} returned a body that is no JSON: {error}.") from None


def parse_path(path: str) -> _Steps:
    if not re.search(r"\[(?:\d+|\*)\]|^\$\.", path):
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


def without(request: StoredRequest, paths: Sequence[_Steps]) -> StoredRequest:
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
    return StoredRequest(
        f"{method} {address}{'?' if query else ''}{query}",
        () if ("betas",) in paths else request.betas,
        None if body is _GONE else body,
        tuple(h for h in request.headers if {("header", h[0]), ("header", "*")}.isdisjoint(paths)),
    )


def _pruned(value: Any, paths: Sequence[_Steps]) -> Any:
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
