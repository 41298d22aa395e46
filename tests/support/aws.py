"""Fixtures that build Bedrock clients for the fake provider, with boto3 and with aiobotocore."""

import contextlib

import aiobotocore.credentials
import aiobotocore.session
import boto3
import botocore.credentials
import botocore.loaders
import botocore.session
import pytest
from aiobotocore.config import AioConfig
from botocore.config import Config

from tests.support.bedrock import ACCESS_KEY, MODEL, SECRET, TOKEN
from tests.support.results import done, each

KEYS = {
    "aws_access_key_id": ACCESS_KEY,
    "aws_secret_access_key": SECRET,
    "aws_session_token": TOKEN,
}
ASK = {"modelId": MODEL, "messages": [{"role": "user", "content": [{"text": "Rain?"}]}]}
_LOADER = botocore.loaders.Loader()  # It caches the services' descriptions.


class Aws:
    def __init__(self, package, url, stack):
        self.package, self.is_async = package, package == "aiobotocore"
        self._url, self._stack = url, stack
        self._options = {"endpoint_url": url}

    def use_https(self, trust):
        """For later clients. `trust` is the file with the provider's certificate."""
        self._options = {"endpoint_url": self._url.replace("http:", "https:"), "verify": str(trust)}

    def new_session(self):
        session = (aiobotocore if self.is_async else botocore).session.get_session()
        session.register_component("data_loader", _LOADER)
        return session

    async def client(self, service="bedrock-runtime", keys=KEYS, session=None, **config):
        config.setdefault("retries", {"total_max_attempts": 1})
        options = {**self._options, "region_name": "us-east-1", **keys}
        session = session or self.new_session()
        if self.is_async:
            creating = session.create_client(service, config=AioConfig(**config), **options)
            return await self._stack.enter_async_context(creating)
        client = boto3.Session(botocore_session=session).client(
            service, config=Config(**config), **options
        )
        self._stack.callback(client.close)
        return client


@pytest.fixture(params=["botocore", "aiobotocore"])
async def aws(request, public_url):
    async with contextlib.AsyncExitStack() as stack:
        yield Aws(request.param, public_url, stack)


class Chain:
    """Stands in for botocore's search for credentials."""

    searches, has_keys = 0, True

    def find(self, kind):
        self.searches += 1
        return kind(ACCESS_KEY, SECRET, TOKEN) if self.has_keys else None


@pytest.fixture
def chain(monkeypatch):
    async def find_async(_):
        return chain.find(aiobotocore.credentials.AioCredentials)

    def find(_):
        return chain.find(botocore.credentials.Credentials)

    chain = Chain()
    monkeypatch.setattr("botocore.credentials.CredentialResolver.load_credentials", find)
    monkeypatch.setattr(
        "aiobotocore.credentials.AioCredentialResolver.load_credentials", find_async
    )
    return chain


async def said(client):
    return (await done(client.converse(**ASK)))["output"]["message"]["content"][0]["text"]


async def opened(client):
    return (await done(client.converse_stream(**ASK)))["stream"]


async def streamed(client):
    events = [event async for event in each(opened(client))]
    deltas = (event["contentBlockDelta"] for event in events if "contentBlockDelta" in event)
    return "".join(delta["delta"]["text"] for delta in deltas)
