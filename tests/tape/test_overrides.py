"""A test answers some calls by hand, and leaves the others to the cassettes or the script."""

import asyncio
import contextlib
import gzip
import multiprocessing
import queue
import re
import subprocess
import sys
import threading
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from unittest.mock import ANY

import httpx
import openai
import pytest
import requests
from click.testing import CliRunner

import llmtape
from llmtape._cli.main import main
from tests.support import answers, bedrock, wire
from tests.support.aws import ASK, aws  # noqa: F401
from tests.support.calls import ask, ask_async, send, text_of
from tests.support.results import done, each

LIMITED = llmtape.error("rate_limit", retry=True)


def chat(client, turns=3, **options):
    """Each turn's request holds the answer before it."""
    said = ["Hi"]
    for _ in range(turns):
        said.append(ask(client, said[-1], **options))
    return said[1:]


@pytest.fixture
def recorded(clients, recording):
    with recording():
        return chat(clients.openai())


@pytest.mark.parametrize("mode", [None, "record-missing", "once"])
def test_an_error_leaves_the_recorded_answer_for_the_retry(
    clients, provider, recorded, set_mode, saved, mode
):
    before = saved()
    set_mode(mode)
    with llmtape.tape("chat", override={2: LIMITED}) as t:
        assert chat(clients.openai(max_retries=1)) == recorded
    assert [call.source for call in t.calls] == ["replayed", "scripted", "replayed", "replayed"]
    assert (t.calls[1].outcome, saved(), len(provider.requests)) == ("rate_limit", before, 3)


def test_without_retry_the_error_reaches_the_app(clients, recorded, replaying):
    client = clients.openai(max_retries=2)
    with replaying(override={1: llmtape.error("server"), 2: TimeoutError}):
        with pytest.raises(openai.InternalServerError):
            ask(client)
        with pytest.raises(TimeoutError):
            ask(client)
        assert chat(client) == recorded


def test_times_covers_the_calls_that_follow(clients, recorded, replaying):
    with replaying(override={2: llmtape.error("server", retry=True, times=2)}) as t:
        assert chat(clients.openai(max_retries=2)) == recorded
    assert [call.outcome for call in t.calls][:4] == ["success", "server", "server", "success"]


@pytest.mark.parametrize("stream", [False, True])
async def test_any_other_reply_takes_the_recorded_answers_place(
    clients, sdk, recording, replaying, stream
):
    async def reply(call):
        return f"By hand for {call.provider}"

    with recording():
        said = [ask(clients.make(sdk), stream=stream) for _ in range(3)]
    with replaying(override={2: reply}):
        again = [await ask_async(clients.make_async(sdk), stream=stream) for _ in range(3)]
    assert again == [said[0], f"By hand for {sdk}", said[2]]


@pytest.mark.parametrize(("pieces", "start"), [(0, ""), (2, "Answer 1"), (99, "Answer 1 to Hi")])
def test_cut_after_cuts_the_recorded_stream_and_leaves_it_for_a_retry(
    clients, sdk, recording, replaying, pieces, start
):
    client, heard = clients.make(sdk), []
    with recording():
        whole = ask(client, stream=True)
    with replaying(override={1: llmtape.reply(cut_after=pieces)}) as t:
        with pytest.raises(Exception, match=r"peer closed|Connection error"):
            heard.extend(map(text_of, send(client, stream=True)))
        assert ask(client, stream=True) == whole
    assert ("".join(heard).strip(), t.calls[0].outcome) == (start, "connection")


def test_cut_after_drops_an_answer_that_is_no_stream(clients, recorded, replaying):
    cut = llmtape.reply(cut_after=1)
    with replaying(override={1: cut}), pytest.raises(openai.APIConnectionError):
        ask(clients.openai())


async def test_bedrocks_frames(aws, provider, recording, replaying):  # noqa: F811
    async def converse():
        response = await done((await aws.client()).converse_stream(**ASK))
        async for event in each(response["stream"]):
            heard.append(event.get("contentBlockDelta", {}).get("delta", {}).get("text", ""))

    heard = []
    provider.queue(bedrock.converse_stream("One", " two", " three"))
    with recording():
        await converse()
    heard.clear()
    with replaying(override={1: llmtape.reply(cut_after=2), 2: "By hand"}):
        with pytest.raises(Exception, match=r"(?i)connection|payload|response"):
            await converse()
        assert "".join(heard) == "One two"
        await converse()
    assert "".join(heard) == "One twoBy hand"


def test_delay_makes_the_recorded_answer_late(clients, recorded, replaying, sleeps):
    client = clients.openai(timeout=10)
    with replaying(override={1: llmtape.reply(delay=60), 2: llmtape.reply(delay=3)}):
        with pytest.raises(openai.APITimeoutError):
            ask(client)
        assert chat(client) == recorded
    assert sleeps == [3]


@pytest.mark.parametrize("mode", [None, "record", "record-missing"])
def test_cut_after_with_no_recording_is_a_miss(clients, provider, set_mode, mode):
    set_mode(mode)
    tape = llmtape.tape("chat", override={1: llmtape.reply(cut_after=1)})
    with pytest.raises(llmtape.CassetteNotFoundError, match="override for call 1 to change"), tape:
        ask(clients.openai())
    assert provider.requests == []


@pytest.mark.parametrize("mode", ["record", "record-missing", "refresh", "once", "off"])
def test_an_overridden_call_never_goes_out_and_is_never_saved(
    clients, provider, set_mode, saved, mode
):
    set_mode(mode)
    said = llmtape.tape("chat", override={1: "By hand"})(chat)(clients.openai(), 2)
    assert said == ["By hand", "Answer 1 to By hand"]
    assert (len(provider.requests), len(saved())) == (1, mode != "off")


def test_a_branch_is_a_miss_that_names_the_override_and_is_never_accepted(
    clients, recorded, replaying, saved
):
    before = saved()
    tape = replaying(override={2: "Other"})
    with pytest.raises(llmtape.CassetteNotFoundError, match="override for call 2") as miss, tape:
        chat(clients.openai())
    shown = CliRunner().invoke(main, ["accept", "--yes"]).output
    assert "accept" not in str(miss.value).replace("never_accepted", "")
    assert "An override has led to it" in shown and saved() == before


@pytest.mark.parametrize("mode", ["record", "record-missing", "once"])
def test_a_branch_costs_only_what_differs(clients, provider, recorded, set_mode, cassettes, mode):
    branch = llmtape.tape("branch", also=["chat"], override={2: "Other"})(chat)
    set_mode(mode)
    said = branch(clients.openai())
    set_mode(None)
    assert branch(clients.openai()) == said == [recorded[0], "Other", "Answer 4 to Other"]
    assert (len(provider.requests), len(cassettes())) == (4, 4)


def test_a_recording_that_could_not_replay_is_refused(clients, provider, recording):
    tape = recording(override={1: "By hand"})
    with pytest.raises(llmtape.CassetteError, match="once without the override"), tape:
        ask(clients.openai()), ask(clients.openai())
    assert provider.requests == []


def test_they_reach_into_nested_tapes_and_each_counts_its_own_calls(clients):
    inner = llmtape.tape(override={2: "inner"})(partial(chat, clients.openai(), 3))
    with llmtape.tape(script=["a", "b"], override={2: "outer"}):
        assert [ask(clients.openai()), *inner()] == ["a", "outer", "inner", "b"]


def test_a_scripted_answer_can_be_cut(clients):
    heard, tape = [], llmtape.tape(script=["One two"], override={1: llmtape.reply(cut_after=1)})
    with tape, pytest.raises(Exception, match=r"peer closed|Connection error"):
        heard.extend(map(text_of, send(clients.openai(), stream=True)))
    assert "".join(heard) == "One"


def test_through_the_server(recorded, replaying, provider, monkeypatch):
    body = {"model": "gpt-test", "messages": [{"role": "user", "content": "Hi"}]}
    monkeypatch.setenv("OPENAI_BASE_URL", f"{provider.url}/v1")
    with replaying(override={1: LIMITED}), llmtape.serve() as server:
        url = server.env["OPENAI_BASE_URL"] + "/chat/completions"
        first, second = (requests.post(url, json=body) for _ in range(2))
    assert (first.status_code, second.json()["choices"][0]["message"]["content"]) == (
        429,
        recorded[0],
    )


@pytest.mark.parametrize(
    ("key", "hint"),
    [(4, "3 model calls"), ("track", "@llmtape.tool"), ("GET /order/*", "/orders/A1")],
)
def test_one_that_no_call_used_fails_the_tape(clients, recorded, replaying, key, hint):
    tape = replaying(override={key: "x", "GET /orders/*": {}})
    with pytest.raises(llmtape.ScriptUnusedError, match=f"{re.escape(str(key))}.*{hint}"), tape:
        chat(clients.openai()), httpx.get("http://shop.test/orders/A1")


def test_a_miss_names_an_entry_of_also_that_has_no_cassettes(clients, recorded, replaying):
    with (
        pytest.raises(llmtape.CassetteNotFoundError) as miss,
        replaying("b", also=["chta", "chat"]),
    ):
        ask(clients.openai(), "New")
    assert re.findall(r"lists '(\w+)', which has no", str(miss.value)) == ["chta"]


@pytest.mark.parametrize(
    ("key", "value", "words"),
    [
        *((key, "x", "a key is") for key in (0, -1, True, 1.0, "2", "", "/a", "http://a/b", None)),
        (1, 5, "is not a reply"),
        ("GET /a", llmtape.error("server", when="y"), "leave out `when`"),
        ("track", llmtape.error("timeout"), "a tool takes"),
        ("GET /a?b=1", {}, "no query"),
        ("GET !a.test", {}, "`!`"),
        ("GET /a", {1, 2}, "JSON"),
        ("GET /a", llmtape.error("context_length"), "error() of"),
        ("GET /a", llmtape.reply("x"), "a request takes"),
    ],
)
def test_a_bad_key_or_value_is_named_at_entry(key, value, words):
    with pytest.raises(llmtape.ScriptError) as caught, llmtape.tape(override={key: value}):
        pytest.fail("The tape was entered.")
    assert f"override {key!r}: " in str(caught.value) and words in str(caught.value)


class Shop:
    @llmtape.tool
    def track(self, order, express=False):
        raise AssertionError("It ran.")

    @llmtape.tool(name="refund")
    async def give_back(self, order):
        raise AssertionError("It ran.")


@pytest.mark.parametrize("options", [{}, {"script": []}, {"run_tools": True}, {"mode": "off"}])
@pytest.mark.parametrize("name", ["track", "Shop.track"])
def test_a_tool_gives_the_value_at_every_call(saved, options, name):
    late = object()
    with llmtape.tape(override={name: late}, **options) as t:
        assert [Shop().track("A1"), Shop().track("A2")] == [late, late]
    assert [(run.arguments["order"], run.source) for run in t.tool_runs] == [
        ("A1", "scripted"),
        ("A2", "scripted"),
    ]
    assert saved() == {}


async def test_a_tool_takes_a_function_of_its_arguments_or_an_exception():
    async def refund(order):
        await asyncio.sleep(0)
        return f"{order} refunded"

    with llmtape.tape(
        override={"track": lambda order, express: (order, express), "refund": refund}
    ):
        assert Shop().track("A1") == ("A1", False)
        assert await Shop().give_back("A1") == "A1 refunded"
    with llmtape.tape(override={"refund": TimeoutError()}) as t, pytest.raises(TimeoutError):
        await Shop().give_back("A1")
    assert type(t.tool_runs[0].result) is TimeoutError


def test_a_failed_check_in_a_tools_function_fails_the_tape_even_if_caught():
    def track(order, express):
        assert order == "A2"

    with pytest.raises(AssertionError), llmtape.tape(override={"track": track}):  # noqa: SIM117
        with pytest.raises(AssertionError):
            Shop().track("A1")


def test_a_sub_agents_calls_have_no_number(clients, recording):
    research = llmtape.tool(partial(ask, clients.openai()), name="research")
    with recording(override={1: "By hand"}):
        assert [research("Why?"), ask(clients.openai())] == ["Answer 1 to Why?", "By hand"]


def tracked(order):
    return Shop().track(order)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_worker_gets_the_overrides_or_is_refused():
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        with llmtape.tape(override={"track": "late"}):
            assert pool.submit(tracked, "A1").result() == "late"
        tape = llmtape.tape(override={"track": lambda **_: "late"})
        with pytest.raises(llmtape.TapeUnsupportedError, match="override"), tape:
            pool.submit(tracked, "A1").result()


@pytest.mark.parametrize("get", [httpx.get, requests.get])
@pytest.mark.parametrize("key", ["GET /orders/*", "get localhost/orders", "GET *"])
def test_a_request_is_answered_whether_or_not_it_is_listed(provider, saved, set_mode, get, key):
    set_mode("record")
    with llmtape.tape(override={key: {"late": True}}) as t:
        assert get(f"{provider.url}/orders/A1?full=1").json() == {"late": True}
    [call] = t.service_calls
    assert (call.method, call.status, call.response) == ("GET", 200, {"late": True})
    assert (call.source, t.calls, provider.requests, saved()) == ("scripted", [], [], {})


def test_a_model_call_that_is_named_by_its_url_stays_a_model_call(clients):
    with llmtape.tape(override={"POST /v1/chat/completions": answers.chat("By hand")}) as t:
        assert ask(clients.openai()) == "By hand"
    assert (t.last_call.text, t.last_call.source, t.service_calls) == ("By hand", "scripted", [])


def test_other_requests_are_left_alone(provider):
    provider.queue(*[wire.whole({"live": True})] * 2)
    with llmtape.tape(override={"GET /orders/*": "late"}):
        assert httpx.get(f"{provider.url}/orders/A1").text == "late"
        assert httpx.get(f"{provider.url}/orders").json() == {"live": True}
        assert httpx.post(f"{provider.url}/orders/A1").json() == {"live": True}


async def test_what_a_request_can_be_given():
    async def refund(call):
        return {"refunded": call.request["order"], "at": call.url}

    override = {
        "POST /refunds": refund,
        "GET /busy": llmtape.error("rate_limit", retry_after=2),
        "GET /slow": llmtape.error("timeout"),
        "GET /down": llmtape.error("connection"),
        "GET /taken": httpx.Response(409, json={"by": "Ada"}),
        "GET /odd": KeyError("odd"),
    }
    async with llmtape.tape(override=override), httpx.AsyncClient(base_url="http://a.test") as shop:
        refunded = await shop.post("/refunds", data={"order": "A1"})
        assert refunded.json() == {"refunded": "A1", "at": "http://a.test/refunds"}
        taken = await shop.get("/taken")
        assert (taken.status_code, taken.json()) == (409, {"by": "Ada"})
        busy = await shop.get("/busy")
        assert (busy.status_code, busy.headers["retry-after"]) == (429, "2")
        for path, error in (
            ("/slow", httpx.ReadTimeout),
            ("/down", httpx.ConnectError),
            ("/odd", KeyError),
        ):
            with pytest.raises(error):
                await shop.get(path)


def test_a_service_that_fails_once_then_gives_its_recording(provider, recording, replaying):
    url = f"{provider.url}/orders/A1"
    provider.queue(wire.whole({"late": False}))
    with recording(services=["localhost/orders"]):
        httpx.get(url)
    once = {"GET /orders/*": llmtape.error("server", times=1)}
    with replaying(services=["localhost/orders"], override=once):
        assert [httpx.get(url).status_code for _ in range(2)] == [500, 200]


def test_a_script_leaves_service_calls_to_the_tape_around_it(clients, provider, set_mode):
    def app():
        with llmtape.tape(script=["By hand"], services=["localhost/orders"]) as t:
            return ask(clients.openai()), httpx.get(f"{provider.url}/orders/A1").json(), t

    with pytest.raises(llmtape.CassetteNotFoundError, match=r'override=\{"GET /orders/A1"'):
        app()
    provider.queue(wire.whole({"late": False}))
    for mode, source in ("record", "recorded"), (None, "replayed"):
        set_mode(mode)
        *said, t = llmtape.tape("around")(app)()
        assert (said, t.service_calls[0].source) == (["By hand", {"late": False}], source)
    assert len(provider.requests) == 1


def test_a_scripted_call_of_a_tool_that_is_not_offered_warns(clients, logged):
    tools = [{"type": "function", "function": {"name": "track"}}]
    script = [llmtape.tool_call(name) for name in ("track", "trak", "other")]
    with llmtape.tape(script=script):
        for offered in {"tools": tools}, {"tools": tools}, {}:
            send(clients.openai(), **offered)
    assert logged() == [
        "A scripted reply calls the tool 'trak', but the request offers only track."
    ]


def test_any_is_for_comparing(clients):
    with llmtape.tape(script=[llmtape.tool_call("refund", order="A1", why={"a": [1]})]) as t:
        send(clients.openai())
    assert t.last_call.tool_calls == [llmtape.tool_call("refund", order=ANY, why={"a": [ANY]})]
    assert t.last_call.tool_calls != [llmtape.tool_call("refund", order=ANY)]
    script = [llmtape.tool_call("refund", order=ANY)]
    with pytest.raises(llmtape.ScriptError, match="JSON"), llmtape.tape(script=script):
        pass


@pytest.mark.parametrize("key", ["GET /orders/*", "track"])
def test_a_made_up_answer_is_never_saved_as_a_tools_result(provider, recording, saved, key):
    @llmtape.tool
    def look_up():
        return Shop().track("A1") if key == "track" else httpx.get(f"{provider.url}/orders/A").text

    with pytest.raises(llmtape.ScriptError, match="run_tools=True"), recording(override={key: "x"}):
        look_up()
    with recording(override={key: "x"}, run_tools=True):
        assert look_up() == "x"
    assert (saved(), provider.requests) == ({}, [])


@pytest.mark.parametrize(
    "options", [{"services": ["localhost/refunds"]}, {"override": {"POST /refunds": {}}}]
)
def test_a_thread_that_is_older_than_the_tape_posts_no_refund(provider, options):
    def work():
        start.wait()
        try:
            outcome.put(httpx.post(f"{provider.url}/refunds"))
        except llmtape.TapeUnsupportedError as error:
            outcome.put(error)

    start, outcome = threading.Event(), queue.Queue()
    threading.Thread(target=work).start()
    with pytest.raises(KeyError), llmtape.tape(**options):
        start.set()
        refusal = outcome.get(timeout=60)
        raise KeyError  # so that the override is not found unused
    assert "outside it" in str(refusal) and provider.requests == []


def test_letting_a_local_model_out_lets_no_service_out(clients, provider):
    override = {"POST /refunds": "no", "POST /v1/chat/completions": answers.chat("By hand")}
    with llmtape.tape(endpoints=["!localhost"], services=["localhost"], override=override) as t:
        assert httpx.post(f"{provider.url}/refunds").text == "no"
        assert ask(clients.openai()) == "By hand"
        with pytest.raises(llmtape.CassetteNotFoundError):
            httpx.post(f"{provider.url}/orders")
        t.misses.clear()
    assert provider.requests == []


def test_a_subprocess_only_replays(recording):
    words = [sys.executable, "-c", "import os; print(os.environ['LLMTAPE_MODE'])"]
    with recording(override={"track": 1}):
        Shop().track("A1")
        assert subprocess.check_output(words, text=True).strip() == "replay"


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_worker_excuses_no_unused_number():
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        tape = llmtape.tape(override={5: "x"})
        with pytest.raises(llmtape.ScriptUnusedError, match="call 5"), tape:
            pool.submit(int).result()


async def later(order, express):
    return order


@pytest.mark.parametrize(
    ("function", "words"), [(lambda id: 1, "order, express"), (later, "async")]
)
def test_a_function_that_does_not_fit_fails_the_tape_even_if_caught(function, words):
    tape = llmtape.tape(override={"track": function})
    with pytest.raises(llmtape.ScriptError, match=words), tape, contextlib.suppress(Exception):
        Shop().track("A1")


def test_the_app_gets_a_value_of_its_own():
    packed = httpx.Response(200, content=gzip.compress(b"Hi"), headers={"content-encoding": "gzip"})
    with llmtape.tape(override={"track": {"stops": []}, "GET /a": packed}):
        Shop().track("A1")["stops"].append("Oslo")
        assert Shop().track("A1") == {"stops": []}
        assert httpx.get("http://shop.test/a").text == "Hi"


def test_one_accept_mends_a_run_and_its_branches(clients, recording, borrow, set_mode, cassettes):
    tapes = [("chat", {}), ("b", {"override": {2: "x"}}), ("c", {"override": {1: LIMITED}})]

    def run(name, options, **changed):
        with llmtape.tape(name, also=["chat"], **options):
            return chat(clients.openai(max_retries=1), 2, **changed)[0]

    with recording():
        first = chat(clients.openai(), 2)[0]
    set_mode(None)
    borrow(lambda: [run(*tape, seed=1) for tape in tapes])
    assert "override" not in CliRunner().invoke(main, ["accept", "--yes"]).output
    set_mode(None)
    assert [run(*tape, seed=1) for tape in tapes] == [first] * 3
    assert [path.name[:5] for path in cassettes()] == ["chat_"] * 4
