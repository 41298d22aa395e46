"""The mock fixtures. Most of their behaviour is in suites/mocks.py."""

from pathlib import Path

import pytest


def test_a_suite_of_mocked_tests_passes_even_in_a_recording_run(suite):
    suite.run_whole(Path(__file__).with_name("suites") / "mocks.py", "--llm-record")
    assert not (suite.root / ".cassettes").exists()


@pytest.mark.parametrize(("args", "ini"), [(["--llm-strict"], []), ([], ["llm_strict = true"])])
def test_the_flag_and_the_ini_key_make_mocks_strict(suite, args, ini):
    suite.ini(*ini)
    suite.write("test_a.py", "def test_a(mock_openai): ask()")
    assert "No mock response configured" in suite.run(*args, failed=1).text


def test_a_mock_answers_in_off_mode_and_ends_with_its_test(suite):
    suite.write(
        "test_a.py",
        """
        def test_mocked(mock_openai): ask("mocked")
        def test_live(): ask("live")
        """,
    )
    assert suite.run("--llm-record=off", passed=2).sent == ["live"]


def test_an_unknown_provider_is_an_error(suite):
    suite.write("test_a.py", "@pytest.mark.llm_mock(provider='claude')\ndef test_a(mock_llm): ...")
    assert "provider must be one of openai, anthropic" in suite.run(errors=1).text


def test_a_projects_own_fixture_of_the_same_name_is_left_alone(suite):
    suite.write(
        "test_a.py",
        """
        @pytest.fixture
        def mock_openai(): return "mine"

        def test_a(mock_openai):
            assert (mock_openai, llmtape.current()) == ("mine", None)
        """,
    )
    suite.run(passed=1)
    suite.run("--llm-block-network", passed=1)


def test_a_thread_that_outlives_its_test_stays_mocked(suite):
    suite.write(
        "test_a.py",
        """
        import threading
        go, answers = threading.Event(), []
        thread = threading.Thread(target=lambda: go.wait(60) and answers.append(ask()))

        def test_starts(mock_openai):
            mock_openai.add_response("mocked")
            thread.start()

        def test_later():
            go.set()
            thread.join()
            assert answers == ["mocked"]
        """,
    )
    assert suite.run(passed=2).sent == []


def test_an_unknown_option_of_a_response_lists_the_known_ones(suite):
    suite.write("test_a.py", "def test_a(mock_openai): mock_openai.add_response(chunks=['a'])")
    assert "no option 'chunks'. It takes its text, then stream_chunks," in suite.run(failed=1).text
