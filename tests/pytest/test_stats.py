"""--llm-stats, and recording, stats and pruning across xdist workers."""

import time
from unittest.mock import Mock

import pytest

from llmtape._run import journal, summary
from tests.support import answers
from tests.support.wire import whole

USAGE = {"prompt_tokens": 10_000, "completion_tokens": 1_000, "total_tokens": 11_000}
# $0.15 and $0.60 for a million tokens make $0.0021 a call.
PRICED = whole(answers.chat("Hello") | {"model": "gpt-4o-mini", "usage": USAGE})


def test_stats_give_calls_tokens_and_money(suite):
    suite.write(
        "test_a.py",
        """
        def test_taped(llm_recorder): ask(), llmtape.tape(ask)()
        def test_mocked(mock_openai):
            mock_openai.add_response("Hi", token_usage=llmtape.TokenUsage(10_000, 1_000))
            ask()
        """,
    )
    suite.provider.queue(PRICED, PRICED)
    suite.run("--llm-record", "--llm-stats", passed=2).stdout.fnmatch_lines(
        [
            "Calls: 0 replayed, 2 recorded, 1 mocked, 0 missed",
            "Tokens: 33,000",
            "Spent: $0.0042",
            "Saved: $0.0021",
        ]
    )
    suite.run("--llm-stats", passed=2).stdout.fnmatch_lines(
        ["Calls: 2 replayed, 0 recorded, 1 mocked, 0 missed", "Spent: $0.0000", "Saved: $0.0063"]
    )


def test_an_unknown_price_is_not_shown_as_zero(suite):
    suite.write("test_a.py", "def test_a(llm_recorder): ask()")
    suite.provider.queue(whole(answers.chat("Hello")))
    source = (suite.root / "test_a.py").read_text().replace("gpt-4o-mini", "home-made")
    suite.write("test_a.py", source, prelude="")
    assert "Spent: unknown" in suite.run("--llm-record", "--llm-stats", passed=1).text


def test_calls_with_no_price_are_counted_beside_the_known_sum(suite):
    suite.use_no_sdk()
    suite.write("test_a.py", "def test_a(llm_recorder): ask(), ask('Bye')")
    suite.provider.queue(PRICED, whole(answers.chat("Hi") | {"system_fingerprint": "fp_ollama"}))
    money = "$0.0021 (1 with no known price)"
    assert f"Spent: {money}" in suite.run("--llm-record", "--llm-stats", passed=1).text
    assert f"Saved: {money}" in suite.run("--llm-stats", passed=1).text


def test_the_summary_shows_each_distinct_change_though_the_app_caught_the_miss(suite):
    source = """
        def app(prompt):
            try:
                return ask(prompt)
            except Exception:
                return None

        def test_a(llm_recorder): assert app(PROMPTS[0])
        def test_b(llm_recorder): assert app(PROMPTS[0])
        def test_c(llm_recorder): assert app(PROMPTS[1])
    """
    suite.use_no_sdk()
    suite.write("test_a.py", source + "    PROMPTS = 'Be brief', 'In French'")
    suite.run("--llm-record", passed=3)
    suite.write("test_a.py", source + "    PROMPTS = 'Be thorough', 'In Danish'")
    summary = suite.run(failed=3).text.partition("llmtape: 3 misses")[2]
    words = "Changed in 2 requests", "brief", "thorough", "Changed in 1 request:", "Danish"
    assert [summary.count(word) for word in words] == [1] * 5


@pytest.mark.parametrize(
    ("args", "is_shown"), [([], True), (["--no-llm-stats", "--llm-stats"], False)]
)
def test_the_ini_key_turns_stats_on_and_the_negative_flag_beats_all(suite, args, is_shown):
    suite.ini("llm_stats = true")
    suite.write("test_a.py", "def test_a(): pass")
    assert ("llmtape stats" in suite.run(*args, passed=1).text) == is_shown


def test_two_workers_record_one_request_once_and_count_and_prune_together(suite):
    suite.use_no_sdk()
    suite.write("test_old.py", "def test_old(llm_recorder): ask()")
    suite.write("test_skip.py", "def test_skip(llm_recorder): ask()")
    suite.run("--llm-record", passed=2)
    (suite.root / "test_old.py").unlink()
    suite.write("test_skip.py", "@pytest.mark.skip\ndef test_skip(llm_recorder): ask()")
    source = """
        import pathlib, time

        def test_shared(llm_recorder):
            pathlib.Path(f"{__name__}.ready").touch()
            deadline = time.time() + 120
            while len(list(pathlib.Path().glob("*.ready"))) < 2:
                assert time.time() < deadline
                time.sleep(0.01)
            assert llmtape.tape("shared")(ask)("shared") == "Hello"
            ask("own")

        def test_mocked(mock_openai):
            mock_openai.add_response("Hi", token_usage=llmtape.TokenUsage(10_000, 1_000))
            ask()
    """
    suite.write("test_a.py", source)
    suite.write("test_b.py", source)
    # The first answer is slow, so that the other worker asks while it is being recorded.
    suite.provider.queue(lambda request: time.sleep(1) or PRICED, PRICED, PRICED)
    flags = "--llm-record", "--llm-stats", "--llm-prune"
    result = suite.run("-n2", "--dist=loadfile", *flags, fresh=True, passed=4, skipped=1)
    assert sorted(result.sent) == ["own", "own", "shared"]
    result.stdout.fnmatch_lines(
        ["Calls: 1 replayed, 3 recorded, 2 mocked, 0 missed", "Spent: $0.0063", "Saved: $0.0063"]
    )
    own = [f"test_{file}/test_shared" for file in "ab"]
    assert suite.cassettes() == ["shared", *own, "test_old/test_old", "test_skip/test_skip"]
    (suite.root / "test_skip.py").unlink()
    suite.run("-n2", "--dist=loadfile", "--llm-prune", fresh=True, passed=4)
    assert suite.cassettes() == ["shared", *own]


def test_the_misses_of_all_workers_are_in_one_command(suite):
    suite.use_no_sdk()
    suite.write("test_a.py", "def test_a(llm_recorder): ask()\ndef test_b(llm_recorder): ask()")
    result = suite.run("-n2", "--tb=no", fresh=True, failed=2)
    tests = "test_a.py::test_a test_a.py::test_b"
    assert result.outlines[-2] == f"  pytest {tests} --llm-record=record-missing"


@pytest.mark.parametrize(
    ("flags", "times"), [([], 0), (["--llm-record"], 1), (["--llm-record", "--llm-stats"], 1)]
)
def test_the_journal_is_parsed_once_and_only_if_there_is_something_to_say(
    suite, monkeypatch, flags, times
):
    suite.write("test_a.py", "def test_a(llm_recorder): ask()")
    suite.run("--llm-record", passed=1)
    spy = Mock(wraps=journal.read_journal)
    for module in journal, summary:
        monkeypatch.setattr(module, "read_journal", spy)
    suite.run(*flags, passed=1)
    assert spy.call_count == times
