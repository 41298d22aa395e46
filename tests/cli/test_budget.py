"""`budget`, and what a run with misses says that recording them would cost."""

import sys
import threading
from contextlib import suppress

import httpx
import pytest

import llmtape
from tests.cli.talking import converse
from tests.support import answers, wire
from tests.support.calls import ask

pytest.importorskip("genai_prices")
MODEL = "gpt-4o"  # 40,000 tokens in and 10,000 out cost $0.10 each


def costly(model=MODEL):
    usage = {"prompt_tokens": 40_000, "completion_tokens": 10_000, "total_tokens": 50_000}
    return wire.whole(answers.chat("Yes") | {"model": model, "usage": usage})


@pytest.fixture
def budget(monkeypatch, set_mode):
    set_mode("record-missing")
    return lambda dollars: monkeypatch.setenv("LLMTAPE_BUDGET", dollars)


def test_no_call_starts_once_it_is_spent_and_the_next_run_goes_on(
    budget, client, provider, cassettes, new_run
):
    provider.queue(*[costly()] * 5)
    budget("0.5")
    with pytest.raises(llmtape.LLMTapeError, match=r"spent \$0.6000, and its budget is \$0.5\."):
        converse(client, *"abcde", model=MODEL)
    assert len(provider.requests) == len(cassettes()) == 3
    assert converse(client, *"abc", model=MODEL) == ["Yes"] * 3  # Replay goes on.
    new_run()
    converse(client, *"abcde", model=MODEL)
    assert len(provider.requests) == 5


def test_a_stream_counts(budget, client, provider):
    budget("0.000000001")
    usage = {"prompt_tokens": 3, "completion_tokens": 5, "total_tokens": 8}
    last = answers.chat_chunk("stop") | {"usage": usage}
    provider.queue(wire.stream(answers.chat_chunk(content="Yes"), last, answers.DONE))
    with pytest.raises(llmtape.LLMTapeError, match="has spent"):
        converse(client, "a", "b", model=MODEL, stream=True)
    assert len(provider.requests) == 1


def test_a_caught_stop_still_fails_the_tape(budget, client, provider):
    budget("0")
    with (
        pytest.raises(llmtape.LLMTapeError, match="budget"),
        llmtape.tape("app"),
        suppress(Exception),
    ):
        ask(client)
    assert provider.requests == []


def test_what_is_free_goes_on(budget, client, provider):
    budget("0")
    provider.queue(wire.whole({"data": []}), wire.whole({}))
    with llmtape.tape("app", services=["localhost/orders"]):
        client.models.list()
        httpx.post(f"{provider.url}/orders")
        assert llmtape.tool(lambda: 1, name="one")() == 1
    assert len(provider.requests) == 2


def test_a_model_with_no_price_is_free_only_on_loopback(
    budget, client, provider, public_url, cassettes
):
    budget("1")
    provider.queue(*[costly("homemade")] * 3)
    converse(client, "a", "b", model="homemade")
    far = client.with_options(base_url=f"{public_url}/v1")
    with pytest.raises(llmtape.LLMTapeError, match="'homemade' has no known price"):
        converse(far, "c", "d", model="homemade")
    assert len(provider.requests) == len(cassettes()) == 3


def test_it_is_refused_with_no_prices(budget, client, provider, monkeypatch):
    budget("1")
    monkeypatch.setitem(sys.modules, "genai_prices", None)
    with pytest.raises(llmtape.ConfigError, match=r"\[cost\] extra"):
        converse(client, "a")
    assert provider.requests == []


@pytest.mark.parametrize("text", ["$5", "2,50", "-1", "nan", "inf", "1_000"])
def test_a_variable_that_is_no_number_is_refused(text, budget):
    budget(text)
    with pytest.raises(llmtape.ConfigError, match="LLMTAPE_BUDGET must be a number of dollars"):
        llmtape.tape("app")(lambda: None)()


TESTS = f"""
    import httpx, llmtape, os, pytest, subprocess, sys

    def send(text):
        body = dict(model={MODEL!r}, messages=[dict(role="user", content=text)])
        httpx.post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", json=body)

    @pytest.mark.llm_record
    def test_a():
        send("one")
        subprocess.run([sys.executable, __file__], cwd="..", check=True)
        send("three")

    if __name__ == "__main__":
        llmtape.tape("child")(send)("two")
"""


@pytest.mark.parametrize("config, flags", [("0.3", []), ("99", ["--llm-budget=0.3"])])
def test_it_holds_for_all_processes_together(config, flags, project, provider):
    project.write(".llmtape.toml", f"budget = {config}")
    project.write("test_a.py", TESTS)
    provider.queue(*[costly()] * 3)
    env = provider.env | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    words = "-m", "pytest", "-pllmtape._pytest.plugin", "--llm-record=all", *flags
    assert "has spent $0.4000" in project.python(*words, env=env, check=False).stdout
    assert len(provider.requests) == 2


def test_the_estimate_has_the_new_models_prices_and_the_later_turns(
    client, provider, record, miss, borrow, cli
):
    provider.queue(*[costly("gpt-4o-mini")] * 3)
    record(converse, client, *"abc", model="gpt-4o-mini")
    miss(converse, client, *"abc", model=MODEL)
    assert "Recording would cost about $0.60 for 3 calls." in cli("diff").out
    borrow(converse, client, *"abc", model=MODEL)
    assert "about $0.60 for 3 calls." in cli("accept", "--dry-run").out


def test_pytest_and_run_give_the_estimate(project, provider, cli, monkeypatch):
    monkeypatch.chdir(project.root)
    monkeypatch.setenv("OPENAI_BASE_URL", provider.env["OPENAI_BASE_URL"])
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    project.write("test_a.py", TESTS)
    done = cli("run", sys.executable, "-m", "pytest", "-pllmtape._pytest.plugin", code=1)
    for text in done.out, done.err:
        assert "Recording would cost under $0.01 for 1 call." in text


@pytest.mark.parametrize("how", ["no response", "timeout", "cut", "failed"])
def test_a_call_that_may_be_billed_for_no_answer_counts(how, budget, provider, public_url):
    budget("0.008")  # 500 tokens out cost $0.005
    start = answers.chat_chunk(content="Ye") | {"model": MODEL}
    ends = {"cut": wire.DROP, "failed": {"error": {"type": "server_error", "message": "Busy"}}}
    answer = wire.stream(start, ends[how]) if how in ends else wire.hang_up()
    gate = threading.Event()
    provider.queue(*[(lambda _: gate.wait() and answer) if how == "timeout" else answer] * 3)
    body = {"model": MODEL, "messages": [{"role": "user", "content": "Hi"}], "stream": True}
    with pytest.raises(llmtape.LLMTapeError, match=r"has spent \$0.010"), llmtape.tape("app"):
        for _ in range(3):
            with suppress(httpx.HTTPError):
                timeout = 0.05 if how == "timeout" else 10
                httpx.post(f"{public_url}/v1/chat/completions", json=body, timeout=timeout)
    gate.set()
    assert len(provider.requests) <= 2


def test_a_rejected_call_costs_nothing(budget, client, provider):
    budget("0.000001")
    provider.queue(wire.failure(429), costly())
    assert converse(client.with_options(max_retries=1), "a", model=MODEL) == ["Yes"]
