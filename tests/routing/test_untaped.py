"""LLM calls outside every tape."""

from concurrent.futures import ThreadPoolExecutor

import pytest

import llmtape
from llmtape._util import log
from tests.support import answers
from tests.support.calls import ask, ask_async
from tests.support.clients import http_library


@pytest.fixture(autouse=True)
def nothing_said(monkeypatch):
    monkeypatch.setattr(log, "_said", set())


@pytest.mark.parametrize("options", [{}, {"script": []}], ids=["replay", "script"])
def test_warn_logs_a_call_once_for_its_place(options, clients, sdk, older_thread, logged):
    client = clients.make(sdk)
    with llmtape.tape(untaped="Warn", **options) as tape:
        got = [older_thread(lambda: ask(client)) for _ in range(2)]
    assert (got, tape.calls) == (["Answer 1 to Hi", "Answer 2 to Hi"], [])
    [warning] = logged()
    assert "calls.py:" in warning
    assert "outside any tape" in warning


def test_an_older_threads_call_is_refused_at_once_until_the_tape_exits(
    clients, sdk, older_thread, provider, sleeps
):
    client = clients.make(sdk, **({} if sdk == "gemini" else {"max_retries": 2}))
    with llmtape.tape(), llmtape.tape("inner", untaped="allow"):
        error = older_thread(lambda: ask(client))
    assert isinstance(error, llmtape.TapeUnsupportedError)
    assert 'untaped = "allow"' in str(error)
    assert sleeps == []
    assert provider.requests == []
    assert older_thread(lambda: ask(client)) == "Answer 1 to Hi"


@pytest.mark.parametrize(
    "options",
    [
        {"untaped": "allow"},
        {"untaped": "refuse", "mode": "record"},
        {"untaped": "refuse", "endpoints": "!localhost/*"},
    ],
)
def test_it_goes_out_in_silence(options, clients, sdk, older_thread, logged):
    client = clients.make(sdk)
    with llmtape.tape(**options):
        assert older_thread(lambda: ask(client)) == "Answer 1 to Hi"
    assert logged() == []


def test_off_mode_refuses_nothing(clients, older_thread, set_mode, logged):
    set_mode("off")
    client = clients.openai()
    with llmtape.tape(script=[], untaped="refuse"):
        assert older_thread(lambda: ask(client)) == "Answer 1 to Hi"
    assert logged() == []


def test_allow_never_loosens_a_tape(clients, provider):
    with (
        pytest.raises(llmtape.CassetteNotFoundError),
        llmtape.tape(untaped="allow"),
        ThreadPoolExecutor() as pool,
    ):
        pool.submit(ask, clients.openai()).result()
    assert provider.requests == []


async def test_an_async_call_is_refused_on_any_route(clients, sdk, provider, set_mode):
    with llmtape.tape():
        set_mode("replay")
    client = clients.make_async(sdk)
    with pytest.raises(llmtape.TapeUnsupportedError, match="outside any tape"):
        await ask_async(client)
    with pytest.raises(llmtape.TapeUnsupportedError, match="outside any tape"):
        await client.models.list()
    assert provider.requests == []


def test_a_call_that_another_mock_answers_is_not_refused(clients, older_thread):
    http = http_library("openai")
    transport = http.MockTransport(lambda _: http.Response(200, json=answers.chat("Mocked")))
    client = clients.openai(http_client=http.Client(transport=transport))
    with llmtape.tape():
        assert older_thread(lambda: ask(client)) == "Mocked"


SCRIPT = """
    import httpx2, llmtape, os

    @llmtape.tape
    def never_called(): ...

    body = {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}
    httpx2.post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", json=body)
"""


@pytest.mark.parametrize(("mode", "sent"), [("replay", 0), ("", 1)])
def test_a_script_that_asks_for_replay_is_refused(mode, sent, project, provider):
    pytest.importorskip("httpx2")
    done = project.run(SCRIPT, env=provider.env | {"LLMTAPE_MODE": mode}, check=False)
    assert ("Put @llmtape.tape on the function" in done.stderr) == (not sent)
    assert len(provider.requests) == sent


def test_warn_tells_a_script_the_line(project, provider):
    pytest.importorskip("httpx2")
    project.write(".llmtape.toml", 'untaped = "warn"')
    done = project.run(SCRIPT, env=provider.env | {"LLMTAPE_MODE": "replay"})
    assert "app.py:8: an LLM call went out live" in done.stderr
