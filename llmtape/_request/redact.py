"""Removes secrets from requests, answers and messages."""

import json
import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from copy import copy
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any, TypeVar
from urllib.parse import quote

from llmtape._http.framing import AWS
from llmtape._http.kinds import Kind
from llmtape._http.messages import Answer, SentRequest
from llmtape._http.rewrite import (
    HELD,
    ITEM,
    NAME,
    OTHER,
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
from llmtape._request import credentials, sdk_fields, service_secrets, spellings
from llmtape._request.credentials import LONG, SHORTEST_REPEATED
from llmtape._request.request import canonical, parse_json
from llmtape._request.sdk_fields import Span, folded

T = TypeVar("T")
Rule = str | re.Pattern[str]  # an entry of `redact`: the name of a field, or a pattern

# The name for its marker, where it is, and the test of whether its repeats go too.
_Named = tuple[str, Span, Callable[[str], bool]]

# One marker for every kind, so it doesn't matter which rule found a secret.
REDACTED = "[REDACTED]"
ANY_WORD = "\0"  # as a dummy: it stands for a secret that only the recording run has seen
_SECRET_WORD = re.compile(r'[^\s"]{1,200}')
# In an answer it also names the request's field whose value it was, for replay to put back.
_MARKER = re.compile(r"\[REDACTED(?::\w+)?\]")
_GAP = re.compile(rb"(?:\[|%5B)REDACTED")
_MARKER_IN_BASE64 = re.compile(rb"UkVEQUNU|RURBQ1RF|REFDVEVE")  # at each of its three offsets
_TEXT = "text"  # in such a marker, for a value that is no field's
_OAUTH_KEYS = ("accesstoken", "refreshtoken", "clientsecret")  # folded
_DEFAULT_KEYS = ("authorization", "api_key", "x-api-key", "authorization_token", *_OAUTH_KEYS)
_IN_URL, _ACCOUNT = "in_url", "in_arn"  # in a marker, for a URL's password and an ARN's account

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
_NO_STRING = re.compile(r"""(["'])([^"'\\]+)\1\s*:\s*(?=-?\d|[\[{(])""")  # after a field's name
_TOKEN = re.compile(r"""(["'])((?:(?!\1)[^\\]|\\.)*)\1(\s*:)?|(-?\d[\w.+-]*)|[][{}()]""")
_SCHEME = re.compile(r"^(?:bearer|basic|token) +", re.IGNORECASE)
_NAME = re.compile(r"[A-Za-z_-]+")
_PUNCTUATION = re.compile(r"[\W_]*")
_MODEL_IN_PATH = re.compile(r"/(?:models?|deployments)/([^/]+)")


class Redactor:
    """Replaces well-known key shapes, credentials, known values, and what `rules` name."""

    def __init__(
        self, rules: Iterable[Rule] = (), secrets: Iterable[str] = (), known: Iterable[str] = ()
    ) -> None:
        """`secrets` are clients' credentials, and may be dummies. `known` values go everywhere."""
        own = self._own_rules = tuple(rules)
        names = (re.sub(r"\\(.)", r"\1", rule) for rule in own if isinstance(rule, str))
        self._own_keys = frozenset(map(folded, names))
        self._keys = self._own_keys.union(map(folded, _DEFAULT_KEYS))
        self._patterns = [rule for rule in own if not isinstance(rule, str)]
        self._secrets = frozenset(filter(None, secrets))
        self._long = {
            form for s in self._secrets if len(s) >= LONG for form in spellings.in_urls(s)
        }
        self._scannable = all(map(_PLAIN.fullmatch, self._keys)) and not self._patterns
        self._fields = _field_patterns(self._keys) if self._scannable else ()
        self._needles = frozenset(map(_needle, self._long))
        self.known: frozenset[str] = frozenset()
        self._sought = self.known  # those, also with escapes
        self.dummies: frozenset[str] = frozenset()  # too ordinary to be looked for in later calls
        self._request: tuple[Any, ...] = ()  # the query and the body that hold them
        self._in_the_open = ""  # the stored request, while an answer is redacted
        self._markers: dict[str, str] = {}  # by value, likewise
        self._is_for_service = False
        self._learn(known)

    @property
    def knowledge(self) -> Hashable:
        """Equal for redactors that remove the same from any text."""
        return self._own_rules, self._secrets, self.known, self._is_for_service

    @property
    def lasting(self) -> frozenset[str]:
        """The values that leave later calls too."""
        return self.known - self.dummies

    def may_change(self, raw: bytes, parsed: Any, in_request: bool = True) -> bool:
        """Whether JSON that has no needless escapes holds a secret. Never wrongly false."""
        if self._is_for_service or not self._scannable or credentials.may_hold_key(raw):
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
        knowing = self.with_values(*self._values_in(walk, in_request=True))
        knowing._request += (request,)
        return knowing

    def for_kind(self, kind: Kind) -> "Redactor":
        if kind.is_plain_http == self._is_for_service:
            return self
        other = copy(self)
        other._is_for_service = kind.is_plain_http
        return other

    def with_values(self, known: Iterable[str], dummies: Iterable[str] = ()) -> "Redactor":
        wider = copy(self)
        wider._learn(known)
        wider.dummies = self.dummies.union(dummies)
        return wider

    def with_secrets(self, secrets: Iterable[str]) -> "Redactor":
        """The same redactor, for a request that has been given further credentials."""
        wider = Redactor(self._own_rules, [*self._secrets, *secrets], self.known)
        wider._request, wider._in_the_open = self._request, self._in_the_open
        wider._is_for_service = self._is_for_service
        return wider

    def has_dummies_in_gaps(self, sent: str, stored: str) -> bool:
        """Whether two spelled requests differ only in dummies where a secret was removed."""
        first, *pieces = stored.split(REDACTED)
        fillers = {REDACTED, *(json.dumps(each)[1:-1] for each in self.dummies if each)}
        ends = {len(first)} if pieces and sent.startswith(first) else set()
        for piece in pieces:
            texts = [filler + piece for filler in fillers]
            words = (_SECRET_WORD.match(sent, end) for end in ends if ANY_WORD in self.dummies)
            texts += [w[0][:size] + piece for w in words if w for size in range(1, len(w[0]) + 1)]
            ends = {end + len(text) for end in ends for text in texts if sent.startswith(text, end)}
        return len(sent) in ends

    def named_only(self) -> "NamedOnly":
        return NamedOnly(self._own_rules)

    def with_rules_only(self) -> "Redactor":
        return _cached_redactor(self._own_rules, "", (), credentials.in_environment()[0])

    def answering(self, stored: Any) -> "Redactor":
        """For the answers to a request, given its body as it is stored."""
        answering = copy(self)
        answering._in_the_open = canonical([stored])
        return answering

    def value(self, value: Any) -> Any:
        """A redacted copy of a request's JSON."""
        place = sdk_fields.top_of(value)
        for find in self._finders(self._find):
            value = _settled(partial(rewrite_value, find=find, place=place), value)
        return value

    def address(self, address: str) -> str:
        """A host and a path, which may name the model."""
        address = address.replace(quote(REDACTED), REDACTED)  # from a replayed answer
        if not (model := _MODEL_IN_PATH.search(address)):
            return str(self.value(address))
        name = self.value({"model": model[1]})["model"]
        return f"{self.value(address[: model.start(1)])}{name}{self.value(address[model.end() :])}"

    def parameter(self, name: str, value: str) -> str:
        """The redacted value of a query parameter."""
        is_named = folded(name) in self._keys or credentials.is_key_by_its_look(name, value)
        if is_named or self._is_credential(value):
            return REDACTED
        return str(self.value(value))

    def text(self, text: str, place: Place = ("message",)) -> str:
        for find in self._finders(self._find_in_error):
            text = _settled(partial(rewrite_text, find=find, place=place), text)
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
        # The next turn will hold this answer, and must be redacted alike in replay.
        knowing = self.with_values(self._values_of(answer)[0])
        headers = {name: knowing._header(name, value) for name, value in answer.headers.items()}
        raised = answer.raised and (answer.raised[0], knowing.text(answer.raised[1], ("raised",)))
        reason = answer.reason and knowing.text(answer.reason)
        answer = replace(answer, headers=headers, raised=raised, reason=reason)
        is_error = answer.status >= 400
        if not knowing._may_change_answer(answer):
            return answer
        knowing._markers = {value: marker for marker, value in reversed(self._echoes().items())}
        first = knowing._find_in_error if is_error else knowing._find_in_answer
        for find in knowing._finders(first):
            answer = _settled(partial(_rewritten, find=find), answer)
        return answer

    def secrets_of(self, answer: Answer) -> set[str]:
        """Those that replay won't give. The app may have one that it sent from elsewhere, too."""
        values, dummies = self._values_of(answer)
        return {value for value in values - dummies if value not in self._in_the_open}

    def restored(self, answer: Answer) -> Answer:
        """A stored answer with this run's secrets where it repeated those of its request."""
        if self._request and (accounts := credentials.ACCOUNT_IN_ARN.findall(repr(self._request))):
            real = {credentials.alias_of(each): each for each in accounts}
            answer = _rewritten(answer, partial(_real_accounts, real))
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
            found_here = self._find_in_answer(text, place, not is_answer)
            if found_here or self._find_encoded(text, place) or any(self._containers(text)):
                where = self.text(".".join([*under, *field_names(place)])) or "the text"
                kind = "an API key" if any(credentials.keys_in(text)) else "an unredacted value"
                found.append(f"{kind} in {where}")
            return []

        if is_answer:
            rewrite_value(value.headers, note, ("header",))
            rewrite(value, note)
        else:
            rewrite_value(value, note, sdk_fields.top_of(value))
        return list(dict.fromkeys(found))

    def _learn(self, values: Iterable[str]) -> None:
        new = {form for value in set(values) - self.known for form in spellings.in_urls(value)}
        sought = new.union(*map(spellings.escaped, new))
        self.known, self._sought = self.known | new, self._sought | sought
        self._needles = self._needles.union(
            map(_needle, sought.union(*map(spellings.in_base64, new)))
        )

    def _may_change_answer(self, answer: Answer) -> bool:
        raw = answer.content
        if answer.framing.is_stream or answer.status >= 400 or has_needless_escape(raw):
            return True
        with within_depth():
            return self.may_change(raw, parse_container(raw), in_request=False)

    def _values_of(self, answer: Answer) -> tuple[set[str], set[str]]:
        def walk(note: Finder) -> None:
            rewrite_value(answer.headers, note, ("header",))
            if self._may_change_answer(answer):
                rewrite(answer, note)

        return self._values_in(walk, in_request=False)

    def _values_in(
        self, walk: Callable[[Finder], object], in_request: bool
    ) -> tuple[set[str], set[str]]:
        """The secrets that go where they are repeated, and those that may be ordinary text."""
        values, dummies = set[str](), set[str]()

        def note(text: str, place: Place) -> list[Splice]:
            for _, _, held in self._containers(text):
                values.update(filter(_is_long_enough, held))
            if self._secret_field(text, place) or not holds_json(text):
                for name, (start, end), is_repeated in self._named(text, place, in_request):
                    if _BLANKED.fullmatch(value := _SCHEME.sub("", text[start:end])):
                        continue
                    if is_repeated(value):
                        values.add(value)
                    is_usual = folded(name) in self._keys - self._own_keys
                    if credentials.is_ordinary(value) and (is_usual or value not in values):
                        dummies.add(value)
            return []

        walk(note)
        return values, dummies

    def _echoes(self) -> dict[str, str]:
        """The request's secrets by their markers, those of fields first.

        A marker counts every gap in the redacted request, also one that the app sent as a gap. So
        it names the same place in each run, whatever filled the others.
        """
        values, counts = {}, Counter[str]()

        def note(text: str, place: Place) -> list[Splice]:
            if self._secret_field(text, place) or not holds_json(text):
                names = {span: name for name, span, _ in self._named(text, place, True)}
                gaps = [marker.span() for marker in _MARKER.finditer(text)]
                for start, end, _ in _merged(gaps + [s[:2] for s in self._find(text, place)]):
                    label = re.sub("[^A-Za-z]", "_", names.get((start, end)) or _TEXT)
                    counts[label] += 1
                    value = _SCHEME.sub("", text[start:end])
                    if value in self._sought or label in (_IN_URL, _ACCOUNT):
                        values[label, counts[label] if counts[label] > 1 else ""] = value
            return []

        for part in self._request:  # Sorted, since the order of keys does not count.
            rewrite_value(parse_json(canonical([part]))[0], note, sdk_fields.top_of(part))
        spots = sorted(values, key=lambda spot: spot[0] == _TEXT)
        return {f"[REDACTED:{label}{number}]": values[label, number] for label, number in spots}

    def _header(self, name: str, value: str) -> str:
        if name == "content-type":  # a dummy key such as `json` must not break it
            return credentials.key_shape().sub(REDACTED, value)
        if folded(name) in self._keys:
            return REDACTED
        value = self.text(value, ("header", name))
        return _WORD.sub(lambda word: REDACTED if word[0] in self._secrets else word[0], value)

    def _finders(self, first: Finder) -> list[Finder]:
        across_fields = [self._find_across_fields] * bool(self._own_rules)
        return [first, self._find_encoded, *across_fields]

    def _find_encoded(self, text: str, place: Place) -> list[Splice]:
        """What gets no plain marker, since the text around it would break."""
        values = sorted(self.known, key=lambda v: (-len(v), v)) if len(text) > LONG else ()
        found = (spellings.replaced_in_base64(text, value, REDACTED) for value in values)
        return next(filter(None, found), None) or self._find_accounts(text, place)

    def _is_said(self, place: Place) -> bool:
        return bool(place) and (self._is_for_service or sdk_fields.is_said(place))

    def _find_accounts(self, text: str, place: Place) -> list[Splice]:
        """In what is said, an ARN's account may be what tells two apart. So it gets an alias."""
        arns = credentials.ACCOUNT_IN_ARN.finditer(text) if "arn" in text else ()
        said = (arn for arn in arns if self._is_said(place) and not self._is_no_secret(arn[1]))
        return [Splice(*arn.span(1), credentials.alias_of(arn[1])) for arn in said]

    def _is_no_secret(self, account: str) -> bool:
        """An answer may also have it from text of the request that is stored anyway."""
        return credentials.is_nobodys(account) or account in self._in_the_open

    def _find(self, text: str, place: Place, in_request: bool = True) -> list[Splice]:
        spans = [span for _, span, _ in self._named(text, place, in_request)]
        for secret in self._long if len(text) >= LONG else ():
            spans += _occurrences(secret, text)
        for value in self._sought:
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
        edits = [Splice(*span, mark + REDACTED + mark) for span, mark, _ in self._containers(text)]
        if not edits and self._patterns and holds_json(text):
            edits = _merged(self._matches(text))
        return [Splice(0, len(text), apply_edits(text, edits))] if edits else []

    def _containers(self, text: str) -> Iterator[tuple[Span, str, list[str]]]:
        """Where a string spells a number, list or object that `redact` names.

        Each comes with the quote mark of that spelling, and with the values in it.
        """
        if not (self._own_keys and ":" in text):
            return
        mark, end = "'" if _PYTHON_DICT.match(text) else '"' if holds_json(text) else "", 0
        while mark and (field := _NO_STRING.search(text, end)):
            end = field.end()
            if field[1] == mark and folded(field[2]) in self._own_keys:
                end, values = _spelled_value(text, end)
                yield (field.end(), end), mark, values

    def _named(self, text: str, place: Place, in_request: bool) -> Iterator[_Named]:
        """What a rule, an SDK's field or an address names. For one span, the last name holds."""
        name = self._secret_field(text, place)
        if name and (in_request or not self._stays_in_answer(text, place)):
            yield name, (0, len(text)), _is_long_enough
            return
        yield from self._by_their_looks(text, place, in_request)
        if self._is_for_service:
            name, is_repeated = [_TEXT, *field_names(place)][-1], service_secrets.is_repeated
            for span in service_secrets.spans(text, place):
                yield name, span, partial(is_repeated, place)
        else:
            for span in sdk_fields.credential_spans(text, place, in_request):
                yield field_names(place)[-1], span, lambda value: len(value) >= LONG
        if place[:1] in ([("arguments",)] if in_request else [("raised",), ("header",)]):
            yield from ((_TEXT, span, _is_no_word) for span in sdk_fields.in_urls(text))
        if "'" in text and _PYTHON_DICT.match(text):  # a tool result made with str()
            for field in _PYTHON_FIELD.finditer(text):
                if self._secret_field(field[3], (HELD, field[1])):
                    yield field[1], field.span(3), _is_long_enough
        if self._patterns and not sdk_fields.is_structure(text, place):
            yield from ((_TEXT, span, _is_long_enough) for span in self._matches(text))

    def _by_their_looks(self, text: str, place: Place, in_request: bool) -> Iterator[_Named]:
        """Keys and account numbers go where they look like that. A password goes everywhere."""
        if len(text) >= credentials.SHORTEST_KEY:
            yield from ((_TEXT, span, _never) for span in credentials.keys_in(text))
        if "arn" in text and not self._is_said(place):
            for arn in credentials.ACCOUNT_IN_ARN.finditer(text):
                if in_request or not self._is_no_secret(arn[1]):  # CI may have a dummy one.
                    yield _ACCOUNT, arn.span(1), _never
        for url in credentials.IN_ANY_URL.finditer(text) if "://" in text else ():
            if in_request or not self._is_made_up(url[url.lastindex or 0]):
                yield _IN_URL, url.span(url.lastindex or 0), _is_no_word

    def _stays_in_answer(self, text: str, place: Place) -> bool:
        """Whether a model's or a tool's field has only the default name of a secret."""
        if self._is_for_service or self._is_own(place):
            return False
        return sdk_fields.is_users_data(place) and self._is_made_up(text)

    def _is_made_up(self, value: str) -> bool:
        """In an answer: an example, or from text of the request that is stored anyway."""
        is_quoted = _is_no_word(value) and value in self._in_the_open
        return is_quoted or credentials.is_example(value)

    def _is_own(self, place: Place) -> bool:
        """Whether `redact` names this field, or one around it."""
        return not self._own_keys.isdisjoint(map(folded, place))

    def _secret_field(self, text: str, place: Place) -> str | None:
        """The name of the field that makes it one."""
        if not place or place[-1] == NAME:
            return None
        field = _untagged(place)[-1]
        if (name := folded(field)) not in self._keys:
            return self._named_around(place) if self._own_keys else None
        # In what is said, these often hold a decision or a state, such as "approved" or "expired".
        is_word = name == "authorization" and len(text) < LONG and text.isalpha()
        if name in _OAUTH_KEYS:
            is_word = credentials.is_ordinary(text) or credentials.is_example(text)
        is_said = is_word and sdk_fields.is_users_data(place) and place[-2] != "metadata"
        return None if is_said and not self._is_own(place) else field

    def _named_around(self, place: Place) -> str | None:
        """A field of `redact` that holds this number, or a list or an object with this in it."""
        if place[-1].startswith("py/") and place[-1] not in _TAGS:  # such as a class's name
            return None
        for parent, name, inner in zip(("", *place), place, place[1:], strict=False):
            is_schema = parent == "properties" and inner not in (ITEM, OTHER)
            if folded(name) in self._own_keys and not is_schema:
                return name
        return None

    def _is_credential(self, text: str) -> bool:
        return len(text) >= LONG // 2 and text in self._secrets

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
        self._keys = self._own_keys

    def _named(self, text: str, place: Place, in_request: bool) -> Iterator[_Named]:
        found = super()._named(text, place, in_request)
        return (each for each in found if each[2] is _is_long_enough)  # which only rules give


def redactor_for(
    rules: Iterable[Rule] = (), url: str = "", headers: Mapping[str, str] = {}
) -> Redactor:
    """One that knows the environment's secrets, and the credentials of a request."""
    sent = credentials.headers_with_any(headers)
    return _cached_redactor(tuple(rules), url, sent, credentials.in_environment()[0])


class Secrets:
    """Those that an outermost tape has met.

    Nothing is kept for longer, or a request would be stored otherwise after some other test.
    """

    def __init__(self) -> None:
        self.known: set[str] = set()
        self.removed_late: set[str] = set()  # from the answers that were saved before
        self._dummies: set[str] = set()

    def add(self, values: Iterable[str], dummies: Iterable[str] = ()) -> None:
        self.known.update(values)
        self._dummies.update(dummies)

    def meet(self, url: str, headers: Mapping[str, str]) -> None:
        """Take in a request's credentials, and what the environment holds at this moment."""
        sent = credentials.headers_with_any(headers)
        self.add(*_lasting(url, sent, credentials.in_environment()))

    def redactor(self, rules: Iterable[Rule], sent: SentRequest) -> Redactor:
        url, headers = sent.url, sent.headers
        if sent.kind.is_plain_http:
            url, lookups = service_secrets.split_lookups(url)
            self.add((), lookups)  # One may be CI's dummy for a real key.
        self.meet(url, headers)
        met = frozenset(self.known), frozenset(self._dummies)
        return _cached_redactor(tuple(rules), url, credentials.headers_with_any(headers), *met)


def redact_text(text: str, secrets: Iterable[str] = ()) -> str:
    return redactor_for().with_secrets(secrets).text(text)


def redact_name(name: str) -> str:
    """Cassettes are filed under it, so it keeps the URLs and ARNs that tell two tests apart."""
    spans = [span for key in credentials.in_environment()[0] for span in _occurrences(key, name)]
    return apply_edits(name, _merged([*spans, *credentials.keys_in(name)]))


def has_marker(text: str) -> bool:
    """Whether a secret was removed from a spelled request."""
    return REDACTED in text or _MARKER_IN_BASE64.search(text.encode()) is not None


def has_gap(headers: Mapping[str, str], content: bytes) -> bool:
    """Whether a message has our marker where a secret was, perhaps escaped as in a URL."""
    return _GAP.search(ascii(headers).encode() + content) is not None


def has_needless_escape(raw: bytes) -> bool:
    """Whether JSON spells a plain character as an escape, which hides it from a scan."""
    return b"\\" in raw and _NEEDLESS_ESCAPE.search(raw) is not None


@lru_cache(maxsize=32)
def _field_patterns(keys: frozenset[str]) -> tuple[tuple[bytes, re.Pattern[bytes]], ...]:
    """Each folded key, and a pattern for it as the name of a field, however deeply escaped."""
    names = {folded(key).encode() for key in keys}
    return tuple(
        (name, re.compile(re.escape(name) + rb"""\\*["'][\s\\nrt]*:"""))
        for name in names
        if not any(name.endswith(other) for other in names - {name})
    )


@lru_cache(maxsize=128)
def _cached_redactor(
    rules: tuple[Rule, ...],
    url: str,
    headers: tuple[tuple[str, str], ...],
    known: frozenset[str],
    dummies: frozenset[str] = frozenset(),
) -> Redactor:
    return Redactor(rules, credentials.sent_in(url, headers)).with_values(known, dummies)


@lru_cache(maxsize=128)
def _lasting(
    url: str, headers: tuple[tuple[str, str], ...], environment: tuple[frozenset[str], ...]
) -> tuple[frozenset[str], frozenset[str]]:
    """The secrets that a request and the environment bring to a tape, and the dummies."""
    sent = set(credentials.lasting(url, headers))
    codes = re.findall(rf"[?&](?:{credentials.MAY_BE_KEY})=([^&]+)", url)
    dummies = environment[1].union(filter(credentials.is_ordinary, sent), codes)
    return environment[0].union(filter(_is_no_word, sent)), dummies


@lru_cache(maxsize=4096)
def _needle(value: str) -> bytes:
    """A part that any JSON with this value in it has among its bytes."""
    return str(max(_PLAIN.findall(value), key=len, default="")).encode()


def _never(value: str) -> bool:
    return False


def _is_long_enough(value: str) -> bool:
    return len(value) >= SHORTEST_REPEATED


def _is_no_word(value: str) -> bool:
    return not credentials.is_ordinary(value)


def _spelled_value(text: str, start: int) -> tuple[int, list[str]]:
    """Where the number, list or object at `start` ends, and the strings and numbers in it."""
    depth, values = 0, []
    for token in _TOKEN.finditer(text, start):
        depth += (token[0] in "[{(") - (token[0] in "]})")
        values += [] if token[3] else [token[2] or token[4] or ""]
        if not depth:
            return token.end(), values
    return len(text), values


def _untagged(place: Place) -> Place:
    return place[:-1] if place[-1] in _TAGS and len(place) > 1 else place


def _is_chance(value: str, text: str, place: Place) -> bool:
    """A short secret, such as the password `password`, may also be a role or a field's name."""
    if len(value) >= LONG:  # A variable such as MODEL_KEY must not make all models one.
        return place == ("model",)
    is_name = place[-1:] == (NAME,) and _NAME.fullmatch(value) is not None
    return is_name or sdk_fields.is_structure(text, place)


def _real_accounts(by_alias: dict[str, str], text: str, place: Place) -> list[Splice]:
    arns = credentials.ACCOUNT_IN_ARN.finditer(text)
    return [Splice(*arn.span(1), by_alias[arn[1]]) for arn in arns if arn[1] in by_alias]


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
