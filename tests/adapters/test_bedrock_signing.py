"""Offline, Bedrock clients look for no credentials. What goes live is signed as without a tape."""

import sys

import botocore.auth
import pytest
from botocore.exceptions import EndpointConnectionError, NoCredentialsError

import llmtape
from tests.support import bedrock
from tests.support.aws import ASK, aws, chain, said  # noqa: F401
from tests.support.bedrock import ACCESS_KEY, MODEL, SECRET, TOKEN, is_signed
from tests.support.results import done

# ruff: noqa: F811

BEARER = "made-up-bearer-key-0123456789"


@pytest.fixture
async def recorded(aws, provider, new_run):
    provider.queue(bedrock.converse("Yes."))
    async with llmtape.tape("app", mode="record"):
        await said(await aws.client())
    new_run()


@pytest.mark.parametrize("mode", ["replay", "record-missing"])
async def test_a_replay_looks_nothing_up_and_signs_nothing(aws, chain, recorded, monkeypatch, mode):
    monkeypatch.setattr(botocore.auth.SigV4Auth, "add_auth", lambda *_: pytest.fail("signed"))
    async with llmtape.tape("app", mode=mode):
        assert await said(await aws.client(keys={})) == "Yes."
    assert chain.searches == 0


async def test_a_client_that_found_no_credentials_replays(aws, chain, recorded):
    chain.has_keys = False
    client = await aws.client(keys={})
    assert chain.searches == 1
    async with llmtape.tape("app", mode="replay"):
        assert await said(client) == "Yes."


async def test_credentials_are_looked_up_once_at_the_first_live_call(aws, chain, provider):
    provider.queue(bedrock.converse("Yes."), bedrock.converse("No."))
    async with llmtape.tape("app", mode="record"):
        client = await aws.client(keys={})
        assert chain.searches == 0
        await said(client)
    await said(client)
    assert chain.searches == 1
    assert [is_signed(request) for request in provider.requests] == [True, True]


async def test_recording_without_credentials_sends_nothing(aws, chain, provider, cassettes):
    chain.has_keys = False
    async with llmtape.tape("app", mode="record", record_errors=True):
        with pytest.raises(NoCredentialsError):
            await said(await aws.client(keys={}))
    assert (provider.requests, cassettes()) == ([], [])


async def test_a_sign_in_that_fails_is_not_saved_as_the_calls_failure(
    aws, chain, provider, cassettes
):
    def unreachable(_):
        raise EndpointConnectionError(endpoint_url="the sign-in")

    chain.find = unreachable
    async with llmtape.tape("app", mode="record", record_errors=True):
        with pytest.raises(EndpointConnectionError, match="the sign-in"):
            await said(await aws.client(keys={}))
    assert (provider.requests, cassettes()) == ([], [])


async def test_other_services_look_credentials_up_when_they_are_built(aws, chain):
    async with llmtape.tape("app", mode="replay"):
        await aws.client("sts", keys={})
    assert chain.searches == 1


async def test_keys_in_the_environment_are_kept_from_when_the_client_was_built(
    aws, provider, monkeypatch
):
    provider.queue(bedrock.converse("Yes."))
    async with llmtape.tape("app", mode="record"):
        with monkeypatch.context() as briefly:
            briefly.setenv("AWS_ACCESS_KEY_ID", ACCESS_KEY)
            briefly.setenv("AWS_SECRET_ACCESS_KEY", SECRET)
            client = await aws.client(keys={})
        await said(client)
    assert is_signed(provider.requests[0])


@pytest.mark.parametrize(
    "options", [{"mode": "record"}, {"mode": "replay", "endpoints": ["!provider.test"]}]
)
async def test_a_live_call_has_the_headers_that_it_has_without_a_tape(aws, provider, options):
    def adding(name):
        return lambda request, **_: request.headers.__setitem__(name, "1")

    client = await aws.client()
    client.meta.events.register("before-sign", adding("x-early"))
    client.meta.events.register("before-send", adding("x-late"))
    provider.queue(bedrock.converse("Yes."), bedrock.converse("No."))
    await said(client)
    async with llmtape.tape("app", **options):
        assert await said(client) == "No."
    untaped, taped = provider.requests
    assert is_signed(untaped)
    assert is_signed(taped)
    assert taped.headers.keys() == untaped.headers.keys()
    assert len({each.headers["authorization"].split()[2] for each in provider.requests}) == 1


async def test_a_handler_may_replace_the_signature(aws, provider):
    def authorize(request, **_):
        request.headers["Authorization"] = f"Bearer {BEARER}"

    client = await aws.client()
    client.meta.events.register("before-send", authorize)
    provider.queue(bedrock.converse("Yes."))
    async with llmtape.tape("app", mode="record"):
        await said(client)
    assert provider.requests[0].headers["authorization"] == f"Bearer {BEARER}"


async def test_a_bearer_key_records_and_is_not_needed_in_replay(aws, provider, trust, monkeypatch):
    aws.use_https(trust)  # botocore sends a bearer key over nothing else.
    provider.queue(bedrock.converse("Yes."))
    monkeypatch.setenv("AWS_BEARER_TOKEN_BEDROCK", BEARER)
    async with llmtape.tape("app", mode="record"):
        await said(await aws.client(keys={}))
    assert provider.requests[0].headers["authorization"] == f"Bearer {BEARER}"
    monkeypatch.delenv("AWS_BEARER_TOKEN_BEDROCK")
    async with llmtape.tape("app", mode="replay"):
        assert await said(await aws.client(keys={}, signature_version="bearer")) == "Yes."


async def test_a_token_that_an_error_repeats_is_not_stored(aws, provider, cassettes):
    client, message = await aws.client(), f"The canonical string should have been: {TOKEN}"
    provider.queue(bedrock.failure(403, "AccessDeniedException", message))
    async with llmtape.tape("app", mode="record", record_errors=True):
        with pytest.raises(client.exceptions.AccessDeniedException):
            await said(client)
    [stored] = [path.read_text() for path in cassettes()]
    assert "canonical string" in stored
    assert TOKEN not in stored


async def test_a_guardrail_header_counts_in_the_match(aws, provider, new_run):
    client, ask = await aws.client(), {"modelId": MODEL, "body": b"{}"}
    provider.queue(bedrock.converse("Yes."))
    async with llmtape.tape("app", mode="record"):
        await done(client.invoke_model(**ask))
    new_run()
    with pytest.raises(llmtape.CassetteNotFoundError):
        async with llmtape.tape("app", mode="replay"):
            await done(client.invoke_model(**ask, guardrailIdentifier="g1", guardrailVersion="1"))


@pytest.mark.parametrize(
    ("first", "command"),
    [
        ("llmtape.allow_missing_keys()", ["test_app.py"]),
        ("", ["-m", "llmtape", "run", "--mode", "replay", "--", sys.executable, "test_app.py"]),
        ("", ["-m", "pytest", "test_app.py"]),
    ],
    ids=["allow_missing_keys", "llmtape run", "pytest"],
)
def test_a_client_built_at_import_looks_nothing_up(project, provider, first, command):
    """The profile's program would fail the client's constructor."""
    config = project.write("aws.ini", f'[default]\ncredential_process = "{sys.executable}" -c 1/0')
    source = f"""
        import boto3, llmtape
        {first}
        client = boto3.client("bedrock-runtime", "us-east-1", endpoint_url="{provider.url}")

        def test_it():
            with llmtape.tape(script=["Yes."], untaped="refuse") as tape:
                client.converse(**{ASK!r})
            assert tape.calls[0].text == "Yes."

        if __name__ == "__main__":
            test_it()
            print("1 passed")
        """
    project.write("test_app.py", source)
    project.write(".llmtape.toml", "")
    assert "1 passed" in project.python(*command, env={"AWS_CONFIG_FILE": str(config)}).stdout
    assert provider.requests == []


@pytest.mark.parametrize("hook", ["_send", "_send_request"])
def test_a_moved_hook_fails_only_bedrock_calls(project, provider, hook):
    """As a later release might, this one has renamed a method, in both packages."""
    source = f"""
        import asyncio, inspect, re
        import aiobotocore.endpoint, aiobotocore.session, botocore.endpoint, botocore.session
        import llmtape

        for module, name in (botocore.endpoint, "Endpoint"), (aiobotocore.endpoint, "AioEndpoint"):
            source = inspect.getsource(getattr(module, name))
            exec(re.sub(r"\\b{hook}\\b", "_moved", source), vars(module))
            aiobotocore.endpoint.Endpoint = botocore.endpoint.Endpoint
        options = dict(service_name="bedrock-runtime", region_name="us-east-1")
        options |= dict(endpoint_url="{provider.url}")

        async def call_async():
            async with aiobotocore.session.get_session().create_client(**options) as client:
                await client.converse(**{ASK!r})

        def call():
            botocore.session.get_session().create_client(**options).converse(**{ASK!r})

        with llmtape.tape(script=[]):
            print("entered")
        for each in call, lambda: asyncio.run(call_async()):
            try:
                with llmtape.tape("app", mode="record"):
                    each()
            except llmtape.TapeUnsupportedError as error:
                print(error)
        """
    keys = {"AWS_ACCESS_KEY_ID": ACCESS_KEY, "AWS_SECRET_ACCESS_KEY": SECRET}
    entered, sync, asynchronous = project.run(source, env=keys).stdout.splitlines()
    assert entered == "entered"
    assert f"botocore.endpoint.Endpoint.{hook} is missing" in sync
    assert f"aiobotocore.endpoint.AioEndpoint.{hook} is missing" in asynchronous
    assert provider.requests == []
