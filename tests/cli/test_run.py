import functools
import os
import signal
import subprocess
import sys

import pytest

from tests.cli.talking import converse

APP = """
    import sys, httpx2, llmtape

    @llmtape.tape("chat")
    def ask(text):
        body = {"model": "gpt-4o", "messages": [{"role": "user", "content": text}]}
        httpx2.post(sys.argv[1] + "/v1/chat/completions", json=body)

    print("from the app")
    for text in sys.argv[2:]:
        ask(text)
"""


def python(source):
    return "--", sys.executable, "-c", source


def test_a_run_is_summed_up(cli, project, provider, client, record):
    record(converse, client, "old", model="gpt-4o")
    app = "--", sys.executable, project.write("app.py", APP), provider.url
    done = cli("run", "--mode", "record-missing", "--json", *app, "old", "old", "new")
    price = pytest.approx((3 * 2.5 + 5 * 10) / 1e6)
    assert done.err == "from the app\n"
    assert done.json == {
        "exit_code": 0,
        "replayed": 2,
        "recorded": 1,
        "missed": 0,
        "tokens": 24,
        "spent": price,
        "saved": pytest.approx(2 * price.expected),
    }

    done = cli("run", *app, "old", "new", "newer", code=1)
    assert done.out == "from the app\n"
    assert "llmtape: 2 replayed, 0 recorded, 1 missed, 16 tokens, $0.000115 saved" in done.err
    assert '+ "newer"' in cli("diff").out


def test_replay_needs_no_key_and_refuses_untaped_calls_in_any_child(cli, project, provider):
    child = project.write(
        "child.py",
        f"""
        import openai
        client = openai.OpenAI(base_url="{provider.url}/v1")
        print("built")
        client.chat.completions.create(model="m", messages=[])
        """,
    )
    start = f"import subprocess, sys; sys.exit(subprocess.call([sys.executable, {str(child)!r}]))"
    done = cli("run", *python(start), code=1)
    assert done.out == "built\n"
    assert "outside any tape" in done.err
    assert provider.requests == []


@pytest.mark.parametrize(("mode", "sent"), [("replay", 0), ("record", 1)])
def test_only_replay_refuses_untaped_calls(mode, sent, cli, provider):
    post = f"import httpx2; httpx2.post('{provider.url}/v1/messages', json={{}})"
    cli("run", "--mode", mode, *python(post), code=1 - sent)
    assert len(provider.requests) == sent


@pytest.mark.parametrize(("mode", "untaped"), [("record", "refuse"), ("replay", "allow")])
def test_a_call_that_goes_out_untaped_is_counted(mode, untaped, cli, project, provider):
    project.write(".llmtape.toml", f"untaped = {untaped!r}")
    enter = f"import os; os.chdir({str(project.root)!r})"
    post = f"{enter}; import httpx2; httpx2.post('{provider.url}/v1/messages', json={{}})"
    summary = cli("run", "--mode", mode, "--json", *python(post)).json
    assert (summary["live"], summary["spent"], len(provider.requests)) == (1, None, 1)


@pytest.mark.parametrize("has_own", [False, True])
def test_start_up_keeps_the_users_sitecustomize_and_imports_nothing(
    has_own, cli, tmp_path, monkeypatch
):
    if has_own:
        (tmp_path / "sitecustomize.py").write_text("print('mine')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    done = cli("run", *python("import sys; print('llmtape' in sys.modules)"))
    assert done.out == "mine\n" * has_own + "False\n"
    assert done.err.startswith("llmtape: 0 replayed")


def test_a_python_without_llmtape_is_left_alone(cli, tmp_path, monkeypatch):
    (tmp_path / "httpx.py").write_text("print('imported')")
    monkeypatch.chdir(tmp_path)
    source = "import sys; sys.modules['llmtape'] = None; import httpx"
    assert cli("run", *python(source)).out == "imported\n"


def test_the_command_keeps_its_options_and_exit_code(cli):
    done = cli("run", *python("import sys; print(sys.argv[1:]); exit(7)")[1:], "--json", code=7)
    assert done.out == "['--json']\n"
    assert "Can't run no-such-program" in cli("run", "no-such-program", code=127).err


@pytest.mark.skipif(os.name == "nt", reason="Windows has no such signals")
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_reaches_the_command(number):
    waits = "import time; print('ready', flush=True); time.sleep(60)"
    command = [sys.executable, "-m", "llmtape", "run", *python(waits)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "stdin": subprocess.DEVNULL}
    # A shell's background job inherits an ignored SIGINT, and so would the command.
    heeded = functools.partial(signal.signal, number, signal.SIG_DFL)
    with subprocess.Popen(command, preexec_fn=heeded, **pipes) as run:
        run.stdout.readline()
        run.send_signal(number)
        assert b"llmtape: 0 replayed" in run.communicate()[1]
    assert run.returncode == 128 + number
