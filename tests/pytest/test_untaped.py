"""Calls outside every tape, in a pytest run."""

import pytest

TESTS = """
    def test_unmarked(): ask("loose")
    def test_mocked(mock_openai): ask()
"""
CHILD = """
    import subprocess, sys

    def test_child():
        code = "import openai; openai.OpenAI().responses.create(model='m', input='Hi')"
        child = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
        assert "TapeUnsupportedError" in child.stderr
"""


@pytest.mark.parametrize("flags", [[], ["-n1"]], ids=["alone", "xdist"])
def test_the_summary_names_the_test_and_the_stats_count_its_call(suite, flags):
    suite.write("test_a.py", TESTS)
    result = suite.run("--llm-record=none", "--llm-stats", *flags, fresh=bool(flags), passed=2)
    assert result.sent == ["loose"]
    result.stdout.fnmatch_lines(
        ["*test_a.py:*: an LLM call went out live*", "  test_a.py::test_unmarked"], consecutive=True
    )
    result.stdout.fnmatch_lines(["Calls: *1 mocked, 0 missed, 1 live", "Spent: unknown*"])


@pytest.mark.parametrize("flags", [[], ["--llm-record=all"]])
def test_a_call_is_counted_where_nothing_warns(suite, flags):
    suite.write("test_a.py", TESTS)
    text = suite.run("--llm-stats", *flags, passed=2).text
    assert ", 1 live" in text
    assert "went out live" not in text


def test_a_tape_or_a_run_that_is_off_never_shows_nothing_spent(suite):
    suite.write("test_a.py", "def test_a(): llmtape.tape(mode='off')(ask)()")
    assert ", 1 live" in suite.run("--llm-stats", passed=1).text
    assert "Spent: unknown" in suite.run("--llm-stats", "--llm-record=off", passed=1).text


def test_refuse_holds_for_every_test_and_child_unless_the_run_records(suite):
    suite.write(".llmtape.toml", 'untaped = "refuse"', prelude="")
    suite.write("test_a.py", TESTS + CHILD)
    result = suite.run(fresh=True, passed=2, failed=1)
    assert "TapeUnsupportedError: An LLM call was made outside any tape" in result.text
    assert result.sent == []
    assert suite.run("--llm-record=all", "-k", "unmarked", passed=1).sent == ["loose"]


def test_a_misspelt_policy_stops_the_run(suite):
    suite.write(".llmtape.toml", 'untaped = "refuze"', prelude="")
    suite.write("test_a.py", TESTS)
    result = suite.run()
    assert (result.ret, result.sent) == (pytest.ExitCode.USAGE_ERROR, [])
    assert "'refuze'" in result.text


def test_the_network_guard_lets_another_clients_recording_out(suite):
    source = """
        import os, requests

        @pytest.mark.llm_record(endpoints=["localhost/v1/chat/*"])
        def test_a():
            url, messages = os.environ["OPENAI_BASE_URL"], [{"role": "user", "content": "Hi"}]
            requests.post(f"{url}/chat/completions", json={"model": "m", "messages": messages})
            with pytest.raises(RuntimeError, match="Network is disabled"):
                requests.get(f"{url}/models")
    """
    suite.write("test_a.py", source)
    assert suite.run("--llm-record", "--llm-block-network", passed=1).sent == ["Hi"]
