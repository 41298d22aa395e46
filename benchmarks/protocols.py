"""Replay WebSocket sessions and gRPC calls through llmtape and cassetter.

The app uses websockets and grpc.aio itself, as cassetter wraps only their plain entry points.
"""

import asyncio
import json
import random
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import cassetter
import websockets
import workloads
from recorders import multiple, with_llmtape

from tests.support.sockets import SocketProvider, respond


def with_cassetter(folder, name, record):
    options = {"record_mode": "all" if record else "none", "match_on": ["method", "uri", "body"]}
    path = folder / f"{name}.yaml"
    return cassetter.use_cassette(path, intercept=["websockets", "grpc"], **options)


RECORDERS = {"llmtape": with_llmtape, "cassetter": with_cassetter}


class Session:
    """On OpenAI's Realtime API. Each word of an answer comes with 100 ms of audio."""

    def __init__(self, number, turns, words):
        dice = random.Random(number)
        self.questions = [f"{number}: {workloads.prose(dice, 12)}" for _ in range(turns)]
        self.expected = [workloads.prose(dice, words) for _ in range(turns)]

    @staticmethod
    def start_server():
        server = SocketProvider()
        return server, f"{server.ws}/v1/realtime?model=gpt-realtime"

    def answer(self, line):
        line.send("session.created", session={})
        texts = iter(self.expected)
        for frame in line:
            if frame["type"] == "response.create":
                respond(line, next(texts), iter(partial(random.randbytes, 4800), None))

    async def call(self, url):
        said = []
        async with websockets.connect(url) as socket:
            for question in self.questions:
                content = [{"type": "input_text", "text": question}]
                item = {"type": "message", "role": "user", "content": content}
                await socket.send(json.dumps({"type": "conversation.item.create", "item": item}))
                await socket.send(json.dumps({"type": "response.create"}))
                said.append("")
                while (event := json.loads(await socket.recv()))["type"] != "response.done":
                    if event["type"] == "response.output_audio_transcript.delta":
                        said[-1] += event["delta"]
        return said


class Chat:
    """On xAI's API: one whole answer, or a stream of so many chunks."""

    def __init__(self, number, chunks=0):
        dice, self.is_streamed = random.Random(number), bool(chunks)
        self.question = f"{number}: {workloads.prose(dice, 12)}"
        self.pieces = [f" {word}" for word in dice.choices(workloads.WORDS, k=chunks or 10)]
        self.expected = "".join(self.pieces)

    @staticmethod
    def start_server():
        from tests.compat.grpc.server import Server

        server = Server()
        return server, server.address

    @property
    def answer(self):
        from tests.compat.grpc import grok

        return grok.stream(*self.pieces) if self.is_streamed else grok.whole(self.expected)

    async def call(self, address):
        import grpc  # only in the children: it does not get on with the forks of other sections
        from xai_sdk.proto import chat_pb2, chat_pb2_grpc

        message = {"role": "ROLE_USER", "content": [{"text": self.question}]}
        request = chat_pb2.GetCompletionsRequest(model="grok-3", messages=[message])
        async with grpc.aio.insecure_channel(address) as channel:
            chat = chat_pb2_grpc.ChatStub(channel)
            if not self.is_streamed:
                return (await chat.GetCompletion(request)).outputs[0].message.content
            chunks = chat.GetCompletionChunk(request)
            return "".join([chunk.outputs[0].delta.content async for chunk in chunks])


# Title, workload and rounds.
WORKLOADS = [
    ("a WebSocket session of one short turn", partial(Session, turns=1, words=5), 100),
    ("a WebSocket session of 10 turns, 50 s of audio", partial(Session, turns=10, words=50), 10),
    ("one small gRPC call", Chat, 200),
    ("a gRPC stream of 500 chunks", partial(Chat, chunks=500), 10),
]


async def play(folder, rounds, address, server=None):
    """Each recorder's times. With a server they record."""
    times, dice = {name: [] for name in RECORDERS}, random.Random(0)
    for number, each in enumerate(rounds):
        for name in dice.sample(list(RECORDERS), len(RECORDERS)):
            if server:
                server.queue(each.answer)
            started = time.perf_counter()
            with RECORDERS[name](folder / name, f"round{number}", bool(server)):
                answers = await each.call(address)
            times[name].append(time.perf_counter() - started)
            assert answers == each.expected, f"{name} gave a wrong answer"
    return times["llmtape"][1:], times["cassetter"][1:]  # The first round pays for imports.


def record(folder, rounds):
    server, address = rounds[0].start_server()
    asyncio.run(play(folder, rounds, address, server))
    server.stop()
    return address


def replay(folder, rounds, address):
    return asyncio.run(play(folder, rounds, address))


def report(folder, quick):
    print("| workload | llmtape | cassetter | llmtape as a multiple |\n|---|---|---|---|")
    # Two processes, so that the one that replays has read no cassette.
    recorder, player = (ProcessPoolExecutor(1, get_context("spawn")) for _ in range(2))
    with recorder, player:
        for at, (title, workload, count) in enumerate(WORKLOADS):
            rounds = [workload(number) for number in range(2 if quick else count + 1)]
            address = recorder.submit(record, folder / str(at), rounds).result()
            times = player.submit(replay, folder / str(at), rounds, address).result()
            cells = " | ".join(f"{statistics.median(each) * 1000:.2f} ms" for each in times)
            print(f"| {title} | {cells} | {multiple(*times)} |", flush=True)
