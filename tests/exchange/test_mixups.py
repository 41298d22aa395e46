"""Recording stops where replay would give one request the answer of another."""

import asyncio
import json
import multiprocessing
import re
import time
import uuid
from concurrent.futures import ProcessPoolExecutor
from datetime import datetime, timedelta
from functools import partial

import pytest
import requests

import llmtape
from tests.support import wire
from tests.support.calls import ask, ask_async
from tests.support.clients import Clients
from tests.support.provider import Provider

MODES = ["record", "record-missing", "refresh"]
ADA, BOB = (f"eyJ{'a1' * 8}.eyJ{name * 4}.{'c3' * 8}" for name in ("ada", "bob"))


def stop(words):
    return pytest.raises(llmtape.ConfigError, match=f"was stopped.*{words}")


@pytest.fixture
def second():
    server = Provider()
    made = Clients(server.url)
    yield made
    made.close()
    server.stop()


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("stream", [False, True])
def test_one_prompt_to_two_ports(clients, second, sdk, set_mode, cassettes, mode, stream):
    taped = llmtape.tape("chat")(ask)
    set_mode(mode)
    taped(clients.make(sdk), stream=stream)
    with stop(r'match=\["port"\]'):
        taped(second.make(sdk), stream=stream)
    assert cassettes() == []
    with stop("earlier error"):  # or the next run would have one answer for both
        taped(clients.make(sdk), stream=stream)


async def test_two_ports_at_once(clients, second, recording, cassettes):
    with stop("two local ports"), recording():
        both = ask_async(clients.async_openai()), ask_async(second.async_openai())
        await asyncio.gather(*both, return_exceptions=True)
    assert cassettes() == []


@pytest.mark.parametrize(
    ("options", "files"), [({"match": "port"}, 2), ({"ignore": "port"}, 1), ({"ignore": "host"}, 1)]
)
def test_the_ways_out_for_ports(clients, second, recording, cassettes, options, files):
    with recording(**options):
        ask(clients.openai()), ask(second.openai())
    assert len(cassettes()) == files


def test_each_test_may_have_a_port_of_its_own(clients, second, set_mode, monkeypatch):
    taped = llmtape.tape("chat")(ask)
    set_mode("record")
    recorded = taped(clients.openai())
    monkeypatch.setenv("PYTEST_CURRENT_TEST", "test_app.py::test_other (call)")
    assert taped(second.openai()) == recorded


def test_a_server_that_was_down_is_no_second_server(clients, second, provider, recording):
    provider.queue(wire.failure(503))
    with recording():
        with pytest.raises(Exception, match="503"):
            ask(clients.openai())
        assert ask(second.openai()) == "Answer 1 to Hi"


def test_a_stop_keeps_the_answers_of_earlier_runs(clients, second, set_mode, recording, replaying):
    with recording():
        recorded = ask(clients.openai())
    set_mode("record-missing")
    with stop("two local ports"), llmtape.tape("chat"):
        ask(clients.openai()), ask(clients.openai()), ask(second.openai())
    with pytest.raises(llmtape.CassetteNotFoundError, match="all 1 answers"), replaying():
        assert ask(clients.openai()) == recorded
        ask(clients.openai())


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    "pair", [(ADA, BOB), ("sk-" + "Ab3" * 9, "sk-" + "Cd4" * 9)], ids=["tokens", "keys"]
)
def test_prompts_that_differ_only_in_a_secret(clients, sdk, set_mode, cassettes, mode, pair):
    taped = llmtape.tape("chat")(partial(ask, clients.make(sdk)))
    set_mode(mode)
    assert taped(f"Whose is {pair[0]} ?") and taped(f"Whose is {pair[0]} ?")
    with stop("differ only in a secret in (messages|contents).0") as caught:
        taped(f"Whose is {pair[1]} ?")
    assert cassettes() == [] and not any(secret in str(caught.value) for secret in pair)


@pytest.mark.parametrize(
    "options",
    [
        {"mask": r"eyJ[\w.]+"},
        {"ignore": "messages"},
        {"redact": "token"},
        {"redact": re.compile(r"eyJ[\w.]+")},
    ],
)
def test_a_secret_that_the_user_has_named_stops_nothing(clients, provider, set_mode, options):
    taped = llmtape.tape("chat", **options)(partial(ask, clients.openai()))
    set_mode("record")
    taped(json.dumps({"token": ADA})), taped(json.dumps({"token": BOB}))
    assert len(provider.requests) == 1


def test_nor_does_a_credential_outside_the_messages(clients, provider, set_mode):
    taped = llmtape.tape("chat")(partial(ask, clients.openai()))
    set_mode("record")
    for token in ADA, BOB:
        taped(extra_body={"mcp_servers": [{"authorization_token": token}]})
    assert len(provider.requests) == 1


class Account:
    def __init__(self, amount):
        self.amount, self.runs = amount, 0

    @llmtape.tool
    def balance(self):
        self.runs += 1
        return self.amount

    @llmtape.tool(ignore=["self"])
    def rate(self):
        self.runs += 1
        return self.amount

    def plain(self):
        return self.amount


class RunContext:
    __module__ = "pydantic_ai"

    def __init__(self, deps):
        self.deps = deps


@llmtape.tool
def from_context(ctx: RunContext):
    return ctx.deps


@llmtape.tool(ignore=["ctx"])
def from_any_context(ctx: RunContext):
    return ctx.deps


def same(value):
    return value


HOLDERS = {
    "self": lambda value: Account(value).balance(),
    "bound method": lambda value: llmtape.tool(Account(value).plain)(),
    "closure": lambda value: llmtape.tool(lambda: value, name="balance")(),
    "partial": lambda value: llmtape.tool(partial(same, value))(),
    "context": lambda value: from_context(RunContext(value)),
}


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("holder", HOLDERS)
def test_a_tool_whose_result_depends_on_what_is_not_stored(set_mode, cassettes, holder, mode):
    handler = llmtape.tape("handler")(HOLDERS[holder])
    set_mode(mode)
    assert [handler(5), handler(5)] == [5, 5]
    with stop(r'another result.*ignore=\["self"\]'):
        handler(900)
    assert cassettes() == []


def test_a_tool_runs_again_only_on_another_object(set_mode):
    first, other = Account(5), Account(5)
    handler = llmtape.tape("handler")(Account.balance)
    set_mode("record")
    handler(first), handler(first), handler(other)
    set_mode("record-missing")
    handler(first), handler(other)
    assert (first.runs, other.runs) == (1, 1)


def test_times_and_uuids_may_differ_and_the_app_gets_what_replay_gives(set_mode):
    def ticket(later):
        now = datetime(2026, 1, 2, 10) + timedelta(seconds=later)
        return [now, str(now), time.time() + later, uuid.uuid4(), uuid.uuid4().hex]

    handler = llmtape.tape("handler")(HOLDERS["self"])
    set_mode("record")
    first = ticket(0)
    assert [handler(first), handler(ticket(5))] == [first, first]


@pytest.mark.parametrize(
    "call",
    [
        lambda value: Account(value).rate(),
        lambda value: llmtape.tool(lambda: value, name="rate", ignore=["self"])(),
        lambda value: from_any_context(RunContext(value)),
    ],
)
def test_ignore_says_that_it_does_not_matter(set_mode, call):
    handler = llmtape.tape("handler")(call)
    set_mode("record")
    assert [handler(5), handler(900)] == [5, 5]


def files(*names):
    return wire.whole({"object": "list", "data": [{"id": name} for name in names]})


def listed(client):
    return [file.id for file in client.files.list().data]


@pytest.mark.parametrize("mode", MODES)
def test_a_list_that_a_later_entry_finds_changed(clients, provider, set_mode, mode):
    @llmtape.tape("files")
    def add(client):
        return listed(client), client.files.delete("a").id, listed(client)

    provider.queue(files("a"), wire.whole({"id": "a"}), files(), files())
    set_mode(mode)
    assert add(clients.openai()) == (["a"], "a", [])
    with stop("one tape around the calls"):
        add(clients.openai())
    set_mode(None)
    with pytest.raises(llmtape.CassetteNotFoundError):
        add(clients.openai())


def test_a_poll_is_no_longer_plain_once_its_entry_makes_another_call(clients, provider, set_mode):
    client = clients.openai()
    provider.queue(files("a"), files("b"))
    set_mode("record")
    with llmtape.tape("files"):
        listed(client)
    with stop("another answer"), llmtape.tape("files"):
        listed(client), ask(client)
    assert len(provider.requests) == 2


def test_a_list_that_is_unchanged_stops_nothing(clients, provider, set_mode):
    @llmtape.tape("files")
    def look(client, prompt):
        return listed(client), ask(client, prompt)

    recorded = []
    set_mode("record")
    for prompt in "ab":
        provider.queue(files("a"))
        recorded.append(look(clients.openai(), prompt))
    set_mode(None)
    assert [look(clients.openai(), prompt) for prompt in "ab"] == recorded


@pytest.mark.parametrize("mode", ["record", "refresh"])
def test_a_stop_puts_back_the_answers_that_this_run_has_replaced(
    clients, second, provider, set_mode, cassettes, mode
):
    def speak(client):
        return client.audio.speech.create(model="tts", voice="a", input="Hi").content

    sounds = [b"ID3\0" + bytes([number]) for number in range(4)]
    provider.queue(*(wire.raw(each, content_type="audio/mpeg") for each in sounds))
    set_mode("record")
    with llmtape.tape("chat"):
        assert [speak(clients.openai()) for _ in range(3)] == sounds[:3]
    [path] = cassettes()
    path.write_text(re.sub(r'recorded_at: "\d{4}', 'recorded_at: "2001', path.read_text()))
    set_mode(mode)
    with stop("two local ports"), llmtape.tape("chat"):
        speak(clients.openai()), speak(second.openai())
    set_mode(None)
    with llmtape.tape("chat"):
        assert [speak(clients.openai()) for _ in range(3)] == sounds[:3]


def post(url):
    return requests.post(f"{url}/v1/chat/completions", json={"model": "m", "messages": []}).json()


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_tests_workers_are_checked_together(provider, second, recording):
    with stop("two local ports"), recording():
        for url in provider.url, second.url:
            with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
                pool.submit(post, url).result()


def test_a_tools_arguments_that_differ_only_in_a_secret(set_mode):
    handler = llmtape.tape("handler")(llmtape.tool(len, name="fetch"))
    set_mode("record")
    handler("https://a.test/issues?key=ABC-1")
    with stop("secret in arguments"):
        handler("https://a.test/issues?key=ABC-22")


@pytest.mark.parametrize("later", [datetime(2031, 1, 2, 10), ConnectionError()])
def test_another_day_or_a_failure_is_another_result(set_mode, later):
    def next_meeting(value):
        if isinstance(value, Exception):
            raise value
        return value

    handler = llmtape.tape("handler")(lambda value: llmtape.tool(partial(next_meeting, value))())
    set_mode("record")
    handler(datetime(2026, 1, 2, 10))
    with stop("another result"):
        handler(later)


def test_an_account_in_what_is_said_counts_and_replays(clients, set_mode, saved):
    arns = [f"arn:aws:iam::{digit * 12}:role/admin" for digit in "12"]
    handler = llmtape.tape("handler")(
        lambda arn: (llmtape.tool(same)(arn), ask(clients.openai(), arn))
    )
    for mode in "record", None:
        set_mode(mode)
        said = list(map(handler, arns))
        assert said == [(arn, f"Answer {n} to {arn}") for n, arn in enumerate(arns, 1)]
    assert not any(b"1" * 12 in data for data in saved().values())


def test_a_variable_that_names_a_file_is_no_secret(clients, recording, miss, monkeypatch):
    monkeypatch.setenv("REPORT_KEY", "reports/2025/first-quarter.pdf")
    with recording():
        ask(clients.openai(), "reports/2025/first-quarter.pdf")
    monkeypatch.setenv("REPORT_KEY", "reports/2031/last-quarter.pdf")
    assert "2031" in miss(ask, clients.openai(), "reports/2031/last-quarter.pdf")


def test_a_password_that_only_an_answer_showed_to_be_one_replays(clients, set_mode, saved):
    def app():
        llmtape.tool(lambda: "mysql://root:admin123@db/shop", name="dsn")()
        return ask(clients.openai(), "Is admin123, as it is, safe?")[:8]

    for mode in "record", None:
        set_mode(mode)
        assert llmtape.tape("app")(app)() == "Answer 1"
    assert not any(b"admin123" in data for data in saved().values())
