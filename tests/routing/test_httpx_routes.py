"""Which requests on httpx a tape takes, and which go out."""

import httpx
import pytest

import llmtape
from llmtape import LLMTapeError
from tests.support.provider import KEY
from tests.support.wire import whole

CHAT = {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}


def test_a_listed_url_is_taped_though_its_api_is_unknown(provider, set_mode):
    tape = llmtape.tape("t", endpoints=["localhost/generate"])
    provider.queue(whole({"text": "Hello"}))
    for mode in ("record", "replay"):
        set_mode(mode)
        with tape:
            assert httpx.post(f"{provider.url}/generate", json=CHAT).json() == {"text": "Hello"}
            httpx.post(f"{provider.url}/other", json=CHAT)
    assert [request.path for request in provider.requests] == ["/generate", "/other", "/other"]


def test_an_entry_with_a_bang_lets_out_an_sdk_and_bare_httpx(provider, clients):
    with llmtape.tape("t", mode="replay", endpoints=["!localhost"]) as t:
        clients.openai().chat.completions.create(**CHAT)
        httpx.post(f"{provider.url}/v1/chat/completions", json=CHAT, auth=("", KEY))
    assert (len(provider.requests), len(t.calls)) == (2, 0)


async def test_an_entry_with_a_bang_lets_out_an_async_sdk(provider, clients):
    with llmtape.tape("t", mode="replay", endpoints=["!localhost"]) as t:
        await clients.async_openai().chat.completions.create(**CHAT)
    assert (len(provider.requests), len(t.calls)) == (1, 0)


def test_a_call_that_is_let_out_needs_a_key(provider, clients):
    tape = llmtape.tape("t", mode="replay", endpoints=["!localhost"])
    with tape, pytest.raises(LLMTapeError, match="API key is missing"):
        clients.openai(api_key=None).chat.completions.create(**CHAT)
    assert provider.requests == []


def test_what_an_in_process_transport_passes_on_is_taped(provider):
    def forward(request):
        return httpx.post(request.url, json=CHAT)

    with llmtape.tape("t", script=["Hello"]) as t:
        client = httpx.Client(transport=httpx.MockTransport(forward))
        client.post(f"{provider.url}/v1/chat/completions", json=CHAT)
    assert (len(provider.requests), len(t.calls)) == (0, 1)
