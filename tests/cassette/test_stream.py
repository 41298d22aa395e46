import json
import random
import string

import pytest
from hypothesis import given

from llmtape._cassette import cassette_file
from llmtape._cassette.streams import unpack
from llmtape._cassette.streams.pack import pack
from llmtape._errors import CassetteError
from llmtape._http.framing import SSE
from tests.cassette.samples import (
    SAMPLES,
    WORDS,
    chunk,
    edit,
    event,
    line_with,
    replay,
    save,
    seeded,
    st,
    streamed,
    texts,
    typed,
    values,
)

small = st.integers(0, 3)
payloads = st.one_of(
    st.fixed_dictionaries({"index": small, "delta": texts, "n": small}),
    st.fixed_dictionaries({"text": st.sampled_from(["a", "aa", "$text", "$text.all"])}),
    st.fixed_dictionaries({"parts": st.lists(st.fixed_dictionaries({"text": texts}), max_size=2)}),
    st.fixed_dictionaries({"word": st.sampled_from(["", "a", "1"]), "$word": values}),
    st.lists(values, max_size=2),
)
framing = ["data: ", "data:", "event: e", "id: 1", ": hi", "[DONE]", "{", "%s", "\n", "\r", "\n\n"]
noise = st.lists(st.sampled_from(framing), max_size=6).map(lambda parts: "".join(parts).encode())
events = st.builds(event, payloads, st.sampled_from([None, "e"]), st.sampled_from([b"\n", b"\r\n"]))


def data_of(answer):
    return [json.loads(e.data) for e in SSE.events(answer.content) if e.data and e.data[0] == "{"]


@seeded(100)
@given(st.lists(events | events | noise, min_size=4, max_size=30))
def test_any_stream_of_compact_json_comes_back_byte_for_byte(tmp_path, blocks):
    answer = streamed(*blocks)
    path = save(tmp_path / "a.yaml", answer)
    assert "stream" in cassette_file.read(path).responses[0]
    assert replay(path) == [answer]


def test_only_the_spacing_of_json_changes():
    packed = pack(b'event: e\ndata: {"b": 1, "a": [2, 3]   }\n\n')
    assert unpack.unpack(packed) == b'event: e\ndata: {"b":1,"a":[2,3]}\n\n'


def test_500_chunks_with_random_padding_take_under_10_kb(tmp_path):
    pick = random.Random(0)
    chunks = [
        chunk(
            {"content": pick.choice(WORDS)},
            created=1700000000 + number // 40,
            obfuscation="".join(pick.choices(string.ascii_letters, k=pick.randrange(16))),
        )
        for number in range(500)
    ]
    answer = streamed(chunk({"role": "assistant", "content": ""}), *chunks, chunk({}, "stop"))
    path = save(tmp_path / "a.yaml", answer)
    assert path.stat().st_size < 10_000
    assert replay(path) == [answer]


def test_interleaved_tool_calls_each_read_in_one_place():
    def piece(index, text):
        return chunk({"tool_calls": [{"index": index, "function": {"arguments": text}}]})

    first, second = '{"city":"Oslo"}', '{"city":"Rome"}'
    content = b"".join(piece(0, a) + piece(1, b) for a, b in zip(first, second, strict=True))
    packed = pack(content)
    assert packed["text"] == {"arguments": first, "arguments_2": second}
    assert len(packed["events"]) == 2
    assert unpack.unpack(packed) == content


def test_text_reads_in_one_place_though_its_events_differ_in_shape():
    content = event({"text": "Take"}) + event({"text": " care", "finishReason": "STOP"})
    assert pack(content)["text"] == {"text": "Take care"}


@pytest.mark.parametrize("text", ["", "No", "Leave the umbrella at home. " * 9])
def test_edited_text_changes_the_chunks_and_the_event_that_repeats_them(tmp_path, text):
    path = save(tmp_path / "a.yaml", SAMPLES["streams"][1])
    edit(path, "|-\n        Take an umbrella.\n        It is 4 °C.", json.dumps(text))
    *chunks, done = data_of(replay(path)[0])
    assert "".join(chunk["delta"] for chunk in chunks) == done["text"] == text
    assert [chunk["sequence_number"] for chunk in chunks] == list(range(len(WORDS)))


def test_text_stays_whole_when_the_number_of_events_is_edited(tmp_path):
    path = save(tmp_path / "a.yaml", streamed(*(typed("e", delta=word) for word in WORDS)))
    edit(path, "times: 7", "times: 2")
    assert [data["delta"] for data in data_of(replay(path)[0])] == [
        "Take an umbrell",
        "a.\nIt is 4 °C.",
    ]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("times: 7", "times: 99999999999", "limit of 1,000,000 events"),
        ("times: 7", "times: 900000", "size limit"),
        ("times: 7", "turns: 1*999999999999", "limit of 1,000,000 events"),
    ],
)
def test_a_small_file_cannot_unpack_to_a_huge_stream(tmp_path, old, new, cause):
    path = save(tmp_path / "a.yaml", SAMPLES["streams"][0])
    edit(path, old, new)
    with pytest.raises(CassetteError, match=cause):
        replay(path)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('sequence_number: "0..6"', 'sequence_number: "0..2"', "7 times, but it has 3"),
        ('turns: "4 1 3"', "turns: often", "expected numbers"),
        ('raw: ": keep-alive\\n\\n"', "row: hello", "either `data` or `raw`"),
        ('delta: "4 3 9', 'reply: "4 3 9', "`cuts` has 'reply', but `text` doesn't"),
        ("event: done", "event: [done]", "`event` must be text"),
    ],
)
def test_a_bad_edit_of_a_stream_is_reported_at_its_line(tmp_path, old, new, cause):
    path = save(tmp_path / "a.yaml", *SAMPLES["streams"])
    edit(path, old, new)
    with pytest.raises(CassetteError, match=f"a.yaml, line {line_with(path, new)}: .*{cause}"):
        replay(path)
