"""The plugin beside other recorders. Each run is a new process, as they patch it for good."""

import sys

import pytest


@pytest.mark.parametrize("neighbour", ["recording", "cassetter"])
def test_both_recorders_work_in_one_run(suite, neighbour):
    suite.without.remove(neighbour)
    suite.write(
        "test_a.py",
        """
        @pytest.mark.vcr
        def test_theirs(): assert ask("theirs") == "Answer 1 to theirs"
        def test_ours(llm_recorder): assert ask("ours") == "Answer 2 to ours"
        def test_mocked(mock_openai): assert "llmtape" in ask()
        """,
    )
    suite.run("--record-mode=once", "--llm-record", fresh=True, passed=3)
    assert suite.cassettes() == ["test_a/test_ours"]
    assert suite.run("--record-mode=none", "--llm-block-network", fresh=True, passed=3).sent == []


def test_pytest_mockllm_keeps_its_names_and_one_line_says_so(suite, monkeypatch):
    suite.without.remove("mockllm")
    monkeypatch.setenv("LLMTAPE_MODE", "record")
    suite.write(
        "test_a.py",
        """
        def test_theirs(mock_openai): assert "pytest-mockllm" in ask()
        @pytest.mark.llm_replay
        def test_their_marker(): assert llmtape.current() is None
        @pytest.mark.llm_block_network
        def test_ours(): llmtape.tape(ask)("ours")
        """,
    )
    result = suite.run("--llm-record=none", "--llm-strict", "--llm-stats", fresh=True)
    assert result.sent == ["ours"]
    (line,) = [line for line in result.outlines if line.startswith("llmtape")]
    assert "pytest-mockllm has taken" in line and "-p no:mockllm" in line
    # Its own --llm-strict is what fails the first test.
    result.assert_outcomes(passed=2, failed=1)
    result.stdout.fnmatch_lines(["E *RuntimeError: No mock response configured*"])


def test_a_pytest_mockllm_suite_replays_here_once_its_cassettes_are_imported(suite):
    suite.write(
        "test_a.py",
        """
        @pytest.mark.parametrize("prompt", "ab")
        def test_a(llm_recorder, prompt): assert ask(prompt).endswith(f"to {prompt}")
        """,
    )
    suite.without.remove("mockllm")
    suite.run("--llm-record", fresh=True, passed=2)
    suite.without.append("mockllm")
    suite.pytester.run(
        sys.executable, "-m", "llmtape", "import", "tests/llm_cassettes", "--name=old"
    )
    suite.write("pyproject.toml", "[tool.llmtape]\nalso = ['old']", prelude="")
    assert suite.run(passed=2).sent == []
