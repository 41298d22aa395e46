"""LLMRecorder"""

import pytest

import llmtape
from llmtape import LLMRecorder
from tests.support.calls import ask, ask_async


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.delenv("LLMTAPE_CASSETTE_DIR")
    monkeypatch.chdir(tmp_path)
    return "tapes/chat.yaml"


async def test_the_path_gives_the_folder_and_the_name(path, tmp_path, clients, provider):
    with LLMRecorder(path, record_mode="once") as recorder:
        ask(clients.openai())
    assert (recorder.call_count, recorder.play_count) == (1, 0)
    provider.stop()
    async with LLMRecorder(tmp_path / path) as recorder:
        assert await ask_async(clients.async_openai()) == "Answer 1 to Hi"
    assert recorder.play_count == 1
    with llmtape.tape("chat", cassette_dir=tmp_path / "tapes"):
        assert ask(clients.openai()) == "Answer 1 to Hi"


def test_none_replays_whatever_the_variable_says(path, clients, set_mode):
    set_mode("record")
    with pytest.raises(llmtape.CassetteNotFoundError), LLMRecorder(path, record_mode="none"):
        ask(clients.openai())


def test_a_wrong_mode_is_a_value_error(path):
    with pytest.raises(ValueError, match=r"LLMRecorder\(\).*mode"):
        LLMRecorder(path, record_mode="auto")


def test_it_needs_no_pytest(project):
    project.run(
        """
        import sys
        sys.modules["pytest"] = None
        from llmtape import LLMRecorder, TokenUsage
        with LLMRecorder("tapes/chat.yaml") as recorder:
            assert recorder.usage == TokenUsage()
        """
    )
