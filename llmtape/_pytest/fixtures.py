"""The fixtures whose names pytest-mockllm has too."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from llmtape._api.recorder import RecorderLog
    from llmtape._pytest.mock import Mock, Mocks
    from llmtape._pytest.per_test import PerTest


@pytest.fixture
def llm_recorder(_llmtape: PerTest) -> RecorderLog:
    """Replay or record the test's LLM calls. Gives the log of its tape."""
    return _llmtape.recorder()


@pytest.fixture
def _llmtape_mocks(_llmtape: PerTest) -> Mocks:
    return _llmtape.mocks()


def _mock_fixture(provider: str, calls: str) -> object:
    def fixture(_llmtape_mocks: Mocks) -> Mock:
        return _llmtape_mocks.get(provider)

    fixture.__doc__ = f"Answer {calls} from a queue."
    return pytest.fixture(fixture, name=f"mock_{provider}")


mock_openai = _mock_fixture("openai", "OpenAI calls")
mock_anthropic = _mock_fixture("anthropic", "Anthropic calls")
mock_gemini = _mock_fixture("gemini", "Gemini calls")
mock_bedrock = _mock_fixture("bedrock", "Bedrock calls")
mock_ollama = _mock_fixture("ollama", "Ollama calls")
mock_langchain = _mock_fixture("langchain", "the calls of LangChain's chat models")


@pytest.fixture
def mock_llm(_llmtape_mocks: Mocks, request: pytest.FixtureRequest) -> Mock:
    """The mock that @pytest.mark.llm_mock(provider=...) names, or else OpenAI's."""
    from llmtape._pytest.marks import marked_provider

    return _llmtape_mocks.get(marked_provider(request.node))
