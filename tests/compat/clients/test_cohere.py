"""The cohere package, against the fake provider."""

import asyncio
import time

import cohere
import pytest

import llmtape
from llmtape import CassetteNotFoundError, LLMTapeError
from tests.support import wire
from tests.support.provider import KEY
from tests.support.results import done, every

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")

CHAT = {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}
MESSAGE = {"role": "assistant", "content": [{"type": "text", "text": "Hello."}]}
ANSWER = {"id": "1", "finish_reason": "COMPLETE", "message": MESSAGE}
DELTA = {"type": "content-delta", "index": 0, "delta": {"message": {"content": {"text": "Hello."}}}}
END = {"type": "message-end", "delta": {"finish_reason": "COMPLETE"}}


@pytest.fixture(params=["ClientV2", "AsyncClientV2"])
def make(request, public_url):
    return lambda key=None: getattr(cohere, request.param)(key, base_url=public_url)


@pytest.fixture
def sleeps(monkeypatch):
    """The seconds that anyone has asked to sleep."""
    asked, sleep = [], asyncio.sleep
    monkeypatch.setattr(time, "sleep", asked.append)
    monkeypatch.setattr(asyncio, "sleep", lambda seconds: asked.append(seconds) or sleep(0))
    return asked


async def ask(client):
    return (await done(client.chat(**CHAT))).message.content[0].text


async def test_what_was_recorded_replays_with_no_key(make, provider, set_mode, cassettes):
    provider.queue(wire.whole(ANSWER), wire.stream(DELTA, END), wire.whole({"models": []}))
    for mode, key in [("record", KEY), ("replay", None)]:
        set_mode(mode)
        async with llmtape.tape("t") as t:
            client = make(key)
            assert await ask(client) == "Hello."
            delta, _ = await every(client.chat_stream(**CHAT))
            assert delta.delta.message.content.text == "Hello."
            assert (await done(client.models.list())).models == []
        assert [call.provider for call in t.calls] == ["cohere"] * 3
        assert [call.kwargs for call in t.calls[:2]] == [CHAT] * 2
        provider.stop()
    assert not any(KEY in path.read_text() for path in cassettes())


def test_batches_that_a_pool_embeds_are_taped(provider, set_mode):
    def embed(request):
        texts = request.json["texts"]
        fields = {"id": "1", "texts": texts, "embeddings": [[float(text)] for text in texts]}
        return wire.whole({"response_type": "embeddings_floats", **fields})

    provider.queue(embed, embed)
    client = cohere.Client(KEY, base_url=provider.url)
    for mode in ("record", "replay"):
        set_mode(mode)
        with llmtape.tape("t") as t:
            answer = client.embed(texts=[*map(str, range(100))], model="m")
        assert (answer.embeddings, len(t.calls)) == ([[n] for n in range(100)], 2)
        provider.stop()


async def test_a_miss_reaches_the_app_after_one_attempt(make, provider):
    with pytest.raises(CassetteNotFoundError), llmtape.tape("t") as t:
        await ask(make())
    assert (len(t.misses), provider.requests) == (1, [])


async def test_a_client_with_no_key_sends_nothing(make, provider):
    with pytest.raises(LLMTapeError, match="key is missing"), llmtape.tape("t", mode="record"):
        client = make()
        await ask(client)
    with pytest.raises(LLMTapeError, match="key is missing"):
        await ask(client)
    with pytest.raises(cohere.core.ApiError, match="CO_API_KEY"):
        make()
    assert provider.requests == []


async def test_retries_sleep_only_when_live(make, provider, set_mode, sleeps):
    provider.queue(wire.whole({"message": "Busy"}, status=503), wire.whole(ANSWER))
    for mode, count in [("record", 1), ("replay", 0)]:
        set_mode(mode)
        sleeps.clear()
        async with llmtape.tape("t", record_errors=True) as t:
            assert await ask(make(KEY)) == "Hello."
        assert (len(t.calls), len([*filter(None, sleeps)])) == (2, count)


async def test_a_key_that_is_a_function_is_not_called_offline(make, provider, set_mode):
    provider.queue(wire.whole(ANSWER))
    asked = []
    for mode in ("record", "replay"):
        set_mode(mode)
        async with llmtape.tape("t"):
            assert await ask(make(lambda mode=mode: asked.append(mode) or KEY)) == "Hello."
    assert set(asked) == {"record"}


async def test_a_call_that_is_let_out_gets_its_key_from_the_function(make, provider):
    provider.queue(wire.whole(ANSWER))
    with llmtape.tape("t", endpoints=["!provider.test"]):
        assert await ask(make(lambda: KEY)) == "Hello."
    assert provider.requests[0].headers["authorization"] == f"Bearer {KEY}"


async def test_a_scripted_error_outlasts_the_retries(make, sleeps):
    async with llmtape.tape("t", script=[llmtape.error("rate_limit"), "Hello."]) as t:
        client = make()
        with pytest.raises(cohere.TooManyRequestsError):
            await ask(client)
        assert await ask(client) == "Hello."
    assert (len(t.calls), any(sleeps)) == (2, False)


@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
def test_the_bedrock_client_replays_with_no_credentials(provider, set_mode, monkeypatch, stream):
    def url(*, model, stream, **_):
        return f"{provider.url}/model/{model}/invoke{'-with-response-stream' * bool(stream)}"

    def ask():
        client, chat = cohere.BedrockClient(aws_region="us-east-1"), {"model": "cohere.command-r"}
        if stream:
            return "".join(event.text for event in client.chat_stream(message="Hi", **chat))
        return client.chat(message="Hi", **chat).text

    monkeypatch.setattr("cohere.aws_client.get_url", url)
    metrics = {"amazon-bedrock-invocationMetrics": {}}
    chunk = wire.aws_chunk({"event_type": "text-generation", "text": "Hello.", **metrics})
    frames = wire.raw(chunk, content_type="application/vnd.amazon.eventstream")
    provider.queue(frames if stream else wire.whole({"text": "Hello."}))
    with monkeypatch.context() as patch, llmtape.tape("t", mode="record"):
        patch.setenv("AWS_ACCESS_KEY_ID", "made-up")
        patch.setenv("AWS_SECRET_ACCESS_KEY", KEY)
        assert ask() == "Hello."
    assert "Credential=made-up/" in provider.requests[0].headers["authorization"]
    provider.stop()
    set_mode("replay")
    looked_up = []
    monkeypatch.setattr(
        "botocore.credentials.CredentialResolver.load_credentials", looked_up.append
    )
    with llmtape.tape("t"):
        assert ask() == "Hello."
    assert looked_up == []


def test_a_release_with_no_header_and_no_hooks_is_still_taped(provider, project):
    code = f"""
import cohere, llmtape, pytest
from cohere.core import client_wrapper, http_client
client_wrapper.BaseClientWrapper.get_headers = lambda *_, **__: dict()
del http_client.AsyncHttpClient.request, http_client._retry_timeout
client = cohere.ClientV2("key", base_url={provider.url!r})
with llmtape.tape("other", script=[]):
    pass
with pytest.raises(llmtape.CassetteNotFoundError), llmtape.tape("t"):
    client.chat(**{CHAT!r})
with pytest.raises(llmtape.TapeUnsupportedError) as error, llmtape.tape("t"):
    client.models.list()
print(error.value)
"""
    assert "AsyncHttpClient.request is missing" in project.python("-c", code).stdout
    assert provider.requests == []


async def test_large_embeddings_go_to_a_side_file(make, provider, set_mode, cassette_dir):
    floats, ints = [[n / 4096 for n in range(1024)]] * 4, [list(range(-128, 128))] * 4
    provider.queue(wire.whole({"id": "1", "embeddings": {"float": floats, "int8": ints}}))
    asked = {"model": "m", "input_type": "search_query", "embedding_types": ["float", "int8"]}
    for mode in "record", "replay":
        set_mode(mode)
        async with llmtape.tape():
            given = (await done(make(KEY).embed(texts=["Hi"], **asked))).embeddings
        assert (given.float_, given.int8) == (floats, ints)
    assert len(list(cassette_dir.rglob("*.vec"))) == 1
