"""Notes the arguments of LangChain's chat models, for `mock_langchain`."""

from contextvars import ContextVar
from inspect import isasyncgen, iscoroutine, isgenerator
from typing import Any

from llmtape._adapters.shared.patch import wrap
from llmtape._tape import scope
from llmtape._tape.scope import InTape

chat_model_call: ContextVar[dict[str, Any] | None] = ContextVar("llmtape chat model", default=None)


def patch(chat_model: type) -> None:
    for method in ("invoke", "ainvoke", "stream", "astream", "generate", "agenerate"):
        wrap(chat_model, method, _note_arguments)


def _note_arguments(wrapped: Any, _: Any, args: Any, kwargs: Any) -> Any:
    session = scope.mocked()
    if session is None or chat_model_call.get() is not None:  # `invoke` calls `generate`
        return wrapped(*args, **kwargs)
    messages = args[0] if args else kwargs.get("input", kwargs.get("messages"))
    inside = InTape(session, (chat_model_call, {"type": wrapped.__name__, "messages": messages}))
    with inside:
        result = wrapped(*args, **kwargs)
    if iscoroutine(result):
        return _awaited(inside, result)
    if isasyncgen(result):
        return inside.async_generator(result)
    return inside.generator(result) if isgenerator(result) else result


async def _awaited(inside: InTape, coroutine: Any) -> Any:
    with inside:
        return await coroutine
