"""Tasks and threads each have their own tape, and carry the one they were started in."""

import asyncio
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.pool import ThreadPool

import pytest

import llmtape
from tests.support.calls import ask, ask_async


@pytest.fixture
def pool():
    """A pool whose eight threads all exist before any tape does."""
    with ThreadPoolExecutor(8) as pool:
        barrier = threading.Barrier(8)
        list(pool.map(lambda _: barrier.wait(10), range(8)))
        yield pool


def in_threads(function, count):
    results = [None] * count

    def run(index):
        results[index] = function(index)

    threads = [threading.Thread(target=run, args=(index,)) for index in range(count)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    return results


async def test_20_taped_coroutines_keep_their_own_cassettes(
    clients, set_mode, offline, cassettes, sdk
):
    client = clients.make_async(sdk)

    async def task(index):
        async with llmtape.tape(f"task{index}"):
            await asyncio.sleep(0)
            return await ask_async(client)

    set_mode("record")
    recorded = await asyncio.gather(*map(task, range(20)))
    assert len(set(recorded)) == len(cassettes()) == 20
    with offline():
        assert await asyncio.gather(*map(task, reversed(range(20)))) == recorded[::-1]


def test_8_taped_threads_keep_their_own_cassettes(clients, set_mode, offline, cassettes, sdk):
    client = clients.make(sdk)
    all_inside = threading.Barrier(8)

    def work(index):
        with llmtape.tape(f"thread{index}"):
            all_inside.wait(10)
            return ask(client)

    set_mode("record")
    recorded = in_threads(work, 8)
    assert len(set(recorded)) == len(cassettes()) == 8
    with offline():
        assert in_threads(work, 8) == recorded


def test_40_calls_on_an_older_pool_replay_in_any_order(clients, pool, recording, replaying, sdk):
    client = clients.make(sdk)
    prompts = [f"Prompt {number}" for number in range(40)]
    with recording():
        recorded = list(pool.map(lambda prompt: ask(client, prompt), prompts))
    with replaying():
        assert list(pool.map(lambda prompt: ask(client, prompt), prompts[::-1])) == recorded[::-1]


def test_identical_calls_at_once_in_one_tape_each_keep_an_answer(
    clients, pool, recording, replaying
):
    client = clients.openai()
    for run in (recording, replaying):
        with run():
            answers = set(pool.map(lambda _: ask(client), range(16)))
        assert answers == {f"Answer {number} to Hi" for number in range(1, 17)}


async def test_threads_and_tasks_started_in_a_tape_carry_it(clients, recording, replaying):
    client = clients.openai()
    loop = asyncio.get_running_loop()
    for run in (recording, replaying):
        with run():
            assert in_threads(lambda _: ask(client), 1) == ["Answer 1 to Hi"]
            assert await asyncio.to_thread(ask, client) == "Answer 2 to Hi"
            assert await loop.run_in_executor(None, ask, client) == "Answer 3 to Hi"
            assert await asyncio.create_task(ask_async(clients.async_openai())) == "Answer 4 to Hi"


def test_a_pool_thread_never_keeps_the_tape_of_its_creator(clients, replaying):
    with ThreadPoolExecutor(1) as pool:
        with replaying():
            pool.submit(int).result()
        assert pool.submit(ask, clients.openai()).result() == "Answer 1 to Hi"


@pytest.mark.parametrize(
    "make_pool",
    [
        lambda start: ThreadPoolExecutor(1, "", start, ("One",)),
        lambda start: ThreadPoolExecutor(1, initializer=start, initargs=["One"]),
        lambda start: ThreadPool(1, start, ("One",)),
        lambda start: ThreadPool(1, initializer=lambda: start("One")),
    ],
)
def test_the_initializer_of_a_pool_made_in_a_tape_is_in_it(clients, make_pool):
    client, got = clients.openai(), []
    with llmtape.tape(script=[llmtape.reply("Scripted", when="One")]):
        pool = make_pool(lambda prompt: got.append(ask(client, prompt)))
    with pool:
        got += pool.map(lambda prompt: ask(client, prompt), ["Two"])
    assert got == ["Scripted", "Answer 1 to Two"]


def test_a_pools_thread_reads_a_lazy_input_inside_the_tape(clients):
    client = clients.openai()
    with ThreadPool(1) as pool, llmtape.tape(script=["One", "Two"]):
        assert list(pool.imap(str.upper, map(ask, [client] * 2))) == ["ONE", "TWO"]


@pytest.mark.skipif(sys.version_info < (3, 14), reason="needs Python 3.14")
def test_a_buffered_map_stays_in_the_tape_that_returned_it(clients, pool):
    client = clients.openai()
    with llmtape.tape(script=[llmtape.reply("Scripted", when="")]):
        answers = pool.map(lambda prompt: ask(client, prompt), "abc", buffersize=1)
    assert list(answers) == ["Scripted"] * 3


@pytest.mark.skipif(sys.version_info < (3, 14), reason="needs Python 3.14")
def test_threads_that_inherit_their_context_have_the_same_tapes(project, provider):
    app = """
        import contextvars, threading, llmtape, openai
        from concurrent.futures import ThreadPoolExecutor
        from multiprocessing.pool import ThreadPool

        own = contextvars.ContextVar("own")
        own.set("inherited")

        def ask(_=None):
            print(openai.responses.create(model="m", input=own.get()).output_text)

        def post():
            url = f"{openai.OpenAI().base_url}responses"
            print("Scripted" in openai.DefaultHttpxClient().post(url, json={}).text)

        def in_thread(function):
            thread = threading.Thread(target=function)
            thread.start()
            thread.join()

        always = [llmtape.reply("Scripted", when="")]
        with llmtape.tape(script=always):
            pools = ThreadPoolExecutor(1), ThreadPool(1)
            for pool in pools:
                list(pool.map(ask, [1]))
                list(pool.map(in_thread, [ask]))
        for pool in pools:
            list(pool.map(ask, [1]))

        # A thread that starts during a call is no part of that call.
        hooks = {"request": [lambda request: in_thread(post)]}
        client = openai.OpenAI(http_client=openai.DefaultHttpxClient(event_hooks=hooks))
        with llmtape.tape(script=always):
            client.responses.create(model="m", input="Hi")
    """
    done = project.python(
        "-X", "thread_inherit_context=1", project.write("app.py", app), env=provider.env
    )
    live = ["Answer 1 to inherited", "Answer 2 to inherited"]
    assert done.stdout.splitlines() == ["Scripted"] * 4 + live + ["True"]


def test_a_thread_outside_the_tape_is_not_answered_by_it(clients, pool):
    client = clients.openai()
    inside = threading.Event()
    answer = pool.submit(lambda: inside.wait(10) and ask(client))
    with llmtape.tape(untaped="allow"):
        inside.set()
        assert answer.result() == "Answer 1 to Hi"


@pytest.mark.parametrize("mode", ["record", "record-missing"])
@pytest.mark.parametrize("stream", [False, True])
def test_concurrent_recorders_of_one_answer_agree_on_the_first(
    clients, set_mode, offline, mode, stream
):
    client = clients.openai()
    greet = llmtape.tape("greet")(lambda _: ask(client, stream=stream))
    set_mode(mode)
    recorded = in_threads(greet, 8)
    with offline():
        replayed = greet(0)
    assert recorded == [replayed] * 8
    with offline(), pytest.raises(llmtape.CassetteNotFoundError), llmtape.tape():
        greet(0), greet(0)


async def test_concurrent_async_recorders_agree_on_the_first_answer(clients, set_mode, offline):
    client = clients.async_openai()

    @llmtape.tape
    async def greet():
        return await ask_async(client)

    set_mode("record")
    recorded = await asyncio.gather(*(greet() for _ in range(8)))
    with offline():
        assert set(recorded) == {await greet()}
