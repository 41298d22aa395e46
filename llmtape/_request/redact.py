"""Removes secrets from requests, answers and messages."""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from copy import copy
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any, TypeVar
from urllib.parse import quote

from llmtape._http.framing import AWS
from llmtape._http.messages import Answer
from llmtape._http.rewrite import (
    HELD,
    NAME,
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
from llmtape._request.request import canonical, parse_json
from llmtape._request.sdk_fields import Span, folded

T = TypeVar("T")
Rule = str | re.Pattern[str]  # an entry of `redact`: the name of a field, or a pattern

# One marker for every kind, so it doesn't matter which rule found a secret.
REDACTED = "[REDACTED]"
# In an answer it also names the request's field whose value it was, for replay to put back.
_MARKER = re.compile(r"\[REDACTED(?::\w+)?\]")
_MARKER_IN_BASE64 = re.compile(rb"UkVEQUNU|RURBQ1RF|REFDVEVE")  # at each of its three offsets
_TEXT = "text"  # in such a marker, for a value that is no field's
_DEFAULT_KEYS = ("authorization", "api_key", "x-api-key", "authorization_token")
_LONG = 16  # a shorter credential may be an ordinary word, such as `test`
_SHORTEST_REPEATED = 6  # of a value that `redact` names, to be removed wherever it recurs

# A tool's bytes, dates and the like are text under a tag, and go by the name of their field.
_TAGS = {f"py/{kind}" for kind in ("bytes", "base64", "date", "datetime", "decimal", "uuid")}

_PLAIN = re.compile(r"[ !#-\[\]-~]+")  # text that JSON spells as it is
_NEEDLESS_ESCAPE = re.compile(rb"\\(?:/|u00(?:[2-7]|0[9aAdD]))")
_LOWER_CASE = bytes(range(256)).lower()
_PARAMETER_VALUE = re.compile(r"""[?&][\w-]+=([^\s&#"'<>]+)""")
_WORD = re.compile(r"""[^\s/?&=:;,@"']+""")
_STARRED = re.compile(r"(?<![\w*-])([\w-]*)\*{3,}([\w-]*)")
_BLANKED = re.compile(r"[<\[]?redacted(?::\w+)?[>\]]?|\**", re.IGNORECASE)
_PYTHON_DICT = re.compile(r"[\[(\s]*\{\s*'")
_PYTHON_FIELD = re.compile(r"""'([^'\\]+)': (['"])((?:(?!\2)[^\\]|\\.)*)\2""")
_SCHEME = re.compile(r"^(?:bearer|basic|token) +", re.IGNORECASE)
_NAME = re.compile(r"[A-Za-z_-]+")
_PUNCTUATION = re.compile(r"[\W_]*")
_MODEL_IN_PATH = re.compile(r"/(?:models?|deployments)/([^/]+)")


class Redactor:
    """Replaces well-known key shapes, `secrets`, the SDKs' credentials, and what `rules` name."""

    def __init__(self, rules: Iterable[Rule] = (), secrets: Iterable[str] = ()) -> None:
        own = self._own_rules = tuple(rules)
        rules = (*_DEFAULT_KEYS, *own)
        self._spares_words = "authorization" not in map(str.lower, map(str, own))
        self._shape = credentials.key_shape()
        self._keys = frozenset(folded(rule) for rule in rules if isinstance(rule, str))
        self._patterns = [rule for rule in rules if not isinstance(rule, str)]
        self._secrets = frozenset(filter(None, secrets))
        long = [secret for secret in self._secrets if len(secret) >= _LONG]
        self._long = {*long, *(quote(secret, safe="", errors="replace") for secret in long)}
        is_plain = all(map(_PLAIN.fullmatch, self._keys | self._long))
        self._scannable = is_plain and not self._patterns
        self._needles = [secret.encode() for secret in self._long if self._scannable]
        self._fields = _field_patterns(self._keys) if self._scannable else ()
        self._known: frozenset[str] = frozenset()  # values that go wherever they are repeated
        self._request: tuple[Any, ...] = ()  # the query and the body that hold them
        self._markers: dict[str, str] = {}  # by value, while an answer is redacted

    @property
    def knowledge(self) -> Hashable:
        """Equal for redactors that remove the same from any text."""
        return self._own_rules, self._secrets, self._known

    def may_change(self, raw: bytes, parsed: Any, in_request: bool = True) -> bool:
        """Whether JSON that has no needless escapes holds a secret. Never wrongly false."""
        if not self._scannable or credentials.may_hold_key(raw):
            return True
        if any(map(raw.__contains__, self._needles)):
            return True
        plain = raw.translate(_LOWER_CASE, b"_-")
        if any(name in plain and field.search(plain) for name, field in self._fields):
            return True
        if raw.startswith(b'{"arguments"') and (b"@" in raw or b"?" in raw):  # a tool's, with URLs
            return True
        return sdk_fields.holds_credential(parsed, in_request)

    def knowing(self, request: Any) -> "Redactor":
        """A redactor that also removes this request's secrets wherever they are repeated."""
        walk = partial(rewrite_value, request, place=sdk_fields.top_of(request))
        if not (values := self._known | self._values_in(walk, in_request=True)):
            return self
        knowing = copy(self)
        knowing._known, knowing._scannable = values, False
        knowing._request += (request,)
        return knowing

    def with_secrets(self, secrets: Iterable[str]) -> "Redactor":
        """The same redactor, for a request that has been given further credentials."""
        wider = Redactor(self._own_rules, [*self._secrets, *secrets])
        wider._known, wider._request = self._known, self._request
        wider._scannable &= self._scannable
        return wider

    def value(self, value: Any) -> Any:
        """A redacted copy of a request's JSON."""
        place = sdk_fields.top_of(value)
        for find in self._finders(self._find):
            value = _settled(partial(rewrite_value, find=find, place=place), value)
        return value

    def address(self, address: str) -> str:
        """A host and a path, which may name the model."""
        if not (self._patterns and (model := _MODEL_IN_PATH.search(address))):
            return str(self.value(address))
        name = self.value({"model": model[1]})["model"]
        return f"{self.value(address[: model.start(1)])}{name}{self.value(address[model.end() :])}"

    def parameter(self, name: str, value: str) -> str:
        """The redacted value of a query parameter."""
        if folded(name) in self._keys or self._is_credential(value):
            return REDACTED
        return str(self.value(value))

    def text(self, text: str) -> str:
        for find in self._finders(self._find_in_error):
            text = _settled(partial(rewrite_text, find=find), text)
        return _MARKER.sub(REDACTED, text)

    def mask(self, source: str) -> str | None:
        """A mask with no secret in it, or None if it is nothing else. No request holds one."""
        unescaped = re.sub(r"\\([^\w\\])", r"\1", source)
        if self._is_credential(unescaped.removeprefix("(?:").removesuffix(")")):
            return None
        redacted = str(self.value(unescaped))
        if redacted == unescaped and self.value(source) == source:
            return source
        return None if redacted == REDACTED else _valid(redacted.replace(REDACTED, "(?!)"))

    def is_named(self, name: str) -> bool:
        """Whether it ends in the name of a field that is redacted."""
        return any(map(folded(name).endswith, self._keys))

    def answer(self, answer: Answer) -> Answer:
        headers = {name: self._header(name, value) for name, value in answer.headers.items()}
        raised = answer.raised and (answer.raised[0], self.text(answer.raised[1]))
        answer = replace(answer, headers=headers, raised=raised)
        raw, is_error = answer.content, answer.status >= 400
        is_plain = not (answer.framing.is_stream or is_error or has_needless_escape(raw))
        if is_plain and not self._may_change_answer(raw):
            return answer
        # The next turn will hold this answer, and must be redacted alike in replay.
        knowing = copy(self)
        knowing._known |= self._values_in(partial(rewrite, answer), in_request=False)
        knowing._markers = {value: marker for marker, value in reversed(self._echoes().items())}
        first = knowing._find_in_error if is_error else knowing._find_in_answer
        for find in knowing._finders(first):
            answer = _settled(partial(_rewritten, find=find), answer)
        return answer

    def lost_in(self, answer: Answer) -> frozenset[str]:
        """The secrets of an answer that replay can't put back."""
        found = self._values_in(partial(rewrite, answer), in_request=False)
        return found.difference(self._echoes().values())

    def restored(self, answer: Answer) -> Answer:
        """A stored answer with this run's secrets where it repeated those of its request."""
        is_encoded = answer.framing is AWS and _MARKER_IN_BASE64.search(answer.content)
        if not is_encoded and b"[REDACTED:" not in answer.content:
            return answer
        values = self._echoes()

        def find(text: str, place: Place) -> list[Splice]:
            markers = (marker for marker in _MARKER.finditer(text) if marker[0] != REDACTED)
            return [Splice(*m.span(), values.get(m[0], REDACTED)) for m in markers]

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
            rewrite_value(value, note, sdk_fields.top_of(value))
        return list(dict.fromkeys(found))

    def _may_change_answer(self, raw: bytes) -> bool:
        with within_depth():
            return self.may_change(raw, parse_container(raw), in_request=False)

    def _values_in(self, walk: Callable[[Finder], object], in_request: bool) -> frozenset[str]:
        """The secrets that are long enough to be told from chance where they are repeated."""
        values = set()

        def note(text: str, place: Place) -> list[Splice]:
            if self._is_secret_field(text, place) or not holds_json(text):
                for _, (start, end), shortest in self._named(text, place, in_request):
                    value = _SCHEME.sub("", text[start:end])
                    if len(value) >= shortest and not _BLANKED.fullmatch(value):
                        values.add(value)
            return []

        walk(note)
        return frozenset(values)

    def _echoes(self) -> dict[str, str]:
        """The request's secrets by their markers, those of fields first.

        A marker counts every gap in the redacted request, also one that the app sent as a gap. So
        it names the same place in each run, whatever filled the others.
        """
        values, counts = {}, Counter[str]()

        def note(text: str, place: Place) -> list[Splice]:
            if self._is_secret_field(text, place) or not holds_json(text):
                names = {span: name for name, span, _ in self._named(text, place, True)}
                gaps = [marker.span() for marker in _MARKER.finditer(text)]
                for start, end, _ in _merged(gaps + [s[:2] for s in self._find(text, place)]):
                    label = re.sub("[^A-Za-z]", "_", names.get((start, end)) or _TEXT)
                    counts[label] += 1
                    if (value := _SCHEME.sub("", text[start:end])) in self._known:
                        values[label, counts[label] if counts[label] > 1 else ""] = value
            return []

        for part in self._request:  # Sorted, since the order of keys does not count.
            rewrite_value(parse_json(canonical([part]))[0], note, sdk_fields.top_of(part))
        spots = sorted(values, key=lambda spot: spot[0] == _TEXT)
        return {f"[REDACTED:{label}{number}]": values[label, number] for label, number in spots}

    def _header(self, name: str, value: str) -> str:
        if name == "content-type":  # a dummy key such as `json` must not break it
            return self._shape.sub(REDACTED, value)
        if folded(name) in self._keys:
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
        for value in self._known:
            if value in text and not _is_chance(value, text, place):
                spans += _unmarked(partial(_occurrences, value), text)
        return _merged(span for span in spans if not _MARKER.fullmatch(text[slice(*span)]))

    def _find_in_answer(self, text: str, place: Place, in_request: bool = False) -> list[Splice]:
        """What the provider has blanked out replays as it came."""
        found = [] if _BLANKED.fullmatch(text) else self._find(text, place, in_request)
        return [self._marked(text, splice) for splice in found]

    def _marked(self, text: str, splice: Splice) -> Splice:
        """With the marker of the request's value. A pattern may take in the quotes around that."""
        secret = text[splice.start : splice.end]
        for value in sorted(self._markers, key=len, reverse=True):
            before, found, after = secret.partition(value)
            if found and _PUNCTUATION.fullmatch(before + after):
                return splice._replace(text=before + self._markers[value] + after)
        return splice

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
            yield _untagged(place)[-1], (0, len(text)), _SHORTEST_REPEATED
            return
        for span in sdk_fields.credential_spans(text, place, in_request):
            yield field_names(place)[-1], span, _LONG
        if place[:1] == (("arguments",) if in_request else ("raised",)):  # of a tool
            yield from ((_TEXT, span, _SHORTEST_REPEATED) for span in sdk_fields.in_urls(text))
        if "'" in text and _PYTHON_DICT.match(text):  # a tool result made with str()
            for field in _PYTHON_FIELD.finditer(text):
                if self._is_secret_field(field[3], (HELD, field[1])):
                    yield field[1], field.span(3), _SHORTEST_REPEATED
        if self._patterns and not sdk_fields.is_structure(text, place):
            yield from ((_TEXT, span, _SHORTEST_REPEATED) for span in self._matches(text))

    def _is_secret_field(self, text: str, place: Place) -> bool:
        if not place or (name := folded(_untagged(place)[-1])) not in self._keys:
            return False
        # In what is said, `authorization` is often a decision, such as "approved".
        is_word = name == "authorization" and len(text) < _LONG and text.isalpha()
        is_said = is_word and sdk_fields.is_users_data(place) and place[-2] != "metadata"
        return not (is_said and self._spares_words)

    def _is_credential(self, text: str) -> bool:
        return len(text) >= _LONG // 2 and text in self._secrets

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


class NamedOnly(Redactor):
    """Removes just what the user's own rules name. What it leaves is never stored."""

    def __init__(self, rules: Iterable[Rule]) -> None:
        super().__init__(rules)
        self._keys = frozenset(folded(rule) for rule in self._own_rules if isinstance(rule, str))
        self._shape = re.compile("(?!)")


def redactor_for(rules: tuple[Rule, ...], url: str, headers: Mapping[str, str]) -> Redactor:
    """The redactor for a request, which knows that request's credentials."""
    return _cached_redactor(rules, url, credentials.headers_with_any(headers))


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
        (name, re.compile(re.escape(name) + rb"""\\*["']%b:%b\{?["']""" % (gap, gap)))
        for name in names
        if not any(name.endswith(other) for other in names - {name})
    )


@lru_cache(maxsize=128)
def _cached_redactor(
    rules: tuple[Rule, ...], url: str, headers: tuple[tuple[str, str], ...]
) -> Redactor:
    return Redactor(rules, credentials.sent_in(url, headers))


def _untagged(place: Place) -> Place:
    return place[:-1] if place[-1] in _TAGS and len(place) > 1 else place


def _is_chance(value: str, text: str, place: Place) -> bool:
    """A short secret, such as the password `password`, may also be a role or a field's name."""
    if len(value) >= _LONG:
        return False
    is_name = place[-1:] == (NAME,) and _NAME.fullmatch(value) is not None
    return is_name or sdk_fields.is_structure(text, place)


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
