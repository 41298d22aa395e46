"""How a new answer differs from the old one."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from llmtape._cassette.folder.editing import check_depth
from llmtape._cassette.python_values.spelling import spelled
from llmtape._commands.review.turns import Said, Turn
from llmtape._compare import diff
from llmtape._compare.words import cut
from llmtape._errors import CassetteError
from llmtape._providers.transcript import ToolCall
from llmtape._request.masks import Masker
from llmtape._request.request import canonical

# Each kind's name in `--json`, and its label. Those of behaviour come first.
BEHAVIOUR = {
    "tool": "Another tool",
    "argument": "Another argument",
    "field": "Changed field",
    "refusal": "Refusal",
    "cut-off": "Cut-off",
    "error": "Error",
    "turns": "More or fewer turns",
    "ranking": "Ranking",
    "result": "Tool's result",
}
KINDS = BEHAVIOUR | {"wording": "Reworded", "embeddings": "Embeddings", "other": "Other answer"}
_FENCED = re.compile(r"```(?:json)?\s*(.*?)\s*```", re.DOTALL)
_NO_JSON = object()
_MOST_FIELDS = 5


class AnswerChange(NamedTuple):
    kind: str
    headline: str
    old: str = ""
    new: str = ""


def between(old: Turn, new: Turn) -> list[AnswerChange]:
    if new.kind.startswith("tool"):
        return list(_of_a_tool(old, new))
    a, b = old.said, new.said
    if a.outcome != b.outcome:
        headline = "no longer fails" if b.outcome == "success" else f"fails with {b.outcome}"
        return [AnswerChange("error", headline, shown(old), shown(new))]
    if a.ending != b.ending:
        verbs = {"refusal": "refuses", "cut-off": "is cut off"}
        ended = {"refusal": "no longer refuses", "cut-off": "is no longer cut off"}
        kind = str(b.ending or a.ending)
        return [AnswerChange(kind, (verbs if b.ending else ended)[kind], shown(old), shown(new))]
    if a.data == b.data:
        return list(_of_tool_calls(old, new)) or list(_of_text(a, b))
    if new.kind == "ranking":
        return [AnswerChange("ranking", "ranks the documents differently", shown(old), shown(new))]
    if new.kind == "embeddings":
        return [AnswerChange("embeddings", "gives other vectors")]
    return [AnswerChange("other", "gives another answer")]


def shown(turn: Turn) -> str:
    """An answer as text."""
    said = turn.said
    if turn.kind.startswith("tool"):
        return "raises " * (said.outcome == "raised") + spelled(said.data)
    if said.outcome != "success":
        return f"{said.text}\n(error: {said.outcome})".strip()
    if turn.kind == "text":
        lines = said.text, *map(spelled_call, said.tool_calls), said.ending and f"({said.ending})"
        return "\n".join(filter(None, lines)) or "(nothing)"
    if turn.kind == "ranking":
        return "documents " + ", ".join(map(str, said.data))
    return f"({'vectors' if turn.kind == 'embeddings' else 'data'} {said.data[:8]})"


def spelled_call(call: ToolCall) -> str:
    if not isinstance(call.arguments, dict):
        return f"{call.name}({call.arguments})"
    arguments = (f"{name}={_json(value)}" for name, value in call.arguments.items())
    return f"{call.name}({', '.join(arguments)})"


def _of_a_tool(old: Turn, new: Turn) -> Iterator[AnswerChange]:
    if old.prefixes != new.prefixes:
        yield AnswerChange(
            "argument", "is called with another argument", old.question, new.question
        )
    elif old.said.outcome != new.said.outcome:
        headline = "raises" if new.said.outcome == "raised" else "no longer raises"
        yield AnswerChange("error", headline, shown(old), shown(new))
    else:
        masks = tuple({*old.masks, *new.masks})
        a, b = (canonical(Masker(masks).body([turn.said.data])) for turn in (old, new))
        if a != b:
            yield AnswerChange("result", "gives another result", shown(old), shown(new))


def _of_tool_calls(old: Turn, new: Turn) -> Iterator[AnswerChange]:
    """Parallel calls have no order."""
    a, b = (
        sorted((c.name, canonical([c.arguments])) for c in turn.said.tool_calls)
        for turn in (old, new)
    )
    if a == b:
        return
    before, now = ("\n".join(map(spelled_call, t.said.tool_calls)) or shown(t) for t in (old, new))
    if [name for name, _ in a] == [name for name, _ in b]:
        yield AnswerChange("argument", "calls a tool with another argument", before, now)
    elif a and b:
        yield AnswerChange(
            "tool", "calls another tool" if len(a) == len(b) else "calls other tools", before, now
        )
    else:
        yield AnswerChange("tool", "calls a tool" if b else "no longer calls a tool", before, now)


def _of_text(a: Said, b: Said) -> Iterator[AnswerChange]:
    if a.text == b.text:
        return
    old, new = _as_json(a.text), _as_json(b.text)
    if not (a.ending or a.tool_calls or (a.text.strip() and b.text.strip())):
        if a.text.strip() or b.text.strip():
            headline = "is no longer empty" if b.text.strip() else "gives an empty answer"
            yield AnswerChange("error", headline, a.text.strip(), b.text.strip())
    elif old is new is _NO_JSON or a.ending:
        yield AnswerChange("wording", "is reworded", a.text, b.text)
    elif old is _NO_JSON or new is _NO_JSON:
        headline = "is no longer JSON" if new is _NO_JSON else "is now JSON"
        yield AnswerChange("field", headline, a.text, b.text)
    else:
        found = list(diff.compare(old, new, ()))
        yield from (AnswerChange("field", _field_change(each)) for each in found[:_MOST_FIELDS])
        if len(found) > _MOST_FIELDS:
            yield AnswerChange("field", f"{len(found) - _MOST_FIELDS} more fields changed")


def _field_change(each: diff.Difference) -> str:
    name = f"field `{'.'.join(map(str, each.path))}`" if each.path else "the answer"
    if each.old is diff.MISSING:
        return f"{name} is new: {cut(_json(each.new))}"
    if each.new is diff.MISSING:
        return f"{name} is gone: {cut(_json(each.old))}"
    return f"{name} changed from {cut(_json(each.old))} to {cut(_json(each.new))}"


def _as_json(text: str) -> Any:
    fenced = _FENCED.fullmatch(text.strip())
    try:
        value = json.loads(fenced[1] if fenced else text)
        check_depth(value)  # A deeper one is compared as text.
    except (ValueError, RecursionError, CassetteError):
        return _NO_JSON
    return _NO_JSON if isinstance(value, str) else value


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
