import os
import sys
from pathlib import Path

import pytest

from llmtape._cassette.folder.names import safe_name
from llmtape._cassette.folder.tape_files import TapeFiles
from llmtape._commands.sources import Sources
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

    assert len(cli("prune", "--dry-run", "--json", *command).json["deleted"]) == 2
    assert left(cli) == list("abcdefg")
    out = cli("prune", "--yes", *command).out
    assert "app.old is gone" in out
    assert "Keeping 2 unused cassettes of tapes that the command did not enter" in out
    assert left(cli) == list("abdfg")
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
PYTEST = "--", sys.executable, "-m", "pytest", "-q"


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
    assert ("skipped or filtered test may need" in out) == ("stale" not in gone)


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
    assert left(cli) == sorted([*before, "two"])


SOURCE = """
    if True:
        async def outer():
            def inner(): ...
    class Bot:
        def ask(self): ...
    class TestPlain: ...
    NAMES = [f"case-{n}" for n in range(3)], tape("checkout", also=["app/lent", "lenders/"])
"""


@pytest.mark.parametrize(
    ("tape", "function", "is_gone"),
    [
        ("app/outer", "app.outer", False),
        ("app/outer.inner", "app.outer.inner", False),
        ("app/outer.lambda", "app.outer.lambda", False),
        ("app/module", "app.module", False),
        ("app/Bot.ask", "app.Bot.ask", False),
        ("app/ask", "app.ask", True),
        ("app/inner", "app.inner", True),
        ("app/Bot.tell", "app.Bot.tell", True),
        ("deleted/ask", "deleted.ask", True),
        ("pkg.mod/ask", "pkg.mod.ask", False),
        ("pkg/ask", "pkg.ask", True),
        ("mod/ask", "mod.ask", True),
        ("tool/ask", "tool.ask", False),
        ("broken/ask", "broken.ask", False),
        ("factory/ask", "factory.ask", False),
        ("binder/ask", "binder.ask", True),
        ("binder/test_x", "binder.test_x", False),
        ("yaml/ask", "yaml.ask", False),
        ("__main__/ask", "__main__.ask", False),
        ("imported", "", False),
        ("checkout", "app.renamed", False),
        ("case-2", "app.renamed", False),
        ("refund", "app.removed", True),
        ("refund", "app.outer", False),
        ("app/lent", "app.lent", False),
        ("lenders/ask", "lenders.ask", False),
        ("app/test_x[1]", "app.test_x", True),
        ("app/TestPlain.test_x", "app.TestPlain.test_x", True),
        ("tests.app/test_x[a.B]", "app.test_x", True),
        ("checkout", "app.checkout", False),
        ("app/checkout_all", "app.checkout", False),
    ],
)
def test_a_function_is_gone_only_if_the_source_shows_it(tape, function, is_gone, project):
    project.write("app.py", SOURCE)
    project.write("src/pkg/__init__.py", "")
    project.write("src/pkg/mod.py", "def ask(): ...")
    project.write("bin/tool", "def ask(): ...")
    project.write("test_other.py", "def test_y(): ...")
    project.write("broken.py", "def (")
    project.write("factory.py", "made.__qualname__ = name")
    project.write("binder.py", "globals()[name] = made")
    files = TapeFiles(Path(tape).parent, safe_name(Path(tape).name))
    assert Sources(project.root).is_gone(files, function) == is_gone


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
    assert "2 unused cassettes that code in another file may need" in done.out
    assert left(cli) == ["a", "b", "old"]
    cli("prune", "--yes", *both("kept('a')", "kept('b')"))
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
