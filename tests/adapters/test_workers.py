"""Work that a replaying or scripted tape hands to another process or interpreter never goes out."""

import json
import multiprocessing
import sys

import pytest

from tests.support.clients import http_library

METHODS = multiprocessing.get_all_start_methods()
needs_fork = pytest.mark.skipif("fork" not in METHODS, reason="forks")

# The workers post with httpx alone, as each would take seconds to import an SDK.
JOBS = """
    import os, llmtape

    def ask(prompt="Hi"):
        import {http} as http

        body = {{"model": "m", "messages": [{{"role": "user", "content": prompt}}]}}
        try:
            answer = http.post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", json=body)
        except llmtape.TapeUnsupportedError as error:
            assert "Put @llmtape.tape on the function that the worker runs" in str(error)
            return "refused"
        return answer.json()["choices"][0]["message"]["content"]

    def taped(prompt="Hi", **options):
        try:
            with llmtape.tape("job", **options):
                return ask(prompt)
        except llmtape.CassetteNotFoundError:
            return "missed"

    def start(prompt):
        global started
        started = ask(prompt)

    def get_started():
        return started

    def report(queue, function, *args):
        queue.put(function(*args))

    def in_process(method, function, *args):
        import multiprocessing

        context = multiprocessing.get_context(method)
        queue = context.SimpleQueue()
        child = context.Process(target=report, args=(queue, function, *args))
        child.start()
        child.join()
        return child.exitcode or queue.get()
"""
HEAD = """
import json, multiprocessing, os, llmtape, jobs
from concurrent import futures

def scripted():
    return llmtape.tape(script=[llmtape.reply("Scripted", when="")])

def executor(method, **options):
    if method == "interpreter":
        return futures.InterpreterPoolExecutor(1, **options)
    return futures.ProcessPoolExecutor(1, multiprocessing.get_context(method), **options)

if __name__ == "__main__":
    got = []
"""
WORKERS = [*METHODS, *["interpreter"] * (sys.version_info >= (3, 14))]
NOT_FORKED = [method for method in WORKERS if method != "fork"]


@pytest.fixture
def run(project, provider):
    """Run the body of a main program, and return its list `got`."""
    project.write("jobs.py", JOBS.format(http=http_library("openai").__name__))

    def run(body, **env):
        body = body.replace("\n    ", "\n")
        done = project.run(f"{HEAD}{body}\n    print(json.dumps(got))", env=provider.env | env)
        return json.loads(done.stdout)

    return run


@pytest.mark.parametrize("method", WORKERS)
def test_an_older_executor_refuses_only_the_work_of_an_offline_tape(run, provider, method):
    got = run(f"""
        with executor({method!r}) as pool:
            got.append(pool.submit(jobs.ask).result())
            for tape in scripted(), llmtape.tape():
                with tape:
                    got.append(pool.submit(jobs.ask, prompt="Hi").result())
                    got += pool.map(jobs.ask, ["Hi"])
                    got.append(pool.submit(divmod, 7, 2).result())
            got.append(pool.submit(jobs.ask).result())
            with llmtape.tape(mode="record"):
                got.append(pool.submit(jobs.ask).result())
    """)
    inside = ["refused", "refused", [3, 1]] * 2
    assert got == ["Answer 1 to Hi", *inside, "Answer 2 to Hi", "Answer 3 to Hi"]


@pytest.mark.parametrize("method", METHODS)
def test_each_method_of_an_older_pool_refuses_but_its_callbacks_are_in_the_tape(run, method):
    got = run(f"""
        with multiprocessing.get_context({method!r}).Pool(1) as pool:
            with scripted():
                got += [pool.apply(jobs.ask), pool.apply_async(func=jobs.ask).get()]
                got += pool.map(jobs.ask, "a") + pool.starmap(jobs.ask, ["a"])
                got += [*pool.imap(jobs.ask, "a"), *pool.imap_unordered(jobs.ask, "a", 2)]
                pool.map_async(int, "1", callback=lambda _: got.append(jobs.ask())).get()
            got.append(pool.apply(jobs.ask))
    """)
    assert got == ["refused"] * 6 + ["Scripted", "Answer 1 to Hi"]


@pytest.mark.parametrize("method", NOT_FORKED)
def test_an_executor_made_in_a_tape_refuses_in_its_initializer_but_not_for_good(run, method):
    got = run(f"""
        with scripted():
            pool = executor({method!r}, initializer=jobs.start, initargs=["Hi"])
            got.append(pool.submit(jobs.get_started).result())
        with pool:
            got.append(pool.submit(jobs.ask).result())
    """)
    assert got == ["refused", "Answer 1 to Hi"]


def test_a_pool_made_in_a_tape_refuses_in_its_initializer_but_not_for_good(run):
    got = run("""
        with scripted():
            pool = multiprocessing.get_context("spawn").Pool(1, jobs.start, ["Hi"], 1)
            got.append(pool.apply(jobs.get_started))
        with pool:
            got += [pool.apply(jobs.get_started), pool.apply(jobs.ask)]
    """)
    assert got == ["refused", "refused", "Answer 1 to Hi"]


@pytest.mark.parametrize("method", METHODS)
def test_a_process_refuses_and_so_do_its_own_children(run, method):
    got = run(f"""
        with scripted():
            got.append(jobs.in_process({method!r}, jobs.ask))
            got.append(jobs.in_process({method!r}, jobs.in_process, "spawn", jobs.ask))
        got.append(jobs.in_process({method!r}, jobs.ask))
    """)
    assert got == ["Scripted" if method == "fork" else "refused", "refused", "Answer 1 to Hi"]


@pytest.mark.parametrize("method", WORKERS)
def test_a_workers_own_tape_works_but_does_not_pay_under_a_script(run, provider, method):
    got = run(f"""
        with executor({method!r}) as pool:
            pool.submit(int).result()
            with llmtape.tape():
                got.append(pool.submit(jobs.taped, mode="record").result())
            with scripted():
                got.append(pool.submit(jobs.taped, mode="record").result())
                got.append(pool.submit(jobs.taped, "New", mode="record").result())
                got.append(pool.submit(jobs.taped, script=["Its own"]).result())
    """)
    assert got == ["Answer 1 to Hi", "Answer 1 to Hi", "missed", "Its own"]
    assert len(provider.requests) == 1


def test_the_mode_that_a_worker_started_with_does_not_make_it_pay(run, provider):
    got = run(
        """
        with executor("spawn") as pool:
            pool.submit(int).result()
            del os.environ["LLMTAPE_MODE"]
            with llmtape.tape():
                got.append(pool.submit(jobs.taped).result())
        """,
        LLMTAPE_MODE="record",
    )
    assert (got, provider.requests) == (["missed"], [])


@needs_fork
def test_a_forked_worker_serves_only_the_tape_that_it_was_forked_in(run, provider):
    got = run("""
        for first in scripted(), llmtape.tape(mode="record"):
            with first:
                pool = executor("fork")
                got.append(pool.submit(jobs.ask).result())
            with pool, scripted():
                got.append(pool.submit(jobs.ask).result())
    """)
    assert got == ["Scripted", "refused", "Answer 1 to Hi", "refused"]
    assert len(provider.requests) == 1


@pytest.mark.skipif("interpreter" not in WORKERS, reason="needs Python 3.14")
def test_an_interpreter_still_takes_functions_that_do_not_pickle(run):
    got = run("""
        def double(number):
            return number * 2

        for tape in scripted(), llmtape.tape(mode="record"):
            with tape, executor("interpreter", initializer=lambda: None) as pool:
                got += [pool.submit(lambda: 7).result(), pool.submit(double, 4).result()]
    """)
    assert got == [7, 8] * 2


def test_a_mocked_test_refuses_each_sdk_in_a_spawned_worker_that_has_no_key(project, provider):
    project.write(
        "job.py",
        """
        import asyncio

        def ask(sdk, is_async):
            if sdk == "openai":
                import openai
                client = openai.AsyncOpenAI() if is_async else openai.OpenAI()
                result = client.images.generate(prompt="A cat")
            elif sdk == "anthropic":
                import anthropic
                client = anthropic.AsyncAnthropic() if is_async else anthropic.Anthropic()
                result = client.messages.create(model="m", max_tokens=9, messages=[])
            else:
                from google import genai
                client = genai.Client()
                models = (client.aio if is_async else client).models
                result = models.generate_content(model="m", contents="Hi")
            asyncio.run(result)
        """,
    )
    test = """
        import multiprocessing, job, llmtape, pytest
        from concurrent.futures import ProcessPoolExecutor

        def test_app(mock_openai):
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                for sdk in "openai", "anthropic", "gemini":
                    for is_async in False, True:
                        with pytest.raises(llmtape.TapeUnsupportedError, match="another process"):
                            pool.submit(job.ask, sdk, is_async).result()
    """
    urls = {name: value for name, value in provider.env.items() if name.endswith("URL")}
    project.python("-m", "pytest", project.write("test_app.py", test), env=urls)
    assert provider.requests == []
