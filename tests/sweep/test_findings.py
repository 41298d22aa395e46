"""What the sweep says about an app."""

import asyncio
import contextlib
import os
import random
import signal
import sys
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from time import sleep
from unittest import mock

import httpx
import openai
import pytest

import llmtape
from llmtape._adapters.guard import network
from llmtape._tape import trial
from tests.support import answers, wire
from tests.support.calls import ask, ask_async
from tests.support.service import service  # noqa: F401
from tests.sweep import shop

pytestmark = pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
CALL = {
    "id": "c1",
    "type": "function",
    "function": {"name": "refund", "arguments": '{"order":"A7"}'},
}
FINDINGS = {
    "restarts": ("repeated", "ran refund(order='A7') again"),
    "trusts_length": ("different", "went on with half an answer", "'Your refund is'"),
    "trusts_content": ("raised", "AttributeError at ", "shop.py:"),
    "trusts_json": ("raised", "JSONDecodeError at ", "shop.py:"),
    "insists": ("repeated", "still trying after 50 attempts", "shop.py:"),
}


def found(rows):
    return {
        name
        for name, (outcome, *words) in FINDINGS.items()
        for row in rows
        if row.outcome == outcome and all(word in row.detail for word in words)
    }


def outcomes(rows):
    return {(row.call, row.fault): row.outcome for row in rows}


@pytest.fixture
def agent(clients, provider, service, set_mode, saved):  # noqa: F811
    """`agent(planted)` gives a taped run, which has been recorded."""

    def agent(*planted, **options):
        made = shop.Agent(clients.openai(max_retries=1), service.url, planted)
        stack.enter_context(made.http)
        return llmtape.tape("shop", services=["localhost/orders"], **options)(made.run)

    service.routes["/orders/A7"] = "A7"
    provider.queue(wire.whole(answers.chat(None, tool_calls=[CALL])))
    provider.queue(wire.whole(answers.chat("Your refund is on its way now.")))
    set_mode("record")  # It stays, and the sweep must not follow it.
    with contextlib.ExitStack() as stack:
        assert agent()() == "Your refund is on its way now."
        before = saved()
        yield agent
    assert (len(provider.requests), len(service.requests), saved()) == (2, 1, before)


@pytest.mark.parametrize("planted", FINDINGS)
def test_it_finds_each_planted_fault_and_no_other(agent, planted):
    assert found(llmtape.sweep(agent(planted))) == {planted}


def test_it_finds_none_in_the_mended_agent(agent):
    rows = llmtape.sweep(agent())
    assert found(rows) == set()
    gave_up = {(row.call, row.fault) for row in rows if row.outcome != "recovered"}
    assert gave_up == {
        ("model call 1", "outage"),
        ("model call 2", "outage"),
        ("refund(order='A7')", "timeout"),
        *(("GET /orders/A7", fault) for fault in ("rate_limit", "outage", "timeout")),
    }
    assert len(rows) == 8 + 7 + 1 + 3  # The second answer is no JSON.


def test_the_table_starts_with_the_worst(agent):
    lines = str(llmtape.sweep(agent("restarts", "trusts_length", "trusts_json"))).splitlines()
    assert [line.partition(" at ")[0] for line in lines[:3]] == [
        "19 faults, 1 repeated, 3 different, 2 raised, 13 recovered",
        "  repeated    model call 2, outage: ran refund(order='A7') again",
        '              override={2: llmtape.error("outage")}, repeat=True',
    ]
    assert lines[3].startswith("  different   model call 2, length: went on with half an answer at")
    assert "sees only" in lines[-1]


def test_each_rows_override_makes_that_case_again(agent, set_mode):
    planted = "restarts", "trusts_length", "trusts_content", "trusts_json"
    rows = llmtape.sweep(agent(*planted))
    set_mode(None)
    for row in rows:
        run = agent(*planted, **eval(f"dict({row.override})"))
        try:
            with llmtape.tape() as t:
                result = run()
        except (AttributeError, ValueError) as error:
            assert row.detail.startswith(type(error).__name__)
            continue
        refunds = [each.source for each in t.tool_runs].count("replayed")
        outcome = "recovered" if result.endswith("now.") else "different"
        assert row.outcome == ("repeated" if refunds > 1 else outcome), row


def test_faults_can_be_chosen_and_an_unknown_one_lists_the_others(agent):
    assert {row.fault for row in llmtape.sweep(agent(), ["cut", "empty"])} == {"cut", "empty"}
    assert {row.fault for row in llmtape.sweep(agent(), faults="cut")} == {"cut"}
    for faults in ["ratelimit"], [], 5:
        with pytest.raises(llmtape.ConfigError, match=r"rate_limit, outage, .* broken_json"):
            llmtape.sweep(agent(), faults)


def test_a_post_that_is_sent_again_is_repeated_but_not_its_own_retry(clients):
    @llmtape.tape(script=["Done"], override={"POST /refunds": "ok", "GET /orders": "A7"})
    def run():
        for _ in range(2):
            with contextlib.suppress(openai.APIError, httpx.HTTPError):
                httpx.get("http://shop.test/orders").raise_for_status()
                httpx.post("http://shop.test/refunds").raise_for_status()
                return ask(clients.openai())
        return None

    rows = llmtape.sweep(run, ["timeout"])
    assert [(row.call, row.outcome, row.detail[:27]) for row in rows] == [
        ("model call 1", "repeated", "sent POST /refunds again at"),
        ("GET /orders", "recovered", ""),
        ("POST /refunds", "recovered", ""),
    ]


def test_a_new_request_is_unrecorded_even_if_the_app_hides_the_miss(clients, recording):
    @llmtape.tape("chat")
    def run():
        with contextlib.suppress(Exception):
            return ask(clients.openai())
        with contextlib.suppress(Exception):
            return ask(clients.openai(), "Try again")

    with recording():
        run()
    (row,) = llmtape.sweep(run, ["timeout"])
    assert (row.outcome, row.detail) == ("unrecorded", "asked for something new: a model call")


@pytest.mark.parametrize("user", ["tool", "service", "model", "itself"])
def test_half_an_answer_that_is_passed_on_is_no_mere_miss(clients, service, recording, user):  # noqa: F811
    @llmtape.tape("chat", services=["localhost/mail"])
    def run():
        text = ask(clients.openai(), "Dear Ann,\nit's done")
        if user == "tool":
            return shop.refund(text)
        if user == "service":
            return httpx.post(f"{service.url}/mail", json={"body": text}).text
        role = "assistant" if user == "itself" else "user"
        create = clients.openai().chat.completions.create
        return create(model="m", messages=[{"role": role, "content": text}]).id

    service.routes["/mail"] = "sent"
    with recording():
        run()
    first = "model call 1", 'model call "Dear Ann,"'
    (row,) = (row for row in llmtape.sweep(run, ["length"]) if row.call in first)
    if user == "itself":
        assert row.outcome == "unrecorded"
    else:
        assert (row.outcome, ": gave it to " in row.detail) == ("different", True)


@pytest.mark.parametrize("script", [["a", "b", "c"], lambda call: call["messages"][0]["content"]])
def test_under_a_script_each_call_keeps_its_reply(clients, script):
    def answer(prompt):
        with contextlib.suppress(openai.APIError):
            return ask(clients.openai(max_retries=1), prompt)

    run = llmtape.tape(script=script)(lambda: "".join(answer(each) or "-" for each in "abc"))
    rows = llmtape.sweep(run, ["rate_limit", "outage"])
    assert [row.detail[8:13] for row in rows] == ["", "'-bc'", "", "'a-c'", "", "'ab-'"]


@pytest.mark.parametrize(
    ("script", "outcome"),
    [
        (["Tea", "Drink tea"], "unrecorded"),
        ([llmtape.reply("Tea", when="Hi"), llmtape.reply("Drink tea", when="")], "different"),
    ],
)
def test_a_scripts_order_is_not_trusted_for_a_new_request(clients, script, outcome):
    @llmtape.tape(script=script)
    def run():
        name = ask(clients.openai())
        return name, ask(clients.openai(), name or "?")

    assert llmtape.sweep(run, ["empty"])[0].outcome == outcome


def test_a_request_that_differs_in_each_run_is_still_found(clients):
    run = llmtape.tape(script=["a"])(lambda: ask(clients.openai(max_retries=1), str(uuid.uuid4())))
    assert [row.outcome for row in llmtape.sweep(run, ["timeout", "empty"])] == [
        "recovered",
        "different",
    ]


def test_an_app_that_calls_in_any_order_gets_the_same_report(clients, recording, set_mode):
    def summary(name):
        time.sleep(random.random() / 200)
        return ask(client, f"You are an editor.\nSum up {name}")

    def summaries():
        with ThreadPoolExecutor(3) as pool:
            return list(pool.map(summary, ["A", "B", "C"]))

    client = clients.openai()
    with recording():
        whole = summaries()
    first, second = (llmtape.sweep(llmtape.tape("chat")(summaries), ["empty"]) for _ in "12")
    assert first == second
    assert [row.call for row in first] == [f'model call "Sum up {name}"' for name in "ABC"]
    set_mode(None)
    with llmtape.tape("chat", **eval(f"dict({first[1].override})")):
        assert summaries() == [whole[0], "", whole[2]]


async def test_an_async_run_is_awaited(clients):
    @llmtape.tape(script=["a"])
    async def run():
        return await ask_async(client)

    client = clients.make_async("openai", max_retries=1)
    for function in run, lambda: run():
        rows = await llmtape.sweep(function, ["timeout", "outage"])
        assert [row.outcome for row in rows] == ["raised", "recovered"]
        assert rows[0].detail.startswith("InternalServerError at ")


def bare_except(call):
    while True:
        try:
            return call()
        except:  # noqa: E722
            pass


def backing_off(call):
    pause = 1.0
    while True:
        try:
            return call()
        except Exception:
            time.sleep(pause := pause * 2)


@pytest.mark.parametrize(
    "loop", [bare_except, backing_off, lambda c: bare_except(lambda: bare_except(c))]
)
def test_it_ends_an_app_that_retries_for_ever(clients, loop):
    client = clients.openai()
    run = llmtape.tape(script=["a"])(lambda: loop(lambda: ask(client)))
    rows = llmtape.sweep(run, ["outage", "timeout"])
    assert [row.outcome for row in rows] == ["repeated", "recovered"]


@pytest.mark.parametrize("loop", [bare_except, backing_off])
def test_it_ends_an_app_that_insists_on_a_new_request(clients, loop):
    client = clients.openai()
    run = llmtape.tape(script=["a"])(lambda: ask(client) or loop(lambda: ask(client, "Well?")))
    (row,) = llmtape.sweep(run, ["empty"])
    assert (row.outcome, "still trying" in row.detail) == ("repeated", True)


async def test_it_ends_an_app_that_hangs(clients, monkeypatch):
    @llmtape.tape(script=["a"])
    def run():
        return ask(client) or threading.Event().wait()

    @llmtape.tape(script=["a"])
    async def run_async():
        return ask(client) or await asyncio.Event().wait()

    client = clients.openai()
    run()
    monkeypatch.setattr(trial, "_PATIENCE", 0.05)
    for (row,) in llmtape.sweep(run, ["empty"]), await llmtape.sweep(run_async, ["empty"]):
        assert (row.outcome, "still waiting" in row.detail) == ("repeated", True)


@pytest.mark.parametrize(
    "options",
    [{"endpoints": ["!localhost"]}, {"mode": "record"}, {"mode": "off"}, {"untaped": "allow"}],
)
def test_no_option_lets_a_model_call_out(clients, provider, older_thread, options):
    client = clients.openai()
    call = (
        (lambda: older_thread(lambda: ask(client)))
        if "untaped" in options
        else partial(ask, client)
    )
    with pytest.raises(llmtape.LLMTapeError):
        llmtape.sweep(llmtape.tape(**options)(call))
    assert provider.requests == []


def test_run_tools_sends_no_service_call(service):  # noqa: F811
    run = llmtape.tape(services=["*"], run_tools=True)(lambda: httpx.post(service.url).text)
    with pytest.raises(llmtape.TapeUnsupportedError, match="sends nothing"):
        llmtape.sweep(run)
    assert service.requests == []


def test_a_fallback_that_would_leave_this_machine_is_refused(clients):
    @llmtape.tape(script=["a"])
    def run():
        # Only the event of a look-up, which the suite's own guard would refuse first.
        return ask(clients.openai()) or network._on_event("socket.getaddrinfo", ("search.test", 80))

    (row,) = llmtape.sweep(run, ["empty"])
    assert (row.outcome, row.detail) == ("unrecorded", "tried to reach search.test")


def test_it_leaves_no_miss_for_accept_and_no_patch_behind(agent):
    def journals():
        return {p: p.read_bytes() for p in Path.home().rglob("*") if p.suffix == ".jsonl"}

    before = journals(), time.sleep, dict(os.environ), signal.getsignal(signal.SIGALRM)
    llmtape.sweep(agent("restarts"))
    assert before[0]
    assert (journals(), time.sleep, dict(os.environ), signal.getsignal(signal.SIGALRM)) == before


def test_the_callers_own_tape_is_left_out(agent):
    with llmtape.tape() as t:
        assert len(llmtape.sweep(agent(), ["cut"])) == 2
    assert t.calls == []


def test_a_run_that_it_cannot_judge_is_refused(clients):
    def cached(known=[]):  # noqa: B006
        known.append(len(known) < 2 and ask(clients.openai()))

    cases = {
        "not equal": lambda: (ask(clients.openai()), object()),
        "no taped call": lambda: 1,
        "not made again": cached,
        "inside or beside": lambda: llmtape.sweep(int),
    }
    for words, run in cases.items():
        with pytest.raises(llmtape.TapeUnsupportedError, match=words):
            llmtape.sweep(llmtape.tape(script=lambda call: "a")(run))


def test_a_row_is_one_line_of_text_with_no_key(clients):
    @llmtape.tape(script=["a"])
    def run():
        assert ask(clients.openai()), "\x1b[2J sk-" + "a1B2" * 12 + "\nmore"

    (row,) = llmtape.sweep(run, ["empty"])
    assert row.detail.startswith(" [2J [REDACTED] at ")


@pytest.mark.parametrize("fault", ["cut", "length", "empty"])
def test_a_fallback_is_not_called_half_an_answer(clients, fault):
    @llmtape.tape(script=["It is on its way."])
    def run():
        text = ""
        with contextlib.suppress(openai.APIError):
            text = ask(clients.openai())
        assert (text if text.endswith(".") else "Sorry") == "It is on its way."

    (row,) = llmtape.sweep(run, [fault])
    assert row.detail.startswith("assert 'Sorry' == ") and ", after the call at " in row.detail


def test_a_tool_with_a_new_id_each_time_is_still_repeated(clients):
    @llmtape.tape(script=["a"])
    def run():
        for _ in range(2):
            with contextlib.suppress(openai.APIError, TimeoutError):
                return shop.refund(uuid.uuid4().hex) and ask(clients.openai())
        return None

    assert [row.outcome for row in llmtape.sweep(run, ["timeout"])] == ["repeated", "recovered"]


@pytest.mark.parametrize("pause", ["imported by name", "in another thread"])
def test_other_ways_to_back_off_are_skipped_too(clients, pause):
    @llmtape.tape(script=["a"])
    def run():
        try:
            return ask(client) if "name" in pause else pool.submit(ask, client).result()
        except openai.APIError:
            (sleep if "name" in pause else time.sleep)(60)
            return ask(client)

    client = clients.openai()
    with ThreadPoolExecutor(1) as pool:
        assert [row.outcome for row in llmtape.sweep(run, ["timeout"])] == ["recovered"]
    assert sleep is time.sleep


def test_a_sleep_after_the_retry_is_kept(clients):
    @llmtape.tape(script=["a"])
    def run():
        ask(clients.openai(max_retries=1))
        before = time.monotonic()
        time.sleep(0.03)
        return time.monotonic() > before + 0.01

    assert [row.outcome for row in llmtape.sweep(run, ["cut", "rate_limit"])] == ["recovered"] * 2


def test_a_tracer_outlives_a_bare_except(clients):
    client, before = clients.openai(), sys.gettrace()
    run = llmtape.tape(script=["a"])(lambda: ask(client) or bare_except(lambda: ask(client, "?")))
    sys.settrace(tracer := lambda *_: None)
    try:
        llmtape.sweep(run, ["empty"])
        assert sys.gettrace() is tracer
    finally:
        sys.settrace(before)


def test_no_part_of_a_tapes_secret_is_shown(clients):
    key = "hunter2-" * 9

    @llmtape.tool
    def sign_in(pin, note):
        return True

    @llmtape.tape(script=["a", "b"], redact=["pin"])
    def run():
        client = clients.openai().with_options(api_key=key)
        return [key, ask(client, f"Use {key}"), ask(client), sign_in("hunter2", key)]

    rows = llmtape.sweep(run, ["timeout", "empty"])
    assert len(rows) == 5 and "hunter2" not in str([*rows])


def test_an_override_names_only_what_the_next_run_has_too(clients):
    def run():
        new = uuid.uuid4()
        ask(clients.openai(), f"Ticket {new}")
        ask(clients.openai(), f"Order\u200b {new} is late")
        httpx.get(f"http://shop.test/my orders/{new}").raise_for_status()

    def taped(override):
        return llmtape.tape(script=["a", "b"], mask=["uuid"], override=override | {"GET /*": "ok"})

    rows = llmtape.sweep(taped({})(run), ["outage"])
    calls = ['model call "is late"', 'model call "Ticket"', "GET /my*orders/*"]
    assert [row.call for row in rows] == calls
    for row in rows:
        with pytest.raises((openai.InternalServerError, httpx.HTTPStatusError)):
            taped(**eval(f"dict({row.override})"))(run)()


def test_a_retry_in_the_plain_run_keeps_the_numbers(clients):
    busy = llmtape.error("rate_limit", retry=True)
    run = llmtape.tape(script=[busy, "a"])(lambda: ask(clients.openai(max_retries=1)))
    assert [row.call for row in llmtape.sweep(run, ["empty"])] == ["model call 2"]


def test_a_services_calls_are_numbered_as_their_overrides_are():
    @llmtape.tape(override={"GET /orders": "ok"})
    def run():
        return [httpx.get(f"http://shop.test/orders?page={page}").text for page in "ba"]

    first, second = llmtape.sweep(run, ["timeout"])
    assert (first.call, second.call) == ("GET /orders", "GET /orders #2")
    assert "#1" in first.override and "#2" in second.override


async def test_a_run_may_mock_asyncios_sleep(clients):
    @llmtape.tape(script=["a"])
    async def run():
        with mock.patch("asyncio.sleep"):
            await asyncio.sleep(60)
        return ask(clients.openai())

    assert [row.outcome for row in await llmtape.sweep(run, ["empty"])] == ["different"]
