"""The shortcut for a usual file gives what `yaml.safe_load` gives, or nothing."""

import pytest
import yaml
from hypothesis import given

from llmtape._cassette import cassette_file, frame, schema
from tests.cassette.samples import FINGERPRINT, mutations, seeded, st

TIMES = {"recorded_at": "2026-01-02T03:04:05+00:00", "sdk_version": "openai==3.76.1"}
WHOLE = {"body": {"text": "Two\nlines\n", "n": [1]}, "metadata": TIMES | {"latency_ms": 0}}
STREAM = {
    "headers": {"x-request-id": "req_1"},
    "stream": {"events": [{"data": {"a": 1}}]},
    "metadata": TIMES | {"api_version": "2023-06-01", "latency_ms": 41, "first_chunk_ms": 7},
}
USUAL = [
    ({"url": "POST localhost/v1/chat/completions"}, [WHOLE], "app.ask"),
    ({"url": "POST x/m:go?alt=sse", "continues": FINGERPRINT}, [WHOLE, STREAM], "__main__.ask"),
]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    path, contents = tmp_path_factory.mktemp("usual") / "a.yaml", []
    for fields, responses, function in USUAL:
        request = {"fingerprint": FINGERPRINT, **fields, "normalized": {"model": "m"}}
        metadata = {"function_name": function}
        cassette_file.write(cassette_file.Cassette(path, "openai", request, responses, metadata))
        contents.append(path.read_bytes().replace(b"\n  normalized:\n    model: m", b""))
    return contents


def shortcut(data):
    before, mark, after = data.partition(b"\nresponses:\n")
    return frame.read(before, mark[1:] + after)


def in_full(data):
    loaded = yaml.safe_load(data)
    schema.check_document(loaded, needs_normalized=False)
    version = loaded.pop("cassette_version")
    return *loaded.values(), {}, version


def test_what_the_recorder_writes_takes_the_shortcut(files):
    assert [repr(shortcut(data)) for data in files] == [repr(in_full(data)) for data in files]


@seeded(1000)
@given(st.data())
def test_whatever_the_shortcut_accepts_is_what_safe_load_gives(files, data):
    mutated = data.draw(mutations(st.sampled_from(files)))
    if parts := shortcut(mutated):
        assert repr(parts) == repr(in_full(mutated))
