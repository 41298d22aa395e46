"""AWS's secret key only signs. No request carries it, and yet it is a secret."""

import anthropic
import openai
import pytest

import llmtape
from tests.support import answers, bedrock, wire
from tests.support.aws import KEYS, aws, chain, said  # noqa: F401
from tests.support.bedrock import ACCESS_KEY, MODEL, SECRET, TOKEN
from tests.support.results import done

# ruff: noqa: F811


@llmtape.tool
def read_profile():
    return f"The profile has {SECRET} in it."


def text_of(cassettes):
    return "".join(path.read_text() for path in cassettes())


@pytest.mark.parametrize("in_ci", [SECRET, "another-made-up-secret", "testing"])
async def test_a_prompt_that_repeats_it_replays_with_any_key(
    aws, provider, cassettes, new_run, in_ci
):
    async def ask(secret, mode):
        client = await aws.client(keys=KEYS | {"aws_secret_access_key": secret})
        messages = [{"role": "user", "content": [{"text": f"Is {secret} or {TOKEN} safe?"}]}]
        async with llmtape.tape("app", mode=mode):
            return (await done(client.converse(modelId=MODEL, messages=messages)))["stopReason"]

    provider.queue(bedrock.converse(f"No, {SECRET} is not."))
    await ask(SECRET, "record")
    assert "Is [REDACTED] or [REDACTED] safe?" in text_of(cassettes)
    assert SECRET not in text_of(cassettes)
    new_run()
    assert await ask(in_ci, "replay") == "end_turn"


@pytest.mark.parametrize("keys", [KEYS, {}], ids=["given", "looked up"])
async def test_a_tool_that_repeats_it_after_a_call(aws, chain, provider, cassettes, keys):
    provider.queue(bedrock.converse("Yes."))
    async with llmtape.tape("app", mode="record"):
        await said(await aws.client(keys=keys))
        read_profile()
    assert "The profile has [REDACTED] in it." in text_of(cassettes)


async def test_a_tool_that_repeats_it_before_the_first_call(aws, provider, cassettes):
    provider.queue(bedrock.converse("Yes."))
    async with llmtape.tape("app", mode="record"):
        read_profile()
        await said(await aws.client())
    assert "The profile has [REDACTED] in it." in text_of(cassettes)


async def test_the_key_of_a_client_that_is_not_taped(aws, provider, cassettes):
    provider.queue(wire.whole({}))
    async with llmtape.tape("app", mode="record"):
        await done((await aws.client("dynamodb")).list_tables())
        read_profile()
    assert "The profile has [REDACTED] in it." in text_of(cassettes)


def on_anthropic(provider, messages):
    options = {"aws_access_key": ACCESS_KEY, "aws_secret_key": SECRET, "aws_region": "us-east-1"}
    provider.queue(wire.whole(answers.message("Yes.")))
    with anthropic.AnthropicBedrock(base_url=provider.url, **options) as client:
        return client.messages.create(model=MODEL, max_tokens=9, messages=messages).content[0].text


def on_openai(provider, messages):
    signer = pytest.importorskip("openai.providers").bedrock
    options = {"access_key_id": ACCESS_KEY, "secret_access_key": SECRET, "region": "us-east-1"}
    provider.queue(wire.whole(answers.chat("Yes.")))
    with openai.OpenAI(provider=signer(base_url=f"{provider.url}/v1", **options)) as client:
        answer = client.chat.completions.create(model="m", messages=messages)
    return answer.choices[0].message.content


@pytest.mark.parametrize("ask", [on_anthropic, on_openai])
def test_the_key_of_an_sdk_that_signs_by_itself(ask, provider, cassettes, new_run):
    for mode in "record", "replay":
        new_run()
        with llmtape.tape("app", mode=mode):
            assert ask(provider, [{"role": "user", "content": f"Is {SECRET} safe?"}]) == "Yes."
    assert "Is [REDACTED] safe?" in text_of(cassettes)
