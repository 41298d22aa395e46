"""Files that every later release must read the same. Add to them; never change them."""

import json

import pytest

from llmtape._cassette import cassette_file
from tests.cassette.samples import GOLDEN, SAMPLES, SINCE_VERSION_3, replay, save


@pytest.mark.parametrize("name", SAMPLES)
def test_a_golden_file_replays_the_bytes_it_was_made_from(name):
    assert replay(GOLDEN / f"{name}.yaml") == SAMPLES[name]


@pytest.mark.parametrize(("name", "said"), (SAMPLES | SINCE_VERSION_3).items())
@pytest.mark.parametrize("version", ["version3", "version4"])
def test_a_later_file_replays_the_bytes_it_was_made_from(version, name, said):
    assert replay(GOLDEN / version / f"{name}.yaml") == said


@pytest.mark.parametrize(("name", "said"), (SAMPLES | SINCE_VERSION_3).items())
def test_the_writer_still_makes_the_golden_file(name, said, tmp_path):
    golden = GOLDEN / "version4" / f"{name}.yaml"
    assert save(tmp_path / golden.name, *said).read_bytes().decode() == golden.read_text("utf-8")


def test_a_file_formatted_by_prettier_replays_the_same():
    assert replay(GOLDEN / "prettier.yaml") == SAMPLES["streams"]


def test_a_version_1_file_reads_as_one_answer():
    path = GOLDEN / "version1.yaml"
    cassette = cassette_file.read(path)
    assert cassette.extra == {}
    assert cassette.metadata == {"function_name": "app__ask"}
    assert cassette.responses[0]["metadata"] == {
        "recorded_at": "2026-01-02T03:04:05+00:00",
        "sdk_version": "openai==1.100.0",
        "latency_ms": 5,
    }
    [answer] = replay(path)
    assert json.loads(answer.content) == {
        "id": "1e5",
        "text": "Take an umbrella: it rains\nall day.",
    }
    assert cassette_file.read_for_replay(path) == cassette
    assert cassette_file.read_request(path) == cassette.request
