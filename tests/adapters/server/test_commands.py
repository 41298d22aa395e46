"""`llmtape run --tape` and `llmtape serve`."""

import multiprocessing
import os
import shutil
import signal
import socket
import subprocess
import sys

import pytest

from tests.adapters.server.talking import chat, question, sending
from tests.support import answers, wire

APP = """
    import os, subprocess, sys, httpx2

    def send(text):
        body = {"model": "m", "messages": [{"role": "user", "content": text}]}
        answer = httpx2.post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", json=body)
        return answer.json()["choices"][0]["message"]["content"]

    for word in sys.argv[1:]:
        if word == "child":
            subprocess.run([sys.executable, os.path.abspath(__file__), "nested"], cwd="/")
        else:
            try:
                print(send(word), flush=True)
            except Exception:
                print("caught")
"""
SOURCES = [("run", "--tape", "e2e"), ("serve", "--tape", "e2e")]


@pytest.fixture
def llmtape(project):
    project.write("app.py", APP)

    def llmtape(*words, app=None, code=0):
        program = ["--", sys.executable, "app.py", *app] if app else []
        done = project.python("-m", "llmtape", *words, *program, check=False)
        assert done.returncode == code, done.stdout + done.stderr
        return done

    return llmtape


def stored(project):
    return sorted(path.name for path in (project.root / ".cassettes").glob("*"))


@pytest.mark.parametrize("command", SOURCES)
def test_an_unedited_program_and_its_child_are_recorded_and_replayed(llmtape, provider, command):
    recorded = llmtape(*command, "--mode", "record", app=["a", "child", "a"])
    assert recorded.stdout == "Answer 1 to a\nAnswer 2 to nested\nAnswer 3 to a\n"
    assert "0 replayed, 3 recorded" in recorded.stderr
    provider.stop()
    for either in SOURCES:
        replayed = llmtape(*either, app=["a", "child", "a"])
        assert replayed.stdout == recorded.stdout
        assert replayed.stderr.startswith("llmtape: 3 replayed, 0 recorded, 0 missed")


@pytest.mark.parametrize("is_started_by_python", [False, True])
def test_run_serves_a_program_that_it_cannot_enter(llmtape, provider, is_started_by_python):
    other = [sys.executable, "-I", "app.py", "a"]  # With -I it knows no more of llmtape than Node.
    if is_started_by_python:
        other = [sys.executable, "-c", f"import subprocess; subprocess.run({other})"]
    assert "Error: No answer for e2e" in llmtape(*SOURCES[0], "--", *other, code=1).stderr
    for mode, counts in ("record", "0 replayed, 1 recorded"), ("replay", "1 replayed, 0 recorded"):
        done = llmtape(*SOURCES[0], "--mode", mode, "--", *other)
        assert (done.stdout, counts in done.stderr) == ("Answer 1 to a\n", True)
    assert len(provider.requests) == 1


def test_under_run_a_python_keeps_its_own_address_and_keys(llmtape, provider, monkeypatch):
    monkeypatch.delenv("GEMINI_API_KEY")
    names = ["OPENAI_BASE_URL", "OPENAI_API_KEY", "GEMINI_API_KEY"]
    names.append("LLMTAPE_UNSERVED_OPENAI_API_KEY")  # It would reach an MCP server.
    show = f"import os; print(*map(os.getenv, {names}))"
    twice = f"{show}; import subprocess, sys; subprocess.run([sys.executable, '-c', {show!r}])"
    done = llmtape(*SOURCES[0], "--", sys.executable, "-c", twice)
    assert done.stdout.split() == [str(os.getenv(name)) for name in names] * 2


def test_an_sdk_needs_no_key_in_replay(llmtape, project, monkeypatch):
    project.write(
        "app.py",
        "import openai; print(openai.OpenAI().responses.create(model='m', input='Hi').output_text)",
    )
    llmtape(*SOURCES[0], "--mode", "record", app=["-"])
    monkeypatch.delenv("OPENAI_API_KEY")
    for command in SOURCES:
        assert llmtape(*command, app=["-"]).stdout == "Answer 1 to Hi\n"


@pytest.mark.parametrize("command", SOURCES)
def test_a_miss_that_a_child_catches_exits_with_1(llmtape, provider, command):
    done = llmtape(*command, app=["child"], code=1)
    assert (done.stdout, provider.requests) == ("caught\n", [])
    assert "Error: No answer for e2e" in done.stderr


@pytest.mark.parametrize("command", ["run", "serve"])
def test_a_miss_names_a_command_that_records(llmtape, project, command):
    project.write("app.py", APP.replace("except Exception:", "except KeyError:"))
    done = llmtape(command, "--tape", "e2e", app=["a"], code=1)
    advice = f"llmtape {command} --mode record-missing --tape e2e -- {sys.executable} app.py a"
    assert advice in done.stderr


def test_any_error_of_the_tape_exits_with_1(llmtape, project):
    llmtape(*SOURCES[0], "--mode", "record", app=["a"])
    project.write(f".cassettes/{stored(project)[0]}", "")
    assert "the file is empty" in llmtape(*SOURCES[0], app=["a"], code=1).stderr


@pytest.mark.parametrize("command", SOURCES)
def test_prune_keeps_what_the_tape_uses(llmtape, project, command):
    llmtape(*command, "--mode", "record", app=["a", "b"])
    project.write("other.py", "import llmtape\nwith llmtape.tape(): pass")
    llmtape("prune", "--yes", "--", sys.executable, "other.py")
    assert len(stored(project)) == 2
    llmtape("prune", "--yes", "--", sys.executable, "-m", "llmtape", *command, app=["a"])
    assert len(stored(project)) == 1
    llmtape(*command, app=["a"])


def test_run_warns_when_no_tape_is_entered(llmtape):
    assert "nothing was recorded" in llmtape("run", "--mode", "record", app=["a"]).stderr
    assert "OPENAI_BASE_URL" in llmtape(*SOURCES[0], "--", sys.executable, "-I", "-c", "1").stderr
    assert "entered" not in llmtape(*SOURCES[0], "--mode", "record", app=["a"]).stderr


def test_a_python_without_llmtape_cannot_import_an_sdk(llmtape, project):
    project.python("-m", "venv", "--without-pip", "bare")
    project.write("openai.py", "print('imported')")
    done = llmtape(*SOURCES[0], "--", "bare/bin/python", "-c", "import openai", code=1)
    assert "which has no llmtape" in done.stderr and not done.stdout


def test_a_script_serves_a_command_and_must_be_used_up(llmtape, project):
    project.write("replies.yaml", "- One\n- Two\n")
    assert llmtape("serve", "--script", "replies.yaml", app=["a", "b"]).stdout == "One\nTwo\n"
    assert "no call used" in llmtape("serve", "--script", "replies.yaml", app=["a"], code=1).stderr


def test_serve_needs_one_source_and_a_free_port(llmtape, provider):
    assert "either --tape NAME or --script" in llmtape("serve", code=2).stderr
    port = provider.server_address[1]
    done = llmtape(*SOURCES[1], "--port", port, code=1)
    assert done.stderr.startswith(f"Error: Can't listen on port {port}")


@pytest.mark.skipif(sys.platform == "win32", reason="sends signals")
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("has_command", [False, True], ids=["alone", "with a command"])
def test_a_signal_leaves_no_process_and_no_broken_file(
    llmtape, project, provider, stop, has_command
):
    waiter = """
        import os, signal, time
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # A shell's background job ignores it.
        print(f"PID={os.getpid()}\\nOPENAI_BASE_URL={os.environ['OPENAI_BASE_URL']}", flush=True)
        time.sleep(100)
        """
    command = ["--", sys.executable, project.write("wait.py", waiter)] if has_command else []
    response = wire.stream(*answers.chat_events("One two"))
    release = wire.held(response, after=1)
    provider.queue(wire.whole(answers.chat("Whole")), response)
    words = [sys.executable, "-m", "llmtape", *SOURCES[1], "--mode", "record", *command]
    env = {name: value for name, value in os.environ.items() if name != "LLMTAPE_CASSETTE_DIR"}
    with subprocess.Popen(
        words, cwd=project.root, env=env, stdout=subprocess.PIPE, text=True, start_new_session=True
    ) as server:
        printed = dict(server.stdout.readline().strip().split("=") for _ in range(2))
        url = printed["OPENAI_BASE_URL"]
        assert chat(url) == "Whole"
        with sending(url, question(stream=True)) as live:
            live.readline()
            server.send_signal(stop)
            assert server.wait(60) == (128 + stop if has_command else 0)
    release.set()
    with pytest.raises(ProcessLookupError):
        os.killpg(server.pid, 0)
    assert len(stored(project)) == 1
    llmtape("check")


@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods())
def test_a_pools_workers_are_inside_the_tape(llmtape, project, provider, method):
    pool = """
    if __name__ == "__main__":
        import multiprocessing

        with multiprocessing.get_context(sys.argv[1]).Pool(1) as pool:
            print(pool.map(send, "a"))
    """
    project.write("app.py", APP.partition("    for word")[0] + pool)
    for mode in "record", "replay":
        assert llmtape(*SOURCES[0], "--mode", mode, app=[method]).stdout == "['Answer 1 to a']\n"
    assert len(provider.requests) == 1


def test_a_python_child_replays_a_download_from_gemini(llmtape, project, provider):
    program = """
        from google import genai
        client = genai.Client()
        print(len(client.files.download(file="files/a")))
        """
    project.write("app.py", program)
    for mode in "record", "replay":
        assert llmtape(*SOURCES[1], "--mode", mode, app=["-"]).stdout == "10241\n"
    assert len(provider.requests) == 1


def test_the_command_that_records_keeps_the_port(llmtape):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    done = llmtape(*SOURCES[1], "--port", port, app=["a"], code=1)
    assert f"llmtape serve --mode record-missing --tape e2e --port {port} -- " in done.stderr


@pytest.mark.skipif(not shutil.which("ps"), reason="needs ps")
@pytest.mark.parametrize("command", SOURCES)
def test_sigterm_also_ends_what_a_wrapper_has_started(project, command):
    project.write("wait.py", "import time; print('waiting', flush=True); time.sleep(100)")
    wrapper = ["sh", "-c", '"$0" wait.py; echo done', sys.executable]
    words = [sys.executable, "-m", "llmtape", *command, "--", *wrapper]
    with subprocess.Popen(
        words, cwd=project.root, stdout=subprocess.PIPE, start_new_session=True
    ) as process:
        assert process.stdout.readline() == b"waiting\n"
        process.terminate()
        process.communicate(timeout=30)  # The pipe is open for as long as the program lives.
    assert process.returncode == 128 + signal.SIGTERM


def test_serve_counts_the_calls_that_it_passes_on_in_off_mode(llmtape):
    assert "0 missed, 2 live" in llmtape(*SOURCES[1], "--mode", "off", app=["a", "b"]).stderr
