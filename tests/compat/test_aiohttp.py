"""openai and anthropic on their aiohttp back ends."""

import importlib

import pytest
import yaml

import llmtape
from tests.compat.model import RAIN
from tests.support.calls import ask, ask_async


@pytest.fixture(params=["openai", "anthropic"])
def sdk(request):
    return request.param


@pytest.fixture
async def on_aiohttp(clients, sdk):
    async with importlib.import_module(sdk).DefaultAioHttpClient() as http_client:
        yield clients.make_async(sdk, http_client=http_client)


async def test_one_entry_serves_both_back_ends(
    three_ways, on_aiohttp, clients, cassettes, sdk, streamed
):
    assert await three_ways(lambda: ask_async(on_aiohttp, stream=streamed), RAIN) == RAIN
    [cassette] = cassettes()
    assert len(yaml.safe_load(cassette.read_bytes())["responses"]) == 1
    with llmtape.tape("app"):
        assert ask(clients.make(sdk), stream=streamed) == RAIN
