"""--llm-record, and what it beats."""

import pytest

ONE = "def test_a(llm_recorder): ask('one')"
TWO = "def test_a(llm_recorder): ask('one'), ask('two')"


def test_what_is_recorded_replays_with_no_key_and_nothing_said(suite):
    suite.write(
        "test_a.py",
        """
        def test_a(llm_recorder, request):
            assert [ask(), ask()] == ["Answer 1 to Hi", "Answer 2 to Hi"]
            assert llm_recorder is llmtape.current() and llm_recorder.call_count == 2
            assert llm_recorder.play_count == (0 if request.config.option.llm_record else 2)
        """,
    )
    assert suite.run(failed=1).sent == []
    assert suite.run("--llm-record=once", passed=1).sent == ["Hi", "Hi"]
    suite.drop_keys()
    replayed = suite.run(passed=1)
    assert replayed.sent == []
    replayed.stdout.no_fnmatch_line("*llmtape[: ]*")


def test_only_a_tape_that_may_ship_advises_the_mode_off(suite):
    suite.write("test_a.py", ONE)
    text = suite.run(failed=1).text
    assert "nothing recorded" in text and "LLMTAPE_MODE=off" not in text
    suite.write("test_a.py", "def test_a(): llmtape.tape(ask)()")
    assert "In production, set LLMTAPE_MODE=off" in suite.run(failed=1).text


@pytest.mark.parametrize(
    ("flag", "sent", "passes"),
    [
        ("--llm-record=none", [], False),
        ("--llm-record=replay", [], False),
        ("--llm-record=once", [], False),
        ("--llm-record=new_episodes", ["two"], True),
        ("--llm-record=record-missing", ["two"], True),
        ("--llm-record=refresh", ["two"], True),
        ("--llm-record=all", ["one", "two"], True),
        ("--llm-record=record", ["one", "two"], True),
        ("--llm-record", ["one", "two"], True),
    ],
)
def test_each_mode_meets_a_test_with_a_new_request(suite, flag, sent, passes):
    suite.write("test_a.py", ONE)
    suite.run("--llm-record", passed=1)
    suite.write("test_a.py", TWO)
    assert suite.run(flag, passed=passes, failed=not passes).sent == sent


def test_the_flag_reaches_taped_functions_and_says_so_but_tapes_no_other_test(suite, monkeypatch):
    monkeypatch.setenv("LLMTAPE_MODE", "replay")
    suite.write(
        "test_a.py",
        """
        def test_taped(): llmtape.tape(ask)("taped")
        def test_live(): ask("live")
        """,
    )
    result = suite.run("--llm-record=once", passed=2)
    result.stdout.fnmatch_lines(["llmtape: --llm-record=once makes live calls, also in the @tape*"])
    assert (result.sent, suite.cassettes()) == (["taped", "live"], ["test_a/ask"])


@pytest.mark.parametrize("mode", ["all", "off"])
def test_llm_replay_beats_the_flag_and_the_variable(suite, monkeypatch, mode):
    monkeypatch.setenv("LLMTAPE_MODE", "record")
    suite.write(
        "test_a.py",
        """
        pytestmark = pytest.mark.llm_record(mode="all")
        @pytest.mark.llm_replay
        def test_direct(): ask()
        @pytest.mark.llm_replay
        def test_nested(): llmtape.tape(mode="record")(ask)()
        def test_after(): ask("after")
        """,
    )
    result = suite.run(f"--llm-record={mode}", failed=2, passed=1)
    assert result.sent == ["after"]
    assert "records only without it" in result.text


def test_a_marker_replays_unless_it_names_a_mode_which_the_flag_beats(suite):
    suite.write(
        "test_a.py",
        """
        @pytest.mark.llm_record
        def test_bare(): ask("bare")
        @pytest.mark.llm_record(mode="new_episodes")
        def test_named(): ask("named")
        """,
    )
    assert suite.run("--llm-record=none", failed=2).sent == []
    assert suite.run(failed=1, passed=1).sent == ["named"]


def test_a_marker_refreshes_and_a_pinned_test_does_not(suite):
    (suite.root / ".llmtape.toml").write_text("max_age_days = 0")
    source = """
        @pytest.mark.llm_record(mode="refresh")
        def test_own(): ask("own")
        @pytest.mark.llm_replay(name="shared")
        def test_pinned(): ask("pinned")
    """
    suite.write("test_a.py", source.replace("llm_replay", "llm_record"))
    suite.run("--llm-record", passed=2)
    suite.write("test_a.py", source)
    assert suite.run(passed=2).sent == suite.run("--llm-record=refresh", passed=2).sent == ["own"]


def test_a_path_taken_for_the_mode_shows_the_other_form(suite):
    suite.write("tests/test_a.py", ONE)
    result = suite.run("--llm-record", "tests")
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    assert "--llm-record=all tests" in result.text


def test_a_failing_test_keeps_what_it_recorded(suite):
    suite.write("test_a.py", "def test_a(llm_recorder): assert not ask()")
    suite.run("--llm-record", failed=1)
    assert suite.cassettes() == ["test_a/test_a"]


def test_rewrite_drops_a_tests_unused_cassettes_once_it_has_passed(suite):
    source = """
        @pytest.fixture
        def ending():
            yield
            assert {teardown}
        def test_a(llm_recorder, ending):
            assert [ask(prompt) for prompt in {prompts}] and {body}
        @pytest.mark.llm_record("shared")
        def test_named(): [ask(prompt) for prompt in {prompts}]
    """
    before = ["shared"] * 2 + ["test_a/test_a"] * 2
    suite.write("test_a.py", source.format(prompts="'ab'", body=True, teardown=True))
    suite.run("--llm-record", passed=2)
    for body, teardown in [(False, True), (True, False)]:
        suite.write("test_a.py", source.format(prompts="'a'", body=body, teardown=teardown))
        assert suite.run("--llm-record=rewrite").ret == pytest.ExitCode.TESTS_FAILED
        assert suite.cassettes() == before
    suite.write("test_a.py", source.format(prompts="'a'", body=True, teardown=True))
    suite.run("--llm-record=all", passed=2)
    assert suite.cassettes() == before
    assert suite.run("--llm-record=rewrite", passed=2).sent == ["a", "a"]
    assert suite.cassettes() == before[:3]
    suite.run(passed=2)


def test_each_session_is_a_new_run_unless_a_command_owns_it(suite, monkeypatch):
    suite.write("test_a.py", ONE)
    assert [suite.run("--llm-record").sent for _ in "12"] == [["one"], ["one"]]
    monkeypatch.setenv("LLMTAPE_RUN_OWNER", "command")
    assert [suite.run("--llm-record").sent for _ in "12"] == [["one"], []]
