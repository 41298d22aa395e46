"""The fixtures whose names pytest-mockllm has too."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from llmtape._api.recorder import RecorderLog
    from llmtape._pytest.mock import Mock, Mocks
    from llmtape._pytest.stage import Stage


@pytest.fixture
def llm_recorder(_llmtape: Stage) -> RecorderLog:
    """Replay or record the test's LLM calls. Gives the log of its tape."""
    return _llmtape.recorder()


@pytest.fixture
def _llmtape_mocks(_llmtape: Stage) -> Mocks:
    return _llmtape.mocks()


@pytest.fixture
def mock_openai(_llmtape_mocks: Mocks) -> Mock:
    """Answer OpenAI calls from a queue."""
    return _llmtape_mocks.get("openai")


@pytest.fixture
def mock_anthropic(_llmtape_mocks: Mocks) -> Mock:
    """Answer Anthropic calls from a queue."""
    return _llmtape_mocks.get("anthropic")


@pytest.fixture
def mock_gemini(_llmtape_mocks: Mocks) -> Mock:
    """Answer Gemini calls from a queue."""
    return _llmtape_mocks.get("gemini")


@pytest.fixture
def mock_langchain(_llmtape_mocks: Mocks) -> Mock:
    """Answer the calls of LangChain's chat models from a queue."""
    return _llmtape_mocks.get("langchain")


@pytest.fixture
def mock_llm(_llmtape_mocks: Mocks, _llmtape: Stage) -> Mock:
    """The mock that @pytest.mark.llm_mock(provider=...) names, or else OpenAI's."""
    return _llmtape_mocks.get(_llmtape.marked_provider())
