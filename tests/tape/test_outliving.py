"""Generators, workers and callbacks that run where, or after, the tape's own code does."""

import asyncio
import contextlib
import contextvars
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.pool import ThreadPool

import pytest

import llmtape
from tests.support.calls import ask, ask_async
from tests.support.results import entered

ALWAYS = [llmtape.reply("Scripted", when="")]


@pytest.fixture
def client(clients, provider):
    return clients.openai()


def two_steps(client):
    with llmtape.tape(script=["One", "Two"]):
        yield ask(client)
        yield ask(client)


def test_a_block_in_a_generator_lasts_when_each_step_has_another_context(client):
    steps = two_steps(client)
    assert [contextvars.copy_context().run(next, steps, None) for _ in range(3)] == [
        "One",
        "Two",
        None,
    ]


async def test_a_block_in_an_async_generator_lasts_when_each_step_is_another_task(clients):
    async def steps():
        async with llmtape.tape(script=["One", "Two"]):
            for _ in range(2):
                yield await ask_async(clients.async_openai())

    async def step(generator):
        return await anext(generator, None)

    generator = steps()
    assert [await asyncio.create_task(step(generator)) for _ in range(3)] == ["One", "Two", None]


def test_blocks_in_two_generators_may_end_in_any_order(client):
    def steps(count):
        with llmtape.tape(script=ALWAYS):
            yield from (ask(client) for _ in range(count))

    short, long = steps(1), steps(2)
    next(short), next(long), list(short)
    assert list(long) == ["Scripted"]
    assert llmtape.current() is None


async def test_a_taped_context_manager_runs_inside_its_tape(client):
    @llmtape.tape(script=["One"])
    @contextlib.contextmanager
    def opened():
        yield ask(client)

    @llmtape.tape(script=["Two"])
    @contextlib.asynccontextmanager
    async def opened_async():
        yield ask(client)

    with opened() as one:
        async with opened_async() as two:
            assert (one, two, llmtape.current()) == ("One", "Two", None)


def test_a_thread_pools_callbacks_and_work_generator_take_the_tape(client, provider):
    got = []
    with ThreadPool(1) as pool, llmtape.tape(script=ALWAYS):
        pool.apply_async(int, callback=lambda _: got.append(ask(client))).get()
        got += pool.imap(str, (ask(client) for _ in range(1)))
    assert got == ["Scripted"] * 2


def run_after(tape, job):
    """What `job` returns in a thread that the tape started, once the tape has exited."""
    go, got = threading.Event(), []
    worker = threading.Thread(target=lambda: go.wait() and got.append(job()))
    with tape:
        worker.start()
    go.set()
    worker.join()
    return got[0]


@pytest.mark.parametrize("options", [{}, {"script": ALWAYS}])
def test_a_workers_later_tapes_stand_alone(client, recording, offline, options):
    with recording():
        recorded = ask(client)
    job = llmtape.tape("chat")(ask)
    with offline():
        answers = run_after(llmtape.tape("old", **options), lambda: [job(client), job(client)])
    assert answers == [recorded] * 2


@pytest.mark.parametrize("mode", ["record", "off"])
def test_a_straggler_from_a_scripted_tape_never_goes_live(client, provider, set_mode, mode):
    def job():
        with pytest.raises(llmtape.CassetteNotFoundError):
            llmtape.tape(ask)(client)
        return "missed"

    set_mode(mode)
    assert run_after(llmtape.tape(script=ALWAYS), job) == "missed"
    assert provider.requests == []


@pytest.mark.skipif(not hasattr(os, "fork"), reason="forks")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_childs_tapes_stand_alone(client, recording, offline):
    """A worker of `multiprocessing` is inside the tape, but a bare fork is not."""
    with recording():
        recorded = ask(client)
    with offline(), llmtape.tape(script=ALWAYS):
        if (child := os.fork()) == 0:
            try:
                os._exit(llmtape.tape("chat")(ask)(client) != recorded)
            finally:
                os._exit(2)
        assert os.waitpid(child, 0)[1] == 0


@contextlib.contextmanager
def own_manager():
    with llmtape.tape("chat"):
        yield


@contextlib.contextmanager
def two_managers_deep():
    with own_manager():
        yield


def filled_stack():
    stack = contextlib.ExitStack()
    stack.enter_context(own_manager())
    return stack


@contextlib.asynccontextmanager
async def own_async_manager():
    async with contextlib.AsyncExitStack() as stack:
        await stack.enter_async_context(llmtape.tape("chat"))
        yield


@pytest.fixture(params=[own_manager, two_managers_deep, filled_stack, "recorder"])
def helper(request, client, recording, cassette_dir):
    """It enters a tape that has two answers."""
    with recording():
        ask(client), ask(client)
    if request.param == "recorder":
        return lambda: llmtape.LLMRecorder(cassette_dir / "chat.yaml")
    return request.param


def test_a_block_that_a_helper_enters_lasts_when_each_step_has_another_context(
    client, offline, helper
):
    def steps():
        with helper():
            yield ask(client)
            yield ask(client)
        yield llmtape.current()

    generator = steps()
    with offline():
        got = [contextvars.copy_context().run(next, generator) for _ in range(3)]
    assert got == ["Answer 1 to Hi", "Answer 2 to Hi", None]


@pytest.mark.parametrize("helper", [own_manager, own_async_manager, "recorder"], indirect=True)
async def test_a_block_that_a_helper_enters_lasts_when_each_step_is_another_task(
    clients, offline, helper
):
    async def steps():
        async with entered(helper()):
            for _ in range(2):
                yield await ask_async(clients.async_openai())
        yield llmtape.current()

    async def step():
        return await anext(generator)

    generator = steps()
    with offline():
        got = [await asyncio.create_task(step()) for _ in range(3)]
    await generator.aclose()
    assert got == ["Answer 1 to Hi", "Answer 2 to Hi", None]


def test_a_block_that_ends_before_a_yield_does_not_take_another_tapes_calls(client):
    @llmtape.tape(script=["One", "Two"])
    def taped():
        yield ask(client)
        yield ask(client)

    def second_step(generator):
        with llmtape.tape(script=ALWAYS):
            return next(generator), ask(client)

    generator = taped()
    next(generator)
    assert next(second_step(generator) for _ in "1") == ("Two", "Scripted")
    assert list(generator) == []


def test_a_taped_generator_keeps_its_tape_inside_another_generators_block(client):
    def second_step(generator):
        with llmtape.tape(script=ALWAYS):
            yield next(generator), ask(client)

    @llmtape.tape(script=["One", "Two"])
    def taped():
        yield ask(client)
        yield ask(client)

    generator = taped()
    next(generator)
    assert [*second_step(generator), *generator] == [("Two", "Scripted")]


async def test_a_taped_async_generator_keeps_its_tape_inside_another_generators_block(client):
    async def second_step(generator):
        async with llmtape.tape(script=ALWAYS):
            yield await anext(generator), ask(client)

    @llmtape.tape(script=["One", "Two"])
    async def taped():
        yield ask(client)
        yield ask(client)

    generator = taped()
    await anext(generator)
    assert [item async for item in second_step(generator)] == [("Two", "Scripted")]
    assert [item async for item in generator] == []


def test_a_block_in_a_generator_reaches_pool_tasks_that_copy_a_steps_context(client):
    def steps():
        with llmtape.tape(script=["One", "Two"]), ThreadPoolExecutor() as pool:
            yield "Begun"
            yield pool.submit(contextvars.copy_context().run, ask, client).result()
            yield asyncio.run(asyncio.to_thread(ask, client))

    generator = steps()
    got = [contextvars.copy_context().run(next, generator, None) for _ in range(4)]
    assert got == ["Begun", "One", "Two", None]
