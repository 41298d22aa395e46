"""A short look at whichever SDK releases are installed. `.ci/run releases` tries several."""

import inspect
import io
from importlib.metadata import version

import anthropic
import openai
import pytest
from google import genai
from google.auth.credentials import Credentials
from packaging.version import Version

import llmtape
from tests.support import wire
from tests.support.calls import ask, ask_async, send
from tests.support.provider import KEY
from tests.support.results import done, every, settled

# What the SDKs warn of differs from release to release.
pytestmark = pytest.mark.filterwarnings("ignore")

PACKAGES = {"openai": "openai", "anthropic": "anthropic", "gemini": "google-genai"}
MESSAGES = {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}
INPUT = {"model": "m", "input": "Hi"}
# For each: the release that it needs, and the call.
ROUTES = {
    "openai responses": ("1.66", lambda c: c.responses.create(**INPUT)),
    "openai image": ("1", lambda c: c.images.generate(prompt="A cat")),
    "openai pages": ("1", lambda c: every(c.files.list())),
    "anthropic count": ("0.42", lambda c: c.messages.count_tokens(**MESSAGES)),
    "anthropic pages": ("0.60", lambda c: every(c.beta.files.list())),
    "gemini pages": ("1.30", lambda c: every(c.files.list())),
    "gemini upload": (
        "1.30",
        lambda c: c.files.upload(file=io.BytesIO(b"Notes"), config={"mime_type": "text/plain"}),
    ),
    "gemini interaction": ("1.55", lambda c: c.interactions.create(**INPUT)),
    "gemini interaction stream": (
        "1.55",
        lambda c: every(c.interactions.create(**INPUT, stream=True)),
    ),
}


def needs(sdk, release, before="999"):
    if not Version(release) <= Version(version(PACKAGES[sdk])) < Version(before):
        pytest.skip(f"not in this release of {sdk}")


@pytest.fixture(params=[False, True], ids=["sync", "async"])
def is_async(request):
    return request.param


@pytest.fixture
def make(clients, is_async):
    return clients.make_async if is_async else clients.make


@pytest.mark.parametrize("stream", [False, True])
async def test_a_plain_call_is_recorded_replayed_and_scripted(
    make, is_async, provider, set_mode, sdk, stream
):
    needs(sdk, {"openai": "1", "anthropic": "0.42", "gemini": "1.30"}[sdk])
    client = make(sdk)
    for mode, script in ("record", None), ("replay", None), ("record", ["Answer 1 to Hi"]):
        set_mode(mode)
        async with llmtape.tape(script=script):
            text = await done((ask_async if is_async else ask)(client, stream=stream))
        assert (text, len(provider.requests)) == ("Answer 1 to Hi", 1)


@pytest.mark.parametrize("route", ROUTES)
async def test_a_route_goes_out_only_to_be_recorded(make, provider, set_mode, route):
    sdk, (release, call) = route.split()[0], ROUTES[route]
    needs(sdk, release)
    client = make(sdk)

    async def run(mode, **options):
        set_mode(mode)
        async with llmtape.tape(**options):
            return await settled(call(client))

    with pytest.raises(llmtape.CassetteNotFoundError):
        await run("replay")
    assert provider.requests == []
    recorded = await run("record")
    provider.requests.clear()
    assert recorded and await run("replay") == recorded
    # No script can answer some of these. Those are refused.
    try:
        await run("record", script=[llmtape.reply("Scripted", when="")])
    except llmtape.TapeUnsupportedError as error:
        assert "script can't answer" in str(error)
    assert provider.requests == []


async def test_an_interaction_that_a_taped_function_returns_is_in_the_tape(clients, provider):
    needs("gemini", "1.55")
    create = llmtape.tape(clients.async_gemini().interactions.with_streaming_response.create)
    with pytest.raises(llmtape.CassetteNotFoundError):
        async with create(**INPUT):
            pass
    assert provider.requests == []


async def test_an_interaction_on_vertex_fetches_no_token_in_replay(make, provider):
    needs("gemini", "1.55")

    class Expired(Credentials):
        def refresh(self, request):
            pytest.fail("a token was fetched")

    options = {"project": "first", "location": "us-east5", "credentials": Expired()}
    client = make("gemini", api_key=None, vertexai=True, **options)
    with pytest.raises(llmtape.CassetteNotFoundError):
        async with llmtape.tape():
            await done(client.interactions.create(**INPUT))
    assert provider.requests == []


async def test_anthropics_middleware_sends_inside_the_tape_that_has_exited(make, provider):
    if not hasattr(anthropic, "Middleware"):
        pytest.skip("this release has no middleware")
    later = []

    class SendsAgain(anthropic.Middleware):
        def handle(self, request, call_next):
            later.append(lambda: call_next(request.copy()))
            return call_next(request)

        async def handle_async(self, request, call_next):
            return await self.handle(request, call_next)

    client = make("anthropic", middleware=[SendsAgain()])
    async with llmtape.tape(script=[llmtape.reply("Scripted", when="")]) as tape:
        await done(send(client))
    await done(later.pop()())
    assert (tape.call_count, provider.requests) == (2, [])
    await done(send(client))
    await done(later.pop()())
    assert len(provider.requests) == 2


async def test_openais_workload_identity_fetches_no_token_under_a_script(make, provider):
    needs("openai", "1")
    if "workload_identity" not in inspect.signature(openai.OpenAI).parameters:
        pytest.skip("this release has no workload identity")
    source = {"token_type": "jwt", "get_token": lambda: pytest.fail("a token was fetched")}
    identity = {"identity_provider_id": "idp_1", "service_account_id": "sa_1", "provider": source}
    client = make("openai", api_key=None, workload_identity=identity)
    async with llmtape.tape(script=["Scripted"]):
        assert (await done(client.responses.create(**INPUT))).output_text == "Scripted"


@pytest.mark.parametrize("mode", ["record", "replay"])
async def test_openai_on_requests_and_aiohttp_is_refused(provider, set_mode, is_async, mode):
    needs("openai", "0", before="1")

    create = openai.ChatCompletion.acreate if is_async else openai.ChatCompletion.create
    options = {"api_base": provider.url, "api_key": KEY, **MESSAGES}
    set_mode(mode)
    with pytest.raises(llmtape.TapeUnsupportedError, match=r"Upgrade openai to 1\.100"):
        async with llmtape.tape():
            await done(create(**options))
    assert provider.requests == []
    set_mode(None)
    provider.queue(wire.whole({"id": "outside"}))
    assert (await done(create(**options))).id == "outside"


@pytest.mark.parametrize("mode", ["record", "replay"])
async def test_gemini_on_requests_is_refused(provider, set_mode, is_async, mode):
    needs("gemini", "0", before="1.3")
    client = genai.Client(api_key=KEY, http_options={"base_url": provider.url})
    set_mode(mode)
    with pytest.raises(llmtape.TapeUnsupportedError, match=r"Upgrade google-genai to 1\.30"):
        async with llmtape.tape():
            await done(send(client.aio if is_async else client))
    assert provider.requests == []
