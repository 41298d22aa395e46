"""Embedding vectors in a side file."""

import base64
import json

import pytest

from llmtape._cassette import answers, cassette_file, vectors
from llmtape._errors import CassetteError
from tests.cassette.samples import GOLDEN, PNG, edit, replay, save, whole

NUMBERS = [0.1, -0.0, 0, 1, 1.0, 1e-7, 10**20, -0.006929283495992422] * 64
PACKED = base64.b64encode(bytes(range(256)) * 6).decode()
MANY = [NUMBERS] * 10
SHAPES = {
    "openai and voyage": {"data": [{"embedding": NUMBERS, "index": n} for n in range(10)]},
    "base64": {"data": [{"embedding": PACKED}] * 20},
    "one long base64": {"data": [{"embedding": PACKED * 20}]},
    "voyage in context": {"data": [{"data": [{"embedding": NUMBERS}] * 10}]},
    "gemini": {"embeddings": [{"values": NUMBERS}] * 10},
    "vertex": {"predictions": [{"embeddings": {"values": NUMBERS, "statistics": {}}}] * 10},
    "vertex multimodal": {"predictions": [{"imageEmbedding": NUMBERS}] * 10},
    "titan": {"embeddingsByType": {"float": NUMBERS * 10, "binary": [0, 1] * 512}},
    "nova": {"embeddings": [{"embeddingType": "TEXT", "embedding": NUMBERS * 10}]},
    "ollama": {"embeddings": MANY},
    "cohere": {"embeddings": {"float": MANY, "int8": [[-7] * 512], "base64": [PACKED]}},
    "with a picture": {"embeddings": MANY, "image": base64.b64encode(PNG).decode()},
}


@pytest.mark.parametrize("shape", SHAPES)
def test_each_shape_leaves_a_small_cassette_and_comes_back_byte_for_byte(shape, tmp_path):
    answer = whole(SHAPES[shape])
    path = save(tmp_path / "a.yaml", answer)
    assert path.stat().st_size < 1600 and len(list(tmp_path.glob("a.*.vec"))) == 1
    assert replay(path) == [answer]


def test_the_golden_file_replays_and_the_writer_still_makes_it(tmp_path):
    answer = whole({"model": "m", **SHAPES["cohere"]})
    for version in "version3", "version4":
        assert replay(GOLDEN / version / "vectors.yaml") == [answer]
    save(tmp_path / "vectors.yaml", answer)
    made, golden = (
        {path.name: path.read_bytes() for path in folder.glob("vectors.*")}
        for folder in (tmp_path, GOLDEN / "version4")
    )
    assert made == golden


def test_the_cassette_says_what_the_file_holds():
    entry, _ = answers.encode(whole(SHAPES["cohere"]))
    assert entry["body"]["embeddings"]["int8"] == ["$vector:10 (512 numbers)"]
    assert entry["body"]["embeddings"]["base64"] == ["$vector:11 (1536 bytes in base64)"]


@pytest.mark.parametrize(("length", "files"), [(16383, 0), (16384, 1)])
def test_the_limit_is_32_kb_of_vectors(length, files):
    body = {"embedding": [7] * length, "text": "a b" * 999}
    assert len(answers.encode(whole(body))[1]) == files


@pytest.mark.parametrize(
    "body",
    [
        {"logprobs": MANY, "object": "embedding"},
        {"embeddings": [[True, 1] * 9999]},
        {"embeddings": MANY, "texts": ["$vector:0"]},
    ],
    ids=["other numbers", "not numbers", "text like a marker"],
)
def test_these_stay_in_the_cassette(body):
    assert answers.encode(whole(body)) == ({"body": body}, {})


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda file: file.unlink(), "is missing"),
        (lambda file: file.write_bytes(b""), "is empty"),
        (lambda file: file.write_bytes(file.read_bytes()[:-9]), "is damaged or cut short"),
        (lambda file: file.write_bytes(file.read_bytes().replace(b"6", b"7", 1)), "is damaged"),
    ],
)
def test_a_damaged_file_is_an_error(damage, cause, tmp_path):
    path = save(tmp_path / "a.yaml", whole(SHAPES["ollama"]))
    [file] = tmp_path.glob("*.vec")
    damage(file)
    for read in replay, lambda path: cassette_file.read_side_files(cassette_file.read(path)):
        with pytest.raises(CassetteError, match=rf"a\.yaml, line \d+: .*{file.name} {cause}"):
            read(path)


def test_a_marker_can_be_edited_but_must_name_a_vector(tmp_path):
    path = save(tmp_path / "a.yaml", whole(SHAPES["ollama"]))
    edit(path, "$vector:0 (512 numbers)", "[1, 0.5]")
    assert json.loads(replay(path)[0].content) == {"embeddings": [[1, 0.5], *MANY[1:]]}
    edit(path, "$vector:9", "$vector:10")
    with pytest.raises(CassetteError, match="has no vector 10"):
        replay(path)


def test_markers_cannot_make_an_answer_larger_than_the_limit(tmp_path, monkeypatch):
    path = save(tmp_path / "a.yaml", whole(SHAPES["ollama"]))
    monkeypatch.setattr(vectors, "MAX_BYTES", 9999)
    with pytest.raises(CassetteError, match="size limit"):
        replay(path)
