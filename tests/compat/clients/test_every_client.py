"""No client reaches a public host from an offline tape, or a local one without a warning."""

import asyncio
import contextlib
import http.client
import json
import urllib.request
from urllib.parse import urlsplit

import aiobotocore.session
import aiohttp
import anthropic
import boto3
import cohere
import dspy
import httpx
import httpx2
import ollama
import openai
import pytest
import requests
import urllib3
import voyageai
from botocore.config import Config
from google import genai

import llmtape
from tests.support import wire
from tests.support.provider import KEY

MESSAGES = [{"role": "user", "content": "Hi"}]
CHAT, BODY = "/v1/chat/completions", {"model": "m", "messages": MESSAGES}
CONVERSE = {"messages": [{"role": "user", "content": [{"text": "Hi"}]}]}
AWS = {
    "region_name": "us-east-1",
    "aws_access_key_id": "fake-access-key",
    "aws_secret_access_key": "fake-secret-key",
    "config": Config(retries={"max_attempts": 0}),
}


def by_openai(url):
    with openai.OpenAI(base_url=f"{url}/v1", api_key=KEY) as client:
        client.chat.completions.create(**BODY)


def by_anthropic(url):
    with anthropic.Anthropic(base_url=url, api_key=KEY) as client:
        client.messages.create(max_tokens=9, **BODY)


def by_gemini(url):
    with genai.Client(api_key=KEY, http_options={"base_url": url}) as client:
        client.models.generate_content(model="m", contents="Hi")


def by_boto3(url):
    client = boto3.Session().client("bedrock-runtime", endpoint_url=url, **AWS)
    with contextlib.closing(client):
        client.converse(modelId="m", **CONVERSE)


def by_boto3_agent(url):
    client = boto3.Session().client("bedrock-agent-runtime", endpoint_url=url, **AWS)
    with contextlib.closing(client):
        client.retrieve(knowledgeBaseId="KB12345678", retrievalQuery={"text": "Hi"})


async def by_aiobotocore(url):
    session = aiobotocore.session.get_session()
    async with session.create_client("bedrock-runtime", endpoint_url=url, **AWS) as client:
        await client.converse(modelId="m", **CONVERSE)


def by_ollama(url):
    with ollama.Client(url) as client:
        client.chat(**BODY)


def by_cohere(url):
    with httpx.Client() as transport:
        cohere.ClientV2(KEY, base_url=url, httpx_client=transport).chat(**BODY)


def by_voyage(url):
    voyageai.Client(KEY, base_url=f"{url}/v1").embed(["Hi"], model="m")


def by_dspy(url):
    dspy.LM("openai/m", api_base=f"{url}/v1", api_key=KEY, cache=False, num_retries=0)("Hi")


def by_httpx(url):
    httpx.post(url + CHAT, json=BODY)


def by_httpx2_on_a_new_path(url):
    httpx2.post(f"{url}/model/m/converse", json=CONVERSE)


def by_requests(url):
    requests.post(url + CHAT, json=BODY)


def by_urllib3(url):
    with urllib3.PoolManager() as pool:
        pool.request("POST", url + CHAT, json=BODY)


async def by_aiohttp(url):
    async with aiohttp.ClientSession() as session, session.post(url + CHAT, json=BODY) as response:
        await response.read()


def by_urllib(url):
    urllib.request.urlopen(url + CHAT, json.dumps(BODY).encode()).close()


def by_http_client(url):
    with contextlib.closing(http.client.HTTPConnection(urlsplit(url).netloc)) as connection:
        connection.request("POST", CHAT, json.dumps(BODY))
        connection.getresponse().read()


CLIENTS = [send for name, send in list(globals().items()) if name.startswith("by_")]


def attempt(send, url):
    """The answer means nothing to most clients, so their errors don't matter here."""
    with contextlib.suppress(Exception):
        if sending := send(url):
            asyncio.run(sending)


@pytest.fixture(autouse=True)
def any_answer(provider):
    provider.queue(wire.whole({}))


@pytest.fixture(params=["replay", "script", "mock"])
def offline(request):
    @contextlib.contextmanager
    def offline(**options):
        if request.param == "mock":
            request.getfixturevalue("mock_anthropic")
        elif request.param == "script":
            options["script"] = [llmtape.reply("Hello", when={"model": "*"})]
        with contextlib.suppress(llmtape.LLMTapeError), llmtape.tape(**options):
            yield

    return offline


@pytest.mark.parametrize("send", CLIENTS)
def test_with_no_tape_each_reaches_the_server(send, public_url, provider):
    attempt(send, public_url)
    assert provider.requests


@pytest.mark.parametrize("send", CLIENTS)
def test_none_reaches_a_public_host(send, offline, public_url, provider):
    with offline():
        attempt(send, public_url)
    assert provider.requests == []


@pytest.mark.parametrize("send", CLIENTS)
def test_none_reaches_a_local_host(send, offline, provider):
    with offline():
        attempt(send, provider.url)
    assert provider.requests == []


@pytest.mark.parametrize("send", CLIENTS)
def test_none_reaches_a_local_host_that_is_listed(send, offline, provider):
    with offline(endpoints=provider.url):
        attempt(send, provider.url)
    assert provider.requests == []
