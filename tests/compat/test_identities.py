"""The ways to sign in that only newer SDKs have."""

import anthropic
import openai
import pytest
from anthropic.lib.credentials import WorkloadIdentityCredentials
from google import genai
from google.auth.transport import mtls
from openai.auth import x509_workload_identity
from openai.providers import bedrock, vertex

import llmtape
from tests.compat.signing_in import GoogleCredentials, SignsIn, closing, guest, kind, owner
from tests.support import wire
from tests.support.calls import send
from tests.support.results import done

IDENTITY = {"identity_provider_id": "idp_1", "service_account_id": "sa_1"}


def openai_with_key_function(account, is_async):
    return kind(openai, "OpenAI", is_async)(api_key=account.token_function(is_async))


def azure_with_key_function(account, is_async):
    endpoint = f"https://{account.name}.cognitiveservices.azure.com"
    key = account.token_function(is_async)
    return kind(openai, "AzureOpenAI", is_async)(
        azure_endpoint=endpoint, api_version="1", api_key=key
    )


def openai_with_workload_identity(account, is_async):
    identity = {**IDENTITY, "provider": {"token_type": "jwt", "get_token": account.token}}
    return kind(openai, "OpenAI", is_async)(workload_identity=identity)


def openai_with_x509_identity(account, is_async):
    identity, region = x509_workload_identity(**IDENTITY), account.aws_region[:2]
    return kind(openai, "OpenAI", is_async)(workload_identity=identity, data_residency=region)


def openai_on_bedrock(account, is_async):
    return kind(openai, "OpenAI", is_async)(provider=bedrock(region=account.aws_region))


def openai_on_bedrock_with_token_provider(account, is_async):
    client = kind(openai, "BedrockOpenAI", is_async)
    return client(aws_region=account.aws_region, bedrock_token_provider=account.token)


def openai_on_vertex(account, is_async):
    provider = vertex(project=account.name, location=account.google_region)
    return kind(openai, "OpenAI", is_async)(provider=provider)


def anthropic_with_workload_identity(account, is_async):
    credentials = WorkloadIdentityCredentials(
        identity_token_provider=account.token,
        federation_rule_id="fdrl_1",
        organization_id=account.name,
    )
    return kind(anthropic, "Anthropic", is_async)(credentials=credentials)


def foundry_with_key(account, is_async):
    return kind(anthropic, "AnthropicFoundry", is_async)(resource=account.name, api_key=account.key)


def foundry_with_token_provider(account, is_async):
    client = kind(anthropic, "AnthropicFoundry", is_async)
    return client(resource=account.name, azure_ad_token_provider=account.token_function(is_async))


def anthropic_on_aws(account, is_async):
    client = kind(anthropic, "AnthropicAWS", is_async)
    return client(aws_region=account.aws_region, workspace_id=f"wrkspc_{account.name}")


def anthropic_on_bedrock_mantle(account, is_async):
    return kind(anthropic, "AnthropicBedrockMantle", is_async)(aws_region=account.aws_region)


def anthropic_on_google_cloud(account, is_async, **options):
    client = kind(anthropic, "AnthropicGoogleCloud", is_async)
    return client(location=account.google_region, workspace_id=f"wrkspc_{account.name}", **options)


def anthropic_on_google_cloud_with_project(account, is_async):
    return anthropic_on_google_cloud(account, is_async, project=account.name)


class TestIdentities(SignsIn):
    @pytest.fixture(
        params=[
            openai_with_key_function,
            azure_with_key_function,
            openai_with_workload_identity,
            openai_with_x509_identity,
            openai_on_bedrock,
            openai_on_bedrock_with_token_provider,
            openai_on_vertex,
            anthropic_with_workload_identity,
            foundry_with_key,
            foundry_with_token_provider,
            anthropic_on_aws,
            anthropic_on_bedrock_mantle,
            anthropic_on_google_cloud,
            anthropic_on_google_cloud_with_project,
        ]
    )
    def build(self, request):
        return request.param


@pytest.mark.parametrize("mode", ["replay", "record"])
@pytest.mark.parametrize("is_async", [False, True], ids=["sync", "async"])
async def test_gemini_over_mtls_is_refused(provider, set_mode, monkeypatch, mode, is_async):
    account = owner()
    options = {
        "project": "first",
        "location": "us-east5",
        "credentials": GoogleCredentials(account),
    }
    client = genai.Client(vertexai=True, http_options={"base_url": provider.url}, **options)
    monkeypatch.setenv("GOOGLE_API_USE_CLIENT_CERTIFICATE", "true")
    monkeypatch.setattr(mtls, "has_default_client_cert_source", lambda *args, **kwargs: True)
    set_mode(mode)
    async with closing(client):
        with pytest.raises(llmtape.TapeUnsupportedError, match="mTLS"), llmtape.tape():
            await done(send(client.aio if is_async else client))
    assert (account.fetches, provider.requests) == (0, [])


@pytest.mark.parametrize("is_async", [False, True], ids=["sync", "async"])
async def test_gemini_registers_files_with_no_token_in_replay(
    clients, provider, set_mode, is_async
):
    files = (clients.async_gemini() if is_async else clients.gemini()).files
    provider.queue(wire.whole({"files": [{"name": "files/notes"}]}))
    for mode, account in [("record", owner()), ("replay", guest())]:
        set_mode(mode)
        with llmtape.tape():
            registered = files.register_files(auth=GoogleCredentials(account), uris=["gs://a/b"])
            assert (await done(registered)).files[0].name == "files/notes"
    assert len(provider.requests) == 1
