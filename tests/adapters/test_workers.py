"""A worker in another process is inside the tape that gave it the work."""

import json
import multiprocessing
import sys

import pytest

from tests.support import answers, wire
from tests.support.clients import http_library

METHODS = multiprocessing.get_all_start_methods()
needs_fork = pytest.mark.skipif("fork" not in METHODS, reason="forks")

# The workers post with httpx alone, as each would take seconds to import an SDK.
JOBS = """
    import os, llmtape

    def ask(prompt="Hi", path="/chat/completions"):
        import {http} as http

        body = {{"model": "m", "messages": [{{"role": "user", "content": prompt}}]}}
        try:
            answer = http.post(os.environ["OPENAI_BASE_URL"] + path, json=body)
        except llmtape.TapeUnsupportedError as error:
            assert "or use threads" in str(error) or "outside any tape" in str(error)
            return expected("refused")
        except llmtape.CassetteNotFoundError:
            return expected("missed")
        return answer.json()["choices"][0]["message"]["content"]

    def expected(word):
        if log := llmtape.current():
            log.misses.clear()
        return word

    def taped(prompt="Hi", **options):
        with llmtape.tape("job", **options):
            return ask(prompt)

    def swallow():
        import {http} as http

        try:
            http.post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", json={{}})
        except llmtape.CassetteNotFoundError:
            pass

    @llmtape.tool
    def refund(order):
        with open("refunds", "a") as file:
            return file.write(order)

    def any_user(body):
        return body | {{"messages": []}}

    def first_chunk(is_begun):
        import {http} as http

        global lines
        body = {{"model": "m", "messages": [{{"role": "user", "content": str(is_begun)}}]}}
        client, url = http.Client(), os.environ["OPENAI_BASE_URL"] + "/chat/completions"
        request = client.build_request("POST", url, json=body | {{"stream": True}})
        lines = client.send(request, stream=True).iter_lines()
        return is_begun and next(lines)[:5]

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
import json, multiprocessing, os, re, subprocess, sys, llmtape, jobs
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
def test_an_older_executor_serves_each_tape_that_gives_it_work(run, provider, method):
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
    inside = ["Scripted", "Scripted", [3, 1], "missed", "missed", [3, 1]]
    assert got == ["Answer 1 to Hi", *inside, "Answer 2 to Hi", "Answer 3 to Hi"]


@pytest.mark.parametrize("method", METHODS)
def test_each_method_of_an_older_pool_and_its_callbacks_are_in_the_tape(run, method):
    got = run(f"""
        with multiprocessing.get_context({method!r}).Pool(1) as pool:
            with scripted():
                got += [pool.apply(jobs.ask), pool.apply_async(func=jobs.ask).get()]
                got += pool.map(jobs.ask, "a") + pool.starmap(jobs.ask, ["a"])
                got += [*pool.imap(jobs.ask, "a"), *pool.imap_unordered(jobs.ask, "a", 2)]
                pool.map_async(int, "1", callback=lambda _: got.append(jobs.ask())).get()
            got.append(pool.apply(jobs.ask))
    """)
    assert got == ["Scripted"] * 7 + ["Answer 1 to Hi"]


@pytest.mark.parametrize("method", WORKERS)
def test_an_executors_initializer_is_in_the_tape_that_made_it_but_later_work_is_not(run, method):
    got = run(f"""
        with scripted():
            pool = executor({method!r}, initializer=jobs.start, initargs=["Hi"])
            got.append(pool.submit(jobs.get_started).result())
        with pool:
            got.append(pool.submit(jobs.ask).result())
    """)
    assert got == ["Scripted", "Answer 1 to Hi"]


def test_a_pools_initializer_is_in_the_tape_that_made_it_but_later_work_is_not(run):
    got = run("""
        with scripted():
            pool = multiprocessing.get_context("spawn").Pool(1, jobs.start, ["Hi"], 1)
            got.append(pool.apply(jobs.get_started))
        with pool:
            got += [pool.apply(jobs.get_started), pool.apply(jobs.ask)]
    """)
    assert got == ["Scripted", "Scripted", "Answer 1 to Hi"]


@pytest.mark.parametrize("method", METHODS)
def test_a_process_is_in_the_tape_and_so_are_its_own_children(run, method):
    got = run(f"""
        with scripted():
            got.append(jobs.in_process({method!r}, jobs.ask))
            got.append(jobs.in_process({method!r}, jobs.in_process, "spawn", jobs.ask))
        got.append(jobs.in_process({method!r}, jobs.ask))
    """)
    assert got == ["Scripted", "Scripted", "Answer 1 to Hi"]


@pytest.mark.parametrize("method", WORKERS)
def test_a_workers_own_tape_is_nested_in_the_one_that_gave_the_work(run, provider, method):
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
    assert got == ["Answer 1 to Hi", "Scripted", "Scripted", "Its own"]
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
def test_a_forked_worker_does_not_keep_the_tape_that_it_was_forked_in(run, provider):
    got = run("""
        for first in scripted(), llmtape.tape(mode="record"):
            with first:
                pool = executor("fork")
                got.append(pool.submit(jobs.ask).result())
            with pool, scripted():
                got.append(pool.submit(jobs.ask).result())
    """)
    assert got == ["Scripted", "Scripted", "Answer 1 to Hi", "Scripted"]
    assert len(provider.requests) == 1


@pytest.mark.parametrize("method", METHODS)
def test_each_item_is_an_entry_however_they_are_shared_out(run, provider, method):
    got = run(f"""
        for mode, size in ("record", 1), ("replay", 6), ("replay", 2):
            context = multiprocessing.get_context({method!r})
            with llmtape.tape(mode=mode), context.Pool(2) as pool, executor({method!r}) as other:
                got += pool.map(jobs.ask, ["Hi"] * 6, size)
                got += pool.imap(jobs.ask, ["Hi"] * 6, size)
                got += other.map(jobs.ask, ["Hi"] * 6, chunksize=size)
        with llmtape.tape(script=["First", "Second"]), executor({method!r}) as pool:
            got += pool.map(jobs.ask, "ab", chunksize=2)
    """)
    assert got == ["Answer 1 to Hi"] * 54 + ["First"] * 2
    assert len(provider.requests) == 1


@pytest.mark.parametrize("method", WORKERS)
def test_a_worker_has_the_tapes_options_and_replays_its_tools(run, project, provider, method):
    provider.queue(wire.whole(answers.chat("Listed")))
    got = run(f"""
        options = dict(endpoints=["localhost/v1/own"], normalize=jobs.any_user, cassette_dir="own")
        with executor({method!r}) as pool:
            for mode in "record", "replay":
                with llmtape.tape("t", mode=mode, redact=[re.compile("rec.rd")], **options):
                    got.append(pool.submit(jobs.ask, mode, "/own").result())
                    got.append(pool.submit(jobs.refund, "A7").result())
    """)
    assert (got, len(provider.requests)) == (["Listed", 2] * 2, 1)
    assert (project.root / "refunds").read_text() == "A7"
    files = list(project.root.glob("own/t_*.yaml"))
    assert len(files) == 2
    assert not any("content: record" in file.read_text() for file in files)


@pytest.mark.parametrize("method", METHODS)
def test_what_cannot_be_pickled_refuses_calls_but_no_other_work(run, provider, method):
    got = run(f"""
        with executor({method!r}) as pool:
            pool.submit(int).result()

            def unknown_there(body):
                return body

            rules = dict(normalize=lambda body: body), dict(normalize=unknown_there, mode="record")
            for options in *rules, dict(script=lambda call: "Hi"):
                with llmtape.tape(**options):
                    got += [pool.submit(job).result() for job in (jobs.ask, jobs.taped, int)]
    """)
    assert (got, provider.requests) == (["refused", "refused", 0] * 3, [])


@pytest.mark.parametrize("method", METHODS)
def test_a_stream_that_a_worker_leaves_is_saved(run, provider, method):
    got = run(f"""
        for mode in "record", "replay":
            with llmtape.tape(mode=mode), multiprocessing.get_context({method!r}).Pool(1) as pool:
                got += pool.map(jobs.first_chunk, [True, False])
    """)
    assert (got, len(provider.requests)) == (["data:", False] * 2, 2)


@pytest.mark.parametrize("method", METHODS)
def test_a_workers_miss_fails_the_tape_though_both_sides_catch_it(run, method):
    got = run(f"""
        try:
            with llmtape.tape(), executor({method!r}) as pool:
                got.append(type(pool.submit(jobs.swallow).exception()).__name__)
        except llmtape.CassetteNotFoundError:
            got.append("failed")
    """)
    assert got == ["CassetteNotFoundError", "failed"]


def test_a_worker_removes_the_secrets_that_its_tape_has_met(run, project):
    run(f"""
        import {http_library("openai").__name__} as http

        secret, url = "q7Zr2LmX9vKp4TnB8wYc", os.environ["OPENAI_BASE_URL"] + "/chat/completions"
        body = dict(model="m", messages=[dict(role="user", content="Hi")], api_key=secret)
        with llmtape.tape("t", mode="record"), executor("spawn") as pool:
            http.post(url, json=body)
            pool.submit(jobs.ask, "Use " + secret).result()
    """)
    stored = [file.read_text() for file in project.root.glob(".cassettes/*.yaml")]
    assert len(stored) == 2
    assert "q7Zr2LmX9vKp4TnB8wYc" not in "".join(stored)


CHILD = """
        def child(job, **env):
            command = [sys.executable, "-c", f"import jobs; print(jobs.{job})"]
            given = dict(env=os.environ | env) if env else {}
            got.append(subprocess.check_output(command, text=True, **given).strip())
"""


def test_a_subprocess_takes_the_mode_and_rules_of_the_tape(run, provider):
    got = run(f"""{CHILD}
        rules = dict(mask=[re.compile("order [0-9]+", re.I)], redact=[re.compile("x{{9}}")])
        with llmtape.tape(mode="record", **rules):
            child("taped('Order 1001')")
        with llmtape.tape(**rules):
            child("taped('Order 2002')")
            child("taped('New', mode='record')")
            child("taped('New')", LLMTAPE_MODE="record")
        with scripted():
            child("taped('Newer')", LLMTAPE_MODE="record")
    """)
    answered = ["Answer 1 to Order 1001", "Answer 1 to Order 2002"]
    assert got == [*answered, "missed", "Answer 2 to New", "missed"]


def test_a_subprocess_is_refused_only_while_its_tape_replays(run, provider):
    got = run(f"""{CHILD}
        with llmtape.tape(endpoints=["localhost/v1/own"]):
            child("ask()")
            child("ask(path='/own')", OTHER="1")
        with llmtape.tape(untaped="allow"):
            child("ask()")
        with llmtape.tape(mode="record"):
            child("ask()")
        child("ask()")
    """)
    assert got == ["refused", "refused", *(f"Answer {number} to Hi" for number in (1, 2, 3))]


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
