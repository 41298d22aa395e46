"""The calls behind the cassettes in this folder, which llmtape 0.3.0 recorded.

The answers are those of the fake provider in tests/support. Never record them again.
"""

import dataclasses
import datetime
import gzip
import json
from contextlib import closing
from pathlib import Path

import boto3
import ollama
import openai
import pytest
import requests

import llmtape
from tests.cassette.version2 import calls as of_version2
from tests.cassette.version2.calls import ORDER
from tests.support.aws import ASK, KEYS
from tests.support.calls import ask

CASSETTES = Path(__file__).with_name("cassettes")
ran = []  # the tools that really ran


@dataclasses.dataclass
class Order:
    number: str
    placed: datetime.date


@llmtape.tool
def find_order(number, sort):
    ran.append(number)
    if number == "none":
        raise KeyError(number)
    return Order(number, datetime.date(2026, 1, 2)), b"\0\xff"


class Account:
    @llmtape.tool
    def balance(self, currency="EUR"):
        ran.append(currency)
        return {"amount": 5, "currency": currency}


def tools(clients):
    with pytest.raises(KeyError, match="none"):
        find_order("none", {})
    return [repr(find_order("A1", {"price": 1, "name": -1})), Account().balance()]


def tool_turn(clients):
    function = {"name": "find_order", "arguments": '{"number": "A1", "sort": {}}'}
    call = {"id": "call_Ab3", "type": "function", "function": function}
    messages = [
        {"role": "user", "content": "Where is A1?"},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "call_Ab3", "content": "Shipped"},
    ]
    return [ask(clients.openai(), messages=messages)]


def other_clients(clients):
    url, messages = clients.url, [{"role": "user", "content": "Hi"}]
    body = json.dumps({"model": "gpt-test", "messages": messages}).encode()
    headers = {"content-type": "application/json"}
    # Python's releases differ in the header, and in how they compress.
    packed = b"\x1f\x8b\x08\0\0\0\0\0\0\x03" + gzip.compress(body, compresslevel=0)[10:]
    plain, zipped = (
        requests.post(f"{url}/v1/chat/completions", data, headers=headers | more).json()
        for data, more in [(body, {}), (packed, {"content-encoding": "gzip"})]
    )
    options = {"endpoint_url": url, "region_name": "us-east-1", **KEYS}
    arn = "arn:aws:bedrock:us-east-1:123456789012:application-inference-profile/abc"
    with closing(boto3.Session().client("bedrock-runtime", **options)) as bedrock:
        whole = bedrock.converse(**ASK | {"modelId": arn})["output"]
        streamed = list(bedrock.converse_stream(**ASK)["stream"])
    local = ollama.Client(url)
    with closing(local._client):
        said = local.chat("llama-test", messages).message.content
    return [plain["choices"], zipped["choices"], whole, streamed, said]


def failure(clients):
    with pytest.raises(openai.NotFoundError) as caught:
        ask(clients.openai())
    return [caught.value.status_code, caught.value.body]


def clock(clients, times=("10:00:00", "10:00:00")):
    return [ask(clients.openai(), f"From 2026-01-02T{times[0]} to 2026-01-02T{times[1]}: {ORDER}")]


def redacted(clients, number="078-05-1120"):
    return [ask(clients.openai(), json.dumps({"ssn": number}))]


OPTIONS = {
    of_version2.masked: {"mask": ["uuid"]},
    clock: {"mask": ["datetime", "uuid"]},
    redacted: {"redact": ["ssn"]},
    other_clients: {"endpoints": ["localhost"]},
}
PROGRAMS = *of_version2.PROGRAMS, tools, tool_turn, other_clients, failure, clock, redacted


def run(program, clients, *arguments):
    with llmtape.tape(program.__name__, **OPTIONS.get(program, {})):
        return program(clients, *arguments)
