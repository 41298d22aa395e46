"""What ten times the calls cost in a tape, beside what they cost the SDK alone."""

import random
import statistics
import time
import uuid
from contextlib import nullcontext
from functools import partial

import httpx2
import openai
import workloads

import llmtape

MASKS = ["uuid", "datetime"]


def masked_conversation(client, turns, number):
    dice = random.Random(f"{turns} {number}")
    system = f"Session {uuid.uuid4()} began at {time.strftime('%Y-%m-%d %H:%M:%S')}."
    messages = [{"role": "system", "content": system}]
    for turn in range(turns):
        order = f" Order {uuid.uuid4()}." if turn % 5 == 0 else ""
        messages.append({"role": "user", "content": workloads.prose(dice, 12) + order})
        answer = client.chat.completions.create(model=workloads.MODEL, messages=messages)
        messages.append({"role": "assistant", "content": answer.choices[0].message.content})
    return [message["content"] for message in messages[2::2]]


def identical_requests(client, count, number):
    messages = [{"role": "user", "content": f"{number}: Tell me a joke."}]
    create = partial(client.chat.completions.create, model=workloads.MODEL, messages=messages)
    return [create().choices[0].message.content for _ in range(count)]


def client_with(bodies):
    waiting, headers = iter(bodies), {"content-type": "application/json"}
    transport = httpx2.MockTransport(
        lambda request: httpx2.Response(200, headers=headers, content=next(waiting))
    )
    client = openai.OpenAI(api_key="none", http_client=httpx2.Client(transport=transport))
    assert client.chat.completions  # built at first use, which is not to be timed
    return client


def seconds_by_mode(folder, calls, size, number, options):
    """The processor's time for the same calls with no tape, recording and replaying."""
    dice = random.Random(f"{size} {number}")
    texts = [workloads.prose(dice, 25) for _ in range(size)]
    bodies = [workloads.completion(dice, text)[1] for text in texts]
    times = {}
    for mode in (None, "record", "replay"):
        client = client_with([] if mode == "replay" else bodies)
        tape = llmtape.tape(f"take{size}x{number}", cassette_dir=folder, mode=mode, **options)
        started = time.process_time()
        with tape if mode else nullcontext():
            assert calls(client, size, number) == texts
        times[mode] = time.process_time() - started
    return times


def growth(folder, calls, size, rounds, **options):
    """By mode, the median of what ten times `size` costs, as a multiple of what `size` costs."""
    seconds_by_mode(folder, calls, 2, 0, options)  # pays for imports
    multiples = []
    for number in range(rounds):
        small, large = (
            seconds_by_mode(folder, calls, each, number, options) for each in (size, 10 * size)
        )
        multiples.append({mode: large[mode] / small[mode] for mode in small})
    return {mode: statistics.median(each[mode] for each in multiples) for mode in multiples[0]}


def report(folder, quick):
    print("| ten times the calls | the SDK alone | recording | replay |\n|---|---|---|---|")
    for title, calls, size, options in (
        ("a masked conversation of {} turns against {}", masked_conversation, 30, {"mask": MASKS}),
        ("{} identical requests against {}", identical_requests, 20, {}),
    ):
        size, rounds = (3, 1) if quick else (size, 5)
        grown = growth(folder / calls.__name__, calls, size, rounds, **options)
        natural = grown.pop(None)
        cells = [f"{each:.1f}× ({each / natural:.2f} of the SDK's)" for each in grown.values()]
        row = [title.format(10 * size, size), f"{natural:.1f}×", *cells]
        print(f"| {' | '.join(row)} |", flush=True)
