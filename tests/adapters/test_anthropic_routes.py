"""Each route of the anthropic SDK gives the same objects direct, recorded and replayed."""

import anthropic
import pytest

from tests.support import answers, wire
from tests.support.calls import send
from tests.support.results import done, every, within

PROMPT = {"model": "claude-test", "messages": [{"role": "user", "content": "Hi"}]}
MESSAGE = {**PROMPT, "max_tokens": 99}


async def raw_message(client):
    response = await done(client.messages.with_raw_response.create(**MESSAGE))
    return [response.status_code, response.headers["content-type"], await done(response.parse())]


def final_message(stream):
    return stream.get_final_message()


ROUTES = {
    "messages": send,
    "messages streamed": lambda c: every(send(c, stream=True)),
    "stream helper": lambda c: within(c.messages.stream(**MESSAGE), every, final_message),
    "text stream": lambda c: within(c.messages.stream(**MESSAGE), lambda s: every(s.text_stream)),
    "token count": lambda c: c.messages.count_tokens(**PROMPT),
    "beta messages": lambda c: c.beta.messages.create(**MESSAGE, betas=["one", "two"]),
    "beta stream helper": lambda c: within(c.beta.messages.stream(**MESSAGE), final_message),
    "beta token count": lambda c: c.beta.messages.count_tokens(**PROMPT),
    "beta file upload": lambda c: c.beta.files.upload(file=("notes.txt", b"Notes")),
    "beta pagination": lambda c: every(c.beta.files.list()),
    "with_raw_response": raw_message,
    "with_streaming_response": lambda c: within(
        c.messages.with_streaming_response.create(**MESSAGE), lambda response: response.parse()
    ),
}


@pytest.mark.parametrize("route", ROUTES)
async def test_a_route_replays_as_it_ran(round_trip, make_client, route):
    client = make_client("anthropic")
    assert await round_trip(lambda: ROUTES[route](client))


@pytest.mark.skipif(not hasattr(anthropic, "beta_tool"), reason="this release has no tool runner")
async def test_the_tool_runner_replays_and_runs_its_tools(round_trip, make_client):
    client = make_client("anthropic")
    cities = []

    def weather(city: str) -> str:
        """Look up the weather."""
        cities.append(city)
        return "rain"

    async def async_weather(city: str) -> str:
        """Look up the weather."""
        return weather(city)

    if isinstance(client, anthropic.AsyncAnthropic):
        tool = anthropic.beta_async_tool(async_weather, name="weather")
    else:
        tool = anthropic.beta_tool(weather)
    use = {"type": "tool_use", "id": "toolu_1", "name": "weather", "input": {"city": "Oslo"}}
    _, final = await round_trip(
        lambda: client.beta.messages.tool_runner(**MESSAGE, tools=[tool]).until_done(),
        wire.whole(answers.message("", content=[use], stop_reason="tool_use")),
    )
    assert final["content"][0]["text"] == "Answer 2 to rain"
    assert cities == ["Oslo"] * 3


@pytest.mark.skipif(not hasattr(anthropic, "Middleware"), reason="this release has no middleware")
async def test_each_request_that_a_middleware_sends_is_taped(round_trip, make_client):
    class AskTwice(anthropic.Middleware):
        def handle(self, request, call_next):
            call_next(request)
            return call_next(request)

        async def handle_async(self, request, call_next):
            await call_next(request)
            return await call_next(request)

    client = make_client("anthropic", middleware=[AskTwice()])
    _, message = await round_trip(lambda: send(client))
    assert message["content"][0]["text"] == "Answer 2 to Hi"
