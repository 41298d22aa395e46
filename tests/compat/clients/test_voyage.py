"""The voyageai package, which sends through requests and aiohttp."""

import asyncio
import subprocess
import sys
import time

import pytest
import voyageai

import llmtape
from tests.support import wire
from tests.support.provider import KEY
from tests.support.results import done

USAGE = {"usage": {"total_tokens": 2}}
EMBEDDED = {"object": "list", "data": [{"embedding": [0.5, 0.25], "index": 0}], **USAGE}
RANKED = {"object": "list", "data": [{"index": 1, "relevance_score": 0.5}], **USAGE}


@pytest.fixture(params=[voyageai.Client, voyageai.AsyncClient])
def make(request, public_url):
    return lambda **options: request.param(**{"base_url": f"{public_url}/v1", **options})


async def embed(client):
    return (await done(client.embed(["Hi"], model="voyage-3"))).embeddings


async def test_calls_are_replayed_with_no_key(make, provider, set_mode, cassettes):
    provider.queue(wire.whole(EMBEDDED), wire.whole(RANKED))
    for mode, client in ("record", make(api_key=KEY)), ("replay", make()):
        set_mode(mode)
        async with llmtape.tape() as t:
            assert await embed(client) == [[0.5, 0.25]]
            ranked = await done(client.rerank("Hi", ["a", "b"], model="rerank-2"))
        assert ranked.results[0].document == "b"
        assert [call.provider for call in t.calls] == ["voyage", "voyage"]
    assert len(provider.requests) == 2
    assert not any(KEY in path.read_text() for path in cassettes())


async def test_a_local_host_and_an_unknown_path_are_taped(make, provider, set_mode):
    provider.queue(wire.whole(EMBEDDED))
    for mode in "record", "replay":
        set_mode(mode)
        async with llmtape.tape() as t:
            await embed(make(api_key=KEY, base_url=f"{provider.url}/gateway"))
        assert (t.call_count, len(provider.requests)) == (1, 1)


async def test_nothing_is_sent_without_a_key(make, provider, set_mode):
    set_mode("record")
    with pytest.raises(llmtape.LLMTapeError, match="key is missing"):
        async with llmtape.tape():
            await embed(client := make())
    with pytest.raises(llmtape.LLMTapeError, match="key is missing"):
        await embed(client)
    with pytest.raises(llmtape.LLMTapeError, match="key is missing"):
        async with llmtape.tape(endpoints=["!provider.test"]):
            await embed(client)
    assert provider.requests == []


async def test_only_live_retries_sleep(make, provider, set_mode, monkeypatch):
    async def sleep(seconds):
        slept.append(seconds)

    slept = []
    monkeypatch.setattr(time, "sleep", slept.append)
    monkeypatch.setattr(asyncio, "sleep", sleep)
    provider.queue(wire.whole({"detail": "Slow down."}, status=429), wire.whole(EMBEDDED))
    for mode, has_slept in ("record", True), ("replay", False):
        set_mode(mode)
        slept.clear()
        async with llmtape.tape(record_errors=True) as t:
            await embed(make(api_key=KEY, max_retries=2))
        assert (t.call_count, any(slept)) == (2, has_slept)


async def test_a_miss_reaches_the_app_after_one_attempt(make, provider):
    async with llmtape.tape() as t:
        with pytest.raises(llmtape.CassetteNotFoundError):
            await embed(make(max_retries=3))
        assert (len(t.misses), provider.requests) == (1, [])
        t.misses.clear()


MOVED = """
import sys, llmtape, voyageai
from voyageai.api_resources.api_requestor import APIRequestor

APIRequestor.send = APIRequestor.request
del APIRequestor.request
APIRequestor.__getattr__ = lambda self, name: self.send

with llmtape.tape(script=[]):
    print("entered")
with llmtape.tape():
    voyageai.Client("a key", base_url=sys.argv[1]).embed(["Hi"], model="voyage-3")
"""


def test_a_release_whose_hook_has_moved_is_refused(provider):
    command = [sys.executable, "-c", MOVED, provider.url]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.stdout, provider.requests) == ("entered\n", [])
    assert "APIRequestor.request is missing, so this call was refused" in result.stderr


async def test_large_embeddings_go_to_a_side_file(make, provider, set_mode, cassette_dir):
    vectors = [[n / 4096 for n in range(1024)]] * 4
    provider.queue(wire.whole(EMBEDDED | {"data": [{"embedding": v, "index": 0} for v in vectors]}))
    for mode in "record", "replay":
        set_mode(mode)
        async with llmtape.tape():
            assert await embed(make(api_key=KEY)) == vectors
    assert len(list(cassette_dir.rglob("*.vec"))) == 1
