"""Scripts in YAML. Nodes are read, not values, so that `No` and `1.10` stay as typed."""

import json
import math
import os
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

import yaml

from llmtape._errors import ScriptError
from llmtape._script import checks, content
from llmtape._script.replies import WHEN_KEYS, Reply, as_reply, error, reply

_SCHEDULE_KEYS = ("when", "times", "delay")
_ERROR_KEYS = ("error", "retry", "retry_after")
_KEYS = (*content.KEYS, *_SCHEDULE_KEYS, *_ERROR_KEYS)
_TEXT_KEYS = {"text", "thinking", "refusal", "chunks", "tool_call_chunks", "name", "id", *WHEN_KEYS}
_NESTED_KEYS = {
    "when": WHEN_KEYS,
    "usage": content.USAGE_KEYS,
    "tool_calls": content.TOOL_CALL_KEYS,
}

_MAX_BYTES = 4 * 2**20
_MAX_DEPTH = 100

_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?")
_WORDS = {"true": True, "false": False, "null": None, "~": None, "": None}
_SWITCH = {"true": True, "yes": True, "false": False, "no": False}
_QUOTE = "If this is text, put it in quotes."


class _Mistake(Exception):
    def __init__(self, mark: Any, message: str) -> None:
        super().__init__(f"line {mark.line + 1}: {message}")


def read(source: str | os.PathLike[str], base: Path) -> list[tuple[str, Reply]]:
    path = base / source
    try:
        with path.open("rb") as file:
            data = file.read(_MAX_BYTES + 1)
    except (OSError, ValueError) as problem:
        message = f"Can't read the script {path}: {getattr(problem, 'strerror', problem)}."
        if path.suffix.lower() not in (".yaml", ".yml"):
            message += ' A string is a path. Replies go in a list: script=["Hello"].'
        raise ScriptError(message) from None
    if len(data) > _MAX_BYTES:
        raise ScriptError(f"{path} is over the limit of {_MAX_BYTES // 2**20} MB for a script.")
    try:
        return [
            (f"{path.name}:{node.start_mark.line + 1}", _reply(node)) for node in _entries(data)
        ]
    except _Mistake as mistake:
        if marker := re.search(rb"(?m)^<{7,} ", data):
            line = data[: marker.start()].count(b"\n") + 1
            advice = "Keep the lines that you want, and delete git's markers."
            raise ScriptError(f"{path}, line {line}: a merge conflict. {advice}") from None
        raise ScriptError(f"{path}, {mistake}") from None
    except yaml.reader.ReaderError as problem:
        line = data[: problem.position].count(b"\n") + 1
        raise ScriptError(
            f"{path}, line {line}: {problem.reason}. Save it as UTF-8 text."
        ) from None


def _entries(data: bytes) -> list[yaml.Node]:
    try:
        depth = 0
        for event in yaml.parse(data, yaml.SafeLoader):
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            if depth > _MAX_DEPTH:
                raise _Mistake(event.start_mark, f"nested too deeply: the limit is {_MAX_DEPTH}.")
            if getattr(event, "anchor", None) or getattr(event, "tag", None):
                raise _Mistake(event.start_mark, f"*, & and ! have a meaning in YAML. {_QUOTE}")
        root = yaml.compose(data, yaml.SafeLoader)
    except yaml.MarkedYAMLError as problem:
        # An unclosed quote or bracket is noticed far from where it opens.
        unclosed = re.search("quoted|flow|simple key", problem.context or "")
        mark = problem.context_mark if unclosed else problem.problem_mark
        cause = " ".join(filter(None, [problem.context, problem.problem]))
        advice = f"Check the indentation. {_QUOTE}"
        if "'\\t'" in cause:
            advice = "Use spaces, not tabs."
        elif re.search(r"(?m)(^ *-?|:)\xa0", data.decode(errors="replace")):
            advice = "The file has no-break spaces where YAML needs plain ones."
        raise _Mistake(mark or problem.problem_mark, f"not valid YAML: {cause}. {advice}") from None
    if not isinstance(root, yaml.SequenceNode):
        mark = root.start_mark if root else yaml.Mark("", 0, 0, 0, None, 0)
        raise _Mistake(mark, 'a script is a list of replies. Start each with "- ".')
    return list(root.value)


def _reply(node: yaml.Node) -> Reply:
    if isinstance(node, yaml.ScalarNode):
        word, colon, _ = node.value.partition(":")
        if node.style is None and colon and word in _KEYS:
            raise _Mistake(node.start_mark, f"`{word}:` needs a plain space after it. {_QUOTE}")
        return as_reply(_text(node))
    if not isinstance(node, yaml.MappingNode):
        raise _Mistake(node.start_mark, f"a list is not a reply. JSON goes after `json:`. {_QUOTE}")
    hint = ' If this is text, put it in quotes: - "Note: like this". JSON goes after `json:`.'
    has_known_key = any(key.value in _KEYS for key, _ in node.value)
    nodes = _mapping(node, _KEYS, "" if has_known_key else hint)
    if nodes.keys() <= set(_SCHEDULE_KEYS):
        raise _Mistake(node.start_mark, f"this reply says nothing. Add `text:`. {_QUOTE}")
    for key, value in nodes.items():
        if key not in _SCHEDULE_KEYS and (key in _ERROR_KEYS) != ("error" in nodes):
            relation = "can't go with" if "error" in nodes else "needs"
            raise _Mistake(value.start_mark, f"{key} {relation} `error:`.")
    fields = {key: _field(key, value) for key, value in nodes.items()}
    try:
        return error(fields.pop("error"), **fields) if "error" in fields else reply(**fields)
    except ScriptError as problem:
        culprit = nodes.get(str(problem).split()[0].rstrip(":"), node)
        advice = f" {_QUOTE}" if len(nodes) == 1 and isinstance(culprit, yaml.ScalarNode) else ""
        raise _Mistake(culprit.start_mark, f"{problem}{advice}") from None


def _mapping(
    node: yaml.MappingNode, known: Collection[str] | None = None, hint: str = ""
) -> dict[str, yaml.Node]:
    found = {}
    for key, value in node.value:
        if not isinstance(key, yaml.ScalarNode):
            raise _Mistake(key.start_mark, f"a key must be a word. {_QUOTE}")
        if key.value in found:
            raise _Mistake(key.start_mark, f'{key.value!r} is given twice. Is a "- " missing?')
        if known is not None and key.value not in known:
            advice = checks.suggestion(key.value, known)
            raise _Mistake(key.start_mark, f"unknown key {key.value!r}. {advice}{hint}")
        found[key.value] = value
    return found


def _field(key: str, node: yaml.Node) -> Any:
    if key == "arguments":
        return _data(node)
    if isinstance(node, yaml.ScalarNode):
        text = _text(node)
        if key in _TEXT_KEYS or key == "when":
            return text
        if key == "retry":
            return _SWITCH.get(text.lower(), text)
        return _number(node) if _NUMBER.fullmatch(text) else text
    if key in ("json", "embedding"):
        return _data(node)
    if isinstance(node, yaml.SequenceNode):
        return [_field(key, item) for item in node.value]
    if key not in _NESTED_KEYS or not isinstance(node, yaml.MappingNode):
        raise _Mistake(node.start_mark, f"{key} can't be a mapping. {_QUOTE}")
    return {name: _field(name, value) for name, value in _mapping(node, _NESTED_KEYS[key]).items()}


def _data(node: yaml.Node) -> Any:
    """A JSON value. Only what JSON would read as a number is one: not 007, 12:30 or a date."""
    if isinstance(node, yaml.MappingNode):
        return {key: _data(value) for key, value in _mapping(node).items()}
    if not isinstance(node, yaml.ScalarNode):
        return [_data(item) for item in node.value]
    if node.style is None and node.value.lower() in _WORDS:
        return _WORDS[node.value.lower()]
    text = _text(node)
    return _number(node) if node.style is None and _NUMBER.fullmatch(text) else text


def _number(node: Any) -> float:
    if not math.isfinite(float(node.value)):
        raise _Mistake(node.start_mark, f"this number is too large. {_QUOTE}")
    number: float = json.loads(node.value)
    return number


def _text(node: Any) -> str:
    """A scalar as typed. Without quotes, YAML would silently change a few."""
    if node.style is None:
        source, start, end = node.end_mark.buffer, node.start_mark.pointer, node.end_mark.pointer
        if not node.value:
            raise _Mistake(node.start_mark, 'a value is missing. Empty text is "".')
        if re.match(r" #[^\s#]", source[end : end + 3]):
            advice = "Put the text in quotes, or a space after the #."
            raise _Mistake(node.end_mark, f"the # would start a comment. {advice}")
        if re.search(r"\n\s*- ", source[start:end]):
            advice = "Line the dashes up, or start a text of several lines with |."
            raise _Mistake(
                node.start_mark, f"the next line would become part of this one. {advice}"
            )
    return str(node.value)
