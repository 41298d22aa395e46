"""The fixtures whose names pytest-mockllm has too."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pytest

from llmtape._errors import ConfigError

if TYPE_CHECKING:
    from llmtape._pytest.mock import Mock
    from llmtape._pytest.recorder import RecorderLog
    from llmtape._pytest.routing import Mocks
    from llmtape._pytest.stage import Stage

PROVIDERS = ("openai", "anthropic", "gemini", "langchain")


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
def mock_llm(_llmtape_mocks: Mocks, request: pytest.FixtureRequest) -> Mock:
    """The mock that @pytest.mark.llm_mock(provider=...) names, or else OpenAI's."""
    return _llmtape_mocks.get(_marked_provider(request.node))


def mocked_providers(item: pytest.Item) -> list[str]:
    names = getattr(item, "fixturenames", ())
    providers = [provider for provider in PROVIDERS if f"mock_{provider}" in names]
    return [*providers, _marked_provider(item)] if "mock_llm" in names else providers


def _marked_provider(item: pytest.Item) -> str:
    marker = item.get_closest_marker("llm_mock")
    given = [*marker.args, *marker.kwargs.values()] if marker else []
    if marker and (len(given) > 1 or marker.kwargs.keys() - {"provider"}):
        raise ConfigError("llm_mock takes only a provider.")
    provider: str = given[0] if given else "openai"
    if provider not in PROVIDERS:
        raise ConfigError(
            f"llm_mock: provider must be one of {', '.join(PROVIDERS)}, not {provider!r}."
        )
    return provider
