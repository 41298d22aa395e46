"""Removes secrets from requests, answers and messages."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any, TypeVar
from urllib.parse import quote

from llmtape._http.messages import Answer
from llmtape._http.rewrite import (
    HELD,
    Finder,
    Place,
    Splice,
    apply_edits,
    field_names,
    holds_json,
    parse_container,
    rewrite,
    rewrite_text,
    rewrite_value,
    within_depth,
)
from llmtape._request import credentials, sdk_fields
from llmtape._request.echo import is_providers_field
from llmtape._request.request import VERSION, Request, canonical, parse_json
from llmtape._request.sdk_fields import Span, folded

T = TypeVar("T")
Rule = str | re.Pattern[str]  # an entry of `redact`: the name of a field, or a pattern

# One marker for every kind, so it doesn't matter which rule found a secret.
REDACTED = "[REDACTED]"
# In an answer it also names the request's field whose value it was, for replay to put back.
_MARKER = re.compile(r"\[REDACTED(?::\w+)*\]")
_DEFAULT_KEYS = ("authorization", "api_key", "x-api-key", "authorization_token")
_LONG = 16  # a shorter credential may be an ordinary word, such as `test`
_SHORTEST_REPEATED = 6  # of a value that `redact` names, to be removed wherever it recurs

_PLAIN = re.compile(r"[ !#-\[\]-~]+")  # text that JSON spells as it is
_NEEDLESS_ESCAPE = re.compile(rb"\\(?:/|u00(?:[2-7]|0[9aAdD]))")
_LOWER_CASE = bytes(range(256)).lower()
_PARAMETER_VALUE = re.compile(r"""[?&][\w-]+=([^\s&#"'<>]+)""")
_WORD = re.compile(r"""[^\s/?&=:;,@"']+""")
_STARRED = re.compile(r"(?<![\w*-])([\w-]*)\*{3,}([\w-]*)")
_BLANKED = re.compile(r"[<\[]?redacted(?::\w+)*[>\]]?|\**", re.IGNORECASE)
_PYTHON_DICT = re.compile(r"[\[(\s]*\{\s*'")
_PYTHON_FIELD = re.compile(r"""'([^'\\]+)': (['"])((?:(?!\2)[^\\]|\\.)*)\2""")
_SCHEME = re.compile(r"^(?:bearer|basic|token) +", re.IGNORECASE)
_ARGUMENT = re.compile(r"(-*)([\w.-]+)(=?)")


class Redactor:
    """Replaces well-known key shapes, `secrets`, the SDKs' credentials, and what `rules` name."""

    def __init__(
        self, rules: Iterable[Rule] = (), secrets: Iterable[str] = (), version: int = VERSION
    ) -> None:
        rules = (*_DEFAULT_KEYS, *rules)
        self.version, self._shape = version, credentials.key_shape(version)
        self._fold = folded if version >= 3 else str.lower
        self._keys = frozenset(self._fold(rule) for rule in rules if isinstance(rule, str))
        self._patterns = [rule for rule in rules if version >= 3 and not isinstance(rule, str)]
        self._secrets = frozenset(filter(None, secrets))
        long = [secret for secret in self._secrets if len(secret) >= _LONG]
        self._long = {*long, *(quote(secret, safe="", errors="replace") for secret in long)}
        is_plain = all(map(_PLAIN.fullmatch, self._keys | self._long))
        self._scannable = is_plain and not self._patterns
        self._needles = [secret.encode() for secret in self._long if self._scannable]
        self._fields = _field_patterns(self._keys) if self._scannable else ()
        self._values: dict[str, str] = {}  # that the request holds, by their markers
        self._markers: dict[str, str] = {}  # by value

    def may_change(self, raw: bytes, parsed: Any, in_request: bool = True) -> bool:
        """Whether JSON that has no needless escapes holds a secret. Never wrongly false."""
        if not self._scannable or credentials.may_hold_key(raw):
            return True
        if any(map(raw.__contains__, self._needles)):
            return True
        plain = raw.translate(_LOWER_CASE, b"_-")
        if any(name in plain and field.search(plain) for name, field in self._fields):
            return True
        return self.version >= 3 and sdk_fields.holds_credential(parsed, in_request)

    def knowing(self, request: Any) -> "Redactor":
        """A redactor that also removes this request's secrets wherever they are repeated."""
        # Sorted, so that key order can't change which value a marker stands for.
        return self._learning(partial(rewrite_value, parse_json(canonical([request]))[0]), True)

    def value(self, value: Any) -> Any:
        """A redacted copy of a request's JSON."""
        for find in self._finders(self._find):
            value = _settled(partial(rewrite_value, find=find), value)
        return value

    def upgraded(self, stored: Request) -> Request:
        """A stored request in today's form, to compare with one of today or to copy."""
        body = self.knowing(stored.body).value(stored.body)
        return replace(stored, body=body, version=VERSION)

    def parameter(self, name: str, value: str) -> str:
        """The redacted value of a query parameter."""
        if self._fold(name) in self._keys or (len(value) >= _LONG // 2 and value in self._secrets):
            return REDACTED
        return str(self.value(value))

    def text(self, text: str) -> str:
        for find in self._finders(self._find_in_error):
            text = _settled(partial(rewrite_text, find=find), text)
        return _MARKER.sub(REDACTED, text)

    def mask(self, source: str) -> str | None:
        """A mask with no secret in it, or None if it is nothing else. No request holds one."""
        unescaped = re.sub(r"\\([-._/+=@ ])", r"\1", source)
        redacted = str(self.value(unescaped))
        if redacted == unescaped and self.value(source) == source:
            return source
        return None if redacted == REDACTED else _valid(redacted.replace(REDACTED, "(?!)"))

    def command(self, words: Sequence[str]) -> list[str]:
        """A command line, without the values of options such as --api-key."""
        shown, takes_secret = [], False
        for word in words:
            option = _ARGUMENT.match(word)
            dashes, name, equals = option.groups() if option else ("", "", "")
            is_secret = bool(name) and self._is_secret_option(name)
            if (takes_secret and not dashes) or (word in self._secrets and len(word) >= _LONG // 2):
                word = REDACTED
            elif is_secret and equals:
                word = f"{dashes}{name}={REDACTED}"
            takes_secret = is_secret and bool(dashes) and word == dashes + name
            shown.append(self.text(word))
        return shown

    def answer(self, answer: Answer) -> Answer:
        headers = {name: self._header(name, value) for name, value in answer.headers.items()}
        raised = answer.raised and (answer.raised[0], self.text(answer.raised[1]))
        answer = replace(answer, headers=headers, raised=raised)
        raw, is_error = answer.content, answer.status >= 400
        is_plain = not (answer.framing.is_stream or is_error or has_needless_escape(raw))
        if is_plain and not self._may_change_answer(raw):
            return answer
        # The next turn will hold this answer, and must be redacted alike in replay.
        knowing = self._learning(partial(rewrite, answer), in_request=False)
        for find in knowing._finders(
            knowing._find_in_error if is_error else knowing._find_in_answer
        ):
            answer = _settled(partial(_rewritten, find=find), answer)
        return answer

    def restored(self, answer: Answer) -> Answer:
        """A stored answer with this run's secrets where it repeated those of its request."""
        if b"[REDACTED:" not in answer.content and not (self._values and answer.framing.is_stream):
            return answer

        def find(text: str, place: Place) -> list[Splice]:
            markers = (marker for marker in _MARKER.finditer(text) if marker[0] != REDACTED)
            return [Splice(*m.span(), self._values.get(m[0], REDACTED)) for m in markers]

        return _rewritten(answer, find)

    def places_of_secrets(self, value: Any, *under: str) -> list[str]:
        """Where a request's JSON or an `Answer` holds what is removed, without quoting it."""
        found, is_answer = [], isinstance(value, Answer)

        def note(text: str, place: Place) -> list[Splice]:
            if self._find_in_answer(text, place, in_request=not is_answer):
                where = self.text(".".join([*under, *field_names(place)])) or "the text"
                kind = "an API key" if self._shape.search(text) else "an unredacted value"
                found.append(f"{kind} in {where}")
            return []

        if is_answer:
            rewrite_value(value.headers, note, ("header",))
            rewrite(value, note)
        else:
            rewrite_value(value, note)
        return list(dict.fromkeys(found))

    def _may_change_answer(self, raw: bytes) -> bool:
        with within_depth():
            return self.may_change(raw, parse_container(raw), in_request=False)

    def _learning(self, walk: Callable[[Finder], object], in_request: bool) -> "Redactor":
        values, markers, counts = dict(self._values), dict(self._markers), Counter[str]()

        def note(text: str, place: Place) -> list[Splice]:
            if self._is_secret_field(text, place) or not holds_json(text):
                for name, (start, end), shortest in self._named(text, place, in_request):
                    # Each is counted, so that a short dummy in replay does not shift the others.
                    counts[label := re.sub(r"\W", "_", name, flags=re.ASCII)] += 1
                    marker = f"[REDACTED:{label}:{counts[label]}]".replace(":1]", "]")
                    value = _SCHEME.sub("", text[start:end])
                    if len(value) >= shortest and not _BLANKED.fullmatch(value):
                        markers.setdefault(value, marker if in_request else REDACTED)
                        if in_request:
                            values[marker] = value
            return []

        if self.version >= 3:
            walk(note)
        if markers == self._markers:
            return self
        knowing = copy(self)
        knowing._values, knowing._markers, knowing._scannable = values, markers, False
        return knowing

    def _header(self, name: str, value: str) -> str:
        if name == "content-type":  # a dummy key such as `json` must not break it
            return self._shape.sub(REDACTED, value)
        if self._fold(name) in self._keys:
            return REDACTED
        return _WORD.sub(
            lambda word: REDACTED if word[0] in self._secrets else word[0], self.text(value)
        )

    def _finders(self, first: Finder) -> list[Finder]:
        return [first, self._find_across_fields] if self._patterns else [first]

    def _find(self, text: str, place: Place, in_request: bool = True) -> list[Splice]:
        spans = [span for _, span, _ in self._named(text, place, in_request)]
        if len(text) >= credentials.SHORTEST_KEY:
            spans += (match.span() for match in self._shape.finditer(text))
        for secret in self._long if len(text) >= _LONG else ():
            spans += _occurrences(secret, text)
        for value in self._markers:
            # A short one may also be a role, or the name of a field.
            if value in text and (len(value) >= _LONG or not is_providers_field(place)):
                spans += _unmarked(partial(_occurrences, value), text)
        is_done = _MARKER.fullmatch if self.version >= 3 else REDACTED.__eq__
        return _merged(span for span in spans if not is_done(text[slice(*span)]))

    def _find_in_answer(self, text: str, place: Place, in_request: bool = False) -> list[Splice]:
        """What the provider has blanked out replays as it came."""
        found = [] if _BLANKED.fullmatch(text) else self._find(text, place, in_request)
        return [s._replace(text=self._markers.get(text[s.start : s.end], REDACTED)) for s in found]

    def _find_in_error(self, text: str, place: Place) -> list[Splice]:
        """Errors also quote the URL, and the key with its middle starred out."""
        spans = [(start, end) for start, end, _ in self._find_in_answer(text, place)]
        spans += [m.span(1) for m in _PARAMETER_VALUE.finditer(text) if m[1] in self._secrets]
        spans += [m.span() for m in _STARRED.finditer(text) if self._is_starred(m[1], m[2])]
        return _merged(spans)

    def _find_across_fields(self, text: str, place: Place) -> list[Splice]:
        """JSON in a string is searched field by field, but a pattern may name a field's key."""
        edits = _merged(self._matches(text)) if holds_json(text) else []
        return [Splice(0, len(text), apply_edits(text, edits))] if edits else []

    def _named(self, text: str, place: Place, in_request: bool) -> Iterator[tuple[str, Span, int]]:
        """What a rule or an SDK's field names, and the length from which its repeats go too."""
        if self._is_secret_field(text, place):
            yield place[-1], (0, len(text)), _SHORTEST_REPEATED
            return
        if self.version >= 3:
            for span in sdk_fields.credential_spans(text, place, in_request):
                yield field_names(place)[-1], span, _LONG
        if "'" in text and _PYTHON_DICT.match(text):  # a tool result made with str()
            for field in _PYTHON_FIELD.finditer(text):
                if self._is_secret_field(field[3], (HELD, field[1])):
                    yield field[1], field.span(3), _SHORTEST_REPEATED
        if self._patterns:
            yield from (("match", span, _SHORTEST_REPEATED) for span in self._matches(text))

    def _is_secret_field(self, text: str, place: Place) -> bool:
        if not place or (name := self._fold(place[-1])) not in self._keys:
            return False
        # In what is said, `authorization` is often a decision, such as "approved".
        is_word = name == "authorization" and len(text) < _LONG and text.isalpha()
        return not (is_word and self.version >= 3 and sdk_fields.is_users_data(place))

    def _is_secret_option(self, name: str) -> bool:
        is_credential = credentials.is_credential_header(
            name
        ) or credentials.is_credential_parameter(name)
        return is_credential or any(map(self._fold(name).endswith, self._keys))

    def _matches(self, text: str) -> list[Span]:
        def spans(piece: str) -> list[Span]:
            return sorted(m.span() for rule in self._patterns for m in rule.finditer(piece) if m[0])

        return list(_unmarked(spans, text))

    def _is_starred(self, head: str, tail: str) -> bool:
        if head.startswith("sk-"):
            return True
        return len(head + tail) >= 4 and any(
            secret.startswith(head) and secret.endswith(tail) for secret in self._secrets
        )


def redactor_for(
    rules: tuple[Rule, ...], url: str, headers: Mapping[str, str], version: int = VERSION
) -> Redactor:
    """The redactor for a request, which knows that request's credentials."""
    return _cached_redactor(rules, url, credentials.headers_with_any(headers), version)


def redact_text(text: str, secrets: Iterable[str] = ()) -> str:
    return Redactor((), secrets).text(text)


def has_needless_escape(raw: bytes) -> bool:
    """Whether JSON spells a plain character as an escape, which hides it from a scan."""
    return b"\\" in raw and _NEEDLESS_ESCAPE.search(raw) is not None


@lru_cache(maxsize=32)
def _field_patterns(keys: frozenset[str]) -> tuple[tuple[bytes, re.Pattern[bytes]], ...]:
    """Each folded key, and a pattern for it as the name of a string, however deeply escaped."""
    names = {folded(key).encode() for key in keys}
    gap = rb"[\s\\nrt]*"
    return tuple(
        (name, re.compile(re.escape(name) + rb"""\\*["']%b:%b["']""" % (gap, gap)))
        for name in names
        if not any(name.endswith(other) for other in names - {name})
    )


@lru_cache(maxsize=128)
def _cached_redactor(
    rules: tuple[Rule, ...], url: str, headers: tuple[tuple[str, str], ...], version: int
) -> Redactor:
    return Redactor(rules, credentials.sent_in(url, headers), version)


def _rewritten(answer: Answer, find: Finder) -> Answer:
    return replace(answer, content=rewrite(answer, find))


def _occurrences(value: str, text: str) -> Iterator[Span]:
    start = text.find(value)
    while start >= 0:
        yield start, start + len(value)
        start = text.find(value, start + len(value))


def _unmarked(search: Callable[[str], Iterable[Span]], text: str) -> Iterator[Span]:
    """Search between the markers. A match inside one would be replaced again without end."""
    start = 0
    for end, after in [*(m.span() for m in _MARKER.finditer(text)), (len(text), 0)]:
        yield from ((start + a, start + b) for a, b in search(text[start:end]))
        start = after


def _valid(pattern: str) -> str | None:
    try:
        return re.compile(pattern).pattern
    except re.error:
        return None


def _merged(spans: Iterable[Span]) -> list[Splice]:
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
