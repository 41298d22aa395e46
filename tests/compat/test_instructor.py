"""instructor around each of the three SDKs."""

import contextlib

import instructor
import pytest
from instructor.core import InstructorRetryException

import llmtape
from tests.compat.apps import INVALID, OSLO, City
from tests.support.results import done, every

WRAPPERS = {
    "openai": instructor.from_openai,
    "anthropic": instructor.from_anthropic,
    "gemini": instructor.from_genai,
}


@pytest.fixture(params=["sync", "async"])
def client(request, clients, sdk):
    if request.param == "sync":
        return WRAPPERS[sdk](clients.make(sdk))
    if sdk == "gemini":
        return instructor.from_genai(clients.gemini(), use_async=True)
    return WRAPPERS[sdk](clients.make_async(sdk))


@pytest.fixture
def question(sdk):
    messages = [{"role": "user", "content": "Describe Oslo."}]
    limit = {"max_tokens": 99} if sdk == "anthropic" else {}
    return lambda: {"model": "test", "response_model": City, "messages": [*messages], **limit}


async def test_a_validation_retry(three_ways, client, question):
    async def app():
        return (await done(client.create(**question(), max_retries=2))).model_dump()

    assert await three_ways(app, INVALID, OSLO) == OSLO


async def test_a_streamed_object(three_ways, client, question):
    async def app():
        return (await every(client.create_partial(**question())))[-1].model_dump()

    assert await three_ways(app, OSLO) == OSLO


async def test_a_miss_fails_the_tape(client, question, provider):
    wrapped_by_instructor = contextlib.suppress(InstructorRetryException)
    with pytest.raises(llmtape.CassetteNotFoundError), llmtape.tape(), wrapped_by_instructor:
        await done(client.create(**question(), max_retries=2))
    assert provider.requests == []
