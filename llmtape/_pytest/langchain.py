"""`mock_langchain`. A chat model runs for real, and its SDK call is answered."""

from dataclasses import replace
from functools import cached_property
from importlib import import_module
from inspect import isasyncgen, iscoroutine, isgenerator
from types import ModuleType
from typing import Any

from llmtape._errors import ConfigError
from llmtape._pytest.mock import Mock
from llmtape._pytest.routing import chat_model_call, mocked_session
from llmtape._script.content import Content
from llmtape._sdk.keys import PLACEHOLDER
from llmtape._sdk.patch import wrap
from llmtape._tape.scope import Inside
from llmtape._wire.call import Call
from llmtape._wire.interaction import Interaction
from llmtape._wire.loose import loads

_METHODS = ("invoke", "ainvoke", "stream", "astream", "generate", "agenerate")


class LangChainMock(Mock):
    def __init__(self, provider: str) -> None:
        super().__init__(provider)
        base = _import("langchain_core.language_models.chat_models").BaseChatModel
        for method in _METHODS:
            wrap(base, method, _note_arguments)

    @cached_property
    def model(self) -> Any:
        """A chat model that this mock answers."""
        return _import("langchain_openai").ChatOpenAI(model="gpt-4o", api_key=PLACEHOLDER)

    def _arguments(self, call: Call) -> dict[str, Any]:
        return super()._arguments(call) | (chat_model_call.get() or {})

    def _fitted(self, content: Content, call: Interaction) -> Content:
        """Some models ask for structured output as a tool call. JSON text serves them too."""
        if call.transcript.forced_tools and not content.tool_calls:
            value = loads(content.text)
            if isinstance(value, dict):
                return replace(content, text="", json=value)
        return content


def _import(name: str) -> ModuleType:
    try:
        return import_module(name)
    except ImportError as error:
        raise ConfigError(f"mock_langchain needs llmtape's [langchain] extra: {error}") from error


def _note_arguments(wrapped: Any, _: Any, args: Any, kwargs: Any) -> Any:
    session = mocked_session()
    if session is None or chat_model_call.get() is not None:  # `invoke` calls `generate`
        return wrapped(*args, **kwargs)
    messages = args[0] if args else kwargs.get("input", kwargs.get("messages"))
    inside = Inside(session, (chat_model_call, {"type": wrapped.__name__, "messages": messages}))
    with inside:
        result = wrapped(*args, **kwargs)
    if iscoroutine(result):
        return _awaited(inside, result)
    if isasyncgen(result):
        return inside.async_generator(result)
    return inside.generator(result) if isgenerator(result) else result


async def _awaited(inside: Inside, coroutine: Any) -> Any:
    with inside:
        return await coroutine
