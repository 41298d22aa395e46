"""Made-up answers, and strategies for any others, shared by the tests of the format."""

import base64
import json
from dataclasses import replace
from pathlib import Path

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

from llmtape._cassette import answers, cassette_file
from llmtape._http.messages import Answer
from tests.support.properties import up_to
from tests.support.wire import aws_frame

GOLDEN = Path(__file__).with_name("golden")
FINGERPRINT = "sha256:" + "7f" * 32
PNG = b"\x89PNG\r\n\x1a\n" + bytes(range(256)) * 128

AWKWARD = [
    *["no", "On", "null", "~", "1.10", "1e-7", "0x1f", "0o7", "12:30", "2024-01-01", "<<", "="],
    *["", " ", "  ", "\n", "\n\n", "\r\n", "\t", "\0", "\x85", "\xa0", "\u2028", "\ufeff"],
    *["\ud83d", "é", "😀", "'", '"', "\\", "\\n", ": ", " #", "- ", "? ", "|", "---", "%b", ","],
    *["!tag", "*a", "&a", "{", "}", "[", "]", "$text", "word", "some words " * 9, "k" * 1100],
    *["<<<<<<< ours", "responses:", "metadata: {}"],
]
texts = st.lists(st.sampled_from(AWKWARD), max_size=5).map("".join) | st.text(max_size=8)
numbers = st.integers() | st.floats(allow_nan=False, allow_infinity=False)
scalars = texts | numbers | st.sampled_from([None, True, False, -0.0, 1e-7, 1e22, 10**40])
values = st.recursive(
    scalars,
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(texts, inner, max_size=4),
    max_leaves=12,
)


def seeded(examples):
    return settings(
        max_examples=up_to(examples),
        derandomize=True,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )


@st.composite
def mutations(draw, originals):
    """A file with a few insertions, deletions and moved or repeated lines."""
    data = draw(originals)
    random = draw(st.randoms(use_true_random=True))
    for _ in range(random.choice([1, 1, 2, 3])):
        lines = data.split(b"\n")
        row = random.randrange(len(lines))
        line = lines[row]
        at = random.choice([0, len(line), line.find(b": ") + 2, random.randint(0, len(line))])
        junk = random.choice([*AWKWARD, "0", "-1", "e", ".", "[]", "{}", "9" * 30])
        junk = junk.encode(errors="surrogatepass")
        lines[row : row + 1] = random.choice(
            [
                [line[:at] + junk + line[at:]],
                [line[:at] + junk],
                [line[:at] + line[at + random.randint(1, 2) :]],
                [b"  " + line],
                [line, random.choice(lines)],
                [],
            ]
        )
        data = b"\n".join(lines)
    return data


def compact(value):
    text = json.dumps(value, separators=(",", ":"), ensure_ascii=False)
    for line_break in "\x85\u2028\u2029":
        text = text.replace(line_break, json.dumps(line_break)[1:-1])
    return text.encode(errors="backslashreplace")


def whole(value, status=200, **headers):
    return Answer(status, {"content-type": "application/json", **headers}, compact(value))


def streamed(*blocks):
    return Answer(200, {"content-type": "text/event-stream"}, b"".join(blocks))


def event(data, name=None, newline=b"\n"):
    head = b"event: " + name.encode() + newline if name else b""
    return head + b"data: " + compact(data) + newline * 2


def typed(kind, **fields):
    return event({"type": kind, **fields}, kind)


def chunk(delta, finish=None, **fields):
    choice = {"index": 0, "delta": delta, "logprobs": None, "finish_reason": finish}
    head = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "model": "gpt-4o"}
    return event({**head, "choices": [choice], **fields})


def frame(name, data, kind="event"):
    headers = {f":{kind}-type": name, ":content-type": "application/json", ":message-type": kind}
    return aws_frame(headers, data if isinstance(data, bytes) else compact(data))


def wrapped(inner, **beside):
    inner = inner if isinstance(inner, bytes) else compact(inner)
    return frame("chunk", {"bytes": base64.b64encode(inner).decode(), **beside})


def delta(text, padding="abc"):
    return frame(
        "contentBlockDelta", {"contentBlockIndex": 0, "delta": {"text": text}, "p": padding}
    )


def framed(*frames):
    return Answer(200, {"content-type": "application/vnd.amazon.eventstream"}, b"".join(frames))


def lines(*blocks, content_type="application/x-ndjson"):
    return Answer(200, {"content-type": content_type}, b"".join(blocks))


def ollama_line(text, done=False):
    line = compact({"model": "smol", "message": {"content": text}, "done": done})
    return line.replace(b"<", rb"\u003c").replace(b">", rb"\u003e") + b"\n"


def cassette(path, *replies):
    """A cassette of these answers, and its side files."""
    entries, files = [], {}
    for reply in replies:
        entry, own_files = answers.encode(reply)
        entries.append({**entry, "metadata": {"recorded_at": "2026-01-02T03:04:05+00:00"}})
        files |= own_files
    request = {
        "fingerprint": FINGERPRINT,
        "url": "POST api.openai.com/v1/chat/completions",
        "normalized": {"messages": [{"role": "user", "content": "Rain?"}], "model": "gpt-4o"},
    }
    return cassette_file.Cassette(path, "openai", request, entries, {"function_name": "ask"}), files


def save(path, *replies):
    cassette_file.write(*cassette(path, *replies))
    return path


def replay(path):
    return [answers.decode(entry, path) for entry in cassette_file.read_for_replay(path).responses]


def edit(path, old, new):
    text = path.read_text(encoding="utf-8")
    assert old in text
    path.write_text(text.replace(old, new, 1), encoding="utf-8")


def line_with(path, text):
    lines = path.read_text(encoding="utf-8").split("\n")
    return next(number for number, line in enumerate(lines, 1) if text in line)


WORDS = ["Take", " an", " umbrella", ".\n", "It", " is", " 4 °C."]
SAMPLES = {
    "whole": [
        whole(
            {
                "text": "Take an umbrella.\n\n- It is 4 °C.\n",
                "trailing": "a hard break  \n indented",
                "arguments": '{"city":"Oslo"}',
                "exact": ["no", "1.10", "2024-01-01", "a\r\nb", "\0", 1e-7, -0.0, 10**20, None],
                "vectors": [[0.5, -1e-9], []],
                "on": {},
            },
            **{"x-request-id": "req_1"},
        ),
        whole({"error": {"message": "Slow down."}}, 429, **{"retry-after": "2"}),
        Answer(502, {"content-type": "text/html"}, b"<h1>Bad gateway</h1>\n"),
        Answer(200, {"content-type": "audio/mpeg"}, b"ID3\0\xff"),
        Answer(failure="timeout"),
    ],
    "streams": [
        streamed(
            chunk({"role": "assistant", "content": ""}),
            *(chunk({"content": w}, obfuscation="xyz"[: n % 4]) for n, w in enumerate(WORDS)),
            chunk({}, "stop"),
            b"data: [DONE]\n\n",
        ),
        streamed(
            *(typed("delta", delta=w, sequence_number=n) for n, w in enumerate(WORDS[:4])),
            b": keep-alive\n\n",
            *(typed("delta", delta=w, sequence_number=n) for n, w in enumerate(WORDS[4:], 4)),
            typed("done", text="".join(WORDS)),
        ),
        streamed(
            *(event({"text": w, "score": len(w) / 2}, newline=b"\r\n") for w in WORDS[:3]),
            b'id: 7\r\ndata:{"a":1}\r\n\r\n',
            b'{\n  "error": {"code": 503}\n}\n',
        ),
    ],
}
SINCE_VERSION_3 = {
    "endings": [
        replace(streamed(chunk({"content": "Take"})), cut=True, raised=("ReadError", "Reset.")),
        replace(streamed(typed("session.idle")), left="reading"),
        replace(streamed(typed("session.idle")), left="waiting"),
        Answer(failure="connection", raised=("ConnectError", "Refused.")),
        Answer(200, {"content-type": "application/json"}, b'{ "a" : 1.50 }\n', is_file=True),
    ],
    "frames": [
        framed(
            frame("messageStart", {"p": "abcdefg", "role": "assistant"}),
            *(delta(word, "abcdefg"[:n]) for n, word in enumerate(WORDS)),
            frame("throttlingException", {"message": "Slow down."}, "exception"),
        ),
        framed(*(wrapped({"type": "d", "delta": {"text": w}}, p="abcd") for w in WORDS)),
        framed(*(wrapped(json.dumps({"generation": w}).encode()) for w in WORDS)),
        framed(
            frame("trace", {"trace": {"rationale": {"text": "Look outside."}}}),
            *(wrapped(word.encode()) for word in WORDS),
            aws_frame({":message-type": "error", ":error-code": "Broken"}, b""),
        ),
    ],
    "lines": [
        lines(*map(ollama_line, ["<b>", *WORDS]), ollama_line("", done=True)),
        lines(
            *(compact({"event_type": "text-generation", "text": w}) + b"\n" for w in WORDS),
            b"\n",
            b'{"score":1.50}\n',
            compact({"event_type": "stream-end", "response": {"text": "".join(WORDS)}}),
            content_type="application/stream+json",
        ),
    ],
}
