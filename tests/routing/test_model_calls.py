"""A tape takes every model call, whichever client sends it and wherever it goes."""

import asyncio
import contextlib
import json
import shutil
import urllib.request
from pathlib import Path

import aiohttp
import httpx
import ollama
import pytest
import requests
from aiohttp import test_utils, web

import llmtape
from llmtape._config import endpoints
from llmtape._config.endpoints import address_of
from llmtape._routing.model_calls import provider_of
from tests.support import ollama as ollama_answers
from tests.support import wire
from tests.support.aws import aws, chain, said  # noqa: F401
from tests.support.results import done
from tests.support.stacks import BODY, PATH

BY_02 = Path(__file__).parents[1] / "cassette/version2/cassettes/conversation_61f908fdbc07.yaml"


@pytest.mark.parametrize(
    ("request_line", "provider"),
    [
        ("POST http://litellm/v1/chat/completions", "openai"),
        ("POST http://10.0.0.7:8000/v1/messages", "anthropic"),
        ("POST http://localhost/v2/rerank", "cohere"),
        ("POST https://api.openai.com/v1/images/generations", "openai"),
        ("GET https://api.anthropic.com/v1/messages/batches/1", "anthropic"),
        ("POST http://gpu:11434/api/chat", "ollama"),
        ("POST https://api.cohere.com/v2/chat", "cohere"),
        ("POST https://runtime.sagemaker.eu-west-1.amazonaws.com/endpoints/e/invocations", "other"),
        ("POST https://runtime-fips.sagemaker.us-east-1.amazonaws.com/endpoints/e", "other"),
        ("POST https://vpce-1.runtime.sagemaker.us-east-1.vpce.amazonaws.com/endpoints", "other"),
        ("POST https://runtime.sagemaker.cn-north-1.amazonaws.com.cn/endpoints/e", "other"),
        ("POST https://llm.example.com/v1/generate", "other"),
        ("POST https://llm.example.com/v10/generate", None),
        ("POST https://api.sagemaker.us-east-1.amazonaws.com/", None),
        ("PUT https://featurestore-runtime.sagemaker.us-east-1.amazonaws.com/FeatureGroup", None),
        ("POST http://localhost:8000/api/chat", None),
        ("POST https://app.example.com/v2/chat", None),
        ("GET http://localhost/v1/chat/completions", None),
        ("POST https://api.openai.com/v1/traces/ingest", None),
        ("POST https://api.mistral.ai/telemetry/v1/traces", None),
        ("POST https://api.anthropic.com/api/event_logging/batch", None),
        ("POST https://api.anthropic.com/v1/oauth/token", None),
    ],
)
def test_the_address_says_whether_it_is_a_model_call(request_line, provider):
    method, url = request_line.split()
    assert provider_of(method, address_of(url), ["http://llm.example.com/v1"]) == provider


def by_httpx(url):
    return httpx.post(url, json=BODY).json()


def by_requests(url):
    return requests.post(url, json=BODY).json()


def by_aiohttp(url):
    async def post():
        connector = aiohttp.TCPConnector(resolver=aiohttp.ThreadedResolver())
        async with aiohttp.ClientSession(connector=connector) as session:
            return await (await session.post(url, json=BODY)).json()

    return asyncio.run(post())


def by_urllib(url):
    with urllib.request.urlopen(url, json.dumps(BODY).encode()) as reply:
        return json.load(reply)


plain_clients = pytest.mark.parametrize("send", [by_httpx, by_requests, by_aiohttp, by_urllib])


@pytest.fixture
def providers_url(public_url, monkeypatch):
    """The fake provider's URL, under a name that counts as OpenAI's."""
    monkeypatch.setitem(endpoints._PROVIDERS, "openai", r"provider\.test")
    return public_url


@pytest.fixture
def assert_taped(provider, set_mode):
    """The call is a miss at first, and is then recorded and replayed. Gives the miss's message."""

    def assert_taped(call, answer=None, **options):
        with pytest.raises(llmtape.CassetteNotFoundError) as miss, llmtape.tape("t", **options):
            call()
        assert provider.requests == []
        provider.queue(answer or wire.whole({"text": "Hello"}))
        results = []
        for mode in "record-missing", "replay":
            set_mode(mode)
            with llmtape.tape("t", **options) as tape:
                results.append(call())
        assert results[0] == results[1]
        assert (len(provider.requests), tape.last_call.source) == (1, "replayed")
        return str(miss.value)

    return assert_taped


@plain_clients
@pytest.mark.parametrize("path", [PATH, "/v2/rerank"])
def test_a_known_path_on_a_local_host_is_taped_and_its_miss_shows_the_way_out(
    send, path, provider, assert_taped
):
    entry = f"!{provider.url.removeprefix('http://')}{path}"
    assert f'endpoints=["{entry}"]' in assert_taped(lambda: send(provider.url + path))
    provider.queue(wire.whole({"from": "the app"}))
    with llmtape.tape("t", endpoints=[entry]) as tape:
        assert send(provider.url + path) == {"from": "the app"}
    assert tape.calls == []


def test_other_misses_suggest_no_way_out(provider, public_url, clients):
    with llmtape.tape(endpoints="localhost/listed") as tape:
        for call in (
            lambda: by_requests(public_url + PATH),
            lambda: by_requests(f"{provider.url}/listed"),
            lambda: clients.openai().chat.completions.create(**BODY),
        ):
            with pytest.raises(llmtape.CassetteNotFoundError) as miss:
                call()
            assert '["!' not in str(miss.value)
        tape.misses.clear()


@plain_clients
def test_any_path_at_a_providers_host_is_taped(send, providers_url, assert_taped):
    assert_taped(lambda: send(f"{providers_url}/v1/images/generations"))


@plain_clients
def test_an_entry_covers_what_lies_beneath_its_path(send, public_url, assert_taped):
    assert_taped(lambda: send(f"{public_url}/v1/generate"), endpoints=[f"{public_url}/v1"])


@plain_clients
@pytest.mark.parametrize("path", ["/v1/traces/ingest", "/v1/oauth/token"])
def test_telemetry_and_sign_ins_are_left_alone(send, path, providers_url, provider, caplog):
    provider.queue(wire.whole({}))
    with llmtape.tape(untaped="refuse") as tape:
        send(providers_url + path)
    assert (len(provider.requests), tape.calls, caplog.messages) == (1, [], [])


@pytest.fixture
def ask_ollama(provider):
    with contextlib.closing(ollama.Client(provider.url)) as client:
        yield lambda: client.chat(**BODY).message.content


def test_a_local_ollama_is_taped(ask_ollama, assert_taped):
    assert '["!' not in assert_taped(ask_ollama, ollama_answers.chat("Hello"))


def test_a_script_answers_a_local_ollama(ask_ollama, provider):
    with llmtape.tape(script=["Scripted"]):
        assert ask_ollama() == "Scripted"
    assert provider.requests == []


def test_another_providers_mock_refuses_a_local_ollama(ask_ollama, provider, mock_openai):
    with pytest.raises(llmtape.TapeUnsupportedError, match="Add the mock_ollama fixture"):
        ask_ollama()
    assert provider.requests == []


@pytest.mark.parametrize("is_local", [False, True])
async def test_sagemaker_is_taped_and_replays_with_no_credentials(
    is_local,
    aws,  # noqa: F811
    chain,  # noqa: F811
    provider,
    set_mode,
):
    async def invoke():
        with llmtape.tape("t") as tape:
            client = await aws.client("sagemaker-runtime", keys=where)
            answer = await done(client.invoke_endpoint(EndpointName="e", Body="{}"))
            return await done(answer["Body"].read()), tape.last_call.provider

    where = {"endpoint_url": provider.url} if is_local else {}
    with pytest.raises(llmtape.CassetteNotFoundError):
        await invoke()
    provider.queue(wire.raw("Hello"))
    for mode in "record", "replay":
        set_mode(mode)
        assert await invoke() == (b"Hello", "other")
    [seen] = provider.requests
    assert "/sagemaker/aws4_request" in seen.headers["authorization"]
    assert chain.searches == 1


async def test_an_older_cassette_lets_nothing_out(aws, cassette_dir, public_url, provider):  # noqa: F811
    cassette_dir.mkdir()
    shutil.copy(BY_02, cassette_dir)
    with pytest.raises(llmtape.CassetteNotFoundError), llmtape.tape("conversation"):
        await said(await aws.client())
    with pytest.raises(llmtape.CassetteNotFoundError), llmtape.tape("conversation"):
        by_requests(f"{public_url}/v1/embeddings")
    with pytest.raises(llmtape.CassetteNotFoundError), llmtape.tape("conversation"):
        by_urllib(f"{public_url}/v1/embeddings")
    assert provider.requests == []


@plain_clients
def test_a_call_to_our_own_server_is_not_said_to_be_live(send, provider, caplog):
    with llmtape.tape(script=["Hello"]) as tape, llmtape.serve() as server:
        send(f"{server.env['OPENAI_BASE_URL']}/chat/completions")
    assert ([call.text for call in tape.calls], caplog.messages) == (["Hello"], [])


async def test_a_call_at_the_start_of_aiohttps_test_server_is_taped(provider):
    async def warm_up(app):
        async with aiohttp.ClientSession() as session:
            await (await session.post(provider.url + PATH, json=BODY)).read()

    app = web.Application()
    app.on_startup.append(warm_up)
    async with llmtape.tape(script=["Hello"]), test_utils.TestClient(test_utils.TestServer(app)):
        assert provider.requests == []


def wsgi_app(environ, start_response):
    start_response("200 OK", [])
    return [b"The app"]


async def asgi_app(scope, receive, send):
    await send({"type": "http.response.start", "status": 200, "headers": []})
    await send({"type": "http.response.body", "body": b"The app"})


class FrameworksTestClientTransport(httpx.BaseTransport):
    def handle_request(self, request):
        return httpx.Response(200, text="The app")


@pytest.mark.parametrize(
    ("client", "transport"),
    [
        (httpx.Client, httpx.WSGITransport(wsgi_app)),
        (httpx.AsyncClient, httpx.ASGITransport(asgi_app)),
        (httpx.Client, FrameworksTestClientTransport()),
    ],
)
@pytest.mark.parametrize("base", ["http://testserver", "http://provider.test"])
async def test_a_request_that_stays_in_the_process_is_the_apps(
    client, transport, base, providers_url
):
    with llmtape.tape(endpoints=["testserver"]) as tape:
        answer = await done(client(transport=transport).post(base + PATH, json=BODY))
    assert (answer.text, tape.calls) == ("The app", [])


async def test_aiohttps_test_client_reaches_the_app_whose_own_calls_are_taped(provider):
    async def proxy(request):
        async with aiohttp.ClientSession() as session:
            answer = await session.post(provider.url + PATH, json=await request.json())
            return web.Response(text=f"The app got {await answer.text()}")

    app = web.Application()
    app.router.add_post(PATH, proxy)
    async with (
        llmtape.tape(script=["Hello"]) as tape,
        test_utils.TestClient(test_utils.TestServer(app)) as client,
    ):
        text = await (await client.post(PATH, json=BODY)).text()
    assert text.startswith("The app got") and "Hello" in text
    assert (tape.call_count, provider.requests) == (1, [])
