"""The same scripts on Azure, Vertex and Bedrock."""

import anthropic
import openai
import pytest
from google.oauth2.credentials import Credentials

import llmtape
from llmtape import error, reply, tool_call
from tests.script.apis import Chat, Gemini, Messages, Responses
from tests.support.calls import ask

ARN = "arn:aws:bedrock:us-east-1:123456789012:application-inference-profile/abc"
WEATHER = tool_call("weather", city="Oslo")


@pytest.fixture
def azure(provider):
    with openai.AzureOpenAI(azure_endpoint=provider.url, api_key="test", api_version="1") as client:
        yield client


@pytest.fixture
def vertex(provider):
    options = {"region": "us-east5", "project_id": "p", "access_token": "test"}
    with anthropic.AnthropicVertex(base_url=f"{provider.url}/v1", **options) as client:
        yield client


@pytest.fixture
def bedrock(provider):
    pytest.importorskip("botocore")
    options = {"aws_region": "us-east-1", "aws_access_key": "test", "aws_secret_key": "test"}
    with anthropic.AnthropicBedrock(base_url=provider.url, **options) as client:
        yield client


@pytest.fixture
def gemini_vertex(clients):
    options = {"project": "p", "location": "us-east5", "credentials": Credentials("test")}
    return clients.gemini(api_key=None, vertexai=True, **options)


class Only:
    def __init__(self, client):
        self.make = lambda sdk: client


@pytest.mark.parametrize(
    ("cloud", "kind", "model"),
    [
        ("azure", Chat, "my-deployment"),
        ("azure", Responses, "my-deployment"),
        ("vertex", Messages, "claude-haiku-4-5@20251001"),
        ("bedrock", Messages, "us.anthropic.claude-haiku-4-5-20251001-v1:0"),
        ("bedrock", Messages, ARN),
        ("gemini_vertex", Gemini, "gemini-2.5-flash"),
    ],
)
async def test_a_cloud_client_gets_its_reply(request, provider, cloud, kind, model, streamed):
    talk = kind(Only(request.getfixturevalue(cloud)), streamed, False)
    talk.model = model
    with llmtape.tape(script=[reply("Let me look.", tool_calls=[WEATHER])]) as t:
        turn = await talk.ask()
    assert (turn.text, turn.tool_calls[0][1:]) == ("Let me look.", ("weather", {"city": "Oslo"}))
    assert (t.last_call.model, t.last_call.text, t.last_call.tool_calls) == (
        model,
        turn.text,
        [WEATHER],
    )
    assert not provider.requests


def test_bedrock_errors_are_in_bedrocks_form(bedrock):
    with (
        llmtape.tape(script=[error("rate_limit")]),
        pytest.raises(anthropic.RateLimitError) as raised,
    ):
        ask(bedrock)
    assert raised.value.response.headers["x-amzn-errortype"] == "ThrottlingException"


@pytest.mark.parametrize("cloud", ["vertex", "bedrock"])
def test_a_cloud_client_counts_tokens(request, cloud):
    messages = request.getfixturevalue(cloud).messages
    if cloud == "bedrock" and anthropic.__version__.startswith("0."):
        pytest.skip("this SDK can't count tokens on Bedrock")
    with llmtape.tape(script=[]):
        counted = messages.count_tokens(model="m", messages=[{"role": "user", "content": "x" * 40}])
    assert counted.input_tokens == 10


@pytest.mark.parametrize("model", ["text-embedding-005", "gemini-embedding-2"])
def test_vertex_embeds(gemini_vertex, model):
    with llmtape.tape(script=[]):
        answer = gemini_vertex.models.embed_content(
            model=model, contents="a", config={"output_dimensionality": 4}
        )
    assert [len(embedding.values) for embedding in answer.embeddings] == [4]
