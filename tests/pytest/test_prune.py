"""--llm-prune"""

import re
import sys

import pytest

from tests.support.wire import failure, whole

OLD = """
    @llmtape.tape
    def helper(prompt): ask(prompt)

    def test_a(llm_recorder): ask("kept"), ask("dropped"), helper("kept"), helper("dropped")
    def test_deleted(llm_recorder): ask()
    @pytest.mark.parametrize("n", [1, 2])
    def test_cases(llm_recorder, n): ask()
    def test_maybe(llm_recorder): ask()
    @pytest.mark.llm_record(name="named")
    def test_named(): ask()
"""
NEW = """
    @llmtape.tape
    def helper(prompt): ask(prompt)

    def test_a(llm_recorder): ask("kept"), helper("kept")
    @pytest.mark.parametrize("n", [1])
    def test_cases(llm_recorder, n): ask()
    {mark}
    def test_maybe(llm_recorder): {first}; ask()
    {mark}
    @pytest.mark.llm_record(name="named")
    def test_named(): {first}; ask()
"""
USED = ["helper", "named", "test_a", "test_cases_1_", "test_maybe", "test_other"]


def left(suite):
    return sorted(name.rpartition("/")[2].partition("-")[0] for name in suite.cassettes())


@pytest.fixture
def recorded(suite):
    suite.write("tests/test_a.py", OLD)
    suite.write("tests/test_other.py", "def test_other(llm_recorder): ask()")
    gone = suite.write("tests/test_gone.py", "def test_gone(llm_recorder): ask()")
    suite.run("--llm-record", passed=8)
    gone.unlink()
    suite.write("tests/test_a.py", NEW.format(mark="", first="pass"))
    return left(suite)


def test_a_whole_passing_run_removes_all_unused_cassettes_but_no_script(suite, recorded):
    suite.write("tests/test_once.py", "def test_once(): llmtape.tape('loose')(ask)()")
    suite.run("--llm-record=all", "tests/test_once.py", passed=1)
    (suite.root / "tests/test_once.py").unlink()
    script = suite.write(".cassettes/stub.yaml", "- Hello\n", prelude="")
    assert "Removed 5 unused cassettes." in suite.run("--llm-prune", passed=5).text
    script.unlink()
    assert left(suite) == sorted([*USED, "loose"])  # No test's own, and not entered.
    suite.ini("testpaths = tests")
    assert "Removed 0 unused" in suite.run("--llm-prune", "tests", passed=5).text


def less_one_of_test_a(names):
    at = names.index("test_a")
    return names[:at] + names[at + 1 :]


@pytest.mark.parametrize(
    "args",
    [
        ["-k", "not other"],
        ["--deselect", "tests/test_other.py"],
        ["--ignore", "tests/test_other.py"],
        ["--lf"],
        ["tests/test_a.py"],
        ["tests/test_a.py::test_a", "tests/test_other.py"],
        ["-p", "drops_one"],
    ],
    ids=" ".join,
)
def test_a_part_of_the_suite_prunes_only_its_tests_own_tapes(suite, recorded, args):
    suite.write("drops_one.py", "def pytest_collection_modifyitems(items): items.pop()")
    suite.pytester.syspathinsert()
    assert "Some tests were skipped or left out" in suite.run("--llm-prune", *args).text
    assert left(suite) == less_one_of_test_a(recorded)


def test_any_other_run_removes_nothing_and_says_why(suite, recorded, monkeypatch):
    def check(reason, *args):
        assert reason in suite.run("--llm-prune", *args).text
        assert left(suite) == recorded

    check("Nothing was pruned: the run entered no tape", "--collect-only")
    check("Some tests were skipped or left out", "--setup-only")
    check("Nothing was pruned: the mode is off", "--llm-record=off")
    with monkeypatch.context() as patch:
        patch.setenv("LLMTAPE_CACHE_DIR", str(suite.root / "pytest.ini"))  # can't be written
        check("Nothing was pruned: the run's journal could not be written")
    suite.write("tests/test_b.py", "def test_fails(): assert False")
    check("Nothing was pruned: the run did not pass")


def test_of_cassettes_that_note_no_program_only_the_tests_own_go(suite, recorded):
    for path in suite.root.rglob("*.yaml"):
        path.write_text(re.sub(", program: pytest", "", path.read_text()))
    assert "it notes no program" in suite.run("--llm-prune", passed=5).text
    assert left(suite) == ["helper", *USED]


@pytest.mark.parametrize("line", ["testpaths = tests", "norecursedirs = evals"])
def test_a_suite_that_pytest_runs_only_on_demand_keeps_what_it_shares(suite, line):
    for name in "tests", "evals":
        source = f"def test_it(llm_recorder): ask(), llmtape.tape('shared')(ask)('{name}')"
        suite.write(f"{name}/test_{name}.py", source)
    suite.run("--llm-record", passed=2)
    suite.ini(line)
    assert "test_evals.py" in suite.run("--llm-prune", passed=1).text
    assert left(suite) == ["shared", "shared", "test_it", "test_it"]


@pytest.mark.parametrize(
    ("mark", "first"),
    [
        ("@pytest.mark.skip", "pass"),
        ("", "pytest.skip()"),
        ("@pytest.mark.xfail", "assert False"),
        ("@pytest.mark.llm_record(mode='off')", "pass"),
    ],
)
def test_a_skip_keeps_its_cassettes_and_those_of_taped_functions(suite, recorded, mark, first):
    suite.write("tests/test_a.py", NEW.format(mark=mark, first=first))
    assert "Keeping 6 that the run did not use." in suite.run("--llm-prune").text
    assert left(suite) == less_one_of_test_a(recorded)


@pytest.mark.parametrize("how", ["skip", "ignore"])
def test_a_file_that_is_not_collected_counts_as_skipped(suite, recorded, how):
    if how == "skip":
        source = "pytest.skip(allow_module_level=True)\ndef test_other(llm_recorder): ask()"
        suite.write("tests/test_other.py", source)
    else:
        suite.write("tests/conftest.py", "collect_ignore = ['test_other.py']")
    assert suite.run("--llm-prune").ret == pytest.ExitCode.OK
    assert left(suite) == less_one_of_test_a(recorded)


def test_what_a_skipped_test_would_also_read_is_kept(suite, recorded):
    source = (
        "@pytest.mark.skip\n@pytest.mark.llm_record(also='tests.test_a/test_a')\ndef test_b(): 0"
    )
    suite.write("tests/test_b.py", source)
    suite.run("--llm-prune", passed=5, skipped=1)
    assert left(suite).count("test_a") == 2


def test_cassettes_of_a_script_and_of_another_suite_stay(suite):
    source = """
        @llmtape.tape
        def demo(): ask()
        if __name__ == "__main__":
            demo()
            with llmtape.tape("tour"): ask()
    """
    script = suite.write("example.py", source)
    suite.write("tests/test_a.py", "def test_a(llm_recorder): ask()")
    suite.write("slow/test_slow.py", "def test_slow(llm_recorder): ask()")
    suite.run("--llm-record", passed=2)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LLMTAPE_MODE", "record")
        suite.pytester.runpython(script)
    suite.ini("testpaths = tests")
    assert "Keeping 3 that" in suite.run("--llm-prune", passed=1).text
    assert left(suite) == ["demo", "test_a", "test_slow", "tour"]


def test_a_function_that_two_suites_of_one_project_call_keeps_its_cassettes(suite, monkeypatch):
    suite.write(".llmtape.toml", "", prelude="")
    for name in "ab":
        suite.write(f"{name}/pytest.ini", (suite.root / "pytest.ini").read_text(), prelude="")
        suite.write(f"{name}/test_it.py", f"def test_it(): llmtape.tape('shared')(ask)('{name}')")
        monkeypatch.chdir(suite.root / name)
        suite.run("--llm-record", "--llm-prune", passed=1)
    assert left(suite) == ["shared", "shared"]


@pytest.mark.parametrize(
    "flags", [["--llm-record", "--llm-prune"], ["--llm-record=rewrite"]], ids=["prune", "rewrite"]
)
def test_a_rate_limit_that_the_app_hides_costs_no_cassette(suite, flags):
    source = """
        import contextlib, openai
        def test_a(llm_recorder):
            with contextlib.suppress(openai.RateLimitError):
                ask("first"), ask("second")
    """
    suite.write("test_a.py", source)
    suite.run("--llm-record", passed=1)
    suite.provider.queue(whole({"error": {"message": "Slow down"}}, status=429))
    assert suite.run(*flags, passed=1).sent == ["first"]
    assert left(suite) == ["test_a", "test_a"]


def test_use_counts_in_a_child_with_another_home_folder_or_no_run(suite, monkeypatch):
    suite.use_no_sdk()
    monkeypatch.delenv("LLMTAPE_CACHE_DIR")
    suite.write("job.py", "import sys\nllmtape.tape('job')(ask)(sys.argv[1])")
    source = """
        import subprocess, sys
        def test_here(): llmtape.tape("job")(ask)("here")
        def test_home(monkeypatch, tmp_path):
            monkeypatch.setenv("HOME", str(tmp_path))
            subprocess.run([sys.executable, "job.py", "home"], check=True)
        def test_run(monkeypatch):
            monkeypatch.delenv("LLMTAPE_RUN")
            subprocess.run([sys.executable, "job.py", "run"], check=True)
    """
    suite.write("test_a.py", source)
    assert "Removed 0" in suite.run("--llm-record", "--llm-prune", fresh=True, passed=3).text
    assert left(suite) == ["job"] * 3


@pytest.mark.parametrize("status", [400, 429])
def test_a_test_that_catches_a_failure_keeps_its_cassettes(status, suite):
    suite.write(
        "test_a.py",
        """
        import contextlib, openai

        def test_a(llm_recorder):
            with contextlib.suppress(openai.APIError):
                ask("one"), ask("two")
    """,
    )
    suite.run("--llm-record", passed=1)
    suite.provider.queue(failure(status))
    assert "Removed 0 unused" in suite.run("--llm-record=all", "--llm-prune", passed=1).text
    assert left(suite) == ["test_a"] * 2


def test_a_test_that_clears_the_environment_still_counts(suite):
    source = """
        import os
        from unittest import mock

        @llmtape.tape
        def helper(prompt): ask(prompt)

        def test_a(llm_recorder): helper("one"), helper("old")

        def test_b(llm_recorder, tmp_path):
            kept = {name: os.environ[name] for name in os.environ if name.startswith("OPENAI")}
            with mock.patch.dict(os.environ, kept | {"HOME": str(tmp_path)}, clear=True):
                helper("two")
    """
    suite.write("test_a.py", source)
    suite.run("--llm-record", passed=2)
    suite.write("test_a.py", source.replace(', helper("old")', ""))
    assert "Removed 1 unused" in suite.run("--llm-prune", passed=2).text
    suite.run(passed=2)


def test_a_fixture_that_is_named_like_a_test_keeps_its_cassettes(suite):
    source = """
        @pytest.fixture
        @llmtape.tape
        def test_data(): ask()

        {mark}
        def test_a(test_data): pass
        def test_b(llm_recorder): ask()
    """
    suite.write("test_a.py", source.format(mark=""))
    suite.run("--llm-record", passed=2)
    suite.write("test_a.py", source.format(mark="@pytest.mark.skip"))
    assert "Removed 0 unused" in suite.run("--llm-prune").text


def test_the_flag_works_inside_the_prune_command(suite, recorded, project):
    command = "-m", "llmtape", "prune", "--yes", sys.executable, "-m", "pytest", "--llm-prune"
    project.root = suite.root
    printed = project.python(*command, env=suite.provider.env).stdout
    assert "Removed 5 unused" in printed
    assert "Nothing to prune." in printed
    assert not list(suite.root.rglob(".llmtape-prune"))
