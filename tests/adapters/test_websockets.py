"""A WebSocket session can't be taped, so replay refuses it."""

import operator
import ssl

import pytest

import llmtape
from tests.support import wire
from tests.support.results import entered

MODEL = {"model": "realtime-test"}
OPENAI_SESSIONS = {
    "beta.realtime": MODEL,
    "realtime": MODEL,
    "realtime.translations": MODEL,
    "responses": {},
    "beta.responses": {},
    "live": {},
}
GEMINI_SESSIONS = {"live": MODEL, "live.music": MODEL, "interactions": {"id": "int_1"}}


def connector(client, resource):
    try:
        return operator.attrgetter(f"{resource}.connect")(client)
    except AttributeError:
        pytest.skip(f"this release has no {resource}.connect")


@pytest.fixture
def client(make_client, provider):
    return make_client("openai", websocket_base_url=provider.url.replace("http", "ws"))


@pytest.mark.parametrize("resource", OPENAI_SESSIONS)
async def test_replay_refuses_an_openai_session(client, replaying, resource):
    connect = connector(client, resource)
    with pytest.raises(llmtape.TapeUnsupportedError, match="WebSocket"), replaying():
        async with entered(connect(**OPENAI_SESSIONS[resource])):
            pass


@pytest.mark.parametrize("resource", GEMINI_SESSIONS)
async def test_replay_refuses_a_gemini_session(clients, replaying, resource):
    connect = connector(clients.async_gemini(), resource)
    with pytest.raises(llmtape.TapeUnsupportedError, match="WebSocket"), replaying():
        async with connect(**GEMINI_SESSIONS[resource]):
            pass


async def test_replay_refuses_a_session_that_a_taped_function_returned(client, offline):
    start = llmtape.tape("session")(lambda: client.beta.realtime.connect(**MODEL))
    with offline(), pytest.raises(llmtape.TapeUnsupportedError):
        async with entered(start()):
            pass


async def test_off_lets_a_session_connect(client, provider, set_mode):
    provider.queue(wire.failure(403))
    set_mode("off")
    with llmtape.tape(), pytest.raises(Exception, match="403"):
        async with entered(client.beta.realtime.connect(**MODEL)):
            pass
    assert provider.requests[0].headers["upgrade"] == "websocket"


@pytest.mark.parametrize("options", [{}, {"script": []}, {"mode": "record"}])
@pytest.mark.parametrize("has_own_url", [False, True])
async def test_an_entry_with_a_mark_lets_a_session_out(
    options, has_own_url, client, make_client, provider, caplog
):
    client = client if has_own_url else make_client("openai")
    provider.queue(wire.failure(403))
    with llmtape.tape(endpoints="!localhost", **options), pytest.raises(Exception, match="403"):
        async with entered(connector(client, "realtime")(**MODEL)):
            pass
    assert (provider.requests[0].headers["upgrade"], caplog.messages) == ("websocket", [])


async def test_it_lets_a_gemini_session_out(clients, provider):
    provider.handle_error = lambda *_: None
    with llmtape.tape(endpoints="!localhost") as tape, pytest.raises(ssl.SSLError):
        async with clients.async_gemini().live.connect(**MODEL):  # It insists on TLS.
            pass
    assert tape.misses == []


async def test_an_entry_for_another_host_does_not(client, provider):
    with (
        pytest.raises(llmtape.TapeUnsupportedError, match=r'endpoints=\["!127.0.0.1:\d+"\]'),
        llmtape.tape(endpoints="!other.test"),
    ):
        async with entered(client.beta.realtime.connect(**MODEL)):
            pass
    assert provider.requests == []
