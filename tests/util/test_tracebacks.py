"""A miss's traceback ends at the app's call. These tests read real tracebacks."""

import asyncio
import re
import sys
import traceback
from contextlib import suppress
from pathlib import Path

import httpx
import pytest

import llmtape
from llmtape import CassetteNotFoundError
from tests.support import calls, stacks
from tests.support.results import settled

TESTS = Path(__file__).parents[1]
needs_311 = pytest.mark.skipif(
    sys.version_info < (3, 11), reason="Python 3.10 keeps the frame that raises an error again"
)


def names(error):
    """The functions in a traceback. Any that is not a test's own is given with its file."""
    return [
        each.name if TESTS in Path(each.filename).parents else f"{each.filename}:{each.name}"
        for each in traceback.extract_tb(error.__traceback__)[1:]
        # Before Python 3.12, a comprehension in the tests has a frame of its own.
        if each.name != "<listcomp>" or TESTS not in Path(each.filename).parents
    ]


@pytest.mark.parametrize("stream", [False, True])
def test_a_miss_ends_at_the_call(clients, sdk, stream):
    with pytest.raises(CassetteNotFoundError) as caught, llmtape.tape():
        calls.ask(clients.make(sdk), stream=stream)
    sends_later = stream and sdk == "gemini"
    assert names(caught.value) == (["ask"] if sends_later else ["ask", "send"])
    assert caught.value.__context__ is None


@pytest.mark.parametrize("stream", [False, True])
async def test_an_async_miss_ends_at_the_await(clients, sdk, stream):
    with pytest.raises(CassetteNotFoundError) as caught:
        async with llmtape.tape():
            await calls.ask_async(clients.make_async(sdk), stream=stream)
    assert names(caught.value) == ["ask_async"]


@needs_311
async def test_a_miss_is_short_already_where_the_app_catches_it(make_client, sdk):
    with llmtape.tape() as tape:
        with pytest.raises(CassetteNotFoundError) as caught:
            await settled(calls.send(make_client(sdk)))
        assert names(caught.value) in (["send"], ["settled", "done"])
        tape.misses.clear()


@needs_311
def test_a_stream_helpers_miss_ends_at_its_with(clients):
    messages = [{"role": "user", "content": "Hi"}]
    with llmtape.tape() as tape:
        helper = clients.anthropic().messages.stream(model="m", max_tokens=9, messages=messages)
        with pytest.raises(CassetteNotFoundError) as caught, helper:
            pass
        assert names(caught.value) == []
        tape.misses.clear()


@needs_311
@pytest.mark.parametrize("swallows", [False, True])
async def test_decorators_add_no_frame(clients, swallows):
    def ask():
        with suppress(Exception if swallows else ()):
            calls.send(clients.openai())

    @llmtape.tape
    def plain():
        ask()

    @llmtape.tape
    async def coroutine():
        ask()

    @llmtape.tape
    def generator():
        yield ask()

    for function in plain, coroutine, generator:
        with pytest.raises(CassetteNotFoundError) as caught:
            await function() if function is coroutine else list(function())
        assert names(caught.value) == [function.__name__] * (not swallows) + ["ask", "send"]


@needs_311
async def test_a_swallowed_miss_leads_from_the_block_to_the_call(clients):
    def swallow():
        with suppress(Exception):
            calls.send(clients.openai())

    with pytest.raises(CassetteNotFoundError) as caught, llmtape.tape():
        swallow()
    assert names(caught.value) == ["swallow", "send"]
    with pytest.raises(CassetteNotFoundError) as caught:
        async with llmtape.tape():
            swallow()
    assert names(caught.value) == ["swallow", "send"]


async def test_a_tools_miss_ends_at_its_call():
    @llmtape.tool
    def weather():
        pass

    @llmtape.tool
    async def news():
        pass

    for tool in weather, news:
        with pytest.raises(CassetteNotFoundError) as caught, llmtape.tape():
            await tool()
        assert names(caught.value) == []


@pytest.mark.parametrize("stack", stacks.STACKS)
async def test_another_clients_miss_ends_at_the_call(public_url, stack):
    with pytest.raises(CassetteNotFoundError) as caught, llmtape.tape():
        await stacks.text_of(stack(), public_url + stacks.PATH)
    assert names(caught.value) == ["text_of", "open", *["send"] * hasattr(stack, "send")]


def test_a_miss_is_short_also_as_the_cause_of_the_apps_own_error(provider):
    with pytest.raises(RuntimeError) as caught, llmtape.tape():
        try:
            httpx.post(provider.url + stacks.PATH, json=stacks.BODY)
        except CassetteNotFoundError as error:
            raise RuntimeError from error
    assert names(caught.value.__cause__) == []


async def test_a_miss_in_a_task_ends_at_the_call(clients):
    with pytest.raises(CassetteNotFoundError) as caught, llmtape.tape():
        await asyncio.gather(calls.ask_async(clients.async_openai()))
    assert [name for name in names(caught.value) if "asyncio" not in name] == ["ask_async"]


def test_a_bug_of_ours_keeps_its_frames(clients, monkeypatch):
    monkeypatch.setattr("llmtape._exchange.lookup.normalize", None)
    with pytest.raises(TypeError) as caught, llmtape.tape():
        calls.send(clients.openai())
    assert names(caught.value)[-1].endswith("lookup.py:__init__")
    assert any(name.endswith("methods.py:public_method") for name in names(caught.value))


APP = """
    import llmtape, openai

    @llmtape.tape
    def ask():
        openai.OpenAI().chat.completions.create(model="m", messages=[])

    def test_ask():
        ask()

    if __name__ == "__main__":
        ask()
"""


@needs_311
def test_python_and_pytest_print_only_the_apps_frames(project):
    printed = project.run(APP, check=False).stderr
    assert re.findall(r'File ".*?(\w+\.py)", line \d+, in (.+)', printed) == [
        ("app.py", "<module>"),
        ("app.py", "ask"),
    ]
    printed = project.python("-m", "pytest", "--tb=short", "app.py", check=False).stdout
    assert re.findall(r"(?m)^(\S+):\d+: in (.+)", printed) == [
        ("app.py", "test_ask"),
        ("app.py", "ask"),
    ]


@needs_311
async def test_a_generator_that_sends_later_adds_no_frame(clients):
    @llmtape.tape
    async def chunks():
        yield await calls.ask_async(clients.async_gemini(), stream=True)

    with pytest.raises(CassetteNotFoundError) as caught:
        await anext(chunks())
    assert names(caught.value) == ["chunks", "ask_async"]
    with llmtape.tape() as tape:
        with pytest.raises(CassetteNotFoundError) as caught:
            calls.ask(clients.gemini(), stream=True)
        assert names(caught.value) == ["ask"]
        tape.misses.clear()


MARKED = """
    import contextlib, httpx, pytest

    pytestmark = pytest.mark.llm_replay

    def ask():
        httpx.post("URL/v1/chat/completions", json={"model": "m", "messages": []})

    def swallow():
        with contextlib.suppress(Exception):
            ask()

    def test_raised():
        ask()

    def test_swallowed():
        swallow()
"""


@needs_311
def test_a_marked_tests_miss_ends_at_the_call(project, provider):
    project.write("test_app.py", MARKED.replace("URL", provider.url))
    printed = project.python("-m", "pytest", "--tb=short", "-p", "no:randomly", check=False).stdout
    assert re.findall(r"(?m)^\S+:\d+: in (.+)", printed) == ["test_raised", "ask", "swallow", "ask"]
