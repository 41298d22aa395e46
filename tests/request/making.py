"""Requests, streams and random JSON for the tests of this folder."""

import json
from urllib.parse import urlsplit

from hypothesis import settings
from hypothesis import strategies as st

from llmtape._http.framing import SSE
from llmtape._http.messages import Answer, SentRequest
from llmtape._request.normalize import normalize
from llmtape._request.redact import redactor_for
from llmtape._request.request import StoredRequest, fingerprint
from tests.support.properties import up_to

CHAT = "https://api.openai.com/v1/chat/completions"
OWN_KEY = "plain/credential-7c1f0b9e42d8"
# Built in pieces, so that secret scanners pass over this file.
SHAPED_KEYS = [
    "sk-" + "proj-Ab1_" * 5,
    "sk-" + "ant-api03-" + "x9" * 20,
    "AIza" + "B7x_-" * 7,
    "ya29." + "a0.B7x" * 6,
    "AKIA" + "Q7" * 8,
    "ABSK" + "QmVkcm9ja0FQSUtleS" + "Q7b/" * 16,
    *(prefix + "Ab3" * 12 for prefix in ("gsk_", "hf_", "ghp_", "xai-", "pplx-")),
    "github_pat_" + "Ab3_" * 12,
    "eyJ" + "a1" * 8 + ".eyJ" + "b2" * 8 + "." + "c3" * 8,
]

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=up_to(150))


def json_values(texts):
    leaves = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | texts
    return st.recursive(
        leaves,
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
        max_leaves=8,
    )


def sent(*args, **kwargs):
    return with_redactor(*args, **kwargs)[0]


def with_redactor(body=None, url=CHAT, headers=None, keys=(), match=()):
    content = body if isinstance(body, bytes) else json.dumps(body or {}).encode()
    outgoing = SentRequest("", "POST", url, urlsplit(url).path, headers or {}, content)
    return normalize(outgoing, redactor_for(keys, url, outgoing.headers), match)


def same(a, b):
    return fingerprint(a) == fingerprint(b)


def chat(*texts, **fields):
    messages = [{"role": "user", "content": text} for text in texts]
    return StoredRequest("POST host/v1/chat/completions", (), {"messages": messages, **fields})


def whole(body, status=200):
    return Answer(status, {"content-type": "application/json"}, json.dumps(body).encode())


def stream(events):
    content = b"".join(SSE.write(json.dumps(event)) for event in events)
    return Answer(200, {"content-type": "text/event-stream"}, content)


def events_of(answer):
    return [json.loads(event.data) for event in SSE.events(answer.content)]


def _chat_call(lane, piece):
    call = {"index": lane, "function": {"arguments": piece}}
    return {"id": "c1", "choices": [{"index": 0, "delta": {"tool_calls": [call]}}]}


# For each kind of stream: the event that carries a piece in a lane, and the way back.
STREAMS = {
    "chat text": (
        lambda lane, piece: {"choices": [{"index": lane, "delta": {"content": piece}}]},
        lambda event: event["choices"][0]["delta"]["content"],
    ),
    "chat arguments": (
        _chat_call,
        lambda event: event["choices"][0]["delta"]["tool_calls"][0]["function"]["arguments"],
    ),
    "responses": (
        lambda lane, piece: {"type": "output_text.delta", "output_index": lane, "delta": piece},
        lambda event: event["delta"],
    ),
    "anthropic": (
        lambda lane, piece: {"index": lane, "delta": {"type": "json", "partial_json": piece}},
        lambda event: event["delta"]["partial_json"],
    ),
    "gemini": (
        lambda lane, piece: {
            "candidates": [{"index": lane, "content": {"parts": [{"text": piece}]}}]
        },
        lambda event: event["candidates"][0]["content"]["parts"][0]["text"],
    ),
}


def through_stream(change, kind, texts, cuts):
    """Stream the texts interleaved, each cut at `cuts`, and read them back after `change`."""
    write, read = STREAMS[kind]
    edges = [0, *sorted(cuts), None]
    order = [(lane, at) for at in range(len(cuts) + 1) for lane in range(len(texts))]
    events = [write(lane, texts[lane][edges[at] : edges[at + 1]]) for lane, at in order]
    results = [""] * len(texts)
    for (lane, _), event in zip(order, events_of(change(stream(events))), strict=True):
        results[lane] += read(event)
    return results


stream_kinds = st.sampled_from(sorted(STREAMS))
stream_cuts = st.lists(st.integers(0, 90), max_size=12)
