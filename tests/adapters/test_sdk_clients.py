"""However a client is built, its calls are taped, and nothing else is."""

import gzip
import json
import urllib.request

import pytest

import llmtape
from tests.support import answers, wire
from tests.support.calls import ask, ask_async, send, text_of
from tests.support.clients import Clients, http_library
from tests.support.provider import Provider
from tests.support.results import done

CHAT = {"model": "gpt-test", "messages": [{"role": "user", "content": "Hi"}]}


def with_http_client(clients, sdk, **arguments):
    if sdk == "gemini":
        return clients.gemini(http_options={"client_args": arguments})
    return clients.make(sdk, http_client=http_library(sdk).Client(**arguments))


def test_a_client_used_before_the_tape_is_taped_inside_and_live_after(
    clients, recording, replaying, sdk
):
    client = clients.make(sdk)
    assert ask(client) == "Answer 1 to Hi"
    with recording():
        assert ask(client) == "Answer 2 to Hi"
    with replaying():
        assert ask(client) == "Answer 2 to Hi"
    assert ask(client) == "Answer 3 to Hi"


@pytest.mark.parametrize("stream", [False, True])
async def test_sync_and_async_calls_share_cassettes(clients, recording, replaying, sdk, stream):
    with recording():
        ask(clients.make(sdk), "One", stream=stream)
        await ask_async(clients.make_async(sdk), "Two", stream=stream)
    with replaying():
        assert await ask_async(clients.make_async(sdk), "One", stream=stream) == "Answer 1 to One"
        assert ask(clients.make(sdk), "Two", stream=stream) == "Answer 2 to Two"


def test_a_custom_http_client_records_through_its_own_transport(clients, recording, replaying, sdk):
    sent = []

    class Counting(http_library(sdk).HTTPTransport):
        def handle_request(self, request):
            sent.append(request)
            return super().handle_request(request)

    client = with_http_client(clients, sdk, transport=Counting())
    for run in (recording, replaying):
        with run():
            assert ask(client) == "Answer 1 to Hi"
    assert len(sent) == 1


async def test_an_sdk_client_on_a_mock_transport_is_taped(
    clients, make_client, recording, replaying, sdk
):
    http, sent = http_library(sdk), []
    body = {"openai": answers.chat, "anthropic": answers.message, "gemini": answers.generated}[sdk]
    mock = {
        "transport": http.MockTransport(
            lambda request: sent.append(request) or http.Response(200, json=body("Mocked"))
        )
    }
    if sdk == "gemini":
        client = make_client(sdk, http_options={"client_args": mock, "async_client_args": mock})
    else:
        kind = http.Client if make_client == clients.make else http.AsyncClient
        client = make_client(sdk, http_client=kind(**mock))
    for run in (recording, replaying):
        with run():
            assert text_of(await done(send(client))) == "Mocked"
    with llmtape.tape(script=["Scripted"]):
        assert text_of(await done(send(client))) == "Scripted"
    with pytest.raises(llmtape.CassetteNotFoundError), replaying():
        await done(send(client, "Never recorded"))
    assert len(sent) == 1


def test_event_hooks_see_replayed_responses(clients, recording, replaying, sdk):
    statuses = []
    hooks = {"response": [lambda response: statuses.append(response.status_code)]}
    client = with_http_client(clients, sdk, event_hooks=hooks)
    for run in (recording, replaying):
        with run():
            ask(client)
    assert statuses == [200, 200]


async def test_a_custom_async_http_client_is_taped(round_trip, clients):
    client = clients.async_openai(http_client=http_library("openai").AsyncClient())
    assert await round_trip(lambda: ask_async(client)) == "Answer 1 to Hi"


async def test_a_compressed_body_is_stored_as_text(round_trip, clients, cassettes):
    body = gzip.compress(json.dumps(answers.chat("Squeezed")).encode())
    response = wire.raw(body, content_type="application/json", headers={"content-encoding": "gzip"})
    client = clients.openai()
    assert await round_trip(lambda: ask(client), response) == "Squeezed"
    assert b"Squeezed" in cassettes()[0].read_bytes()


async def test_a_redirected_call_replays(round_trip, clients, provider):
    moved = wire.raw(status=307, headers={"location": f"{provider.url}/v2/chat/completions"})
    client = clients.openai()
    assert await round_trip(lambda: ask(client), moved) == "Answer 2 to Hi"


def test_replay_needs_no_server_and_another_loopback_address_hits(
    clients, provider, recording, replaying, sdk
):
    with recording():
        ask(clients.make(sdk))
    other = Provider()
    other.stop()
    provider.stop()
    elsewhere = Clients(other.url.replace("127.0.0.1", "localhost"))
    with replaying():
        assert ask(elsewhere.make(sdk)) == "Answer 1 to Hi"
    elsewhere.close()


@pytest.mark.parametrize("mode", ["replay", "record"])
async def test_traffic_that_is_no_llm_call_is_left_alone(provider, set_mode, saved, mode):
    url = f"{provider.url}/api/orders"
    provider.queue(*[wire.whole({"ordered": True})] * 3)
    httpx = http_library("openai")
    set_mode(mode)
    with llmtape.tape(), httpx.Client() as client:
        client.post(url, json=CHAT)
        async with httpx.AsyncClient() as async_client:
            await async_client.post(url, json=CHAT)
        urllib.request.urlopen(url, json.dumps(CHAT).encode()).close()
    assert len(provider.requests) == 3
    assert saved() == {}


def test_a_token_fetched_during_a_call_is_not_taped(clients, provider, recording, saved):
    httpx = http_library("openai")

    def sign_in(request):
        with httpx.Client() as client:
            request.headers["x-token"] = client.post(f"{provider.url}/token").json()["token"]

    provider.queue(wire.whole({"token": "minted-for-this-call"}))
    with recording():
        send(with_http_client(clients, "openai", event_hooks={"request": [sign_in]}))
    assert provider.requests[1].headers["x-token"] == "minted-for-this-call"
    [text] = saved().values()
    assert b"minted" not in text
