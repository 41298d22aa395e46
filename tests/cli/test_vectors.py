"""Large embeddings through the real clients, and through the commands that move cassettes."""

import base64
import contextlib
import json
import struct
import sys
import uuid

import boto3
import ollama
import pytest
import yaml

import llmtape
from llmtape._cassette.folder.view import CassetteView
from llmtape._config import process
from tests.support import wire

VECTORS = [[(row * 997 + n) / 4096 for n in range(1024)] for row in range(8)]
TEXTS = list("abcdefgh")


def openai_body(vectors=VECTORS, **fields):
    data = [{"object": "embedding", "index": n, "embedding": v} for n, v in enumerate(vectors)]
    return {"object": "list", "data": data, "model": "m", **fields}


def through_openai(clients):
    return [
        each.embedding for each in clients.openai().embeddings.create(model="m", input=TEXTS).data
    ]


def through_gemini(clients, **options):
    answer = clients.gemini(**options).models.embed_content(model="embedding-1", contents=TEXTS)
    return [each.values for each in answer.embeddings]


def through_ollama(clients):
    client = ollama.Client(clients.url)
    with contextlib.closing(client), llmtape.tape("embed", endpoints=["localhost"]):
        return client.embed("m", TEXTS).embeddings


def through_bedrock(clients):
    keys = {"aws_access_key_id": "stub", "aws_secret_access_key": "stub"}
    client = boto3.client("bedrock-runtime", "us-east-1", endpoint_url=clients.url, **keys)
    with contextlib.closing(client):
        answer = client.invoke_model(modelId="cohere.embed-v3", body=json.dumps({"texts": TEXTS}))
        return json.load(answer["body"])["embeddings"]


PACKED = [base64.b64encode(struct.pack("<1024f", *vector)).decode() for vector in VECTORS]
CALLS = {
    "openai": (through_openai, openai_body()),
    "openai in base64": (through_openai, openai_body(PACKED)),
    "gemini": (through_gemini, {"embeddings": [{"values": vector} for vector in VECTORS]}),
    "vertex": (
        lambda clients: through_gemini(clients, vertexai=True),
        {"predictions": [{"embeddings": {"values": vector}} for vector in VECTORS]},
    ),
    "ollama": (through_ollama, {"model": "m", "embeddings": VECTORS}),
    "bedrock": (through_bedrock, {"embeddings": VECTORS}),
}


@pytest.mark.parametrize("name", CALLS)
def test_each_client_gets_its_vectors_back(name, clients, provider, record, cassette_dir):
    call, body = CALLS[name]
    program = llmtape.tape("embed")(call)
    provider.queue(wire.whole(body))
    assert record(program, clients) == program(clients) == VECTORS
    [side_file], [cassette] = cassette_dir.glob("*.vec"), cassette_dir.glob("*.yaml")
    assert cassette.stat().st_size < 2000 < side_file.stat().st_size
    assert json.loads(CassetteView(cassette).calls()[0].answer.content) == body


@pytest.fixture
def embed(client):
    def embed(name="embed", user="ada", **options):
        with llmtape.tape(name, **options):
            answer = client.embeddings.create(model="m", input=TEXTS, user=user)
        assert [each.embedding for each in answer.data] == VECTORS
        return answer

    return embed


def test_accept_copies_the_file_and_delete_removes_it(
    embed, provider, record, miss, cli, cassette_dir
):
    provider.queue(wire.whole(openai_body()))
    record(embed)
    miss(embed, "renamed")
    cli("accept", "--yes")
    cli("delete", "embed", "--yes")
    embed("renamed")
    files = sorted((path.name[:7], path.suffix) for path in cassette_dir.iterdir())
    assert files == [("renamed", ".vec"), ("renamed", ".yaml")]


def test_prune_removes_the_file(embed, provider, record, cli, cassette_dir, tmp_path, request):
    # xdist's workers share the checkout, and two prunes in one project stop each other.
    request.addfinalizer(process.change(start_dir=str(tmp_path)))
    provider.queue(wire.whole(openai_body()))
    record(embed)
    program = "import llmtape\nwith llmtape.tape('embed'): pass"
    cli("prune", "--all", "--yes", "--", sys.executable, "-c", program)
    assert list(cassette_dir.glob("*")) == []


def test_check_finds_a_cut_file_and_record_mends_it(
    embed, provider, record, cli, cassette_dir, set_mode
):
    provider.queue(*[wire.whole(openai_body())] * 2)
    record(embed)
    [file] = cassette_dir.glob("*.vec")
    file.write_bytes(file.read_bytes()[:999])
    with pytest.raises(llmtape.CassetteError, match="cut short"):
        embed()
    assert f"{file.name} is damaged or cut short" in cli("check", code=1).out
    set_mode("record")
    embed()
    cli("check")


def test_an_echo_beside_the_vectors_is_brought_up_to_date(embed, provider, record):
    def program(times):
        user = str(uuid.uuid4())
        with llmtape.tape("outer", mask=["uuid"]):
            return [embed(user=user).note == user for _ in range(times)]

    provider.queue(*[lambda request: wire.whole(openai_body(note=request.json["user"]))] * 2)
    record(program, 1)
    assert record(program, 2) == program(2) == [True, True]


def test_import_writes_the_file(embed, cli, tmp_path, cassette_dir):
    sent = {"model": "m", "input": TEXTS, "user": "ada", "encoding_format": "base64"}
    request = {"method": "POST", "uri": "http://localhost/v1/embeddings", "body": json.dumps(sent)}
    response = {
        "status": {"code": 200},
        "headers": {"content-type": ["application/json"]},
        "body": {"string": json.dumps(openai_body(PACKED))},
    }
    old = tmp_path / "old.yaml"
    interaction = {"request": request | {"headers": {}}, "response": response}
    old.write_text(yaml.dump({"version": 1, "interactions": [interaction]}))
    cli("import", old, "--name", "embed")
    embed()
    assert len(list(cassette_dir.glob("*.vec"))) == 1
