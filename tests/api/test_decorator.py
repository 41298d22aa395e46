"""`tape` wraps every kind of function, and leaves it what it was."""

import contextlib
import inspect
import pickle
from typing import NamedTuple

import pytest

import llmtape
from tests.support.calls import ask, ask_async
from tests.support.results import done, each, every


def plain(clients, prompt: str = "Hi", *, stream: bool = False) -> str:
    """Ask once."""
    return ask(clients.openai(), prompt, stream=stream)


async def coroutine(clients):
    return await ask_async(clients.async_openai())


def generator(clients):
    yield ask(clients.openai())


async def async_generator(clients):
    yield await ask_async(clients.async_openai())


class Agent:
    @llmtape.tape
    def method(self, clients):
        return ask(clients.openai())

    @llmtape.tape
    async def async_method(self, clients):
        return await ask_async(clients.async_openai())

    @classmethod
    @llmtape.tape
    def under_classmethod(cls, clients):
        return ask(clients.openai())

    @llmtape.tape
    @classmethod
    def over_classmethod(cls, clients):
        return ask(clients.openai())

    @staticmethod
    @llmtape.tape
    def under_staticmethod(clients):
        return ask(clients.openai())

    @llmtape.tape
    @staticmethod
    def over_staticmethod(clients):
        return ask(clients.openai())


KINDS = [plain, coroutine, generator, async_generator]
DECORATORS = pytest.mark.parametrize("called", [False, True], ids=["bare", "called"])


async def result_of(function, clients):
    result = function(clients)
    if inspect.isgenerator(result) or inspect.isasyncgen(result):
        return (await every(result))[0]
    return await done(result)


@DECORATORS
@pytest.mark.parametrize("function", KINDS)
async def test_each_kind_of_function_is_taped(clients, set_mode, offline, function, called):
    taped = llmtape.tape()(function) if called else llmtape.tape(function)
    set_mode("record")
    assert await result_of(taped, clients) == "Answer 1 to Hi"
    with offline():
        assert await result_of(taped, clients) == "Answer 1 to Hi"


@pytest.mark.parametrize("name", [name for name in vars(Agent) if not name.startswith("_")])
async def test_each_kind_of_method_is_taped(clients, set_mode, offline, name):
    set_mode("record")
    assert await result_of(getattr(Agent(), name), clients) == "Answer 1 to Hi"
    with offline():
        assert await result_of(getattr(Agent(), name), clients) == "Answer 1 to Hi"


@pytest.mark.parametrize("function", KINDS)
def test_a_taped_function_keeps_its_kind_signature_and_name(function):
    taped = llmtape.tape(function)
    kinds = (inspect.iscoroutinefunction, inspect.isgeneratorfunction, inspect.isasyncgenfunction)
    for describe in (*kinds, inspect.signature, inspect.getdoc):
        assert describe(taped) == describe(function)
    assert (taped.__module__, taped.__qualname__) == (function.__module__, function.__qualname__)


@llmtape.tape
def at_module_level(clients):
    return ask(clients.openai())


@pytest.mark.parametrize("function", [at_module_level, Agent().method], ids=["function", "method"])
def test_a_taped_function_pickles_and_stays_taped(clients, offline, function):
    copy = pickle.loads(pickle.dumps(function))
    with offline(), pytest.raises(llmtape.CassetteNotFoundError):
        copy(clients)


@pytest.mark.parametrize("function", [generator, async_generator])
async def test_the_callers_code_between_two_yields_is_outside_the_tape(
    clients, set_mode, saved, function
):
    set_mode("record")
    async for _ in each(llmtape.tape(function)(clients)):
        assert ask(clients.openai(), "Outside") == "Answer 2 to Outside"
    [text] = saved().values()
    assert b"Outside" not in text


def test_a_generator_still_takes_send_and_throw_and_returns_its_value():
    @llmtape.tape
    def echo():
        try:
            yield (yield "ready")
        except KeyError:
            return "caught"

    running = echo()
    assert [next(running), running.send("sent")] == ["ready", "sent"]
    with pytest.raises(StopIteration, match="caught"):
        running.throw(KeyError())


async def test_an_async_generator_still_takes_asend_and_athrow():
    @llmtape.tape
    async def echo():
        try:
            yield (yield "ready")
        except KeyError:
            yield "caught"

    async with contextlib.aclosing(echo()) as running:
        assert [await anext(running), await running.asend("sent")] == ["ready", "sent"]
        assert await running.athrow(KeyError()) == "caught"


def test_the_cleanup_of_a_closed_generator_runs_in_the_tape(clients, offline):
    @llmtape.tape
    def work():
        try:
            yield
        finally:
            ask(clients.openai())

    running = work()
    with offline(), pytest.raises(llmtape.CassetteNotFoundError):
        next(running), running.close()


def test_an_exception_passes_through_and_ends_the_tape(clients):
    @llmtape.tape
    def fail():
        raise KeyError("mine")

    with pytest.raises(KeyError, match="mine"):
        fail()
    assert ask(clients.openai()) == "Answer 1 to Hi"


def test_a_taped_function_can_call_itself(clients, set_mode, offline):
    @llmtape.tape
    def count_down(left):
        return [ask(clients.openai()), *count_down(left - 1)] if left else []

    set_mode("record")
    count_down(2)
    with offline():
        assert count_down(2) == ["Answer 1 to Hi", "Answer 2 to Hi"]


def test_one_tape_object_can_be_entered_again(clients, set_mode, offline):
    tape = llmtape.tape("chat")
    set_mode("record")
    with tape:
        ask(clients.openai())
    with offline(), tape:
        assert ask(clients.openai()) == "Answer 1 to Hi"


class Result(NamedTuple):
    sources: list
    words: object


@pytest.mark.parametrize(
    ("holder", "key"),
    [
        (lambda words: {"sources": [], "words": words}, "words"),
        (lambda words: [[], words], 1),
        (lambda words: ([], words), 1),
        (lambda words: Result([], words), 1),
    ],
)
def test_a_generator_directly_in_the_result_is_in_the_tape(holder, key, clients, provider):
    def answer():
        return holder(ask(client) for client in [clients.openai()])

    result = llmtape.tape(script=["Scripted"])(answer)()
    assert type(result) is type(answer())
    assert list(result[key]) == ["Scripted"]
    with pytest.raises(llmtape.CassetteNotFoundError):
        list(llmtape.tape(answer)()[key])
    assert provider.requests == []


async def test_replies_are_left_over_only_after_the_last_generator_of_a_result(clients):
    async def words():
        yield ask(clients.openai())

    @llmtape.tape(script=["One", "Two", "Three"])
    async def answer():
        return words(), words()

    first, second = await answer()
    assert [word async for word in first] == ["One"]
    assert await anext(second) == "Two"
    with pytest.raises(llmtape.ScriptUnusedError):
        await anext(second)
