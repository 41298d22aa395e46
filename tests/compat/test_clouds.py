"""Azure, Vertex and Bedrock under their real host names. The oldest SDKs have these too."""

import anthropic
import openai
import pytest
from google import genai

from tests.compat.signing_in import GoogleCredentials, SignsIn, kind


def azure(account, is_async, **credentials):
    endpoint = f"https://{account.name}.openai.azure.com"
    client = kind(openai, "AzureOpenAI", is_async)
    return client(azure_endpoint=endpoint, api_version="2024-10-21", **credentials)


def azure_with_key(account, is_async):
    return azure(account, is_async, api_key=account.key)


def azure_with_token_provider(account, is_async):
    return azure(account, is_async, azure_ad_token_provider=account.token_function(is_async))


def gemini_on_vertex(account, is_async, **options):
    client = genai.Client(vertexai=True, location=account.google_region, **options)
    return client.aio if is_async else client


def gemini_with_project(account, is_async):
    return gemini_on_vertex(account, is_async, project=account.name)


def gemini_with_credentials(account, is_async):
    credentials = GoogleCredentials(account)
    return gemini_on_vertex(account, is_async, project=account.name, credentials=credentials)


def anthropic_on_vertex(account, is_async):
    client = kind(anthropic, "AnthropicVertex", is_async)
    return client(project_id=account.name, region=account.google_region)


def anthropic_on_bedrock(account, is_async):
    return kind(anthropic, "AnthropicBedrock", is_async)(aws_region=account.aws_region)


class TestClouds(SignsIn):
    @pytest.fixture(
        params=[
            azure_with_key,
            azure_with_token_provider,
            gemini_on_vertex,
            gemini_with_project,
            gemini_with_credentials,
            anthropic_on_vertex,
            anthropic_on_bedrock,
        ]
    )
    def build(self, request):
        return request.param
