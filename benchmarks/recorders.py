"""Replay through llmtape, cassetter and vcrpy, against the same calls answered from memory."""

import multiprocessing
import random
import statistics
import time
from collections import deque
from contextlib import nullcontext
from functools import partial

import cassetter
import httpx2
import openai
import vcr
import workloads

import llmtape
from tests.support import wire
from tests.support.provider import KEY, Provider

# Title, workload, rounds, and whether the other recorders run it too.
WORKLOADS = [
    ("one small chat call", workloads.small_call, 400, True),
    ("a stream of 500 chunks", partial(workloads.stream, chunks=500), 100, True),
    (
        "30 turns, 10 tools, a 2 KB system prompt",
        partial(workloads.conversation, turns=30),
        40,
        True,
    ),
    ("a stream of 5,000 chunks", partial(workloads.stream, chunks=5000), 12, False),
    ("300 turns", partial(workloads.conversation, turns=300), 4, False),
]


def with_llmtape(folder, name, record):
    return llmtape.tape(name, cassette_dir=folder, mode="record" if record else "replay")


def with_cassetter(folder, name, record):
    options = {
        "record_mode": "all" if record else "none",
        "match_on": ["method", "uri", "json_body"],
    }
    return cassetter.use_cassette(folder / f"{name}.yaml", **options)


def with_vcrpy(folder, name, record):
    return vcr.use_cassette(str(folder / f"{name}.yaml"), record_mode="all" if record else "none")


RECORDERS = {"llmtape": with_llmtape, "cassetter": with_cassetter, "vcrpy": with_vcrpy}


def record(folder, rounds, recorders):
    """Record in another process, so that this one has read no cassette. Returns the URL used."""
    provider = Provider()

    def record_all():
        client = openai.OpenAI(api_key=KEY, base_url=provider.url + "/v1")
        for recorder in recorders:
            for number, each in enumerate(rounds):
                with RECORDERS[recorder](folder / recorder, f"round{number}", True):
                    assert each.call(client) == each.expected

    responses = [
        wire.raw(body, content_type=kind) for each in rounds for kind, body in each.responses
    ]
    provider.queue(*responses * len(recorders))
    process = multiprocessing.get_context("fork").Process(target=record_all)
    process.start()
    process.join()
    provider.stop()
    assert process.exitcode == 0
    return provider.url + "/v1"


def ratios(folder, rounds, recorders):
    """The floor's median in seconds, and each recorder's `multiple` of the floor."""
    url, waiting = record(folder, rounds, recorders), deque()

    def from_memory(request):
        kind, body = waiting.popleft()
        return httpx2.Response(200, headers={"content-type": kind}, content=body)

    in_memory = httpx2.Client(transport=httpx2.MockTransport(from_memory))
    clients = {name: openai.OpenAI(api_key=KEY, base_url=url, max_retries=0) for name in recorders}
    clients["floor"] = openai.OpenAI(api_key=KEY, base_url=url, http_client=in_memory)
    times, dice = {name: [] for name in clients}, random.Random(0)
    for number, each in enumerate(rounds):
        waiting.extend(each.responses)
        for name in dice.sample(list(clients), len(clients)):
            enter = RECORDERS.get(name, lambda *_: nullcontext())
            place, label = folder / name, f"round{number}"
            started = time.perf_counter()
            with enter(place, label, False):
                answers = each.call(clients[name])
            times[name].append(time.perf_counter() - started)
            assert answers == each.expected, f"{name} gave a wrong answer"
    return against_floor(times)


def against_floor(times):
    floor = times.pop("floor")[1:]  # The first round pays for imports.
    return statistics.median(floor), {name: multiple(times[name][1:], floor) for name in times}


def multiple(times, floor):
    """The median of the rounds' own ratios, and how far its 95% confidence interval reaches.

    A machine's speed drifts, so two medians that were taken apart may come from different speeds.
    """
    each = sorted(ours / theirs for ours, theirs in zip(times, floor, strict=True))
    median = statistics.median(each)
    outside = max(0, int(len(each) / 2 - 0.98 * len(each) ** 0.5) - 1)  # by the sign test
    return f"{median:.2f} ±{max(median - each[outside], each[-1 - outside] - median):.2f}"


def report(folder, quick):
    print("| workload | floor | llmtape | cassetter | vcrpy | llmtape's files | cassetter's |")
    print("|---|---|---|---|---|---|---|")
    for at, (title, workload, count, compared) in enumerate(WORKLOADS[: 3 if quick else None]):
        rounds = [workload(number) for number in range(2 if quick else count + 1)]
        recorders = list(RECORDERS) if compared else ["llmtape"]
        floor, measured = ratios(folder / str(at), rounds, recorders)
        cells = [measured.get(name, "") for name in RECORDERS]
        for name in ("llmtape", "cassetter"):
            size = sum(path.stat().st_size for path in (folder / str(at) / name).glob("*"))
            cells.append(f"{size / len(rounds) / 1000:.1f} KB" if size else "")
        print(f"| {title} | {floor * 1000:.2f} ms | {' | '.join(cells)} |", flush=True)
