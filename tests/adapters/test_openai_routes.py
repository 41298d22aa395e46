"""Each route of the openai SDK gives the same objects direct, recorded and replayed."""

import pydantic
import pytest

from tests.support.calls import send
from tests.support.results import done, every, within

CHAT = {"model": "gpt-test", "messages": [{"role": "user", "content": "Hi"}]}
RESPONSE = {"model": "gpt-test", "input": "Hi"}
SPEECH = {"model": "tts-test", "voice": "alloy", "input": "Hi"}
BINARY = bytes(range(256)) * 20


class Reply(pydantic.BaseModel):
    text: str


async def content(response):
    return (await done(response)).content


async def raw_chat(client):
    response = await done(client.chat.completions.with_raw_response.create(**CHAT))
    return [response.status_code, response.headers["content-type"], response.parse()]


async def lines(response):
    """Events are stored as JSON values, so the spaces between their tokens may differ."""
    return [line.replace(" ", "") for line in await every(response.iter_lines())]


ROUTES = {
    "chat": send,
    "chat streamed": lambda c: every(send(c, stream=True)),
    "chat parse": lambda c: c.chat.completions.parse(**CHAT, response_format=Reply),
    "chat stream helper": lambda c: within(
        c.chat.completions.stream(**CHAT), every, lambda stream: stream.get_final_completion()
    ),
    "responses": lambda c: c.responses.create(**RESPONSE),
    "responses streamed": lambda c: every(c.responses.create(**RESPONSE, stream=True)),
    "responses parse": lambda c: c.responses.parse(**RESPONSE, text_format=Reply),
    "responses stream helper": lambda c: within(
        c.responses.stream(**RESPONSE), every, lambda stream: stream.get_final_response()
    ),
    "embeddings": lambda c: c.embeddings.create(**RESPONSE),
    "embeddings as floats": lambda c: c.embeddings.create(**RESPONSE, encoding_format="float"),
    "speech": lambda c: content(c.audio.speech.create(**SPEECH)),
    "speech streamed": lambda c: within(
        c.audio.speech.with_streaming_response.create(**SPEECH),
        lambda response: every(response.iter_bytes(1000)),
    ),
    "transcription": lambda c: c.audio.transcriptions.create(model="w", file=("a.wav", BINARY)),
    "image": lambda c: c.images.generate(prompt="A cat"),
    "image edit": lambda c: c.images.edit(prompt="Add a hat", image=("cat.png", BINARY)),
    "file upload": lambda c: c.files.create(file=("notes.txt", b"Notes"), purpose="user_data"),
    "file download": lambda c: content(c.files.content("file-1")),
    "file delete": lambda c: c.files.delete("file-1"),
    "pagination": lambda c: every(c.files.list()),
    "with_raw_response": raw_chat,
    "with_streaming_response": lambda c: within(
        c.chat.completions.with_streaming_response.create(**CHAT), lambda r: r.parse()
    ),
    "with_streaming_response lines": lambda c: within(
        c.chat.completions.with_streaming_response.create(**CHAT, stream=True),
        lines,
    ),
    "with_options": lambda c: send(c.with_options(timeout=5)),
    "a route with no method": lambda c: c.post("/chat/completions", body=CHAT, cast_to=object),
}


@pytest.mark.parametrize("route", ROUTES)
async def test_a_route_replays_as_it_ran(round_trip, make_client, route):
    client = make_client("openai")
    assert await round_trip(lambda: ROUTES[route](client))
