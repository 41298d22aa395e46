"""Calls outside every tape, in a pytest run."""

import sys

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
    suite.write(".llmtape.toml", 'untaped = "warn"', prelude="")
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


REMOTE = """
    import os, subprocess, sys
    from tests.support.senders import send

    LOCAL = os.environ["ANTHROPIC_BASE_URL"]
    REMOTE, PATH = LOCAL.replace("127.0.0.1", "provider.test"), "/v1/chat/completions"

    def test_urllib(): assert not send("urllib", REMOTE, PATH)
    def test_remote(): assert not send("httpx", REMOTE, PATH)
    def test_local(): assert not send("httpx", LOCAL, PATH)

    @pytest.mark.llm_untaped
    def test_let_out():
        assert not send("httpx", REMOTE, PATH)
        child = [sys.executable, "-m", "tests.support.senders", "httpx", REMOTE, PATH]
        assert subprocess.call(child) == 0
"""


@pytest.mark.parametrize(
    ("name", "text", "refused"),
    [
        (".cassettes/a.txt", "", 2),
        (".llmtape.toml", "", 2),
        ("pyproject.toml", "[tool.llmtape]", 2),
        ("pyproject.toml", "[project]", 0),
        (".llmtape.toml", 'untaped = "allow"', 0),
        (".llmtape.toml", 'mode = "record-missing"', 0),
    ],
)
def test_plain_pytest_refuses_what_would_leave_loopback(suite, name, text, refused):
    suite.write(name, text, prelude="")
    suite.write("test_a.py", REMOTE)
    result = suite.run(fresh=name.endswith(".txt"), passed=4 - refused, failed=refused)
    assert len(result.sent) == 5 - refused


def test_under_run_in_replay_only_the_marked_test_gets_out(suite):
    suite.write("test_a.py", REMOTE)
    command = "-m", "llmtape", "run", "--mode", "replay", "--", sys.executable, "-m", "pytest"
    result = suite.pytester.run(sys.executable, *command, *(f"-pno:{n}" for n in suite.without))
    result.assert_outcomes(passed=1, failed=3)
    assert len(suite.provider.requests) == 2


def test_the_refusal_names_both_markers(suite):
    suite.write("test_a.py", TESTS)
    result = suite.run("--llm-record=none", passed=1, failed=1)
    result.stdout.fnmatch_lines(["*mark.llm_record*mark.llm_untaped*"])


def test_an_unmarked_tests_spawned_worker_is_refused_too(suite):
    suite.write(".llmtape.toml", "", prelude="")
    source = """
    def test_pool():
        import multiprocessing

        with multiprocessing.get_context("spawn").Pool(1) as pool:
            assert pool.starmap(send, [("httpx", REMOTE, PATH)]) == [True]
    """
    suite.write("test_a.py", REMOTE + source)
    assert suite.run("-k", "test_pool", fresh=True, passed=1).sent == []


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
