"""Ranks recorded requests by how close they are to one that missed."""

from collections.abc import Iterable
from math import inf
from operator import itemgetter
from typing import Any, TypeVar

from llmtape._request.excerpt import common_prefix
from llmtape._request.request import Request

T = TypeVar("T")

_SETTING = 0.2  # a changed number or flag weighs as much as one changed word
_ABSENT_FIELD = 0.3
_ABSENT_ITEM = 1.0
_OTHER_ROUTE = 4.0
_FAR = 1.5  # the first pass stops measuring a candidate here
_FINALISTS = 100  # and this many are then measured in full
_SAMPLE = 400  # characters compared word by word, from where two texts part


def nearest(target: Request, candidates: Iterable[tuple[T, Request]]) -> list[tuple[T, float]]:
    """Best first. Distances far down a long list are estimates."""
    rough = [(_between(target, request, _FAR), label, request) for label, request in candidates]
    rough.sort(key=itemgetter(0))
    finalists = [(label, _between(target, request)) for _, label, request in rough[:_FINALISTS]]
    finalists.sort(key=itemgetter(1))
    return finalists + [(label, max(at, finalists[-1][1])) for at, label, _ in rough[_FINALISTS:]]


def _between(a: Request, b: Request, limit: float = inf) -> float:
    total = _SETTING * (a.betas != b.betas)
    if a.url != b.url:
        total += _SETTING if _route(a) == _route(b) else _OTHER_ROUTE
    return total + distance(a.body, b.body, limit - total)


def distance(a: Any, b: Any, limit: float = inf) -> float:
    """The sum over changed values, each weighing up to 1. It stops once past `limit`."""
    if type(a) is str and type(b) is str:
        return _text_distance(a, b) if a != b else 0.0
    if type(a) is dict and type(b) is dict:
        total = _ABSENT_FIELD * len(a.keys() ^ b.keys())
        pairs: Iterable[tuple[Any, Any]] = [(a[name], b[name]) for name in a if name in b]
    elif type(a) is list and type(b) is list:
        total = _ABSENT_ITEM * abs(len(a) - len(b))
        pairs = _line_up(a, b) if total else zip(a, b, strict=True)
    elif a == b:
        return 0.0
    else:
        return (
            _ABSENT_ITEM if isinstance(a, dict | list) or isinstance(b, dict | list) else _SETTING
        )
    for x, y in pairs:
        if total > limit:
            break
        if x != y:
            total += distance(x, y, limit - total)
    return total


def _route(request: Request) -> tuple[str, str]:
    """The kind of call, apart from host and model. Gemini's streams have a route of their own."""
    last = request.path.rpartition("/")[2].rpartition(":")[2]
    return request.method, last.lower().removeprefix("stream")


def _line_up(a: list[Any], b: list[Any]) -> Iterable[tuple[Any, Any]]:
    """Pair items from the front and, once the ends agree, from the back."""
    shorter, same = min(len(a), len(b)), 0
    while same < shorter and a[-1 - same] == b[-1 - same]:
        same += 1
    return zip(a[: shorter - same], b, strict=False)


def _text_distance(a: str, b: str) -> float:
    """Grows with the number of changed words, and a little with their share of the text."""
    start = 0
    if max(len(a), len(b)) > _SAMPLE:
        start = common_prefix(a, b)
    a_words, b_words = a[start : start + _SAMPLE].split(), b[start : start + _SAMPLE].split()
    unseen = 0.0
    if max(len(a), len(b)) > start + _SAMPLE:
        # The last word of each sample is cut, and the rest is judged by its end.
        tail = min(len(a), len(b)) - start - _SAMPLE // 2
        if tail > 0 and a.endswith(b[-tail:]):
            a_words, b_words = a[start:-tail][:_SAMPLE].split(), b[start:-tail][:_SAMPLE].split()
        else:
            unseen = 1.0
    changed = max(len(set(a_words).symmetric_difference(b_words)) / 2, 0.5) + unseen
    share = min(1.0, changed * 6 / max(len(a), len(b)))
    return 0.9 * changed / (changed + 3) + 0.1 * share
