"""What llmtape costs when it is idle, and how its costs grow."""

import base64
import gc
import json
import os
import random
import statistics
import subprocess
import sys
import time
import tracemalloc
import uuid
from contextlib import contextmanager
from functools import partial

import httpx2
import openai
import workloads

import llmtape


def client_for(respond):
    """A client whose provider is a function from the request's body to the answer's."""

    def handle(request):
        body = respond(json.loads(request.content))
        return httpx2.Response(200, headers={"content-type": "application/json"}, content=body)

    transport = httpx2.MockTransport(handle)
    return openai.OpenAI(api_key="none", http_client=httpx2.Client(transport=transport))


def echo(body):
    return workloads.completion(random.Random(0), f"Re {str(body['messages'][0]['content'])[:99]}")[
        1
    ]


def ask(client, content):
    messages = [{"role": "user", "content": content}]
    answer = client.chat.completions.create(model=workloads.MODEL, messages=messages)
    assert answer.choices[0].message.content == f"Re {str(content)[:99]}"


def seconds(function, *args):
    started = time.perf_counter()
    function(*args)
    return time.perf_counter() - started


def best_per_call(*functions, calls=20_000):
    def repeat(function):
        for _ in range(calls):
            function()

    turns = [[seconds(repeat, function) for function in functions] for _ in range(7)]
    return [min(times) / calls for times in zip(*turns, strict=True)]


def python(*arguments):
    command = [sys.executable, *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


@contextmanager
def mode(name):
    os.environ["LLMTAPE_MODE"] = name
    yield
    del os.environ["LLMTAPE_MODE"]


def idle():
    for code in ("import llmtape", "from llmtape import tape"):
        timed = f"import time; t = time.perf_counter(); {code}; print(time.perf_counter() - t)"
        took = statistics.median(float(python("-c", timed)) for _ in range(9))
        yield f"`{code}`", f"{took * 1000:.0f} ms"

    def nothing(*args, **kwargs):
        pass

    with mode("off"):
        taped, bare = best_per_call(llmtape.tape(nothing), nothing)
    yield "a taped function in `off` mode", f"{(taped - bare) * 1e6:.1f} µs extra"
    tool, bare = best_per_call(llmtape.tool(nothing), nothing)
    yield "a decorated tool outside any tape", f"{(tool - bare) * 1e6:.1f} µs extra"
    yield "an SDK call outside any tape", f"{wrappers_outside_a_tape() * 1e6:.1f} µs extra"


def wrappers_outside_a_tape():
    """Their cost is lost in the noise of a whole call, so each is timed around an empty method."""
    with llmtape.tape(script=[]):
        client = client_for(echo)
    ask(client, "Hi")  # the first call builds the resources
    passed = []

    def watch(frame, event, _):
        given = frame.f_locals
        is_ours = frame.f_globals.get("__name__", "").startswith("llmtape.")
        if event == "call" and is_ours and "wrapped" in given:
            method = getattr(given["wrapped"].__self__, given["wrapped"].__name__)
            passed.append((method._self_parent, given["args"], given["kwargs"]))

    sys.setprofile(watch)
    ask(client, "Hi")
    sys.setprofile(None)
    assert len(passed) >= 3  # one for each layer, at least
    return sum(wrapper_cost(*each) for each in passed)


def wrapper_cost(wrapper, args, kwargs):
    class Probe:
        api_key = project = "none"

        def bare(self, *args, **kwargs):
            pass

        wrapped = type(wrapper)(bare, wrapper._self_wrapper)

    probe = Probe()
    wrapped, bare = best_per_call(
        lambda: probe.wrapped(*args, **kwargs), lambda: probe.bare(*args, **kwargs)
    )
    return wrapped - bare


def many(folder, count):
    client = client_for(echo)

    def tape(name, **options):
        return llmtape.tape("ask", cassette_dir=folder / name, **options)

    def record(name, count, prompt="Question {number}", **options):
        with tape(name, mode="record", **options):
            prompts = (prompt.format(number=n, id=uuid.uuid4()) for n in range(count))
            return [seconds(ask, client, each) for each in prompts]

    for title, times in (
        ("", record("many", count)),
        (", with a mask", record("masked", count, "Question {number} of {id}", mask=["uuid"])),
    ):
        first, last = (
            statistics.median(part) for part in (times[: count // 10], times[-count // 10 :])
        )
        yield (
            f"recording {count:,} requests{title}: the last tenth against the first",
            f"{last / first:.2f}× ({last * 1000:.1f} ms each)",
        )

    record("few", 10)
    hits = {"few": [], "many": []}
    for number in range(count // 10):
        for name, size in (("few", 10), ("many", count)):
            hits[name].append(seconds(tape(name)(ask), client, f"Question {number * 7 % size}"))
    ratio = statistics.median(hits["many"]) / statistics.median(hits["few"])
    yield f"a hit among {count:,} cassettes against one among 10", f"{ratio:.2f}×"

    yield (
        f"a miss among {count:,} explained, in a new process",
        f"{explain_miss(folder / 'many'):.2f} s",
    )
    listing = partial(python, "-m", "llmtape", "list", "--cassette-dir", str(folder / "many"))
    yield f"`llmtape list` on {count:,}", f"{seconds(listing):.2f} s"


MISS = """
import sys, time, llmtape, openai
with llmtape.tape("ask", cassette_dir=sys.argv[1]) as tape:
    create = openai.OpenAI().chat.completions.create
    started = time.perf_counter()
    try:
        create(model="gpt-4o-mini", messages=[{"role": "user", "content": "Question 7?"}])
    except llmtape.CassetteNotFoundError as error:
        print(time.perf_counter() - started)
        assert "the request changed" in str(error)
    tape.misses.clear()
"""


def explain_miss(folder):
    return float(python("-c", MISS, str(folder)))


def memory(folder, calls):
    client = client_for(echo)
    taped = llmtape.tape("ask", cassette_dir=folder)(ask)
    with mode("record"):
        taped(client, "Hi")

    def blocks_after(count):
        for _ in range(count):
            taped(client, "Hi")
        gc.collect()
        return sys.getallocatedblocks()

    early, late = blocks_after(calls // 10), blocks_after(calls - calls // 10)
    yield (
        f"memory blocks after {calls:,} calls against after {calls // 10:,}",
        f"{late / early:.3f}×",
    )


def large(folder, shrink):
    def image(megabytes):
        data = base64.b64encode(random.randbytes(int(megabytes * 1e6 / shrink))).decode()
        part = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{data}"}}
        return partial(ask, client_for(echo), [part])

    def embeddings(count):
        vectors = [random.randbytes(1536 * 4) for _ in range(count // shrink)]
        texts = [base64.b64encode(vector).decode() for vector in vectors]
        data = [{"object": "embedding", "index": n, "embedding": t} for n, t in enumerate(texts)]
        body = json.dumps({"object": "list", "data": data, "model": "m"}).encode()
        create = client_for(lambda request: body).embeddings.create

        def call():
            answer = create(model="m", input=["x"] * len(texts), encoding_format="base64")
            assert [item.embedding for item in answer.data] == texts

        return call

    for title, make, small, big in (
        ("a 20 MB image in a request against 2 MB", image, 2, 20),
        ("2,048 embeddings in a response against 205", embeddings, 205, 2048),
    ):
        costs = [cost(folder / f"{make.__name__}{size}", make(size)) for size in (small, big)]
        record, replay, peak = (after / before for before, after in zip(*costs, strict=True))
        yield title, f"{record:.1f}× to record, {replay:.1f}× to replay, {peak:.1f}× the memory"


def cost(folder, call):
    def taped(name, mode):
        return llmtape.tape(name, cassette_dir=folder, mode=mode)(call)

    record = min(seconds(taped(f"take{number}", "record")) for number in range(3))
    replay = min(seconds(taped(f"take{number}", "replay")) for number in range(3))
    tracemalloc.start()
    taped("traced", "record")(), taped("traced", "replay")()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return record, replay, peak


def report(folder, quick):
    print("| measure | result |\n|---|---|")
    for rows in (
        idle(),
        many(folder, 100 if quick else 10_000),
        memory(folder / "memory", 1000 if quick else 20_000),
        large(folder, 20 if quick else 1),
    ):
        for title, result in rows:
            print(f"| {title} | {result} |", flush=True)
