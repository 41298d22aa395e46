"""The mock fixtures: queues of replies, which the real SDK parses from wire bytes.

A mock's replies are written as a script's are, but it chooses among them by pytest-mockllm's
rules: an error waits for a number of successes, never hits an embedding, and replaces the last.
"""

from __future__ import annotations

import math
import threading
from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from importlib import import_module
from types import ModuleType
from typing import Any, NamedTuple

import wrapt

from llmtape._adapters.sdks import gemini_legacy, langchain
from llmtape._errors import ConfigError, RefusedError, ScriptExhaustedError, TapeUnsupportedError
from llmtape._http.messages import Answer
from llmtape._providers.apis.bedrock_invoke import INVOKE
from llmtape._providers.call import Call, parsed
from llmtape._providers.cost import total_cost
from llmtape._providers.lenient_json import loads
from llmtape._providers.parsed_call import ParsedCall
from llmtape._providers.transcript import ToolCall
from llmtape._providers.usage import TokenUsage
from llmtape._pytest.marks import PROVIDERS
from llmtape._routing.missing_keys import PLACEHOLDER
from llmtape._script import checks, content, replies
from llmtape._script.content import Content
from llmtape._script.render import AUTOMATIC, purpose, render_fixed
from llmtape._script.replies import Reply, ScriptedError
from llmtape._script.script import Script

_NAMES = {"openai": "OpenAI", "other": "LLM"}  # where a capital letter is not enough
_METHODS = {
    ("openai", "chat"): "chat.completions.create",
    ("openai", "responses"): "responses.create",
    ("openai", "embeddings"): "embeddings.create",
    ("anthropic", "messages"): "messages.create",
}


class NoResponseError(ScriptExhaustedError, RuntimeError):
    """A strict mock has no response left. Suites for pytest-mockllm expect a RuntimeError."""


class Entry(dict[str, Any]):
    """A call's arguments as passed, and its `outcome`. It has the attributes of `Call` too."""

    _call: Call

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._call, name)


class _Error(NamedTuple):
    scripted: ScriptedError
    after_calls: int
    times: float  # that are left


_DEFAULT = Reply(Content(text="Mock response from llmtape"))


class Mock:
    """The methods that set something return the mock, so they chain."""

    def __init__(self, provider: str) -> None:
        self.provider = provider
        #: Every attempt, also those that failed.
        self.calls: list[Entry] = []
        #: How many responses were given. Errors, embeddings and token counts take none.
        self.call_count = 0
        self._queue: deque[Reply] = deque()
        self._default: Reply | None = None
        self._error: _Error | None = None
        self._is_strict = False
        self._lock = threading.Lock()

    def add_response(self, content: str = "", **options: Any) -> Mock:
        """Queue a response.

        The options are stream_chunks, tool_calls, tool_call_chunks, token_usage, latency_ms
        and model.
        """
        self._queue.append(_response(content, **_known(options)))
        return self

    def add_responses(self, *contents: str) -> Mock:
        self._queue.extend([_response(each) for each in contents])
        return self

    def set_default_response(self, content: str = "", **options: Any) -> Mock:
        """Answer with this whenever the queue is empty."""
        self._default = _response(content, **_known(options))
        return self

    def set_strict_mode(self, enabled: bool = True) -> Mock:
        """With no response and no default left, raise in place of giving a placeholder."""
        self._is_strict = enabled
        return self

    def simulate_error(
        self, error_type: str, *, times: int | None = None, after_calls: int = 0, message: str = ""
    ) -> Mock:
        """Make the SDK raise its own error: after that many successes, `times` times or always."""
        kind = checks.one_of("error_type", error_type, replies.ERROR_KINDS)
        self._error = _Error(
            ScriptedError(kind, message=checks.text("message", message)),
            checks.whole_number("after_calls", after_calls, 0),
            math.inf if times is None else checks.whole_number("times", times, 1),
        )
        return self

    def reset(self) -> None:
        """Forget the queue, the error and the calls."""
        self._queue.clear()
        self.calls.clear()
        self._error, self.call_count = None, 0

    @property
    def request_ledger(self) -> list[Entry]:
        return self.calls

    @property
    def last_call(self) -> Entry | None:
        return self.calls[-1] if self.calls else None

    @property
    def usage(self) -> TokenUsage:
        return sum((entry.usage for entry in self.calls), TokenUsage())

    @property
    def total_tokens(self) -> int:
        return self.usage.total_tokens

    @property
    def total_prompt_tokens(self) -> int:
        return self.usage.prompt_tokens

    @property
    def total_completion_tokens(self) -> int:
        return self.usage.completion_tokens

    @property
    def cost(self) -> float | None:
        """An estimate in dollars, or None if the price of a model is unknown."""
        return total_cost(parsed(entry._call) for entry in self.calls)

    def _has_answer(self, call: ParsedCall) -> bool:
        """One that the test has set, as opposed to a placeholder."""
        fails = self._error and self._error.times and self.call_count >= self._error.after_calls
        with suppress(TapeUnsupportedError):
            is_set = self._queue or self._default or fails or self._is_strict
            return bool(is_set) and purpose(call) == "generate"
        return False

    def _answer(self, call: Call, timeout: float | None) -> Answer:
        with self._lock:
            number = len(self.calls) + 1
            method = _METHODS.get((call.provider, call.endpoint), call.endpoint)
            entry = Entry(type=method, call_number=number)
            entry.update(self._arguments(call))
            entry._call = call
            self.calls.append(entry)
            answer, entry["outcome"] = self._choose(parsed(call), number, timeout)
            return answer

    def _choose(self, call: ParsedCall, number: int, timeout: float | None) -> tuple[Answer, str]:
        if purpose(call) != "generate":
            return render_fixed(AUTOMATIC, call, number, timeout), "success"
        if (error := self._error) and error.times and self.call_count >= error.after_calls:
            self._error = error._replace(times=error.times - 1)
            return _failed(error.scripted, call, number), error.scripted.kind
        response = self._queue.popleft() if self._queue else self._default
        if response is None and self._is_strict:
            missing = NoResponseError(
                f"No mock response configured for call #{self.call_count + 1} to "
                f"mock_{self.provider}, which is strict. Use add_response or set_default_response."
            )
            return Answer(exception=missing), "no_response"
        answer = render_fixed(self._fitted(response or _DEFAULT, call), call, number, timeout)
        self.call_count += not answer.failure
        return answer, answer.failure or "success"

    def _arguments(self, call: Call) -> dict[str, Any]:
        return {"model": call.model, **call.kwargs}

    def _fitted(self, reply: Reply, call: ParsedCall) -> Reply:
        return reply


class LangChainMock(Mock):
    def __init__(self, provider: str) -> None:
        super().__init__(provider)
        langchain.patch(_import("langchain_core.language_models.chat_models").BaseChatModel)

    @cached_property
    def model(self) -> Any:
        """A chat model that this mock answers."""
        return _import("langchain_openai").ChatOpenAI(model="gpt-4o", api_key=PLACEHOLDER)

    def _arguments(self, call: Call) -> dict[str, Any]:
        return super()._arguments(call) | (langchain.chat_model_call.get() or {})

    def _fitted(self, reply: Reply, call: ParsedCall) -> Reply:
        """Some models ask for structured output as a tool call. JSON text serves them too."""
        said = reply.does
        if isinstance(said, Content) and call.transcript.forced_tools and not said.tool_calls:
            value = loads(said.text)
            if isinstance(value, dict):
                return replace(reply, does=replace(said, text="", json=value))
        return reply


def _import(name: str) -> ModuleType:
    try:
        return import_module(name)
    except ImportError as error:
        raise ConfigError(f"mock_langchain needs llmtape's [langchain] extra: {error}") from error


class Mocks(Script):
    """A test's mocks, as the last script of its tape.

    They answer or refuse every call, unless the test has cassettes too.
    """

    def __init__(self, is_strict: bool, leaves_the_rest: bool) -> None:
        super().__init__([])
        self.leaves_the_rest = leaves_the_rest
        self._is_strict = is_strict
        self._active: dict[str, Mock] = {}

    def __reduce__(self) -> tuple[object, ...]:
        raise TypeError("Mocks can't be copied: the test would not see the copy's calls.")

    def get(self, provider: str) -> Mock:
        if provider not in self._active:
            kind = LangChainMock if provider == "langchain" else Mock
            self._active[provider] = kind(provider).set_strict_mode(self._is_strict)
        return self._active[provider]

    def answer(self, call: Call, timeout: float | None) -> Answer | None:
        is_chat_model = "langchain" in self._active and langchain.chat_model_call.get() is not None
        mock = self._active.get("langchain" if is_chat_model else call.provider)
        if self.leaves_the_rest and not (mock and mock._has_answer(parsed(call))):
            return None
        if mock is None:
            advice = f"Add the mock_{call.provider} fixture."
            if call.provider not in PROVIDERS:
                advice = (
                    "There is no mock fixture for it. In place of the mocks, give the test a "
                    "script, or record it with llm_recorder."
                )
            return _refused(
                f"This {call.provider} call was refused, as the test mocks only "
                f"{' and '.join(self._active)}. {advice}"
            )
        asked = parsed(call)
        try:
            purpose(asked)
        except TapeUnsupportedError:
            name = _NAMES.get(call.provider, call.provider.capitalize())
            limit = " Of invoke calls, it answers only Claude's." if asked.api is INVOKE else ""
            return _refused(
                f"{name} network blocked: mock_{mock.provider} answers only "
                f"generation, embeddings and token counts, not {asked.method} {asked.path}.{limit} "
                "Record this call with llm_recorder."
            )
        return mock._answer(call, timeout)


def _refused(message: str) -> Answer:
    # As an answer it reaches the app, and no tape raises it again once the app has caught it.
    return Answer(exception=RefusedError(message))


def _known(options: dict[str, Any]) -> dict[str, Any]:
    names = list(_response.__kwdefaults__ or ())
    if unknown := sorted(options.keys() - names):
        raise TypeError(
            f"A response has no option {unknown[0]!r}. It takes its text, then {', '.join(names)}."
        )
    return options


def _response(
    text: str,
    *,
    stream_chunks: Sequence[str] | None = None,
    tool_calls: Sequence[ToolCall | Mapping[str, Any]] | None = None,
    tool_call_chunks: Sequence[str] | None = None,
    token_usage: TokenUsage | None = None,
    latency_ms: float = 0,
    model: str | None = None,
) -> Reply:
    given = {"text": text, "tool_calls": tool_calls, "usage": token_usage}
    said = content.checked({key: value for key, value in given.items() if value is not None})
    # Unlike a script's, these chunks need not add up to the whole.
    chunks = checks.texts("stream_chunks", stream_chunks or ())
    call_chunks = checks.texts("tool_call_chunks", tool_call_chunks or ())
    said = replace(said, text=said.text or "".join(chunks))
    said = replace(said, chunks=chunks, tool_call_chunks=call_chunks, model=model)
    return Reply(said, checks.seconds("latency_ms", latency_ms) / 1000)


def _failed(error: ScriptedError, call: ParsedCall, number: int) -> Answer:
    if error.kind == "timeout" and call.provider == "gemini" and call.api:
        # Its SDK has no error of its own for a timeout, but its server has a deadline.
        message = error.message or "Deadline exceeded."
        late = {"code": 504, "message": message, "status": "DEADLINE_EXCEEDED"}
        return call.api.json_answer({"error": late}, f"mock{number}", 504)
    return render_fixed(Reply(error), call, number, None)


wrapt.register_post_import_hook(gemini_legacy.patch, "google.generativeai")
