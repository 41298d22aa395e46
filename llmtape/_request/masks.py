"""Masks: text that changes between runs, replaced by numbered placeholders."""

import re
from collections import ChainMap, Counter
from collections.abc import Callable
from difflib import get_close_matches
from functools import lru_cache
from typing import Any

from llmtape._errors import ConfigError
from llmtape._http.rewrite import holds_json, unescape
from llmtape._request.blobs import is_stand_in
from llmtape._request.request import map_texts

_MONTH = (
    r"(?:Jan(?:uary)?|Feb(?:ruary)?|Mar(?:ch)?|Apr(?:il)?|May|June?|July?|Aug(?:ust)?"
    r"|Sep(?:t|tember)?|Oct(?:ober)?|Nov(?:ember)?|Dec(?:ember)?)"
)
_WEEKDAY = r"(?:(?:Mon|Tues?|Wed(?:nes)?|Thu(?:rs)?|Fri|Sat(?:ur)?|Sun)(?:day)?,? )?"
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_DATE = (
    rf"(?=[\dADFJMNOSTW])(?<!\d){_WEEKDAY}(?:\d{{4}}[-/][01]\d[-/][0-3]\d|\d\d?/\d\d?/\d{{4}}"
    rf"|{_MONTH} {_DAY},? \d{{4}}|{_DAY} {_MONTH},? \d{{4}})(?!\d)"
)
_TIME = r"\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[AP]M\b)?(?:Z| ?[+-]\d\d:?\d\d| (?:UTC|GMT)\b)?"
_CTIME = rf"(?=[ADFJMNOSTW]){_WEEKDAY}{_MONTH}  ?\d\d? \d\d:\d\d:\d\d \d{{4}}"

_SLASH = r"(?:/|\\+)"  # JSON held in a string doubles backslashes
_TEMP_ROOT = (
    r"(?:/private)?(?:/var/folders/[\w+-]+/[\w+-]+/T|(?:/var)?/tmp)"
    rf"|[A-Za-z]:{_SLASH}(?:Users{_SLASH}[^\\/\n]{{1,64}}{_SLASH}AppData{_SLASH}Local{_SLASH}"
    rf"|(?i:Windows){_SLASH})?(?i:Temp)"
)
_ANY_ROOT = rf"(?:[A-Za-z]:)?(?:{_SLASH}[\w.~+-]+){{0,12}}?"
_PYTEST = (
    rf"{_SLASH}pytest-of-[^\\/\n]{{1,64}}{_SLASH}pytest-\d+(?:{_SLASH}popen-gw\d+)?"
    rf"(?:{_SLASH}[\w-]*\d(?![\w-]|\.\w))?"
)
_TEMPFILE = rf"{_SLASH}tmp(?:[a-z0-9_]{{8}}|\.[A-Za-z0-9]{{10}})"

# Cassettes name these masks, so a change to one changes fingerprints.
BUILT_IN = {
    "uuid": r"(?i)(?<![0-9a-f]{4})[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}(?![0-9a-f])",
    "datetime": rf"{_DATE}(?:T|,? (?:at )?){_TIME}|{_CTIME}",
    "date": _DATE,
    "tmp_path": (
        r"(?=[/\\]|[A-Za-z]:)(?:(?<![\w.~\\-])|(?<=\\[nrt]))"
        rf"(?:(?:{_TEMP_ROOT}|{_ANY_ROOT}){_PYTEST}"
        rf"|(?:{_TEMP_ROOT})(?:{_TEMPFILE}|(?![\w-]|\.\w)))"
    ),
}
_BY_LETTERS = {name.replace("_", ""): name for name in BUILT_IN}  # for "UUID" or "date-time"
# Text without one of these is passed over, which is several times faster.
_HINTS = {"uuid": r"-\w{4}-", "datetime": r":\d\d", "date": r"\d\d\d\d", "tmp_path": r"[/\\]"}
_LONGEST_REMEMBERED = 8192  # characters; this bounds the memory that `_split_again` holds
_registered: ChainMap[str, str] = ChainMap()

_FLAGS = {"a": re.ASCII, "i": re.IGNORECASE, "m": re.MULTILINE, "s": re.DOTALL, "x": re.VERBOSE}
# A dated model name or API version must still count.
_FIXED_IN_URL = re.compile(
    r"(^\S+ |/v\d+(?=/)|/(?:models?|deployments)/[^/?]+|[?&]api-version=[^&]*)"
)


def register_mask(name: str, pattern: str | re.Pattern[str]) -> Callable[[], Any]:
    """Let `name` stand for `pattern` in this process, until the returned function is called."""
    if name in BUILT_IN:
        raise ConfigError(f"The mask {name!r} is built in. Choose another name.")
    _registered.maps.insert(0, {name: mask_source(pattern)})
    return lambda: _registered.maps.pop(0)


def mask_source(entry: str | re.Pattern[str]) -> str:
    """A built-in name or a regular expression, which means the same in every process."""
    if isinstance(entry, re.Pattern) and isinstance(entry.pattern, str):
        return _with_flags(entry)
    if not isinstance(entry, str) or not entry:
        raise ConfigError(f"A mask is a name or a regular expression, not {entry!r}.")
    if entry in BUILT_IN:
        return entry
    if entry in _registered:
        return _registered[entry]
    if name := _BY_LETTERS.get(re.sub(r"[ _-]", "", entry.lower())):
        return name
    _check(entry)
    return entry


@lru_cache(maxsize=256)
def _check(source: str) -> None:
    if re.fullmatch(r"[\w -]+", source):
        spelling = source.lower().replace("temp", "tmp").replace("dir", "path")
        for name in get_close_matches(spelling.replace("timestamp", "datetime"), BUILT_IN, 1, 0.7):
            raise ConfigError(f"There is no mask named {source!r}. Did you mean {name!r}?")
    try:
        re.compile(source)
    except re.error as error:
        raise ConfigError(f"The mask {source!r} is no regular expression: {error}.") from None


def _with_flags(pattern: re.Pattern[str]) -> str:
    source = pattern.pattern
    letters = "".join(letter for letter, flag in _FLAGS.items() if pattern.flags & flag)
    if letters and not source.startswith(f"(?{letters})"):
        return f"(?{letters}){source}"
    return f"(?:{source})" if re.fullmatch(r"[\w -]*", source) else source  # or it reads as a name


@lru_cache(maxsize=256)
def _compiled(source: str) -> tuple[re.Pattern[str], re.Pattern[str]]:
    return re.compile(_HINTS.get(source, "")), re.compile(BUILT_IN.get(source, source))


def pattern_of(placeholder: str) -> re.Pattern[str]:
    """That of the mask which a placeholder names. It finds nothing if the name was mangled."""
    try:
        return _compiled(placeholder[:-1].partition(":")[2] or "(?!)")[1]
    except re.error:
        return re.compile("(?!)")


class Masker:
    """Masks one request, and keeps the value behind each placeholder."""

    def __init__(self, sources: tuple[str, ...]) -> None:
        self._sources = sources
        self._counts: Counter[str] = Counter()
        self.placeholders: dict[str, str] = {}  # by value

    def url(self, url: str) -> str:
        pieces = _FIXED_IN_URL.split(url)
        pieces[::2] = map(self._text, pieces[::2])
        return "".join(pieces)

    def body(self, value: Any) -> Any:
        return map_texts(value, self._text, ["model"])

    def _text(self, text: str, field: str | None = None) -> str:
        """`field` is None in the URL."""
        if field is not None and "<" in text and is_stand_in(text):
            return text
        split = _split_again if len(text) <= _LONGEST_REMEMBERED else _split
        start, matches = split(text, self._sources)
        pieces = [start]
        for value, source, after in matches:
            pieces += self._placeholder(value, source), after
        return "".join(pieces)

    def _placeholder(self, value: str, source: str) -> str:
        if value not in self.placeholders:
            self._counts[source] += 1
            self.placeholders[value] = f"«{self._counts[source]}:{source}»"
        return self.placeholders[value]


def _split(text: str, sources: tuple[str, ...]) -> tuple[str, tuple[tuple[str, str, str], ...]]:
    """The text up to the first masked value. Then each value, its mask and the text after it."""
    spans = []
    for source in sources:
        hint, pattern = _compiled(source)
        if hint.search(text):
            spans += [(m.start(), -m.end(), source) for m in pattern.finditer(text) if m[0]]
    is_escaped = bool(spans) and "\\" in text and holds_json(text)
    literals, values, masks, done = [], [], [], 0
    for start, negated_end, source in sorted(spans):  # the leftmost, then the longest
        if start >= done:
            literals.append(_literal(text[done:start]))
            done = -negated_end
            values.append(unescape(text[start:done]) if is_escaped else text[start:done])
            masks.append(source)
    literals.append(_literal(text[done:]))
    return literals[0], tuple(zip(values, masks, literals[1:], strict=True))


# Each turn of a conversation repeats all the texts before it.
_split_again = lru_cache(maxsize=4096)(_split)


def _literal(text: str) -> str:
    """Double the opening mark, so that no text can pass for a placeholder."""
    return text.replace("«", "««")
