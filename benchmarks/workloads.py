"""The calls that are timed, with made-up answers shaped like OpenAI's.

Each round of a workload has its own prompts, ids and answers, so that no cache can flatter it.
"""

import json
import random
from collections.abc import Callable
from typing import NamedTuple

SENTENCE = "the rain in Oslo will likely stop by noon, so bring light shoes and one warm coat."
WORDS = SENTENCE.split()
MODEL = "gpt-4o-mini"
USAGE = {
    "prompt_tokens": 19,
    "completion_tokens": 10,
    "total_tokens": 29,
    "prompt_tokens_details": {"cached_tokens": 0, "audio_tokens": 0},
    "completion_tokens_details": {"reasoning_tokens": 0, "audio_tokens": 0},
}


class Round(NamedTuple):
    responses: list[tuple[str, bytes]]  # content type and body, in order
    call: Callable  # takes a client, and returns what it was told
    expected: list[str]


def prose(dice, words):
    return " ".join(dice.choices(WORDS, k=words))


def envelope(dice, kind):
    return {
        "id": f"chatcmpl-{dice.getrandbits(116):029x}",
        "object": kind,
        "created": dice.randrange(1_790_000_000, 1_800_000_000),
        "model": f"{MODEL}-2024-07-18",
        "service_tier": "default",
        "system_fingerprint": "fp_560af6e559",
    }


def completion(dice, text):
    message = {"role": "assistant", "content": text, "refusal": None, "annotations": []}
    choice = {"index": 0, "message": message, "logprobs": None, "finish_reason": "stop"}
    usage = USAGE | {"prompt_tokens": dice.randrange(999), "total_tokens": dice.randrange(999)}
    body = envelope(dice, "chat.completion") | {"choices": [choice], "usage": usage}
    return "application/json", json.dumps(body).encode()


def small_call(number):
    dice = random.Random(number)
    messages = [{"role": "user", "content": f"{number}: {prose(dice, 12)}"}]
    text = prose(dice, 10)

    def call(client):
        answer = client.chat.completions.create(model=MODEL, messages=messages)
        return [answer.choices[0].message.content]

    return Round([completion(dice, text)], call, [text])


def stream(number, chunks):
    dice = random.Random(number)
    messages = [{"role": "user", "content": f"{number}: {prose(dice, 12)}"}]
    pieces = [f" {word}" for word in dice.choices(WORDS, k=chunks)]
    head = envelope(dice, "chat.completion.chunk")

    def event(delta, finish=None):
        choice = {"index": 0, "delta": delta, "logprobs": None, "finish_reason": finish}
        padding = "".join(dice.choices("abcdefXYZ019", k=dice.randrange(1, 11)))
        return f"data: {json.dumps(head | {'choices': [choice], 'obfuscation': padding})}\n\n"

    events = [event({"role": "assistant", "content": ""}), *(event({"content": p}) for p in pieces)]
    body = "".join([*events, event({}, "stop"), "data: [DONE]\n\n"]).encode()

    def call(client):
        answer = client.chat.completions.create(model=MODEL, messages=messages, stream=True)
        return ["".join(chunk.choices[0].delta.content or "" for chunk in answer)]

    return Round([("text/event-stream", body)], call, ["".join(pieces)])


def conversation(number, turns):
    dice = random.Random(number)
    system = f"{number}: {prose(dice, 600)}"[:2048]
    tools = [tool(dice, f"tool_{each}") for each in range(10)]
    questions = [prose(dice, 12) for _ in range(turns)]
    texts = [prose(dice, 25) for _ in range(turns)]

    def call(client):
        messages = [{"role": "system", "content": system}]
        for question in questions:
            messages.append({"role": "user", "content": question})
            answer = client.chat.completions.create(model=MODEL, messages=messages, tools=tools)
            messages.append({"role": "assistant", "content": answer.choices[0].message.content})
        return [message["content"] for message in messages[2::2]]

    return Round([completion(dice, text) for text in texts], call, texts)


def tool(dice, name):
    fields = {
        "query": {"type": "string", "description": prose(dice, 8)},
        "limit": {"type": "integer", "description": prose(dice, 6)},
    }
    schema = {"type": "object", "properties": fields, "required": ["query"]}
    function = {"name": name, "description": prose(dice, 15), "parameters": schema}
    return {"type": "function", "function": function}
