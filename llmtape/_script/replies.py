"""The replies that a script is made of, and when each applies."""

from __future__ import annotations

import re
import reprlib
import sys
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import Any

from llmtape._errors import ScriptError
from llmtape._providers.call import Call
from llmtape._providers.parsed_call import ParsedCall
from llmtape._providers.transcript import ToolCall
from llmtape._providers.usage import TokenUsage
from llmtape._script import checks, content
from llmtape._script.content import Content

ERROR_KINDS = (
    "rate_limit",
    "auth",
    "timeout",
    "connection",
    "server",
    "invalid_request",
    "context_length",
    "not_found",
    "overloaded",
)
# What only an override can do to the answer that a call would have got.
FAULT_KINDS = ("outage", "cut", "length", "refusal", "empty", "broken_json")
WHEN_KEYS = ("text", "regex", "system", "model", "tool")


@dataclass(frozen=True)
class ScriptedError:
    kind: str
    retry: bool = False
    retry_after: float | None = None
    message: str = ""  # a mock's, in place of the provider's usual one


@dataclass(frozen=True)
class Reply:
    does: Content | ScriptedError | BaseException | Callable[[Call], object]
    delay: float = 0.0
    when: When | None = None
    times: int | None = None

    def __str__(self) -> str:
        does = self.does
        if isinstance(does, ScriptedError):
            return f"error {does.kind}"
        if isinstance(does, BaseException):
            return type(does).__name__
        if not isinstance(does, Content):
            return f"function {getattr(does, '__name__', type(does).__name__)}"
        if does.tool_calls:
            return f"tool call {', '.join(call.name for call in does.tool_calls)}"
        if does.embedding:
            return "embedding"
        return reprlib.repr(does.text or does.refusal if does.json is None else does.json)


def reply(
    text: object = None,
    *,
    tool_calls: Sequence[ToolCall | Mapping[str, Any]] | None = None,
    json: object = None,
    thinking: str | None = None,
    refusal: str | None = None,
    finish_reason: str | None = None,
    usage: TokenUsage | Mapping[str, int] | None = None,
    chunks: Sequence[str] | None = None,
    tool_call_chunks: Sequence[str] | None = None,
    embedding: Sequence[float] | Sequence[Sequence[float]] | None = None,
    cut_after: int | None = None,
    delay: float = 0,
    when: str | Mapping[str, Any] | None = None,
    times: int | None = None,
) -> Reply:
    """A scripted reply with more to it than its text.

    `chunks` and `tool_call_chunks` are the pieces in which a stream carries the text and the
    first tool call's arguments. `cut_after` drops the connection after that many pieces.
    `delay` is in seconds; past the client's timeout, it times out at once.

    A reply with `when` is tried before those without, and stays unless it has `times`.
    To give `when`, `times` or `delay` to a function or an exception, pass it as `text`.
    """
    given = {
        "tool_calls": tool_calls,
        "json": json,
        "thinking": thinking,
        "refusal": refusal,
        "finish_reason": finish_reason,
        "usage": usage,
        "chunks": chunks,
        "tool_call_chunks": tool_call_chunks,
        "embedding": embedding,
        "cut_after": cut_after,
    }
    given = {key: value for key, value in given.items() if value is not None}
    if text is None or isinstance(text, str):
        base = Reply(content.checked(given if text is None else {"text": text, **given}))
    elif given:
        raise checks.wrong("text", f"a string when the reply has {', '.join(given)}", text)
    else:
        base = as_reply(text)
    return _scheduled(base, delay, when, times)


def tool_call(name: str, /, **arguments: Any) -> ToolCall:
    """A reply that calls one tool. For parallel calls, use `reply(tool_calls=[...])`.

    It equals an entry of `Call.tool_calls` with the same name and arguments. For that, an argument
    may be `unittest.mock.ANY`.
    """
    if (mock := sys.modules.get("unittest.mock")) and _holds(arguments, mock.ANY):
        return ToolCall(name, arguments)
    return content.tool_calls("tool_call", {"name": name, "arguments": arguments})[0]


def _holds(value: object, wanted: object) -> bool:
    items = value.values() if isinstance(value, dict) else value if type(value) is list else ()
    return value is wanted or any(_holds(item, wanted) for item in items)


def error(
    kind: str,
    *,
    times: int | None = None,
    retry: bool = False,
    retry_after: float | None = None,
    delay: float = 0,
    when: str | Mapping[str, Any] | None = None,
) -> Reply:
    """A reply that makes the SDK raise its own exception for `kind`.

    The kinds are rate_limit, auth, timeout, connection, server, invalid_request,
    context_length, not_found and overloaded. The error reaches the app at once. With
    `retry=True` the SDK's retry loop runs, without sleeping, and takes the next reply.

    An override also takes the sweep's faults: outage, cut, length, refusal, empty and broken_json.
    """
    if not isinstance(retry, bool):
        raise checks.wrong("retry", "true or false", retry)
    wait = None if retry_after is None else checks.seconds("retry_after", retry_after)
    scripted = ScriptedError(checks.one_of("error", kind, ERROR_KINDS + FAULT_KINDS), retry, wait)
    return _scheduled(Reply(scripted), delay, when, times)


def as_reply(value: object) -> Reply:
    """Any entry of a script, or what a reply function returned."""
    if isinstance(value, Reply):
        return value
    if isinstance(value, str):
        return Reply(Content(text=value))
    if isinstance(value, dict) or checks.is_model(value):
        return reply(json=value)
    calls = value if isinstance(value, list | tuple) else [value]
    if calls and all(isinstance(call, ToolCall) for call in calls):
        return Reply(content.checked({"tool_calls": calls}))
    if isinstance(value, type):
        return Reply(_exception(value))
    if isinstance(value, BaseException) or callable(value):
        return Reply(value)
    raise ScriptError(
        f"{reprlib.repr(value)} is not a reply. Use a string, a dict, a Pydantic model, an "
        "exception, a function, tool_call(), error() or reply(). Other JSON goes in reply(json=)."
    )


def _exception(kind: type) -> BaseException:
    with suppress(TypeError):
        if issubclass(kind, BaseException):
            return kind()
    raise ScriptError(f"The class {kind.__name__} is not a reply. Use an instance of it.")


def _scheduled(base: Reply, delay: object, when: object, times: object) -> Reply:
    return replace(
        base,
        delay=checks.seconds("delay", delay) or base.delay,
        when=base.when if when is None else When.parse(when),
        times=base.times if times is None else checks.whole_number("times", times, 1),
    )


@dataclass(frozen=True)
class When:
    text: str = ""
    regex: re.Pattern[str] | None = None
    system: str = ""
    model: str = ""
    tool: str = ""

    @classmethod
    def parse(cls, value: object) -> When:
        if isinstance(value, str):
            return cls(text=value)
        if not isinstance(value, Mapping):
            raise checks.wrong(
                "when", f"text, or a mapping with any of {', '.join(WHEN_KEYS)}", value
            )
        fields = dict(checks.mapping("when", value, WHEN_KEYS))
        try:
            regex = re.compile(fields.pop("regex")) if "regex" in fields else None
        except (re.error, TypeError) as error:
            raise ScriptError(f"when has a bad regex: {error}.") from None
        return cls(regex=regex, **{k: checks.text(f"when {k}", v) for k, v in fields.items()})

    def objection(self, call: ParsedCall) -> str | None:
        """Why this does not hold for `call`, or None if it does."""
        request = call.transcript
        if self.model and not fnmatchcase(call.model or "", self.model):
            return f"the model is not {self.model!r}"
        if self.tool and self.tool not in request.tools:
            return f"the request offers no tool {self.tool!r}"
        if self.system and _folded(self.system) not in _folded(request.system):
            return f"the system prompt does not contain {self.system!r}"
        if self.text and _folded(self.text) not in _folded(request.last_text):
            return f"the last message does not contain {self.text!r}"
        if self.regex and not self.regex.search(request.last_text):
            return f"the last message does not match {self.regex.pattern!r}"
        return None


def _folded(text: str) -> str:
    return unicodedata.normalize("NFC", text.casefold())
