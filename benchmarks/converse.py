"""Replay boto3's calls through llmtape and vcrpy, against the same calls answered from memory."""

import multiprocessing
import random
import string
import time
from contextlib import nullcontext
from functools import partial

import boto3
from botocore.awsrequest import AWSResponse
from recorders import RECORDERS, against_floor
from workloads import WORDS, Round, prose

from tests.support import bedrock, wire
from tests.support.provider import Provider

COMPARED = ("llmtape", "vcrpy")


def question(number, dice):
    content = [{"text": f"{number}: {prose(dice, 12)}"}]
    return {"modelId": bedrock.MODEL, "messages": [{"role": "user", "content": content}]}


def converse(number):
    dice = random.Random(number)
    asked, text = question(number, dice), prose(dice, 10)

    def call(client):
        return [client.converse(**asked)["output"]["message"]["content"][0]["text"]]

    return Round([("application/json", bedrock.converse(text).pieces[0].encode())], call, [text])


def converse_stream(number, events):
    dice = random.Random(number)
    asked, texts = question(number, dice), [f" {word}" for word in dice.choices(WORDS, k=events)]
    response = bedrock.converse_stream(*texts)
    # Bedrock pads each event to a length of chance.
    response.pieces[1 : events + 1] = [
        bedrock.frame(
            "contentBlockDelta",
            {"contentBlockIndex": 0, "delta": {"text": text}, "p": PADDING[: dice.randint(1, 62)]},
        )
        for text in texts
    ]

    def call(client):
        deltas = (
            each.get("contentBlockDelta") for each in client.converse_stream(**asked)["stream"]
        )
        return ["".join(delta["delta"]["text"] for delta in deltas if delta)]

    body = response.headers["content-type"], b"".join(response.pieces)
    return Round([body], call, ["".join(texts)])


PADDING = string.ascii_letters + string.digits
# Title, workload and rounds.
WORKLOADS = [
    ("one small Converse call", converse, 400),
    ("a Converse stream of 500 events", partial(converse_stream, events=500), 40),
]


def client_for(url):
    keys = {"aws_access_key_id": bedrock.ACCESS_KEY, "aws_secret_access_key": bedrock.SECRET}
    return boto3.client("bedrock-runtime", "us-east-1", endpoint_url=url, **keys)


def record(folder, rounds):
    """Record in another process, so that this one has read no cassette. Returns the URL used."""
    provider = Provider()

    def record_all():
        for name in COMPARED:
            client = client_for(provider.url)
            for number, each in enumerate(rounds):
                with RECORDERS[name](folder / name, f"round{number}", True):
                    assert each.call(client) == each.expected

    bodies = [response for each in rounds for response in each.responses] * len(COMPARED)
    provider.queue(*(wire.raw(body, content_type=kind) for kind, body in bodies))
    process = multiprocessing.get_context("fork").Process(target=record_all)
    process.start()
    process.join()
    provider.stop()
    assert process.exitcode == 0
    return provider.url


class InMemory:
    """Stands in for botocore's HTTP session. Requests are still signed, as under vcrpy."""

    def send(self, request):
        return AWSResponse(request.url, 200, {"content-type": self.response[0]}, self)

    def stream(self):
        body = self.response[1]
        return (body[at : at + 16384] for at in range(0, len(body), 16384))


def ratios(folder, rounds):
    url, memory = record(folder, rounds), InMemory()
    clients = {name: client_for(url) for name in ("floor", *COMPARED)}
    clients["floor"]._endpoint.http_session = memory
    times, dice = {name: [] for name in clients}, random.Random(0)
    for number, each in enumerate(rounds):
        [memory.response] = each.responses
        for name in dice.sample(list(clients), len(clients)):
            enter = RECORDERS.get(name, lambda *_: nullcontext())
            place, label = folder / name, f"round{number}"
            started = time.perf_counter()
            with enter(place, label, False):
                answers = each.call(clients[name])
            times[name].append(time.perf_counter() - started)
            assert answers == each.expected, f"{name} gave a wrong answer"
    return against_floor(times)


def report(folder, quick):
    print("| workload | floor | llmtape | vcrpy |")
    print("|---|---|---|---|")
    for at, (title, workload, count) in enumerate(WORKLOADS):
        rounds = [workload(number) for number in range(2 if quick else count + 1)]
        floor, measured = ratios(folder / str(at), rounds)
        cells = " | ".join(measured[name] for name in COMPARED)
        print(f"| {title} | {floor * 1000:.2f} ms | {cells} |", flush=True)
