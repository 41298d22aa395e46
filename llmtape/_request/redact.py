"""Removes credentials from requests, answers and messages."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any, TypeVar
from urllib.parse import quote

from llmtape._http.messages import Answer
from llmtape._http.rewrite import Place, Splice, field_names, rewrite, rewrite_text, rewrite_value
from llmtape._request import credentials

T = TypeVar("T")
_Span = tuple[int, int]

# One marker for every kind, so it doesn't matter which rule found a secret.
REDACTED = "[REDACTED]"
_DEFAULT_KEYS = ("authorization", "api_key", "x-api-key", "authorization_token")
_LONG = 16  # a shorter credential may be an ordinary word, such as `test`

_PLAIN = re.compile(r"[ !#-\[\]-~]+")  # text that JSON spells as it is
_NEEDLESS_ESCAPE = re.compile(rb"\\(?:/|u00(?:[2-7]|0[9aAdD]))")
# Lower case, and one pass finds both `api_key` and `x-api-key`.
_FOLD = bytes(range(256)).lower().replace(b"_", b"-")
_PARAMETER_VALUE = re.compile(r"""[?&][\w-]+=([^\s&#"'<>]+)""")
_WORD = re.compile(r"""[^\s/?&=:;,@"']+""")
_STARRED = re.compile(r"(?<![\w*-])([\w-]*)\*{3,}([\w-]*)")
_BLANKED = re.compile(r"[<\[]?redacted[>\]]?|\**", re.IGNORECASE)
_PYTHON_DICT = re.compile(r"[\[(\s]*\{\s*'")
_PYTHON_FIELD = re.compile(r"""'([^'\\]+)': (['"])((?:(?!\2)[^\\]|\\.)*)\2""")


class Redactor:
    """Replaces well-known key shapes, `secrets`, and the string values of fields named `keys`."""

    def __init__(self, keys: Iterable[str] = (), secrets: Iterable[str] = ()) -> None:
        self._keys = frozenset(key.lower() for key in (*_DEFAULT_KEYS, *keys))
        self._secrets = frozenset(filter(None, secrets))
        long = [secret for secret in self._secrets if len(secret) >= _LONG]
        self._long = {*long, *(quote(secret, safe="", errors="replace") for secret in long)}
        self._scannable = all(map(_PLAIN.fullmatch, self._keys | self._long))
        self._needles = [secret.encode() for secret in self._long if self._scannable]
        self._fields = _field_patterns(self._keys) if self._scannable else ()

    def may_change(self, raw: bytes) -> bool:
        """Whether `value` could change JSON that has no needless escapes. Never wrongly false."""
        if (
            not self._scannable
            or credentials.may_hold_key(raw)
            or any(map(raw.__contains__, self._needles))
        ):
            return True
        folded = raw.translate(_FOLD)
        return any(name in folded and field.search(folded) for name, field in self._fields)

    def value(self, value: Any) -> Any:
        """A redacted copy of a JSON value."""
        return _settled(lambda value: rewrite_value(value, self._find), value)

    def parameter(self, name: str, value: str) -> str:
        """The redacted value of a query parameter."""
        if name.lower() in self._keys or (len(value) >= _LONG // 2 and value in self._secrets):
            return REDACTED
        return str(self.value(value))

    def text(self, text: str) -> str:
        return _settled(lambda text: rewrite_text(text, self._find_in_error), text)

    def answer(self, answer: Answer) -> Answer:
        headers = {name: self._header(name, value) for name, value in answer.headers.items()}
        answer = replace(answer, headers=headers)
        is_whole = not answer.framing.is_stream
        raw, is_error = answer.content, answer.status >= 400
        if is_whole and not (is_error or has_needless_escape(raw) or self.may_change(raw)):
            return answer
        find = self._find_in_error if is_error else self._find_in_answer
        return _settled(lambda old: replace(old, content=rewrite(old, find)), answer)

    def _header(self, name: str, value: str) -> str:
        if name == "content-type":  # a dummy key such as `json` must not break it
            return str(self.value(value))
        if name in self._keys:
            return REDACTED
        return _WORD.sub(
            lambda word: REDACTED if word[0] in self._secrets else word[0], self.text(value)
        )

    def _find(self, text: str, place: Place) -> list[Splice]:
        if place and place[-1].lower() in self._keys:
            return [] if text == REDACTED else [Splice(0, len(text), REDACTED)]
        if len(text) < _LONG and "'" not in text:
            return []
        return _merged(self._spans(text))

    def _find_in_answer(self, text: str, place: Place) -> list[Splice]:
        """What the provider has blanked out replays as it came."""
        return [] if _BLANKED.fullmatch(text) else self._find(text, place)

    def _find_in_error(self, text: str, place: Place) -> list[Splice]:
        """Errors also quote the URL, and the key with its middle starred out."""
        spans = [(start, end) for start, end, _ in self._find_in_answer(text, place)]
        spans += [m.span(1) for m in _PARAMETER_VALUE.finditer(text) if m[1] in self._secrets]
        spans += [m.span() for m in _STARRED.finditer(text) if self._is_starred(m[1], m[2])]
        return _merged(spans)

    def _is_starred(self, head: str, tail: str) -> bool:
        if head.startswith("sk-"):
            return True
        return len(head + tail) >= 4 and any(
            secret.startswith(head) and secret.endswith(tail) for secret in self._secrets
        )

    def _spans(self, text: str) -> Iterator[_Span]:
        if len(text) >= credentials.SHORTEST_KEY:
            yield from (match.span() for match in credentials.KEY_SHAPE.finditer(text))
        for secret in self._long:
            start = text.find(secret)
            while start >= 0:
                yield start, start + len(secret)
                start = text.find(secret, start + len(secret))
        if _PYTHON_DICT.match(text):  # a tool result made with str()
            for field in _PYTHON_FIELD.finditer(text):
                if field[1].lower() in self._keys and field[3] != REDACTED:
                    yield field.span(3)


def redactor_for(keys: tuple[str, ...], url: str, headers: Mapping[str, str]) -> Redactor:
    """The redactor for a request, which knows that request's credentials."""
    return _cached_redactor(keys, url, credentials.headers_with_any(headers))


def redact_text(text: str, secrets: Iterable[str] = ()) -> str:
    return Redactor((), secrets).text(text)


def find_secrets(value: Any, keys: Iterable[str] = ()) -> list[str]:
    """Say where a JSON value or an `Answer` holds what redaction removes, without quoting it."""
    redactor = Redactor(keys)
    found = []

    def note(text: str, place: Place) -> list[Splice]:
        if redactor._find_in_answer(text, place):
            where = redactor.text(".".join(field_names(place))) or "the text"
            kind = "an API key" if credentials.KEY_SHAPE.search(text) else "an unredacted value"
            found.append(f"{kind} in {where}")
        return []

    if isinstance(value, Answer):
        rewrite_value(value.headers, note, ("headers",))
        rewrite(value, note)
    else:
        rewrite_value(value, note)
    return list(dict.fromkeys(found))


def has_needless_escape(raw: bytes) -> bool:
    """Whether JSON spells a plain character as an escape, which hides it from a scan."""
    return b"\\" in raw and _NEEDLESS_ESCAPE.search(raw) is not None


@lru_cache(maxsize=32)
def _field_patterns(keys: frozenset[str]) -> tuple[tuple[bytes, re.Pattern[bytes]], ...]:
    """Each folded key, and a pattern for it as the name of a string, however deeply escaped."""
    names = {key.encode().translate(_FOLD) for key in keys}
    gap = rb"[\s\\nrt]*"
    return tuple(
        (name, re.compile(re.escape(name) + rb"""\\*["']%b:%b["']""" % (gap, gap)))
        for name in names
        if not any(name.endswith(other) for other in names - {name})
    )


@lru_cache(maxsize=128)
def _cached_redactor(
    keys: tuple[str, ...], url: str, headers: tuple[tuple[str, str], ...]
) -> Redactor:
    return Redactor(keys, credentials.sent_in(url, headers))


def _merged(spans: Iterable[_Span]) -> list[Splice]:
    edits: list[Splice] = []
    for start, end in sorted(spans):
        if edits and start < edits[-1].end:
            edits[-1] = Splice(edits[-1].start, max(end, edits[-1].end), REDACTED)
        else:
            edits.append(Splice(start, end, REDACTED))
    return edits


def _settled(step: Callable[[T], T], value: T) -> T:
    """Repeat until nothing changes: removing one secret can uncover the start of the next."""
    while True:
        previous, value = value, step(value)
        if value is previous or value == previous:
            return value
