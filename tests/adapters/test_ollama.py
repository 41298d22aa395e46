"""The ollama package, against the fake provider."""

import httpx
import ollama
import pytest

import llmtape
from llmtape import CassetteNotFoundError
from tests.support import ollama as server
from tests.support import wire
from tests.support.results import done, every

CHAT = {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}
LISTED = ["localhost"]


@pytest.fixture(params=[ollama.Client, ollama.AsyncClient], ids=["sync", "async"])
async def client(request, provider):
    made = request.param(provider.url)
    yield made
    await done(made.close())


async def ask(client, stream=False):
    answer = client.chat(**CHAT, stream=stream)
    return "".join(
        p.message.content for p in (await every(answer) if stream else [await done(answer)])
    )


@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
async def test_a_chat_is_recorded_and_replayed(client, provider, set_mode, stream):
    provider.queue(server.chat("Hello there."))
    for mode, source in [("record", "recorded"), ("replay", "replayed")]:
        set_mode(mode)
        async with llmtape.tape("t") as t:
            assert await ask(client, stream) == "Hello there."
        [call] = t.calls
        assert (call.provider, call.source) == ("ollama", source)
        assert call.kwargs == {**CHAT, "stream": stream}
        provider.stop()


async def test_a_route_that_is_no_models_answer_is_taped_too(client, provider, set_mode):
    provider.queue(wire.whole({"models": [{"model": "smol"}]}))
    for mode in ("record", "replay"):
        set_mode(mode)
        async with llmtape.tape("t"):
            assert (await done(client.list())).models[0].model == "smol"
        provider.stop()


def test_chunks_reach_the_app_while_they_are_recorded(provider):
    response = server.streamed("One two")
    gate = wire.held(response, after=1)
    provider.queue(response)
    with llmtape.tape("t", mode="record"), ollama.Client(provider.url) as client:
        stream = client.chat(**CHAT, stream=True)
        first = next(stream).message.content
        gate.set()
        assert first + "".join(part.message.content for part in stream) == "One two"


async def test_a_miss_reaches_the_app_as_it_is(client, provider):
    with pytest.raises(CassetteNotFoundError), llmtape.tape("t", endpoints=LISTED):
        await ask(client, stream=True)
    assert provider.requests == []


def test_a_public_host_needs_no_listing(provider, public_url):
    with pytest.raises(CassetteNotFoundError), llmtape.tape("t"):
        ollama.Client(public_url).chat(**CHAT)
    assert provider.requests == []


async def test_a_script_answers_a_local_ollama_beside_an_sdk(client, provider, clients):
    with llmtape.tape("t", script=["One.", "Two."]) as t:
        assert await ask(client) == "One."
        clients.openai().chat.completions.create(**CHAT)
    assert ([call.text for call in t.calls], provider.requests) == (["One.", "Two."], [])


async def test_a_stream_that_is_read_after_its_tape_is_still_taped(client, provider):
    # As after `from ollama import chat`, which may come before the first tape.
    chat = type(client).chat
    chat = getattr(chat, "__wrapped__", chat)
    with llmtape.tape("t", endpoints=LISTED):
        stream = await done(chat(client, **CHAT, stream=True))
    with pytest.raises(CassetteNotFoundError):
        await every(stream)
    assert provider.requests == []


def test_a_transport_in_this_process_still_answers():
    transport = httpx.MockTransport(lambda _: httpx.Response(200, json={"models": []}))
    with llmtape.tape("t", untaped="refuse") as t:
        assert ollama.Client(transport=transport).list().models == []
    assert t.calls == []


def test_a_release_that_has_moved_its_hook_and_header_sends_nothing(provider, project):
    code = f"""
import ollama, llmtape, pytest
client = ollama.Client({provider.url!r})
del ollama.Client._request, client._client.headers["user-agent"]
exec("def ps(client): return client._request_raw('GET', '/api/ps')", vars(ollama))
with llmtape.tape("other", script=[]):
    pass
with pytest.raises(llmtape.TapeUnsupportedError) as error, llmtape.tape("t"):
    ollama.ps(client)
print(error.value)
"""
    assert "ollama._client.Client._request is missing" in project.python("-c", code).stdout
    assert provider.requests == []


@pytest.mark.parametrize("stream", [False, True])
def test_at_a_listed_url_no_word_on_streaming_is_a_request_of_its_own(stream, provider, set_mode):
    provider.queue(server.chat("In pieces"))
    set_mode("record")
    with llmtape.tape("a", endpoints=LISTED):
        live = httpx.post(f"{provider.url}/api/chat", json=CHAT).text
    set_mode("replay")
    with llmtape.tape("a", endpoints=LISTED):
        assert httpx.post(f"{provider.url}/api/chat", json=CHAT).text == live
    with pytest.raises(CassetteNotFoundError, match="stream"), llmtape.tape("a", endpoints=LISTED):
        httpx.post(f"{provider.url}/api/chat", json=CHAT | {"stream": stream})
