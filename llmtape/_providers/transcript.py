"""What requests and responses say, in terms that name no provider."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from llmtape._providers.lenient_json import Json, loads
from llmtape._providers.usage import TokenUsage

USUAL_ANSWER = 500  # tokens, for an estimate where nothing tells the length


@dataclass(frozen=True)
class ToolCall:
    """A model's request to run a tool. Two are equal if name and arguments are."""

    __module__, __firstlineno__ = "llmtape", None  # see llmtape/__init__.py

    name: str
    arguments: Any  # a dict, or the raw text where that is not a JSON object
    id: str | None = field(default=None, compare=False)


@dataclass
class Message:
    role: str  # "user", "assistant" or "tool"
    text: str = ""
    tool_calls: list[ToolCall] = field(default_factory=list)
    tool_results: list[str] = field(default_factory=list)

    @property
    def full_text(self) -> str:
        return "\n".join(filter(None, [*self.tool_results, self.text]))


@dataclass
class Transcript:
    """A request. Each input of an embedding call is one message."""

    system: str = ""
    messages: list[Message] = field(default_factory=list)
    tools: list[str] = field(default_factory=list)
    schemas: Json = field(default_factory=dict)  # of the tools' arguments
    forced: list[str] | None = None  # if the model must call a tool: the names that it is given

    @classmethod
    def of_inputs(cls, texts: Iterable[str], system: str = "") -> "Transcript":
        return cls(system, [Message("user", text) for text in texts])

    @property
    def forced_tools(self) -> Json:
        """The schema of each tool of which the model must call one. With no name given, of all."""
        named = {name: self.schemas.get(name) for name in self.forced or () if name}
        return {} if self.forced is None else named or self.schemas

    @property
    def last_text(self) -> str:
        return self.messages[-1].full_text if self.messages else ""


class Charge(NamedTuple):
    """What one model used for a call. Units and tiers go by their names in genai-prices."""

    usage: TokenUsage
    # What has a rate of its own: some of the tokens, or a tool's uses. With a unit that the
    # table has no rate for, the call has no price.
    units: Mapping[str, int] = {}
    tier: Mapping[str, str] = {}
    model: str = ""  # if it may not be the one that answered
    dollars: float | None = None  # if the provider says what it has charged


@dataclass
class Output:
    """A response. Of several choices, it is the first."""

    text: str = ""
    tool_calls: list[ToolCall] = field(default_factory=list)
    usage: TokenUsage = field(default_factory=TokenUsage)
    model: str = ""
    outcome: str | None = "success"  # None until the answer has arrived
    charges: Sequence[Charge] = ()  # with none, `usage` is all that is billed
    # Those of built-in tools, such as a web search, and chat's deprecated `function_call`.
    other_calls: Sequence[ToolCall] = ()


def tool_call(name: str, arguments: Any, id: str) -> ToolCall:
    if isinstance(arguments, str) and isinstance(parsed := loads(arguments), dict):
        arguments = parsed
    return ToolCall(name, arguments or {}, id or None)


def estimate_prompt(transcript: Transcript) -> int:
    texts = [transcript.system, *transcript.tools, *(m.full_text for m in transcript.messages)]
    calls = [call for message in transcript.messages for call in message.tool_calls]
    return max(1, estimate_tokens("".join(texts), calls))


def estimate_tokens(text: str, tool_calls: Iterable[ToolCall] = ()) -> int:
    """For where no provider gave a count: one token to four characters."""
    called = sum(len(c.name) + len(json.dumps(c.arguments, ensure_ascii=False)) for c in tool_calls)
    return (len(text) + called + 3) // 4
