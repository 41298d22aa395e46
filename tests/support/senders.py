"""One model call from each client, as a function that any kind of worker can import."""

import asyncio
import json
import socket
import sys
from contextlib import contextmanager

import llmtape

BODY = {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}
HOSTS = ("127.0.0.1", "localhost", "provider.test", "litellm")  # All of them lead to loopback.


def _httpx(url, path):
    import httpx

    httpx.post(url + path, json=BODY)


def _requests(url, path):
    import requests

    requests.post(url + path, json=BODY)


def _aiohttp(url, path):
    import aiohttp

    async def post():
        connector = aiohttp.TCPConnector(resolver=aiohttp.ThreadedResolver())
        async with aiohttp.ClientSession(connector=connector) as session:
            await (await session.post(url + path, json=BODY)).read()

    asyncio.run(post())


def _urllib(url, path):
    from urllib.request import urlopen

    urlopen(url + path, json.dumps(BODY).encode()).close()


def _openai(url, _):
    import openai

    with openai.OpenAI(base_url=f"{url}/v1", api_key="fake", max_retries=0) as client:
        client.images.generate(prompt="A cat")


def _anthropic(url, _):
    import anthropic

    async def ask():
        async with anthropic.AsyncAnthropic(base_url=url, api_key="fake", max_retries=0) as client:
            await client.messages.create(max_tokens=9, **BODY)

    asyncio.run(ask())


def _gemini(url, _):
    from google import genai

    client = genai.Client(api_key="fake", http_options={"base_url": url})
    client.models.generate_content(model="m", contents="Hi")


def _ollama(url, _):
    import ollama

    ollama.Client(url).chat(**BODY)


def _boto3(url, _):
    import boto3

    keys = {"aws_access_key_id": "fake", "aws_secret_access_key": "fake"}
    client = boto3.client("bedrock-runtime", "us-east-1", endpoint_url=url, **keys)
    client.converse(modelId="m", messages=[{"role": "user", "content": [{"text": "Hi"}]}])


_ALL = _httpx, _requests, _aiohttp, _urllib, _openai, _anthropic, _gemini, _ollama, _boto3
CLIENTS = {send.__name__[1:]: send for send in _ALL}


@contextmanager
def on_loopback():
    real = socket.getaddrinfo
    socket.getaddrinfo = lambda _, *args, **kwargs: real("127.0.0.1", *args, **kwargs)
    try:
        yield
    finally:
        socket.getaddrinfo = real


def send(client, url, path):
    """Whether llmtape stopped the call."""
    try:
        with on_loopback():
            CLIENTS[client](url, path)
    except llmtape.LLMTapeError:
        if log := llmtape.current():
            log.misses.clear()
        return True
    return False


def exit_with_it(*call):
    sys.exit(7 if send(*call) else 0)


if __name__ == "__main__":
    exit_with_it(*sys.argv[1:])
