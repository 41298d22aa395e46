import base64
import json
import struct
import zlib

import pytest
from hypothesis import given

from llmtape._http.messages import Answer
from llmtape._request.echo import echoed, swap
from llmtape._request.redact import Redactor
from tests.request.making import (
    events_of,
    seeded,
    stream,
    stream_cuts,
    stream_kinds,
    through_stream,
    whole,
)


def swapped(answer, swaps):
    return swap(answer, {old: old for old in swaps}, swaps)


def test_only_values_that_the_answer_repeats_are_echoes():
    answer = stream([{"id": "b-1", "delta": "a-"}, {"id": "b-1", "delta": "12"}])
    assert echoed(answer, {"p": "a-1", "q": "a-12", "r": "b-1"}) == {"q": "a-12"}


def test_the_same_answer_comes_back_when_nothing_differs():
    answer = whole({"text": "a-1"})
    assert swap(answer, {"p": "a-1"}, {"p": "a-1"}) is answer
    assert swap(answer, {"p": "a-1"}, {}) is answer


@pytest.mark.parametrize(
    ("text", "swaps", "expected"),
    [
        ("order-1, order-12, reorder-1", {"order-1": "X"}, "X, order-12, reorder-1"),
        ("ab-1 ab-2", {"ab-1": "ab-2", "ab-2": "ab-1"}, "ab-2 ab-1"),
        ("ab-1-b ab-1", {"ab-1": "X", "ab-1-b": "ab-1-b"}, "ab-1-b X"),
        ("file_ab-1.txt 是ab-1的", {"ab-1": "X"}, "file_X.txt 是X的"),
        ("2024-01-01T10:00", {"2024-01-01": "2025-02-02"}, "2025-02-02T10:00"),
        ("1212, 1212.5, 0.1212, 1212.", {"1212": "7"}, "7, 1212.5, 0.1212, 7."),
        ("ab-1", {"ab-1": r"\1\g<0>"}, r"\1\g<0>"),
    ],
)
def test_whole_matches_are_swapped_in_one_pass(text, swaps, expected):
    assert json.loads(swapped(whole({"text": text}), swaps).content) == {"text": expected}


def test_arguments_follow_but_the_providers_own_fields_do_not():
    def body(value):
        fixed = dict.fromkeys(["id", "model", "signature", "thoughtSignature", "call_id"], "4141")
        data = {"id": value, "number": int(value), value: 1}
        return {
            **fixed,
            "tokens": 4141,
            "input": data,
            "arguments": json.dumps(data),
            "text": value,
        }

    assert json.loads(swapped(whole(body("4141")), {"4141": "5252"}).content) == body("5252")
    assert events_of(swapped(stream([body("4141")]), {"4141": "5252"})) == [body("5252")]


def test_whole_values_in_successive_events_are_not_joined():
    def events(value):
        return [{"parts": [{"functionCall": {"args": {"text": text}}}]} for text in (value, "2")]

    assert events_of(swapped(stream(events("ab-1")), {"ab-1": "X"})) == events("X")


def test_binary_content_is_never_swapped():
    answer = Answer(content=b"\xff 4141 ")
    assert swapped(answer, {"4141": "5"}) is answer


def test_the_rest_of_a_stream_keeps_its_bytes():
    form = b': hi\r\n\r\nid: 1\r\nevent: e\r\ndata: {"delta":"%b"}\r\n\r\ndata: {"n": 1.50}\n\n'
    headers = {"content-type": "text/event-stream"}
    assert swapped(Answer(200, headers, form % b"ab-1"), {"ab-1": "X"}).content == form % b"X"


@seeded
@given(stream_kinds, stream_cuts)
def test_echoes_follow_across_chunks_and_are_escaped_in_arguments(kind, cuts):
    def texts(order, path):
        held = json.dumps({"path": f"😀\n{path}", "inner": json.dumps([path, order])})
        return [f"{order} not order-12 in {path}", held]

    old, new = ("order-1", r"C:\Temp\é"), ("order-345", 'D:\\new "dir"')
    swaps = dict(zip(old, new, strict=True))
    found = through_stream(lambda answer: swapped(answer, swaps), kind, texts(*old), cuts)
    assert found == texts(*new)


def bedrock(*texts):
    content, headers = b"", b"\x0b:event-type\x07\x00\x05chunk"
    for text in texts:
        event = json.dumps({"delta": {"text": text}}, separators=(",", ":"))
        payload = b'{"bytes":"%b","p":"abc"}' % base64.b64encode(event.encode())
        frame = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
        frame += struct.pack(">I", zlib.crc32(frame)) + headers + payload
        content += frame + struct.pack(">I", zlib.crc32(frame))
    return Answer(200, {"content-type": "application/vnd.amazon.eventstream"}, content + b"cut")


def test_bedrock_frames_are_rebuilt_with_their_checksums():
    found = swapped(bedrock("see ab", "-1.", "Bye"), {"ab-1": "ab-234"})
    assert found == bedrock("see ab-234", ".", "Bye")


def test_a_short_value_stays_in_the_name_of_an_argument():
    def body(value):
        data = {"line 1": int(value), "1": value, "note": "1 item"}
        return {"input": data, "arguments": json.dumps(data)}

    assert json.loads(swap(whole(body("1")), {"p": "1"}, {"p": "7"}).content) == body("7")


@pytest.mark.parametrize("start", ["", " ", "  "])
def test_a_secret_comes_back_into_bedrock_frames(start):
    stored = Redactor(["pin"]).knowing({"pin": "123456"}).answer(bedrock(f"{start}123", "456."))
    found = Redactor(["pin"]).knowing({"pin": "654321"}).restored(stored)
    assert found == bedrock(f"{start}654321", ".")
    assert Redactor().restored(stored) == bedrock(f"{start}[REDACTED]", ".")
