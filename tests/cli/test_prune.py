import os
import sys

import pytest
import yaml

from llmtape._config import process
from tests.support.wire import failure

HELPER = """
    import os, httpx2

    def send(text, route="chat/completions"):
        body = {"model": "m", "messages": [{"role": "user", "content": text}]}
        httpx2.post(os.environ["OPENAI_BASE_URL"] + "/" + route, json=body)
"""
APP = """
    import subprocess, sys, llmtape
    from helper import send

    @llmtape.tape
    def kept(text): send(text)

    @llmtape.tape
    def idle(text): send(text)

    @llmtape.tape
    def old(text): send(text)

    @llmtape.tape
    def lender(text): send(text)

    LENDER = "app/lender"

    @llmtape.tape(also=[LENDER])
    def borrower(text): send(text)

    eval(sys.argv[1])
"""


@pytest.fixture
def app(project, provider, monkeypatch, request):
    """`app("kept('a')")` is the command that makes those calls."""
    project.write("helper.py", HELPER)
    project.write("app.py", APP)
    monkeypatch.chdir(project.root)
    request.addfinalizer(process.change(start_dir=str(project.root)))
    monkeypatch.delenv("LLMTAPE_CASSETTE_DIR")
    monkeypatch.setenv("OPENAI_BASE_URL", provider.env["OPENAI_BASE_URL"])
    return lambda calls: ("--", sys.executable, "app.py", calls)


def left(cli, *options):
    return sorted(row["prompt"] for row in cli("list", "--json", *options).json["cassettes"])


def test_prune_takes_only_what_is_surely_unused(app, cli, project):
    calls = "kept('a'), kept('b'), kept('c'), idle('d'), old('e'), lender('f'), lender('g')"
    cli("run", "--mode", "record", *app(calls))
    project.write("app.py", APP.replace("def old", "def new").replace("def lender", "def other"))
    script = project.write(".cassettes/app/old.yaml", "- Handwritten")
    in_child = "subprocess.run([sys.executable, 'app.py', 'kept(\"b\")'])"
    command = app(f"kept('a'), borrower('f'), {in_child}")

    assert len(cli("prune", "--dry-run", "--json", *command).json["deleted"]) == 1
    assert left(cli) == list("abcdefg")
    out = cli("prune", "--yes", *command).out
    assert "Keeping 3 that the run did not use" in out
    assert out.count("its program did not enter the tape") == 3
    assert left(cli) == list("abdefg")
    cli("prune", "--yes", "--all", *command)
    assert left(cli) == list("abf")
    assert script.exists()


def test_a_child_that_lost_the_runs_name_counts_as_use(app, cli):
    cli("run", "--mode", "record", *app("kept('a'), kept('b'), kept('c')"))
    forget = "__import__('os').environ.pop('LLMTAPE_RUN')"
    in_child = "subprocess.run([sys.executable, 'app.py', 'kept(\"b\")'])"
    cli("prune", "--yes", *app(f"kept('a'), {forget}, {in_child}"))
    assert left(cli) == ["a", "b"]


def test_a_run_that_proves_nothing_prunes_nothing(app, cli, project):
    cli("run", "--mode", "record", *app("kept('a'), kept('b')"))
    prune = "prune", "--yes", "--all"
    assert "exited with 3" in cli(*prune, *app("kept('a'), sys.exit(3)"), code=3).out
    assert "entered no tape" in cli(*prune, "--mode", "off", *app("kept('a')")).out
    project.write("lax.py", "import app\ntry: app.kept('z')\nexcept Exception: pass")
    assert "had a miss" in cli(*prune, "--", sys.executable, "lax.py", "0").out
    assert left(cli) == ["a", "b"]


TESTS = """
    import os, pytest, llmtape
    from helper import send

    @llmtape.tape
    def shared(text): send(text)

    def test_one(): shared("one")

    @pytest.mark.skipif("SKIP" in os.environ, reason="asked to")
    def test_two(): shared("two")

    @llmtape.tape
    def test_own(): send("own"), "STALE" in os.environ and (send("own, stale"), shared("stale"))

    @pytest.mark.parametrize("text", ["x", "y"])
    @llmtape.tape
    def test_cases(text): send(text)
"""
PYTEST = "--", sys.executable, "-m", "pytest", "-q", "-p", "llmtape"


@pytest.mark.parametrize(
    ("arguments", "skip", "gone"),
    [
        (["tests"], False, ["own, stale", "stale"]),
        ([], True, ["own, stale"]),
        (["-k", "one or own or x"], False, ["own, stale"]),
        (["tests/test_a.py"], False, ["own, stale"]),
        (["--ignore=tests/test_b.py"], False, ["own, stale"]),
        (["tests/test_a.py::test_cases[x]", "tests/test_b.py"], False, []),
    ],
)
def test_prune_spares_what_left_out_tests_may_need(
    arguments, skip, gone, app, cli, project, monkeypatch
):
    project.write("pytest.ini", "[pytest]\npythonpath = .")
    project.write("tests/test_a.py", TESTS)
    project.write("tests/test_b.py", "import test_a\ndef test_b(): test_a.shared('b')")
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    with monkeypatch.context() as recording:
        recording.setenv("STALE", "1")
        cli("run", "--mode", "record", *PYTEST)
    before = left(cli)
    if skip:
        monkeypatch.setenv("SKIP", "1")
    out = cli("prune", "--yes", *PYTEST, *arguments).out
    assert sorted(set(before) - set(left(cli))) == gone
    assert ("a test that was left out may need it" in out) == ("stale" not in gone)


def test_what_accept_replaced_goes_despite_a_skip(app, cli, project, monkeypatch):
    project.write("test_a.py", TESTS)
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    cli("run", "--mode", "record", *PYTEST)
    before = left(cli)
    project.write("helper.py", HELPER.replace('"m"', '"newer"'))
    monkeypatch.setenv("SKIP", "1")
    cli("run", *PYTEST, code=1)
    cli("accept", "--yes")
    cli("prune", "--yes", *PYTEST)
    assert left(cli) == before


@pytest.mark.parametrize(
    "loss", ["os.environ.clear()", "os.environ['LLMTAPE_CACHE_DIR'] = os.path.abspath('other')"]
)
@pytest.mark.parametrize("folder", [".cassettes", "own"])
def test_a_process_that_looks_elsewhere_still_counts(loss, folder, app, cli, project):
    project.write("app.py", APP.replace(".tape\n", f".tape(cassette_dir={folder!r})\n"))
    project.write(
        "lost.py",
        f"""
        import os, subprocess, sys
        kept = {{name: os.environ[name] for name in ("OPENAI_BASE_URL", "PYTHONPATH")}}
        {loss}
        os.environ.update(kept, HOME=os.path.abspath("home"))
        subprocess.run([sys.executable, "app.py", "kept('b')"], check=True)
    """,
    )
    cli("run", "--mode", "record", *app("kept('a'), kept('b'), kept('c')"))
    cli("prune", "--yes", *app("kept('a'), __import__('lost'), idle, kept('a')"))
    assert left(cli, "--cassette-dir", folder) == ["a", "b"]
    assert not list(project.root.rglob(".llmtape-prune"))


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on the size of files")
def test_a_journal_that_is_cut_short_prunes_nothing(app, cli, project):
    project.write("full.py", "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (1, 1))")
    cli("run", "--mode", "record", *app("kept('a'), kept('b'), kept('c')"))
    done = cli("prune", "--yes", "--all", *app("kept('a'), __import__('full'), kept('b')"))
    assert "journal could not be written" in done.out
    assert left(cli) == ["a", "b", "c"]


@pytest.mark.parametrize("status", [400, 429])
def test_a_failed_call_keeps_its_cassette_and_those_after_it(status, app, cli, provider):
    cli("run", "--mode", "record", *app("kept('a'), kept('b'), idle('c'), idle('d')"))
    provider.queue(failure(status))
    done = cli("prune", "--yes", "--mode", "record", *app("kept('a'), idle('c')"))
    assert "in which a call got no answer keep all" in done.out
    assert left(cli) == ["a", "b", "c"]


def test_two_scripts_of_one_name_keep_each_others_cassettes(app, cli, project, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(project.root), os.pathsep)
    for folder in "a", "b", "build":
        project.write(f"{folder}/main.py", APP)

    def both(one, other):
        child = f"subprocess.run([sys.executable, 'b/main.py', {other!r}])"
        return "--", sys.executable, "a/main.py", f"{one}, {child}"

    cli("run", "--mode", "record", *both("kept('a'), kept('old')", "kept('b')"))
    done = cli("prune", "--yes", "--", sys.executable, "a/main.py", "kept('a')")
    assert "Deleted 2" in done.out  # b/main.py recorded as a part of a/main.py.
    cli("run", "--mode", "record", "--", sys.executable, "b/main.py", "kept('b')")
    done = cli("prune", "--yes", "--", sys.executable, "a/main.py", "kept('a')")
    assert "recorded by b/main.py" in done.out
    assert left(cli) == ["a", "b"]


def test_a_named_tape_keeps_what_another_file_recorded(app, cli, project):
    for name in "one", "two":
        project.write(
            f"{name}.py", APP.replace("tape\n    def kept", "tape('shared')\n    def kept")
        )
        cli(
            "run",
            "--mode",
            "record",
            sys.executable,
            f"{name}.py",
            f"kept('{name}'), kept('{name}2')",
        )
    cli("prune", "--yes", sys.executable, "one.py", "kept('one')")
    assert left(cli) == ["one", "two", "two2"]


def test_a_tape_that_only_another_run_entered_is_not_pruned(app, cli, project):
    project.write(
        "other.py",
        """
        import os, subprocess, sys
        env = {name: os.environ[name] for name in os.environ if not name.startswith("LLMTAPE_R")}
        subprocess.run([sys.executable, "app.py", "idle('b'), sys.exit(1)"], env=env)
    """,
    )
    cli("run", "--mode", "record", *app("kept('a'), kept('old'), idle('b'), idle('c')"))
    cli("prune", "--yes", *app("kept('a'), __import__('other')"))
    assert left(cli) == ["a", "b", "c"]


def test_a_script_that_ran_only_another_function_keeps_its_cassettes(
    app, cli, project, monkeypatch
):
    monkeypatch.setenv("PYTHONPATH", str(project.root), os.pathsep)
    for folder in "ab":
        project.write(f"{folder}/main.py", APP)
        cli("run", "--mode", "record", sys.executable, f"{folder}/main.py", f"kept('{folder}')")
    child = "subprocess.run([sys.executable, 'b/main.py', 'idle(1)'])"
    calls = f"kept('a'), {child}"
    cli("prune", "--yes", "--mode", "record-missing", sys.executable, "a/main.py", calls)
    assert {"a", "b"} <= set(left(cli))


@pytest.fixture
def shared(app, project, monkeypatch):
    """`shared("kept('a')")` writes a test that makes those calls of app.py's functions."""
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")  # Files change within a second.
    project.write("app.py", APP.replace("eval(", "__name__ == '__main__' and eval("))
    return lambda calls: project.write("test_a.py", f"from app import *\ndef test_a(): {calls}")


def notes(project):
    files = (yaml.safe_load(path.read_text()) for path in project.root.rglob("*.yaml"))
    return sorted(str(file["metadata"].get("program")) for file in files)


def test_a_script_and_the_tests_prune_only_their_own(app, cli, shared, project):
    shared("kept('test'), kept('stale')")
    cli("run", "--mode", "record", *app("[kept(text) for text in 'abcde']"))
    cli("run", "--mode", "record", *PYTEST)
    assert notes(project) == ["app.py"] * 5 + ["pytest"] * 2
    shared("kept('test')")
    assert cli("run", *PYTEST, "--llm-prune").out.count("recorded by app.py") == 5
    assert left(cli) == [*"abcde", "test"]
    cli("prune", "--yes", *app("kept('a')"))
    assert left(cli) == ["a", "test"]


def test_a_tests_child_records_as_pytest(app, cli, shared):
    shared("subprocess.run([sys.executable, 'app.py', 'kept(\"child\")'], check=True)")
    cli("run", "--mode", "record", *app("kept('script')"))
    cli("run", "--mode", "record", *PYTEST)
    cli("prune", "--yes", *PYTEST)
    cli("prune", "--yes", *app("kept('script')"))
    assert left(cli) == ["child", "script"]


def test_what_two_programs_recorded_goes_only_if_both_have_run(app, cli, shared, project):
    shared("kept('both')")
    cli("run", "--mode", "record", *PYTEST)
    cli("run", "--mode", "record", *app("kept('both'), kept('a')"))
    cli("prune", "--yes", *app("kept('a')"))
    assert notes(project) == ["['app.py', 'pytest']", "app.py"]
    shared("kept('a')")
    both = f"import subprocess; [subprocess.run(c) for c in {PYTEST[1:], app('kept(chr(97))')[1:]}]"
    cli("prune", "--yes", "--", sys.executable, "-c", both)
    assert left(cli) == ["a"]


def test_a_copy_belongs_also_to_the_program_that_missed_it(app, cli, shared, project):
    shared("kept('a')")
    cli("run", "--mode", "record", *PYTEST)
    project.write("helper.py", HELPER.replace('"m"', '"newer"'))
    cli("run", *app("kept('a')"), code=1)
    cli("accept", "--yes")
    shared("kept('b')")
    cli("prune", "--yes", "--mode", "record-missing", *PYTEST)
    cli("run", *app("kept('a')"))


def test_a_cassette_that_notes_no_program_stays_until_all(app, cli, shared, project):
    cli("run", "--mode", "record", sys.executable, "-c", "import app; app.kept(1), app.kept(2)")
    assert notes(project) == ["None"] * 2
    for command in app("kept(1)"), (sys.executable, "-c", "import app; app.kept(1)"):
        assert "it notes no program" in cli("prune", "--yes", *command).out
    cli("prune", "--yes", "--all", *app("kept(1)"))
    assert notes(project) == ["None"]


def test_a_pytest_that_fails_unseen_or_has_no_plugin_proves_nothing(cli, shared):
    shared("kept('a'), kept('b')")
    cli("run", "--mode", "record", *PYTEST)
    shared("kept('a')")
    cli("prune", "--yes", *PYTEST[:-2])
    for end in "1 / 0", "__import__('os')._exit(0)":
        shared(f"kept('a'), {end}")
        cli("prune", "--yes", sys.executable, "-c", f"import subprocess as s; s.run({PYTEST[1:]})")
    assert left(cli) == ["a", "b"]


def test_check_deletes_nothing_and_fails_if_prune_would(app, cli):
    cli("run", "--mode", "record", *app("kept('a'), kept('b'), idle('c')"))
    assert "Would delete 1" in cli("prune", "--check", "--yes", *app("kept('a')"), code=1).out
    cli("prune", "--check", *app("kept('a'), kept('b')"))
    cli("prune", "--check", "--all", *app("kept('a'), kept('b')"), code=1)
    assert left(cli) == ["a", "b", "c"]


def test_what_accept_carried_to_a_new_name_goes(app, cli, project):
    cli("run", "--mode", "record", *app("old('a')"))
    cli("run", *app("kept('a')"), code=1)
    cli("accept", "--yes")
    cli("prune", "--yes", *app("kept('a')"))
    assert [row["function"] for row in cli("list", "--json").json["cassettes"]] == ["app.kept"]


@pytest.mark.parametrize("flags", [[], ["--all"]])
def test_the_copy_of_a_sub_agents_cassette_stays(flags, app, cli, project):
    agent = """
        import llmtape
        from helper import send

        @llmtape.tool
        def expert(): send("inner")

        with llmtape.tape("agent", run_tools=False): send("outer"), expert()
    """
    command = "--", sys.executable, str(project.write("agent.py", agent))
    cli("run", "--mode", "record", *command)
    for model in '"newer"', '"newest"':
        project.write("helper.py", HELPER.replace('"m"', model))
        project.write("agent.py", agent.replace("False", "True"))
        cli("accept", "--yes", *command)
        project.write("agent.py", agent)
        assert "Deleted 1" in cli("prune", "--yes", *flags, *command).out
    project.write("agent.py", agent.replace("False", "True"))
    cli("run", *command)


def test_a_spawned_worker_records_as_its_script(app, cli, project):
    source = """
        import llmtape, multiprocessing
        from helper import send

        @llmtape.tape
        def work(text): send(text)

        if __name__ == "__main__":
            with multiprocessing.get_context("spawn").Pool(1) as pool: pool.map(work, "a")
    """
    project.write("bin/pool.py", source)
    project.write("bin/helper.py", HELPER)
    cli("run", "--mode", "record", sys.executable, "bin/pool.py")
    assert notes(project) == ["bin/pool.py"]
