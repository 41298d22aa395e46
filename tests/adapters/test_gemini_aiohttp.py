"""Recording goes through what an app has set up for google-genai's aiohttp."""

import gzip
import io
import json

import aiohttp
import pytest
from google.genai import errors, types

from tests.support import answers, wire
from tests.support.calls import ask_async, send
from tests.support.clients import http_library
from tests.support.results import every, settled, until_error

pytestmark = pytest.mark.skipif(
    "aiohttp_client" not in types.HttpOptions.model_fields, reason="not in this release"
)

TOKEN = "gateway-token-0123456789"
HEADERS = {"X-Team": "search", "Accept": "application/json", "Authorization": f"Bearer {TOKEN}"}
ROUTES = {
    "generate": send,
    "stream": lambda c: every(send(c, stream=True)),
    "upload": lambda c: c.files.upload(file=io.BytesIO(b"Notes"), config={"mime_type": "text/csv"}),
    "download": lambda c: c.files.download(file="files/notes"),
    "pagination": lambda c: every(c.files.list()),
}


@pytest.fixture
async def session():
    async with aiohttp.ClientSession(headers=HEADERS) as session:
        yield session


@pytest.fixture
def client(clients, session):
    return clients.async_gemini(http_options={"aiohttp_client": session})


@pytest.mark.parametrize("route", ROUTES)
async def test_recording_sends_the_headers_that_a_call_with_no_tape_does(
    client, provider, recording, route
):
    await ROUTES[route](client)
    direct = [request.headers for request in provider.requests]
    provider.requests.clear()
    with recording():
        await ROUTES[route](client)
    assert [request.headers for request in provider.requests] == direct
    assert direct[0]["x-team"] == "search"


@pytest.mark.parametrize("route", ROUTES)
async def test_a_route_replays_as_it_ran(round_trip, client, route):
    assert await round_trip(lambda: ROUTES[route](client))


async def test_aiohttps_arguments_are_used_too(clients, provider, recording):
    client = clients.async_gemini(http_options={"async_client_args": {"cookies": {"seat": "7"}}})
    with recording():
        await ask_async(client)
    assert provider.requests[0].headers["cookie"] == "seat=7"


async def test_a_credential_of_the_session_is_not_stored(client, provider, recording, saved):
    body = gzip.compress(json.dumps(answers.generated(f"You sent {TOKEN}")).encode())
    provider.queue(
        wire.raw(body, content_type="application/json", headers={"content-encoding": "gzip"})
    )
    with recording():
        assert await ask_async(client) == f"You sent {TOKEN}"
    [text] = saved().values()
    assert b"You sent" in text and TOKEN.encode() not in text


@pytest.mark.parametrize("failure", ["status", "connection", "timeout"])
async def test_a_failure_replays_as_it_was_recorded(
    client, provider, recording, replaying, failure
):
    http, response = http_library("gemini"), wire.whole({})
    gate = wire.held(response, after=0)
    response, error, config = {
        "status": (wire.failure(400), errors.ClientError, {}),
        "connection": (wire.hang_up(), http.ConnectError, {}),
        "timeout": (response, http.ReadTimeout, {"http_options": {"timeout": 50}}),
    }[failure]
    provider.queue(response)
    with recording(record_errors=True), pytest.raises(error):
        await send(client, config=config)
    gate.set()
    provider.stop()
    with replaying(), pytest.raises(error):
        await send(client, config=config)


async def test_a_stream_that_breaks_off_is_not_saved_as_a_whole_one(
    client, provider, recording, saved
):
    provider.queue(wire.stream(answers.generated_events("One two")[0], wire.DROP))
    with pytest.raises(http_library("gemini").RemoteProtocolError), recording():
        await ask_async(client, stream=True)
    assert saved() == {}


async def test_record_errors_replays_a_stream_that_broke_off(
    client, provider, recording, replaying
):
    provider.queue(wire.stream(answers.generated_events("One two")[0], wire.DROP))
    with recording(record_errors=True):
        live = await settled(until_error(send(client, stream=True)))
    with replaying():
        assert await settled(until_error(send(client, stream=True))) == live
    assert live[1][0] is http_library("gemini").RemoteProtocolError


@pytest.mark.parametrize("encoding", ["utf-8", "latin-1"])
async def test_a_header_that_is_not_ascii_survives(
    client, provider, recording, replaying, encoding
):
    headers = {"x-request-id": "Tromsø".encode(encoding).decode("latin-1")}
    provider.queue(wire.whole(answers.generated("Hello"), headers=headers))
    for run in (recording, replaying):
        with run():
            assert (await send(client)).sdk_http_response.headers["x-request-id"] == "Tromsø"


async def test_closing_the_session_first_saves_an_unread_stream(
    client, session, provider, recording, replaying
):
    response = wire.stream(*answers.generated_events("One two three"))
    gate = wire.held(response, after=1)
    provider.queue(response)
    async with recording():
        stream = await send(client, stream=True)
        await anext(stream)
        gate.set()
        await session.close()
    with replaying():
        assert await ask_async(client, stream=True) == "One two three"
