"""A tape's cassettes as the turns of conversations, without what differs in each recording."""

import json
import re
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from hashlib import sha256
from itertools import dropwhile, pairwise
from pathlib import Path
from typing import Any, NamedTuple

from llmtape._cassette.folder.view import CassetteView, as_call
from llmtape._cassette.python_values.spelling import spelled_tool_call
from llmtape._config.settings import Settings
from llmtape._errors import CassetteError
from llmtape._http.kinds import SERVICE
from llmtape._providers.cost import Prices
from llmtape._providers.endings import Ending, choices_of, ending_of
from llmtape._providers.lenient_json import Json, as_dict, loads
from llmtape._providers.parsed_call import ParsedCall
from llmtape._providers.transcript import Message, ToolCall
from llmtape._request import echo
from llmtape._request.masks import Masker
from llmtape._request.redact import redactor_for
from llmtape._request.request import StoredRequest, canonical
from llmtape._request.rules import Rules

# Of an answer that has no text: what a provider fills in anew each time.
_ENVELOPE = re.compile(
    r"(?:.*_)?(?:id|at|time|duration|tokens|count|url)|.*(?:Id|Time|Count|Metadata|Uri)"
    r"|created|expires|meta|model|object|statistics|usage|uri|name"
)
# Of a request: how it names the turn before, where the provider keeps the conversation.
LINKS = ("previous_response_id", "previous_interaction_id", "thread", "conversation", "container")
_ID = re.compile(rb'"id": ?"([^"]+)"')
_NO_MEDIA = (".bin", ".vec")  # side files, such as a long signature of a model's thinking


class Said(NamedTuple):
    outcome: str  # "success", or the kind of error
    text: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    ending: Ending | None = None
    data: Any = None  # a tool's value, a ranking, the files beside a text, or a digest
    other_calls: tuple[ToolCall, ...] = ()
    further: tuple["Said", ...] = ()  # the choices after the first

    @property
    def calls(self) -> tuple[ToolCall, ...]:
        return self.other_calls + self.tool_calls

    def includes(self, message: Message) -> bool:
        is_said = message.role == "assistant" and message.text in self.text
        return is_said and all(call in self.tool_calls for call in message.tool_calls)


@dataclass(eq=False)
class Turn:
    """A request with one of its answers."""

    path: Path
    position: int  # among the cassette's answers
    fingerprint: str
    kind: str  # Only turns of one kind are compared.
    api: str
    request: StoredRequest  # after the cassette's rules
    model: str
    system: str
    messages: list[Message]
    said: Said
    tokens: int
    cost: float | None
    metadata: dict[str, Any]
    answer_id: str
    masks: tuple[str, ...]
    function: str  # whose tape it is
    follows: bool = False  # the one before it in its cassette, on the same connection
    is_kept: bool = False  # its file is the same on both sides
    parent: "Turn | None" = None
    children: list["Turn"] = field(default_factory=list)
    number: int = 1

    def __post_init__(self) -> None:
        self.prefixes = [hash(self.kind)]  # a hash of the first 0, 1, 2... messages
        for message in self.messages:
            calls = [(c.name, canonical([c.arguments])) for c in message.tool_calls]
            key = self.prefixes[-1], message.role, message.full_text, *calls
            self.prefixes.append(hash(key))

    @property
    def is_apps_own(self) -> bool:
        return self.api in ("tool", SERVICE)

    @property
    def news(self) -> list[Message]:
        """The messages that the model has not seen before."""
        parent = self.parent
        if not (parent and parent.prefixes[-1] in self.prefixes):
            return self.messages
        return list(dropwhile(parent.said.includes, self.messages[len(parent.messages) :]))

    @property
    def question(self) -> str:
        texts = [message.full_text for message in self.news if message.role != "assistant"]
        return "\n".join(texts)


class TurnReader:
    def __init__(self) -> None:
        self._redactor, self._prices = redactor_for(Settings({}).redact), Prices()

    def turns(self, path: Path) -> Iterator[Turn]:
        stored = CassetteView(path)
        if stored.whole_request is None:
            raise CassetteError(f"{path} continues a cassette that is missing or damaged.")
        request = stored.request
        values: dict[str, str] = {}
        if rules := stored.cassette.request.get("rules"):
            _, request, values = Rules.from_description(rules).apply(request)
        request = replace(request, body=self._redacted(request.body))
        asked = as_call(stored.cassette.provider, request, None)
        kind, api = _kind(asked, request)
        entries = stored.cassette.responses
        calls = [(e, *each) for e in entries for each in enumerate(stored.turns(e, request))]
        for position, (entry, number, call) in enumerate(calls):
            assert call.answer
            tokens, cost = call.usage.total_tokens, self._prices.of(call)
            found = _ID.search(call.answer.content)
            if values:  # An answer may repeat a masked value, which is another in each run.
                names, provider = {name: name for name in values}, stored.cassette.provider
                call.answer = echo.swap(call.answer, values, names, provider=provider)
                call.forget_output()
            files = entry.get("files", ())
            if call.answer.audio:  # Only their names show that the binary frames have changed.
                call.answer.content += str(files).encode()
            elif "transcript" in entry:  # Sound always differs, so words count in its place.
                call.request = self._redacted(call.request)
                files = () if call.output.text or b"$audio" not in call.answer.content else files
            yield Turn(
                path,
                position,
                stored.cassette.request["fingerprint"],
                kind,
                api,
                request,
                asked.model or "",
                call.transcript.system,
                call.transcript.messages or [Message("user", _spelled(request))],
                self._said(call, kind, files),
                tokens,
                cost,
                entry.get("metadata", {}),
                found[1].decode(errors="replace") if found else "",
                tuple(rules.get("mask", ())) if rules else (),
                stored.function,
                follows=number > 0,
            )

    def _said(self, call: ParsedCall, kind: str, files: Sequence[str]) -> Said:
        assert call.answer
        output, content = call.output, call.answer.content
        if kind == "text":
            first, *further = [self._choice(call, events) for events in choices_of(call) or [[]]]
            media = tuple(name for name in files if not name.endswith(_NO_MEDIA))
            return first._replace(data=media, further=tuple(further))
        body, digest = loads(content), sha256(content).hexdigest()
        if call.kind.is_plain_http:
            text = content.decode(errors="replace")
            if body is None:
                body = digest if "\ufffd" in text else text
            body = {"returned": {"status": call.answer.status, "body": body}}
        if call.kind.is_apps_own:
            body = self._redacted(Masker(("datetime", "uuid")).body(as_dict(body)))
            how = "raised" if "raised" in body else "returned"
            return Said("success" if how == "returned" else how, data=body.get(how))
        if output.outcome != "success":
            return Said(str(output.outcome))
        if kind == "ranking":
            results = as_dict(body).get("results") or as_dict(body).get("data") or []
            return Said("success", data=[as_dict(result).get("index") for result in results])
        if not body:
            return Said("success", data=digest)
        essence = _without_envelope(body)
        text = "" if files or kind == "embeddings" else json.dumps(essence, ensure_ascii=False)
        digest = sha256(canonical([essence]).encode()).hexdigest()
        return Said("success", self._redacted(text), data=digest)

    def _choice(self, call: ParsedCall, events: list[Json]) -> Said:
        """With no events, the answer has only one."""
        output = call.api.read_answer(events) if call.api and events else call.output
        ending, refusal = ending_of(call, events)
        both = output.tool_calls, output.other_calls
        calls = [[[call.name, call.arguments] for call in some] for some in both]
        text, *calls = self._redacted([output.text or refusal, *calls])
        own, other = (tuple(ToolCall(*each) for each in some) for some in calls)
        return Said(str(call.output.outcome), text, own, ending, other_calls=other)

    def _redacted(self, value: Any) -> Any:
        """An old revision may hold a key, and a review is often posted."""
        raw = json.dumps(value).encode()
        return self._redactor.value(value) if self._redactor.may_change(raw, value) else value


def link(turns: list[Turn]) -> None:
    """Give each turn the one that it continues."""
    by_messages: dict[Hashable, list[Turn]] = defaultdict(list)
    by_id = {}
    for turn in (turn for turn in turns if not turn.follows):
        by_messages[turn.prefixes[-1]].append(turn)
        by_messages[turn.prefixes[-1], turn.model, turn.system].append(turn)
        by_id[turn.answer_id] = turn
    for turn in (turn for turn in turns if turn.kind == "text" and not turn.position):
        links = [as_dict(turn.request.body).get(name) for name in LINKS]
        named = re.findall(r'"([^"]+)"', json.dumps(links)) if any(links) else []
        keys = (k for p in turn.prefixes[-2:0:-1] for k in ((p, turn.model, turn.system), p))
        starts = map(by_messages.get, keys)
        choices = [by_id[id] for id in named if id in by_id] or next(filter(None, starts), [])
        if choices:
            parent = max(choices, key=lambda choice: _fit(choice, turn))
            if turn not in _line_of(parent):
                turn.parent = parent
    firsts = {turn.path: turn for turn in turns if not turn.position}
    for before, turn in pairwise([*turns[:1], *turns]):
        turn.parent = before if turn.follows else firsts[turn.path].parent
    for turn in turns:
        turn.number = sum(1 for _ in _line_of(turn))
        if turn.parent and not _is_left_over(turn, turn.parent):
            turn.parent.children.append(turn)


def _is_left_over(turn: Turn, parent: Turn) -> bool:
    """It follows a tool call of an answer that has been recorded over since."""
    if parent.said.tool_calls or parent.prefixes[-1] not in turn.prefixes:
        return False
    return any(message.tool_calls for message in turn.messages[len(parent.messages) :])


def _line_of(turn: Turn | None) -> Iterator[Turn]:
    while turn:
        yield turn
        turn = turn.parent


def _fit(parent: Turn, turn: Turn) -> tuple[bool, ...]:
    """Several cassettes may have the same messages, such as an old one and its successor."""
    reply = next(iter(turn.messages[len(parent.messages) :]), Message("assistant"))
    is_answer = (reply.text, tuple(reply.tool_calls)) == (parent.said.text, parent.said.tool_calls)
    same = (parent.model == turn.model, parent.system == turn.system)
    return *same, is_answer, parent.is_kept == turn.is_kept


def _kind(asked: ParsedCall, request: StoredRequest) -> tuple[str, str]:
    """The turn's kind, and its API's name."""
    api = asked.api
    if request.is_tool:
        return f"tool {request.url}", "tool"
    if api is None:
        route = re.sub(r"[\w-]*\d{3}[\w-]*|[\w-]{20,}", "*", request.path)  # without its ids
        return f"other {request.method} {route}", SERVICE if asked.kind.is_plain_http else "other"
    name = f"{api.provider} {api.name}"
    if "embed" in f"{api.name} {asked.model if api.name == 'invoke' else ''}":
        return "embeddings", name
    kinds = {"rerank": "ranking", "count_tokens": "other count", "retrieve": "other retrieve"}
    return kinds.get(api.name, "text"), name


def _spelled(request: StoredRequest) -> str:
    if request.is_tool:
        return spelled_tool_call(request.url, request.body)
    body = "" if request.body is None else json.dumps(request.body, ensure_ascii=False)
    return f"{request.method} /{request.url.partition('/')[2]} {body}".strip()


def _without_envelope(value: Any) -> Any:
    if isinstance(value, dict):
        return {k: _without_envelope(v) for k, v in value.items() if not _ENVELOPE.fullmatch(k)}
    is_vector = isinstance(value, list) and all(type(item) is float for item in value[:1])
    return value if is_vector or not isinstance(value, list) else [*map(_without_envelope, value)]
