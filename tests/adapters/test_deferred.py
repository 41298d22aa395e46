"""What a taped function returns stays in its tape, even if it sends only later."""

import pytest

import llmtape
from tests.support.calls import ask, ask_async, send, text_of
from tests.support.results import done, entered, every

PROMPT = {"model": "test", "messages": [{"role": "user", "content": "Hi"}]}


async def read_stream(stream):
    return "".join(map(text_of, await every(stream)))


async def read_manager(manager):
    async with entered(manager) as stream:
        return str(await every(stream))


async def read_response(manager):
    async with entered(manager) as response:
        return text_of(await done(response.parse()))


async def read_answer(answer):
    return text_of(await done(answer))


async def read_pages(pages):
    return str(await every(pages))


DEFERRED = {
    "anthropic stream manager": (lambda c: c.messages.stream(**PROMPT, max_tokens=9), read_manager),
    "anthropic beta stream manager": (
        lambda c: c.beta.messages.stream(**PROMPT, max_tokens=9),
        read_manager,
    ),
    "openai stream manager": (lambda c: c.chat.completions.stream(**PROMPT), read_manager),
    "openai responses manager": (lambda c: c.responses.stream(model="m", input="Hi"), read_manager),
    "openai streaming response": (
        lambda c: c.chat.completions.with_streaming_response.create(**PROMPT),
        read_response,
    ),
    "openai stream": (lambda c: send(c, stream=True), read_stream),
    "anthropic stream": (lambda c: send(c, stream=True), read_stream),
    "gemini stream": (lambda c: send(c, stream=True), read_stream),
    "gemini chat stream": (
        lambda c: c.chats.create(model="test").send_message_stream("Hi"),
        read_stream,
    ),
    "openai answer": (send, read_answer),
    "anthropic answer": (send, read_answer),
    "gemini answer": (send, read_answer),
    "openai pages": (lambda c: c.files.list(), read_pages),
    "anthropic pages": (lambda c: c.beta.files.list(), read_pages),
    "gemini pages": (lambda c: c.files.list(), read_pages),
}


@pytest.mark.parametrize("kind", DEFERRED)
async def test_a_result_consumed_after_the_function_returned_is_taped(
    make_client, provider, set_mode, offline, kind
):
    start, read = DEFERRED[kind]
    client = make_client(kind.split()[0])
    taped = llmtape.tape("later")(start)
    set_mode("record")
    recorded = await read(taped(client))
    assert provider.requests
    with offline():
        assert await read(taped(client)) == recorded


async def test_a_stream_that_an_async_function_awaited_and_returned_is_taped(
    clients, set_mode, offline, sdk
):
    @llmtape.tape
    async def start():
        return await send(clients.make_async(sdk), stream=True)

    set_mode("record")
    assert await read_stream(start()) == "Answer 1 to Hi"
    with offline():
        assert await read_stream(start()) == "Answer 1 to Hi"


async def test_a_returned_coroutine_or_generator_runs_in_the_tape(clients, set_mode, offline):
    @llmtape.tape
    def coroutine():
        return ask_async(clients.async_openai())

    @llmtape.tape
    def generator():
        return (ask(clients.openai()) for _ in range(1))

    @llmtape.tape
    def async_generator():
        return (await ask_async(clients.async_openai()) for _ in range(1))

    async def run():
        return [await coroutine(), *generator(), *await every(async_generator())]

    set_mode("record")
    recorded = await run()
    with offline():
        assert await run() == recorded == [f"Answer {number} to Hi" for number in (1, 2, 3)]


@pytest.mark.parametrize("kind", ["anthropic stream manager", "gemini stream", "openai stream"])
async def test_a_result_made_in_a_with_block_misses_when_consumed_after_it(clients, offline, kind):
    start, read = DEFERRED[kind]
    with offline():
        with llmtape.tape():
            result = start(clients.make_async(kind.split()[0]))
        with pytest.raises(llmtape.CassetteNotFoundError):
            await read(result)
