"""How a new answer differs from the old one."""

import json
import re
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from llmtape._cassette.folder.editing import check_depth
from llmtape._cassette.python_values.spelling import spelled, tool_name
from llmtape._commands.review import wording
from llmtape._commands.review.turns import Said, Turn
from llmtape._compare import diff, renames
from llmtape._compare.free_text import FreeText
from llmtape._compare.words import Piece, pieces
from llmtape._errors import CassetteError
from llmtape._providers.lenient_json import dig
from llmtape._providers.transcript import ToolCall
from llmtape._request.masks import Masker
from llmtape._request.request import canonical
from llmtape._request.rules import spell_path

# Each kind's name in `--json`, and its label. Those of behaviour come first.
BEHAVIOUR = {
    "tool": "Another tool",
    "argument": "Another argument",
    "field": "Changed field",
    "answer": "Another answer",
    "refusal": "Refusal",
    "cut-off": "Cut-off",
    "error": "Error",
    "turns": "More or fewer turns",
    "ranking": "Ranking",
    "result": "Tool's result",
}
_FENCED = re.compile(r"```(?:json)?(.*)```", re.DOTALL)
_BRIEF = 120  # characters of a field's two values, to be told in one line
_MOST_RIVALS = 20  # parallel calls that are weighed as the successor of one


@dataclass(frozen=True)
class AnswerChange:
    kind: str
    verb: str
    old: str = ""
    new: str = ""
    subject: str = ""  # such as "field", or "choice 2"
    field: str = ""
    suggestion: str = ""  # the entry of `review_wording` that would make it a rewording

    @property
    def is_behaviour(self) -> bool:
        return self.kind in BEHAVIOUR

    @property
    def is_brief(self) -> bool:
        """Whether the headline has both values."""
        return bool(self.field) and self.is_behaviour and len(self.old + self.new) <= _BRIEF

    @property
    def headline(self) -> str:
        words = " ".join(filter(None, [self.subject, self.field and f"`{self.field}`", self.verb]))
        if self.is_brief and self.old and self.new:
            return f"{words} from {self.old} to {self.new}"
        return f"{words}: {self.old or self.new}" if self.is_brief else words

    @cached_property
    def pieces(self) -> tuple[Piece, ...]:
        return pieces(self.old, self.new)

    @property
    def edits(self) -> tuple[Piece, ...]:
        return tuple(piece for piece in self.pieces if piece.is_changed)

    @cached_property
    def facts(self) -> list[Piece]:
        """The numbers and negations that a rewording has changed."""
        return wording.changed_facts(self.edits) if self.kind == "wording" else []

    @property
    def key(self) -> Hashable:
        """The same for one change of words, whatever text is around it."""
        return self.kind, self.headline, self.edits


class Comparer:
    def __init__(self, free_text: FreeText) -> None:
        self._free_text = free_text

    def between(self, old: Turn, new: Turn) -> list[AnswerChange]:
        """Behaviour comes first."""
        found = self._of_a_tool(old, new) if new.is_apps_own else self._of_a_model(old, new)
        return sorted(found, key=lambda change: not change.is_behaviour)

    def _of_a_tool(self, old: Turn, new: Turn) -> Iterator[AnswerChange]:
        if old.prefixes != new.prefixes:
            a, b = (dig(turn.request.body, "arguments") for turn in (old, new))
            found = list(self._of_fields(a, b, tool_name(new.request.url))) if a and b else []
            verb = "is called with another argument"
            yield from found or [AnswerChange("argument", verb, old.question, new.question)]
        masks = tuple({*old.masks, *new.masks})
        a, b = (canonical(Masker(masks).body([turn.said.data])) for turn in (old, new))
        if old.said.outcome != new.said.outcome:
            verb = "raises" if new.said.outcome == "raised" else "no longer raises"
            yield AnswerChange("error", verb, shown(old), shown(new))
        elif a != b:
            yield AnswerChange("result", "gives another result", shown(old), shown(new))

    def _of_a_model(self, old: Turn, new: Turn) -> Iterator[AnswerChange]:
        a, b = (old.said, *old.said.further), (new.said, *new.said.further)
        if "carried_over" in new.metadata:  # `accept` has followed a tool's rename.
            a = tuple(_renamed(said, renames.between(old.request, new.request)) for said in a)
        if a[0].outcome != b[0].outcome:
            verb = "no longer fails" if b[0].outcome == "success" else f"fails with {b[0].outcome}"
            yield AnswerChange("error", verb, shown(old), shown(new))
        elif new.kind != "text":
            if a[0].data != b[0].data:
                verbs = {"ranking": "ranks the documents differently"}
                verbs["embeddings"] = "gives other vectors"
                kind = new.kind.partition(" ")[0]
                texts = () if kind == "embeddings" else (shown(old), shown(new))
                yield AnswerChange(kind, verbs.get(kind, "gives another answer"), *texts)
        else:
            if len(a) != len(b):
                verb = f"gives {len(b)} choice{'s' * (len(b) > 1)}, not {len(a)}"
                yield AnswerChange("answer", verb, shown(old), shown(new))
            for number, pair in enumerate(zip(a, b, strict=False), 1):
                for change in self._of_a_choice(*pair):
                    subject = f"choice {number} {change.subject}".strip()
                    yield replace(change, subject=subject) if b[1:] else change

    def _of_a_choice(self, a: Said, b: Said) -> Iterator[AnswerChange]:
        if a.ending != b.ending:
            verbs = {"refusal": "refuses", "cut-off": "is cut off"}
            ended = {"refusal": "no longer refuses", "cut-off": "is no longer cut off"}
            kind = str(b.ending or a.ending)
            yield AnswerChange(kind, (verbs if b.ending else ended)[kind], _whole(a), _whole(b))
        elif bool(a.calls) != bool(b.calls):
            verb = "calls a tool" if b.calls else "no longer calls a tool"
            yield AnswerChange("tool", verb, _whole(a), _whole(b))
        else:
            yield from self._of_tool_calls(a, b)
            if a.text != b.text:
                yield from self._of_text(a, b)
        if a.data != b.data:
            yield AnswerChange("other", "gives other pictures or sound")

    def _of_tool_calls(self, a: Said, b: Said) -> Iterator[AnswerChange]:
        """Parallel calls have no order."""
        gone, new = list(a.calls), []
        for call in b.calls:
            if same := [each for each in gone if each == call and _key(each) == _key(call)]:
                gone = _without(gone, same[0])
            else:
                new.append(call)
        for call in list(new):
            if rivals := [each for each in gone if each.name == call.name][:_MOST_RIVALS]:
                was = min(rivals, key=lambda each: diff.distance(each.arguments, call.arguments))
                gone, new = _without(gone, was), _without(new, call)
                yield from self._of_fields(was.arguments, call.arguments, call.name)
        if gone or new:
            verb = "calls another tool" if gone else "calls one more tool"
            verb = verb if len(new) == 1 >= len(gone) else "calls other tools"
            yield AnswerChange(
                "tool", verb, *("\n".join(map(spelled_call, c)) for c in (gone, new))
            )
        for was, call in zip(gone, new, strict=False):
            if isinstance(was.arguments, dict) and isinstance(call.arguments, dict):
                shared = [name for name in call.arguments if name in was.arguments]
                x, y = ({name: each.arguments[name] for name in shared} for each in (was, call))
                yield from self._of_fields(x, y, call.name)

    def _of_text(self, a: Said, b: Said) -> Iterator[AnswerChange]:
        old, new = _as_json(a.text), _as_json(b.text)
        # The words of a refusal, or those beside a tool call, decide nothing.
        is_answer = not (a.ending == "refusal" or a.tool_calls)
        if is_answer and bool(a.text.strip()) != bool(b.text.strip()):
            verb = "is no longer empty" if b.text.strip() else "gives an empty answer"
            yield AnswerChange("error", verb, a.text, b.text)
        elif old is not None and new is not None:
            yield from self._of_fields(old, new)
        elif old is not new:
            verb = "is no longer JSON" if new is None else "is now JSON"
            yield AnswerChange("field", verb, a.text, b.text)
        elif is_answer and wording.is_another_short_answer(a.text, b.text):
            yield AnswerChange("answer", "gives another answer", a.text, b.text)
        else:
            yield AnswerChange("wording", "is reworded", a.text, b.text)

    def _of_fields(self, old: Any, new: Any, *tool: str) -> Iterator[AnswerChange]:
        """Of a JSON answer, or of the arguments of `tool`."""
        kind = "argument" if tool else "field"
        for each in diff.compare(old, new, tool):
            a, b = ("" if value is diff.MISSING else _json(value) for value in (each.old, each.new))
            name, subject = spell_path(each.path), kind if each.path else "the JSON"
            if self._free_text.covers(each):
                yield AnswerChange("wording", "is reworded", a, b, subject, name)
            else:
                verb = "changed" if a and b else "is new" if b else "is gone"
                yield AnswerChange(kind, verb, a, b, subject, name, wording.suggestion(each))


def shown(turn: Turn) -> str:
    """An answer as text."""
    said = turn.said
    if turn.is_apps_own:
        return "raises " * (said.outcome == "raised") + spelled(said.data)
    if said.outcome != "success":
        return f"{_whole(said, '')}\n(error: {said.outcome})".strip()
    if said.further:
        choices = enumerate((said, *said.further), 1)
        return "\n".join(f"(choice {number}) {_whole(each)}" for number, each in choices)
    if turn.kind == "text":
        return _whole(said)
    if turn.kind == "ranking":
        return "documents " + ", ".join(map(str, said.data))
    return said.text or f"({'vectors' if turn.kind == 'embeddings' else 'data'} {said.data[:8]})"


def spelled_call(call: ToolCall) -> str:
    if not isinstance(call.arguments, dict):
        return f"{call.name}({call.arguments})"
    arguments = (f"{name}={_json(value)}" for name, value in call.arguments.items())
    return f"{call.name}({', '.join(arguments)})"


def _whole(said: Said, if_empty: str = "(nothing)") -> str:
    notes = (f"({note})" for note in (*(said.data or ()), said.ending) if note)
    return "\n".join(filter(None, [said.text, *map(spelled_call, said.calls), *notes])) or if_empty


def _renamed(said: Said, names: renames.Renames) -> Said:
    calls = (replace(call, name=names.get(call.name, call.name)) for call in said.tool_calls)
    return said._replace(tool_calls=tuple(calls))


def _key(call: ToolCall) -> str:
    """Python takes true for 1."""
    return canonical([call.arguments])


def _without(calls: Sequence[ToolCall], one: ToolCall) -> list[ToolCall]:
    return [call for call in calls if call is not one]


def _as_json(text: str) -> Any:
    """None unless it is an object or a list. As numbers, "3.1" and "3.10" would be equal."""
    fenced = _FENCED.fullmatch(text.strip())
    try:
        value = json.loads(fenced[1] if fenced else text)
        check_depth(value)  # A deeper one is compared as text.
    except (ValueError, RecursionError, CassetteError):
        return None
    return value if isinstance(value, dict | list) else None


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
