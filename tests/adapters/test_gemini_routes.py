"""Each route of google-genai gives the same objects direct, recorded and replayed."""

import io

import pytest
from google import genai

from tests.support import answers, wire
from tests.support.calls import ask_async, send
from tests.support.results import done, every

PROMPT = {"model": "gemini-test", "contents": "Hi"}


@pytest.fixture(params=["sync", "aiohttp", "httpx"])
def client(request, clients):
    if request.param == "sync":
        return clients.gemini()
    return clients.async_gemini(aiohttp=request.param == "aiohttp")


async def chat(client):
    chat = client.chats.create(model="gemini-test")
    first = await done(chat.send_message("Hi"))
    second = await every(chat.send_message_stream("And then?"))
    return [first, second, await done(chat.send_message("Bye")), chat.get_history()]


ROUTES = {
    "generate": send,
    "stream": lambda c: every(send(c, stream=True)),
    "chat": chat,
    "embeddings": lambda c: c.models.embed_content(**PROMPT),
    "token count": lambda c: c.models.count_tokens(**PROMPT),
    "file upload": lambda c: c.files.upload(
        file=io.BytesIO(b"Notes"), config={"mime_type": "text/plain"}
    ),
    "file download": lambda c: c.files.download(file="files/notes"),
    "pagination": lambda c: every(c.files.list()),
}


@pytest.mark.parametrize("route", ROUTES)
async def test_a_route_replays_as_it_ran(round_trip, client, route):
    assert await round_trip(lambda: ROUTES[route](client))


@pytest.mark.skipif(not hasattr(genai.Client, "interactions"), reason="not in this release")
@pytest.mark.parametrize("stream", [False, True])
async def test_interactions_replay_as_they_ran(round_trip, client, stream):
    def interact():
        answer = client.interactions.create(model="gemini-test", input="Hi", stream=stream)
        return every(answer) if stream else answer

    assert "Answer" in str(await round_trip(interact))


@pytest.mark.parametrize("stream", [False, True])
async def test_automatic_function_calling_replays_and_runs_its_tools(round_trip, client, stream):
    cities = []

    def weather(city: str) -> str:
        """Look up the weather."""
        cities.append(city)
        return "rain"

    def generate():
        answer = send(client, stream=stream, config={"tools": [weather]})
        return every(answer) if stream else answer

    call = {"functionCall": {"name": "weather", "args": {"city": "Oslo"}}}
    first = answers.candidate(call, finishReason="STOP")
    assert "Answer" in str(
        await round_trip(generate, (wire.stream if stream else wire.whole)(first))
    )
    assert cities == ["Oslo"] * 3


async def test_a_client_built_in_a_tape_still_works_outside_it(clients, recording):
    with recording():
        client = clients.async_gemini()
        await ask_async(client)
    assert await ask_async(client) == "Answer 2 to Hi"
