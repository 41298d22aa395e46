"""Frameworks on Bedrock record, replay and take a script, with a tool call in between."""

import litellm
import pydantic_ai
import pytest
import strands
from langchain_aws import ChatBedrock, ChatBedrockConverse
from langchain_core.messages import HumanMessage
from langchain_core.tools import tool
from litellm.llms.bedrock.base_aws_llm import BaseAWSLLM
from pydantic_ai.models.bedrock import BedrockConverseModel
from pydantic_ai.providers.bedrock import BedrockProvider
from strands.models import BedrockModel

import llmtape
from tests.compat.model import RAIN, WEATHER, response_for
from tests.support import bedrock
from tests.support.aws import chain  # noqa: F401
from tests.support.bedrock import MODEL, is_signed
from tests.support.results import done, every

# ruff: noqa: F811

# LiteLLM causes these by itself.
pytestmark = pytest.mark.filterwarnings(
    "ignore:Items? .* using the `ReadOnly` qualifier", "ignore:Pydantic serializer warnings"
)

QUESTION, REGION = "Will it rain in Oslo?", "us-east-1"
USE = {"toolUseId": "tooluse_1", "name": WEATHER.name, "input": WEATHER.arguments}


def weather(city: str) -> str:
    """The weather in a city."""
    return f"Rain in {city}"


@pytest.fixture(autouse=True)
def forget_credentials(monkeypatch):
    """boto3 and LiteLLM keep those that they have found."""

    def forget():
        monkeypatch.setattr("boto3.DEFAULT_SESSION", None)
        BaseAWSLLM._shared_iam_cache.flush_cache()

    forget()
    return forget


@pytest.fixture
def three_ways(provider, set_mode, chain, streamed, forget_credentials):
    """Only the recording may look for credentials."""

    async def run(app, source, **options):
        forget_credentials()
        async with llmtape.tape("app", **options) as tape:
            assert await done(app()) == RAIN
        assert [call.source for call in tape.calls] == [source] * 2
        assert [use.name for use in tape.calls[0].tool_calls] == ["weather"]
        assert "Rain in Oslo" in str(tape.calls[1].request)
        assert tape.calls[1].text == RAIN

    async def three_ways(app, responses=None):
        answer = bedrock.converse_stream if streamed else bedrock.converse
        provider.queue(*responses or (answer(tool_use=USE), answer(RAIN)))
        set_mode("record")
        await run(app, "recorded")
        assert [is_signed(request) for request in provider.requests] == [True, True]
        assert {request.path.endswith("stream") for request in provider.requests} == {streamed}
        provider.stop()
        set_mode(None)
        chain.searches, chain.has_keys = 0, False
        await run(app, "replayed")
        await run(app, "scripted", script=[llmtape.tool_call("weather", city="Oslo"), RAIN])
        assert chain.searches == 0

    return three_ways


@pytest.mark.parametrize("is_async", [False, True], ids=["sync", "in a pool's thread"])
@pytest.mark.parametrize("kind", [ChatBedrockConverse, ChatBedrock])
async def test_langchain(three_ways, public_url, streamed, kind, is_async):
    async def ask(model, messages):
        if not streamed:
            return await done((model.ainvoke if is_async else model.invoke)(messages))
        first, *rest = await every((model.astream if is_async else model.stream)(messages))
        return sum(rest, first)

    async def app():
        model = kind(model=MODEL, region_name=REGION, endpoint_url=public_url)
        model, messages = model.bind_tools([tool(weather)]), [HumanMessage(QUESTION)]
        messages.append(await ask(model, messages))
        messages.append(tool(weather).invoke(messages[-1].tool_calls[0]))
        return (await ask(model, messages)).text

    invoked = [response_for(WEATHER), response_for(RAIN)]
    await three_ways(app, invoked if kind is ChatBedrock else None)


@pytest.mark.parametrize("is_async", [False, True], ids=["in its own thread", "async"])
async def test_strands(three_ways, public_url, streamed, is_async):
    async def app():
        options = {"region_name": REGION, "endpoint_url": public_url, "streaming": streamed}
        model = BedrockModel(model_id=MODEL, **options)
        agent = strands.Agent(model, tools=[strands.tool(weather)], callback_handler=None)
        return str(await done((agent.invoke_async if is_async else agent)(QUESTION))).strip()

    await three_ways(app)


async def test_pydantic_ai(three_ways, public_url, streamed):
    async def app():
        provider = BedrockProvider(region_name=REGION, base_url=public_url)
        agent = pydantic_ai.Agent(BedrockConverseModel(MODEL, provider=provider), tools=[weather])
        if not streamed:
            # With no limit, it would stream all the same.
            return (await agent.run(QUESTION, model_settings={"max_tokens": 99})).output
        async with agent.run_stream(QUESTION) as run:
            return await run.get_output()

    await three_ways(app)


def completing(url, is_async=False):
    def complete(**options):
        model = f"bedrock/converse/{MODEL}"
        send = litellm.acompletion if is_async else litellm.completion
        return send(model, api_base=url, aws_region_name=REGION, **options)

    return complete


@pytest.mark.parametrize("is_async", [False, True], ids=["sync", "async"])
async def test_litellm(three_ways, public_url, streamed, is_async):
    parameters = {"type": "object", "properties": {"city": {"type": "string"}}}
    tools = [{"type": "function", "function": {"name": "weather", "parameters": parameters}}]

    async def ask(messages):
        sending = completing(public_url, is_async)(messages=messages, tools=tools, stream=streamed)
        answer = litellm.stream_chunk_builder(await every(sending)) if streamed else sending
        return (await done(answer)).choices[0].message

    async def app():
        messages = [{"role": "user", "content": QUESTION}]
        messages.append(await ask(messages))
        result = {"tool_call_id": messages[-1].tool_calls[0].id, "content": weather("Oslo")}
        return (await ask([*messages, {"role": "tool", **result}])).content

    await three_ways(app)


def test_litellms_secret_key_is_not_stored(provider, public_url, cassettes, new_run):
    keys = {"aws_access_key_id": bedrock.ACCESS_KEY, "aws_secret_access_key": bedrock.SECRET}
    provider.queue(bedrock.converse(RAIN))
    for mode in "record", "replay":
        new_run()
        with llmtape.tape("app", mode=mode):
            completing(public_url)(messages=[{"role": "user", "content": bedrock.SECRET}], **keys)
    assert [bedrock.SECRET in path.read_text() for path in cassettes()] == [False]


def test_litellm_signs_a_call_that_a_replaying_tape_lets_out(provider, public_url, chain):
    provider.queue(bedrock.converse(RAIN))
    with llmtape.tape("app", mode="replay", endpoints=["!provider.test"]):
        completing(public_url)(messages=[{"role": "user", "content": QUESTION}])
    assert is_signed(provider.requests[0])
