"""Azure, Vertex and Bedrock under their real host names. The oldest SDKs have these too."""

import anthropic
import openai
import pytest
from google import genai

import llmtape
from tests.compat.signing_in import GoogleCredentials, SignsIn, kind
from tests.support import answers, wire
from tests.support.calls import send
from tests.support.results import entered, every, until_error


def azure(account, is_async, **credentials):
    endpoint = f"https://{account.name}.openai.azure.com"
    client = kind(openai, "AzureOpenAI", is_async)
    return client(azure_endpoint=endpoint, api_version="2024-10-21", **credentials)


def azure_with_key(account, is_async):
    return azure(account, is_async, api_key=account.key)


def azure_with_token_provider(account, is_async):
    return azure(account, is_async, azure_ad_token_provider=account.token_function(is_async))


def gemini_on_vertex(account, is_async, **options):
    client = genai.Client(vertexai=True, location=account.google_region, **options)
    return client.aio if is_async else client


def gemini_with_project(account, is_async):
    return gemini_on_vertex(account, is_async, project=account.name)


def gemini_with_credentials(account, is_async):
    credentials = GoogleCredentials(account)
    return gemini_on_vertex(account, is_async, project=account.name, credentials=credentials)


def anthropic_on_vertex(account, is_async):
    client = kind(anthropic, "AnthropicVertex", is_async)
    return client(project_id=account.name, region=account.google_region)


def anthropic_on_bedrock(account, is_async):
    return kind(anthropic, "AnthropicBedrock", is_async)(aws_region=account.aws_region)


class TestClouds(SignsIn):
    @pytest.fixture(
        params=[
            azure_with_key,
            azure_with_token_provider,
            gemini_on_vertex,
            gemini_with_project,
            gemini_with_credentials,
            anthropic_on_vertex,
            anthropic_on_bedrock,
        ]
    )
    def build(self, request):
        return request.param


@pytest.mark.parametrize("is_async", [False, True])
async def test_bedrock_throttling_in_a_stream_keeps_the_answer(
    provider, set_mode, cassettes, is_async
):
    keys = {"aws_access_key": "fake-access-key", "aws_secret_key": "fake-secret-key"}
    make = kind(anthropic, "AnthropicBedrock", is_async)
    frames = [wire.aws_chunk(event) for event in answers.message_events("One two")]
    headers = {":message-type": "exception", ":exception-type": "throttlingException"}
    throttled = wire.aws_frame(headers, b'{"message": "Too many requests."}')
    for pieces in (frames, [*frames[:3], throttled]):
        provider.queue(wire.raw(*pieces, content_type="application/vnd.amazon.eventstream"))

    async with entered(make(base_url=provider.url, aws_region="us-east-1", **keys)) as client:
        set_mode("record")
        async with llmtape.tape("chat"):
            await every(send(client, stream=True))
        before = [file.read_bytes() for file in cassettes()]
        set_mode("record")
        async with llmtape.tape("chat") as tape:
            await until_error(send(client, stream=True))
    assert tape.last_call.outcome == "rate_limit"
    assert [file.read_bytes() for file in cassettes()] == before != []
