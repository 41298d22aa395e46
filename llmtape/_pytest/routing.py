"""Which mock answers a call."""

from __future__ import annotations

from contextvars import ContextVar
from typing import Any

import wrapt

from llmtape._errors import TapeUnsupportedError
from llmtape._http.messages import Answer
from llmtape._pytest.mock import Mock, RefusedError
from llmtape._script.render import purpose
from llmtape._script.script import Script
from llmtape._sdk.install import install
from llmtape._tape import scope
from llmtape._tape.session import Session
from llmtape._wire.call import Call, interaction_of

_NAMES = {"openai": "OpenAI", "anthropic": "Anthropic", "gemini": "Gemini"}

# The arguments of the LangChain chat model that is being called.
chat_model_call: ContextVar[dict[str, Any] | None] = ContextVar("llmtape chat model", default=None)


class Mocks(Script):
    """A test's mocks, as the last script of its tape: it answers or refuses every call."""

    def __init__(self, is_strict: bool, after_own_script: bool) -> None:
        super().__init__([])
        self._is_strict, self._after_own_script = is_strict, after_own_script
        self._active: dict[str, Mock] = {}

    def get(self, provider: str) -> Mock:
        if provider not in self._active:
            kind = Mock
            if provider == "langchain":
                from llmtape._pytest.langchain import LangChainMock

                kind = LangChainMock
            self._active[provider] = kind(provider).set_strict_mode(self._is_strict)
        return self._active[provider]

    def take_over(self, session: Session) -> None:
        own = session.own_script if self._after_own_script else None
        session.deck, session.scripts = None, (own, self) if own else (self,)
        install()

    def answer(self, call: Call, timeout: float | None) -> Answer:
        is_chat_model = "langchain" in self._active and chat_model_call.get() is not None
        mock = self._active.get("langchain" if is_chat_model else call.provider)
        if mock is None:
            return _refused(
                f"This {call.provider} call was refused, as the test mocks only "
                f"{' and '.join(self._active)}. Add the mock_{call.provider} fixture."
            )
        asked = interaction_of(call)
        try:
            purpose(asked)
        except TapeUnsupportedError:
            return _refused(
                f"{_NAMES[call.provider]} network blocked: mock_{mock.provider} answers only "
                f"generation, embeddings and token counts, not {asked.method} {asked.path}. "
                "Record this call with llm_recorder."
            )
        return mock._answer(call, timeout)


def _refused(message: str) -> Answer:
    # As an answer it reaches the app, and no tape raises it again once the app has caught it.
    return Answer(exception=RefusedError(message))


def mocked_session() -> Session | None:
    session = scope.active()
    return session if session and any(isinstance(s, Mocks) for s in session.scripts) else None


def _patch_legacy_gemini(_: object) -> None:
    from llmtape._pytest import gemini_legacy

    gemini_legacy.patch()


wrapt.register_post_import_hook(_patch_legacy_gemini, "google.generativeai")
