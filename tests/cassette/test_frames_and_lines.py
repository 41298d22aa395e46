"""Streams of AWS frames and of JSON lines, as they are stored."""

import base64
import json
import random
import string

import pytest
from botocore.eventstream import EventStreamBuffer
from hypothesis import given

from llmtape._cassette import answers, cassette_file
from llmtape._errors import CassetteError
from llmtape._http.messages import Answer
from tests.cassette.samples import (
    PNG,
    SINCE_VERSION_3,
    WORDS,
    compact,
    delta,
    edit,
    frame,
    framed,
    line_with,
    lines,
    ollama_line,
    replay,
    save,
    seeded,
    st,
    texts,
    values,
    wrapped,
)
from tests.support.wire import aws_chunk, aws_frame

CONVERSE, INVOKE, SPACED, AGENT = SINCE_VERSION_3["frames"]
OLLAMA, COHERE = SINCE_VERSION_3["lines"]
SAID = "|-\n        Take an umbrella.\n        It is 4 °C."

objects = st.one_of(
    st.fixed_dictionaries({"delta": st.fixed_dictionaries({"text": texts})}),
    st.fixed_dictionaries({"p": st.sampled_from(["", "ab", "$p", "x"]), "text": texts}),
    st.fixed_dictionaries({"bytes": values}),
    st.lists(values, max_size=2),
)
payloads = st.one_of(
    objects.map(compact),
    objects.map(lambda value: json.dumps(value).encode()),
    texts.map(lambda text: text.encode(errors="replace")),
)
frames = st.one_of(
    st.builds(frame, st.sampled_from(["a", "chunk"]), payloads),
    st.builds(frame, st.just("b"), payloads, st.just("exception")),
    st.builds(wrapped, payloads),
    st.builds(aws_chunk, objects),
)


def stored(path):
    return cassette_file.read(path).responses[0]


def through_botocore(answer):
    """It checks each frame's lengths and checksums."""
    buffer = EventStreamBuffer()
    buffer.add_data(answer.content)
    return [json.loads(message.payload) for message in buffer]


@seeded(60)
@given(st.lists(frames, max_size=12), st.lists(payloads | st.sampled_from([b"\n", b"\r\n"])))
def test_any_frames_and_lines_come_back_byte_for_byte(tmp_path, blocks, pieces):
    said = [framed(*blocks), lines(*pieces)]
    path = save(tmp_path / "a.yaml", *said)
    assert all("stream" in entry for entry in cassette_file.read(path).responses)
    assert replay(path) == said


@pytest.mark.parametrize("text", ["", "No", 'Leave "it" at home, 100% <é>. ' * 9])
@pytest.mark.parametrize(
    ("answer", "piece"),
    [
        (CONVERSE, lambda event: event.get("delta", {}).get("text", "")),
        (INVOKE, lambda event: json.loads(base64.b64decode(event["bytes"]))["delta"]["text"]),
        (SPACED, lambda event: json.loads(base64.b64decode(event["bytes"]))["generation"]),
        (
            framed(*(wrapped(word.encode()) for word in WORDS)),
            lambda event: base64.b64decode(event["bytes"]).decode(),
        ),
    ],
    ids=["converse", "invoke", "spaced", "agent"],
)
def test_edited_text_replays_in_sound_frames(tmp_path, answer, piece, text):
    path = save(tmp_path / "a.yaml", answer)
    edit(path, SAID, json.dumps(text))
    events = through_botocore(replay(path)[0])
    assert "".join(map(piece, events)) == text
    assert len(events) == len(through_botocore(answer))


def test_edited_text_replays_in_lines_and_in_the_line_that_repeats_it(tmp_path):
    path = save(tmp_path / "a.yaml", COHERE)
    edit(path, SAID, r'"Two\nlines."')
    *pieces, end = map(json.loads, filter(None, replay(path)[0].content.splitlines()))
    assert "".join(p.get("text", "") for p in pieces) == end["response"]["text"] == "Two\nlines."


def test_ollamas_escapes_do_not_break_up_the_text(tmp_path):
    packed = stored(save(tmp_path / "a.yaml", OLLAMA))["stream"]
    assert packed["text"] == {"content": "<b>" + "".join(WORDS)}
    assert [event.get("times") for event in packed["events"]] == [8, None]


def test_500_padded_events_take_under_8_kb(tmp_path):
    pick = random.Random(0)
    padding = string.ascii_letters + string.digits
    answer = framed(*(delta(pick.choice(WORDS), padding[: pick.randrange(63)]) for _ in range(500)))
    path = save(tmp_path / "a.yaml", answer)
    assert path.stat().st_size < 8_000
    assert replay(path) == [answer]


def test_events_that_are_added_by_hand_need_no_padding(tmp_path):
    path = save(tmp_path / "a.yaml", CONVERSE)
    edit(path, "times: 7", "times: 20")
    deltas = through_botocore(replay(path)[0])[1:-1]
    assert (len(deltas), "".join(e["delta"]["text"] for e in deltas)) == (20, "".join(WORDS))


@pytest.mark.parametrize(
    "make",
    [
        lambda image: framed(frame("files", {"files": [{"bytes": image}]})),
        lambda image: framed(wrapped({"image": image}), wrapped({"image": "AAAA"})),
        lambda image: lines(ollama_line("Look"), compact({"image": image}) + b"\n"),
    ],
)
def test_large_base64_goes_into_a_side_file(tmp_path, make):
    answer = make(base64.b64encode(PNG).decode())
    path = save(tmp_path / "a.yaml", answer)
    assert [file.read_bytes() for file in tmp_path.glob("a.*.png")] == [PNG]
    assert path.stat().st_size < 1000
    assert replay(path) == [answer]


@pytest.mark.parametrize(
    "content",
    [
        delta("a") + delta("b")[:-9],
        delta("a")[:-4] + b"\0\0\0\0",
        frame("a", b"\xff"),
        aws_frame({"a": "b"}, b"{}").replace(b"a\x07", b"a\x06"),
    ],
    ids=["cut short", "wrong checksum", "binary", "a header that is not text"],
)
def test_frames_that_events_cannot_stand_for_are_kept_in_a_side_file(tmp_path, content):
    path = save(tmp_path / "a.yaml", framed(content))
    assert "file" in stored(path)
    assert replay(path) == [framed(content)]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("framing: aws", "framing: awz", "`framing` must be"),
        ("- event: messageStart", "- spelling: go", "exactly one of `event`"),
        ("- event: messageStart", "- headers: {a: 1}", "must be a short text"),
        ("- event: messageStart", "- spelling: rust\n      event: a", "`spelling` must be"),
    ],
)
def test_a_bad_edit_is_named_with_its_line(tmp_path, old, new, cause):
    path = save(tmp_path / "a.yaml", CONVERSE)
    line = line_with(path, old)
    edit(path, old, new)
    with pytest.raises(CassetteError, match=rf"\b{line}\b.*{cause}"):
        replay(path)


def test_the_headers_that_botocore_reads_are_stored():
    names = ["x-amzn-errortype", "x-amzn-bedrock-input-token-count", "x-amzn-requestid"]
    names += ["x-amz-bedrock-agent-session-id", "x-amz-bedrock-flow-execution-id"]
    headers = dict.fromkeys([*names, "x-amz-security-token", "date"], "1")
    assert set(answers.encode(Answer(200, headers))[0]["headers"]) == set(names)
