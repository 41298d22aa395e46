"""`llmtape.serve` beside a bare server of the same library, and under many clients at once.

The clients run in a process of their own, as they would in use.
"""

import contextvars
import http.client
import json
import os
import random
import statistics
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from multiprocessing import get_context
from urllib.parse import urlsplit

import openai
import workloads

import llmtape

CLIENTS, CHUNKS = 64, 500


class FromMemory(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        kind, body = self.server.answers[number_in(request)]
        head = f"HTTP/1.1 200 OK\r\ncontent-type: {kind}\r\ncontent-length: {len(body)}\r\n\r\n"
        self.wfile.write(head.encode() + body)


def number_in(request):
    return int(request["messages"][0]["content"].partition(":")[0])


@contextmanager
def bare_server(answers):
    with ThreadingHTTPServer(("127.0.0.1", 0), FromMemory) as server:
        server.answers = answers
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/v1"
        server.shutdown()


class Thin:
    """As much of the SDK's client as a small call needs, on http.client."""

    def __init__(self, url):
        self.chat = self.completions = self
        self._path = f"{urlsplit(url).path}/chat/completions"
        self._connection = http.client.HTTPConnection(urlsplit(url).netloc)

    def create(self, **request):
        headers = {"content-type": "application/json"}
        self._connection.request("POST", self._path, json.dumps(request).encode(), headers)
        return json.load(self._connection.getresponse(), object_hook=Fields)

    def close(self):
        self._connection.close()


class Fields:
    def __init__(self, fields):
        vars(self).update(fields)


def sdk(url):
    return openai.OpenAI(base_url=url, api_key="none", max_retries=0)


def small_calls(make_client, urls, count):
    """Each server's median time. They take turns, in shuffled order."""
    times = {url: [] for url in urls}
    with closing(make_client(urls[0])) as first, closing(make_client(urls[-1])) as last:
        clients = dict(zip(urls, (first, last), strict=False))
        for number in range(count):
            each = workloads.small_call(number)
            for url in random.sample(urls, len(urls)):
                started = time.perf_counter()
                texts = each.call(clients[url])
                times[url].append(time.perf_counter() - started)
                assert texts == each.expected
    return [statistics.median(times[url]) for url in urls]


def streams_at_once(url, numbers):
    """How many clients got their own answer."""
    together = threading.Barrier(len(numbers))

    def is_right(number):
        each = workloads.stream(number, CHUNKS)
        together.wait()
        return each.call(client) == each.expected

    with sdk(url) as client, ThreadPoolExecutor(len(numbers)) as pool:
        return sum(pool.map(is_right, numbers))


def in_clients(*task):
    """The work is handed over outside any tape, which would send its wrappers along."""

    def run():
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            return pool.submit(*task).result()

    return contextvars.Context().run(run)


def report(folder, quick):
    count = 20 if quick else 500
    streamed = range(count, count + CLIENTS)
    answers = {number: workloads.small_call(number).responses[0] for number in range(count)}
    answers |= {number: workloads.stream(number, CHUNKS).responses[0] for number in streamed}

    @contextmanager
    def served(mode):
        # The bare server is called beside it.
        tape = llmtape.tape("served", mode=mode, cassette_dir=folder, untaped="allow")
        with tape, llmtape.serve() as server:
            yield server.env["OPENAI_BASE_URL"]

    with bare_server(answers) as bare:
        os.environ["OPENAI_BASE_URL"] = bare
        with served("record") as url:
            in_clients(small_calls, Thin, [url], count)
            recorded = in_clients(streams_at_once, url, streamed)
        print("| a small call, through | bare server | `llmtape.serve` |")
        print("|---|---|---|")
        for title, make_client in ("the openai SDK", sdk), ("`http.client`", Thin):
            with served("replay") as url:
                floor, ours = in_clients(small_calls, make_client, [bare, url], count)
            print(f"| {title} | {floor * 1000:.2f} ms | {ours / floor:.2f} |", flush=True)
        with served("replay") as url:
            replayed = in_clients(streams_at_once, url, streamed)
        del os.environ["OPENAI_BASE_URL"]
    assert recorded == replayed == CLIENTS
    print(f"\nOf {CLIENTS} streams at once, {recorded} were right live and {replayed} replayed.")
