"""What the plugin does to a process, in projects that use llmtape and in those that don't."""

import os
import socket
import sys

import pytest

from llmtape._config import process
from llmtape._pytest.imports import _uses_llmtape
from llmtape._tape import scope

APP = "import openai\nclient = openai.OpenAI()\n"


def test_another_project_gets_few_modules_and_an_untouched_sdk(suite):
    suite.drop_keys()
    source = """
        import sys, threading
        from unittest import mock
        import openai, pytest

        with pytest.raises(openai.OpenAIError):
            openai.OpenAI()

        @mock.patch("openai.OpenAI")
        def test_a(mock_openai, request):
            assert mock_openai.call_count == 0
            assert request.fixturenames.count("llm" + "tape_config") == 0
            assert not hasattr(threading.Thread.start, "__wrapped__")
            print("LOADED", *sorted(name[7:] for name in sys.modules if name[:7] == "llmtape"))
    """
    suite.write("test_a.py", source, prelude="")
    loaded = suite.run("-s", fresh=True, passed=1).text.partition("LOADED")[2].splitlines()[0]
    heavy = ("._adapters", "._cassette", "._request", "._script", "._commands", "._providers")
    assert "._pytest.plugin" in loaded.split()
    assert not any(name.startswith(heavy) for name in loaded.split())


def test_pytest_does_not_rewrite_the_modules_that_a_tape_needs(suite):
    """It would in any package that has a plugin."""
    suite.write("a-1.dist-info/METADATA", "Name: a\nVersion: 1", prelude="")
    suite.write("a-1.dist-info/RECORD", "llmtape/__init__.py,,", prelude="")
    suite.write("a-1.dist-info/entry_points.txt", "[pytest11]\na = json", prelude="")
    source = """
        import sys
        def test_a(llm_recorder):
            assert "@pytest_ar" in vars(sys.modules["llmtape._pytest.plugin"])
            assert "@pytest_ar" not in vars(sys.modules["llmtape._tape.session"])
    """
    suite.write("test_a.py", source, prelude="")
    suite.run(fresh=True, passed=1)


def test_clients_built_at_import_need_no_key_but_those_of_an_untaped_test_do(suite):
    suite.drop_keys()
    suite.write("app.py", APP, prelude="")
    suite.write("imported_late.py", APP, prelude="")
    suite.write("conftest.py", "import app", prelude="")
    source = """
        import os
        import app, openai, pytest
        from tests.support.calls import ask

        def test_mocked(mock_openai):
            mock_openai.add_response("mocked")
            assert ask(app.client) == "mocked"

        def test_untaped():
            import imported_late
            with pytest.raises(Exception, match="API key is missing"):
                ask(imported_late.client)
            with pytest.raises(openai.OpenAIError):
                openai.OpenAI()

        @pytest.mark.skipif("OPENAI_API_KEY" not in os.environ, reason="no key")
        def test_live(): assert False
    """
    suite.write("tests_dir/test_a.py", source, prelude="")
    assert suite.run(fresh=True, passed=2, skipped=1).sent == []


def test_in_off_mode_a_client_needs_its_key_at_import(suite):
    suite.drop_keys()
    suite.write("test_a.py", APP + "def test_a(): pass")
    suite.run(passed=1)
    assert "OpenAIError" in suite.run("--llm-record=off", errors=1).text


@pytest.mark.parametrize(
    ("name", "text", "is_sign"),
    [
        (".cassettes/a/b.yaml", "", True),
        (".llmtape.toml", "", True),
        ("pyproject.toml", "dependencies = ['llmtape']", True),
        ("requirements-dev.txt", "llmtape @ git+file:///x", True),
        ("src/app/chat.py", "import llmtape", True),
        ("src/app/chat.py", "from llmtape import tape", True),
        ("tests/conftest.py", "def llmtape_config(): ...", True),
        ("tests/test_a.py", "def test_a(llm_recorder): ...", True),
        ("tests/test_a.py", "@pytest.mark.llm_replay", True),
        ("tests/test_a.py", "mock_gemini.add_response('Hi')", True),
        ("tests/test_a.py", "mock_openai.return_value = 1  # unlike llmtape", False),
        (".venv/lib/llmtape.py", "import llmtape", False),
        ("env/lib/llmtape.py", "import llmtape", False),
    ],
)
def test_the_signs_that_a_project_uses_llmtape(suite, name, text, is_sign):
    suite.write("env/pyvenv.cfg", "", prelude="")
    suite.write(name, text, prelude="")
    assert _uses_llmtape(suite.root) == is_sign


def test_a_session_leaves_the_process_as_it_found_it(suite):
    def state():
        variables = {k: v for k, v in os.environ.items() if not k.startswith("PYTEST_")}
        return variables, process.state, scope.active(), socket.getaddrinfo, sys.meta_path[:]

    suite.write("test_a.py", "def test_a(llm_recorder): ask(), llmtape.allow_missing_keys()")
    suite.run("--llm-record", passed=1)  # Wrappers go in for good.
    before = state()
    suite.run("--llm-record", "--llm-cassette-dir=x", "--llm-block-network", passed=1)
    assert state() == before
    suite.write("test_a.py", "def test_a(mock_openai): raise KeyboardInterrupt")
    suite.pytester.runpytest_inprocess("--llm-block-network", no_reraise_ctrlc=True)
    assert state() == before
    suite.write("conftest.py", "raise ImportError")
    assert suite.run("--llm-record").ret == pytest.ExitCode.USAGE_ERROR
    assert state() == before


@pytest.mark.parametrize("flags", [(), ("-popenai",)], ids=["by a test", "by a plugin"])
def test_sessions_inside_a_session_stay_taped_when_pytester_drops_their_modules(suite, flags):
    quiet = "-W", "ignore::pytest.PytestAssertRewriteWarning", "--assert=plain"
    inner = suite.write(
        "inner.py",
        """
        def test_a():
            import openai
            with llmtape.tape(script=["ok"]):
                assert ask() == "ok"
                with pytest.raises(llmtape.TapeUnsupportedError):
                    openai.OpenAI().models.list()  # Only the SDK's own wrappers know this route.
                llmtape.current().misses.clear()
        """,
    )
    source = f"""
        import pathlib
        def test_outer(pytester):
            pytester.makepyfile(test_inner=pathlib.Path({str(inner)!r}).read_text())
            for _ in range(2):
                pytester.runpytest_inprocess(*{(*flags, *quiet)}).assert_outcomes(passed=1)
    """
    suite.write("test_a.py", source, prelude="")
    assert suite.run("-ppytester", fresh=True, passed=1).sent == []


def test_a_conftest_can_load_the_plugin(suite, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    suite.write("pytest.ini", "[pytest]", prelude="")
    suite.write("conftest.py", "pytest_plugins = ['llmtape._pytest.plugin']")
    suite.write("test_a.py", "def test_a(llm_recorder): ask()")
    assert suite.run("--llm-record", passed=1).sent == ["Hi"]


def test_an_older_pytest_runs_other_tests_and_stops_those_that_would_go_out_live(suite):
    source = """
        def test_plain(): pass
        @pytest.mark.llm_replay
        def test_marked(): ask()
    """
    suite.write("test_a.py", source)
    suite.write("pytest.ini", "[pytest]", prelude="")
    suite.write("seven.py", "import pytest\npytest.version_tuple = (7, 4, 4)", prelude="")
    result = suite.run("-pseven", fresh=True, passed=1, errors=1)
    assert "llmtape's llm_replay needs pytest 8 or later" in result.text
    assert result.sent == []


def test_no_record_mode_flag_is_taken_from_other_recorders(suite):
    text = suite.run("--help").text
    assert "--llm-record" in text
    assert "--record-mode" not in text


def test_pytest_does_not_warn_when_llmtape_was_imported_before_it(project):
    project.write("test_a.py", "def test_a(llm_recorder): pass")
    flags = ["-Werror", "-pno:asyncio", "-pno:randomly"]
    project.run(f"import llmtape, pytest\nraise SystemExit(pytest.main({flags}))")
