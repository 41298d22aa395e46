"""The user's matching rules: `normalize`, then `ignore`, then `mask`."""

import json
import re
from collections.abc import Callable, Iterable, Mapping
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from llmtape._errors import ConfigError
from llmtape._request.ignore import Steps, parse_path, without
from llmtape._request.masks import Masker, mask_source, register_mask
from llmtape._request.request import Request, fingerprint

__all__ = ["Matched", "Rules", "mask_source", "register_mask"]

Normalizer = Callable[[dict[str, Any]], dict[str, Any]]


class Matched(NamedTuple):
    fingerprint: str
    request: Request  # after the rules
    values: dict[str, str]  # what each placeholder stands for in this request


@dataclass(frozen=True, init=False)
class Rules:
    """Rules are equal whatever the order and repetition in which they were given."""

    ignore: tuple[str, ...]
    mask: tuple[str, ...]
    normalize: Normalizer | None
    _paths: tuple[Steps, ...] = field(repr=False, compare=False)

    def __init__(
        self,
        ignore: Iterable[str] = (),
        mask: Iterable[str | re.Pattern[str]] = (),
        normalize: Normalizer | None = None,
    ) -> None:
        if normalize is not None and not callable(normalize):
            raise ConfigError(f"normalize must be a function, not {normalize!r}.")
        ignore = _listed("ignore", ignore)
        vars(self).update(
            _paths=tuple(map(parse_path, ignore)),
            ignore=tuple(sorted(set(ignore))),
            mask=tuple(sorted(set(map(mask_source, _listed("mask", mask))))),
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

    def apply(self, request: Request) -> Matched:
        values = {}
        if self.normalize and isinstance(request.body, dict):
            request = Request(request.url, request.betas, _normalized(self.normalize, request.body))
        if self.ignore:
            request = without(request, self._paths)
        if self.mask:
            masker = Masker(self.mask)
            request = Request(masker.url(request.url), request.betas, masker.body(request.body))
            values = {placeholder: value for value, placeholder in masker.placeholders.items()}
        return Matched(fingerprint(request), request, values)


def _listed(option: str, entries: Any) -> tuple[Any, ...]:
    if isinstance(entries, str) or not isinstance(entries, Iterable):
        raise ConfigError(f"{option} must be a list, such as [{entries!r}].")
    return tuple(entries)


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
