"""LLM calls outside every tape."""

from concurrent.futures import ThreadPoolExecutor
from queue import Queue
from threading import Thread

import pytest

import llmtape
from llmtape._util import log
from tests.support.calls import ask


@pytest.fixture(autouse=True)
def nothing_said(monkeypatch):
    monkeypatch.setattr(log, "_said", set())


@pytest.fixture
def worker():
    """`worker(job)` runs it in a thread that was started before any tape."""
    jobs, results = Queue(), Queue()

    def work():
        for job in iter(jobs.get, None):
            try:
                results.put(job())
            except Exception as error:
                results.put(error)

    thread = Thread(target=work)
    thread.start()
    yield lambda job: jobs.put(job) or results.get()
    jobs.put(None)
    thread.join()


@pytest.mark.parametrize("options", [{}, {"script": []}], ids=["replay", "script"])
def test_an_older_threads_call_is_logged_once_for_its_place(options, clients, sdk, worker, logged):
    client = clients.make(sdk)
    with llmtape.tape(**options) as tape:
        answers = [worker(lambda: ask(client)) for _ in range(2)]
    assert (answers, tape.calls) == (["Answer 1 to Hi", "Answer 2 to Hi"], [])
    [warning] = logged()
    assert "calls.py:" in warning
    assert "outside any tape" in warning


def test_refuse_stops_it_until_the_tape_exits(clients, sdk, worker, provider):
    client = clients.make(sdk)
    with llmtape.tape(untaped="Refuse"), llmtape.tape("inner"):
        assert isinstance(worker(lambda: ask(client)), llmtape.TapeUnsupportedError)
    assert provider.requests == []
    assert worker(lambda: ask(client)) == "Answer 1 to Hi"


@pytest.mark.parametrize(
    "options",
    [
        {"untaped": "allow"},
        {"untaped": "refuse", "mode": "record"},
        {"untaped": "refuse", "endpoints": "!localhost/*"},
    ],
)
def test_it_goes_out_in_silence(options, clients, sdk, worker, logged):
    client = clients.make(sdk)
    with llmtape.tape(**options):
        assert worker(lambda: ask(client)) == "Answer 1 to Hi"
    assert logged() == []


def test_off_mode_refuses_nothing(clients, worker, set_mode, logged):
    set_mode("off")
    client = clients.openai()
    with llmtape.tape(script=[], untaped="refuse"):
        assert worker(lambda: ask(client)) == "Answer 1 to Hi"
    assert logged() == []


def test_allow_never_loosens_a_tape(clients, provider):
    with (
        pytest.raises(llmtape.CassetteNotFoundError),
        llmtape.tape(untaped="allow"),
        ThreadPoolExecutor() as pool,
    ):
        pool.submit(ask, clients.openai()).result()
    assert provider.requests == []


SCRIPT = """
    import httpx2, llmtape, os

    @llmtape.tape
    def never_called(): ...

    body = {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}
    httpx2.post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", json=body)
"""


@pytest.mark.parametrize(("mode", "is_logged"), [("replay", True), ("", False)])
def test_a_script_that_asks_for_replay_is_told_the_line(mode, is_logged, project, provider):
    pytest.importorskip("httpx2")
    done = project.run(SCRIPT, env=provider.env | {"LLMTAPE_MODE": mode})
    assert ("app.py:8: an LLM call went out live" in done.stderr) == is_logged
    assert len(provider.requests) == 1
