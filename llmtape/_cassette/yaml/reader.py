"""Any YAML as JSON values, built straight from the parser's events, or damage with its line."""

import re
from base64 import b64decode
from collections.abc import Iterator, Sequence
from typing import Any

from llmtape._cassette.format_error import FormatError
from llmtape._cassette.yaml import fast_reader
from llmtape._http.rewrite import MAX_DEPTH, TOO_DEEP

INVALID = "not valid YAML"
# Joined by hand, the two sides make a request that neither fingerprint fits.
MERGE_CONFLICT = (
    "the file has the merge markers of a merge conflict. To mend it for free, take your side's "
    "file whole: `git checkout HEAD -- FILE`, or `git rm FILE` if only the other branch has it. "
    "Then run `llmtape accept -- YOUR COMMAND`"
)

# A bare word is text unless YAML 1.1 and 1.2 agree that it is not. So `no` and dates stay text.
_WORDS: dict[str, Any] = {
    **dict.fromkeys(["", "~", "null", "Null", "NULL"]),
    **dict.fromkeys(["true", "True", "TRUE"], True),
    **dict.fromkeys(["false", "False", "FALSE"], False),
    **{word: float(word.replace(".", "")) for word in [".inf", "-.inf", ".nan"]},
}
_NUMBER = r"[-+]?(?:0|[1-9][0-9]*)|((?:[-+]?[0-9]+\.[0-9]*|\.[0-9]+)(?:[eE][-+][0-9]+)?)"
_MERGE_MARKER = r"(?m)^(?:<{7,}|={7,}|>{7,}|\|{7,})(?: |$)"
_FORBIDDEN = r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x84\x86-\x9f\ufffe\uffff]"
_SURROGATE = r"\\(?:u|U0000)[dD][89a-fA-F]"
# What follows a bare value that YAML has cut off: `Order #12`, `# Title` or `{a: Yes, please}`.
_CUT_OFF, _CUT_OFF_WHOLE = r" #[^\s#]", r" *[#,}]"
_QUOTE = "If this is text, put it in quotes"
_NO_BREAK_SPACE = "the file has no-break spaces where YAML needs plain ones"
_BINARY = "tag:yaml.org,2002:binary"
# vcrpy writes these too. What they tag is read as plain data, and no object is built.
_VCRPY_TAG = r"tag:yaml\.org,2002:(?:binary|python/(?:str|unicode|tuple|object/new:_io\.BytesIO))"

_Lines = dict[tuple[str | int, ...], int]  # where the value starts that some keys lead to


def load(data: bytes) -> Any:
    return fast_reader.load(data) or load_general(data)


def load_general(data: bytes) -> Any:
    return _build(_text(data))


def load_foreign(data: bytes) -> Any:
    """Another recorder's file, which may hold bytes."""
    return _build(_text(data), is_foreign=True)


def line_of(data: bytes, keys: Sequence[str | int]) -> int:
    return nearest_line(lines_of(data), keys)


def lines_of(data: bytes) -> _Lines:
    lines: _Lines = {}
    _build(_text(data), lines)
    return lines


def nearest_line(lines: _Lines, keys: Sequence[str | int]) -> int:
    """The line of the value that `keys` lead to, or of the nearest value around it."""
    return max([1, *(lines.get(tuple(keys[:n]), 0) for n in range(1, len(keys) + 1))])


def _text(data: bytes) -> str:
    try:
        text = data.decode()
    except UnicodeDecodeError as error:
        is_cut = error.reason == "unexpected end of data"
        cause = "the file is cut short" if is_cut else "the file is not UTF-8; save it as UTF-8"
        raise FormatError(cause, line=data.count(b"\n", 0, error.start) + 1) from None
    if found := re.search(_MERGE_MARKER, text):
        cause = MERGE_CONFLICT
    elif found := re.search(r"\n\xa0", text):  # This indentation would become part of a key.
        raise FormatError(_NO_BREAK_SPACE, line=text.count("\n", 0, found.end()) + 1)
    elif found := re.search(_FORBIDDEN, text):
        cause = f"YAML allows the character U+{ord(found[0]):04X} only as an escape in UTF-8 text"
    else:
        return text
    raise FormatError(cause, line=text.count("\n", 0, found.start()) + 1)


def events(text: str) -> Iterator[Any]:
    import yaml

    # libyaml refuses a lone surrogate, which JSON allows.
    has_libyaml = yaml.__with_libyaml__ and not re.search(_SURROGATE, text)
    parser: Any = yaml.CBaseLoader(text) if has_libyaml else yaml.BaseLoader(text)
    try:
        yield from iter(parser.get_event, None)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        if "nesting depth" in str(error.problem):  # libyaml, looking ahead, met its own limit first
            raise FormatError(TOO_DEEP, line=line) from None
        cause = f"{INVALID}: {error.problem}"
        if re.match(r" *\t", "".join(text.split("\n", line)[line - 1 : line])):
            cause = f"{INVALID}: indent with spaces, not tabs"
        elif re.search(r"(?m)(^ *-?|:)\xa0", text):
            cause = _NO_BREAK_SPACE
        if error.context and error.context_mark:
            cause += f" ({error.context} from line {error.context_mark.line + 1})"
        raise FormatError(cause, line=line) from None
    except (ValueError, OverflowError) as error:  # an escape past U+10FFFF, without libyaml
        raise FormatError(f"{INVALID}: {error}", line=getattr(parser, "line", 0) + 1) from None


def _build(text: str, lines: _Lines | None = None, is_foreign: bool = False) -> Any:
    """Build the one document in `text`, and fill in `lines`."""
    rows, has_hash = [*text.splitlines(), ""], "#" in text
    match_number = re.compile(_NUMBER).fullmatch
    documents: list[Any] = []
    node: Any = documents
    parents: list[Any] = []
    path: list[str | int] = []  # to `node`, after the document's number
    key: str | None = None

    for event in events(text):
        kind = type(event).__name__
        if kind in ("MappingEndEvent", "SequenceEndEvent"):
            node = parents.pop()
            path.pop()
            continue
        if kind.startswith(("Stream", "Document")):
            continue
        line = event.start_mark.line + 1
        if event.anchor is not None:
            raise FormatError(
                "YAML anchors and aliases are not allowed; write the value out", line=line
            )
        if event.tag is not None and not (is_foreign and re.fullmatch(_VCRPY_TAG, event.tag)):
            raise FormatError(f"YAML tags are not allowed, and this is {event.tag!r}", line=line)
        if node is documents and documents:
            raise FormatError("a second YAML document starts here", line=line)

        is_key = key is None and type(node) is dict
        if is_key:
            if kind != "ScalarEvent":
                raise FormatError("a key must be text; put quotes around text in braces", line=line)
            key = event.value
            if key in node:
                raise FormatError(f"duplicate key {key!r:.80}", line=line)
        place = len(node) if key is None else key
        if lines is not None:
            lines.setdefault((*path, place)[1:], line)
        if is_key:
            continue
        if (
            kind == "ScalarEvent"
            and not (event.style or is_foreign)
            and (has_hash or not event.value)
        ):
            _check_not_cut_off(event, rows)

        if kind != "ScalarEvent":
            value: Any = {} if kind == "MappingStartEvent" else []
        elif event.tag == _BINARY:
            try:
                value = b64decode(event.value)
            except ValueError:
                raise FormatError("this !!binary value is no base64", line=line) from None
        elif event.style or event.tag:
            value = event.value
        elif number := match_number(event.value):
            try:
                value = float(event.value) if number[1] else int(event.value)
            except ValueError:
                raise FormatError("this number has too many digits", line=line) from None
        else:
            value = _WORDS.get(event.value, event.value)

        if key is None:
            node.append(value)
        else:
            node[key], key = value, None
        if kind != "ScalarEvent":
            if len(parents) == MAX_DEPTH:
                raise FormatError(TOO_DEEP, line=line)
            parents.append(node)
            path.append(place)
            node = value
    return documents[0] if documents else None


def _check_not_cut_off(bare: Any, rows: list[str]) -> None:
    end = bare.end_mark
    if found := re.match(_CUT_OFF if bare.value else _CUT_OFF_WHOLE, rows[end.line][end.column :]):
        cause = "the # would start a comment" if "#" in found[0] else "a value is missing"
        advice = ". A comment needs a space after its #" if bare.value else ""
        raise FormatError(f"{cause}. {_QUOTE}{advice}", line=end.line + 1)
