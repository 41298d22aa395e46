"""What llmtape 0.2 let out on purpose still goes out, until the user says otherwise."""

import contextlib
import shutil
import urllib.request
from pathlib import Path

import ollama
import pytest
import requests

import llmtape
from llmtape._util import log
from tests.support import ollama as answers

BY_02 = Path(__file__).parents[1] / "cassette/version2/cassettes/conversation_61f908fdbc07.yaml"
BODY = {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}


@pytest.fixture(autouse=True)
def nothing_said(monkeypatch):
    monkeypatch.setattr(log, "_said", set())


@pytest.fixture
def older_tape(cassette_dir):
    cassette_dir.mkdir()
    shutil.copy(BY_02, cassette_dir)
    return lambda **options: llmtape.tape("conversation", **options)


def by_requests(url, text="Hi"):
    body = BODY | {"messages": [{"role": "user", "content": text}]}
    return requests.post(f"{url}/v1/chat/completions", json=body).status_code


def by_embedding(url):
    return requests.post(f"{url}/v1/embeddings", json={"model": "m", "input": "Hi"}).status_code


def by_urllib(url):
    with urllib.request.urlopen(f"{url}/v1/embeddings", b'{"model": "m", "input": "Hi"}') as reply:
        return reply.status


@pytest.mark.parametrize("send", [by_embedding, by_urllib])
def test_a_tape_with_older_cassettes_lets_another_api_out(send, older_tape, public_url, caplog):
    with older_tape() as tape:
        assert send(public_url) == 200
    assert tape.calls == []
    assert "cassettes from llmtape 0.2" in caplog.text


@pytest.mark.parametrize("send", [by_embedding, by_urllib])
@pytest.mark.parametrize("option", [{"untaped": "refuse"}, {"endpoints": "provider.test"}])
def test_an_option_ends_that(send, option, older_tape, public_url, provider):
    with pytest.raises(llmtape.LLMTapeError), older_tape(**option):
        send(public_url)
    assert provider.requests == []


def test_a_recording_of_that_api_ends_it(older_tape, public_url, provider, set_mode):
    set_mode("record-missing")
    with older_tape():
        by_requests(public_url)
    set_mode(None)
    with pytest.raises(llmtape.CassetteNotFoundError), older_tape():
        by_requests(public_url, "Another question")
    assert len(provider.requests) == 1


def test_a_damaged_cassette_is_no_reason_to_go_out(older_tape, cassette_dir, public_url, provider):
    (cassette_dir / "conversation_000000000000.yaml").write_text("<<<<<<< HEAD\n")
    with pytest.raises(llmtape.LLMTapeError, match="merge conflict"), older_tape():
        by_embedding(public_url)
    assert provider.requests == []


def test_a_local_ollama_stays_live_beside_another_providers_mock(provider, mock_openai, caplog):
    provider.queue(answers.chat("Live"))
    with contextlib.closing(ollama.Client(provider.url)) as client:
        assert client.chat(**BODY).message.content == "Live"
    assert "went out live" in caplog.text


def test_its_own_mock_answers_it(provider, mock_ollama):
    mock_ollama.add_response("Mocked")
    with contextlib.closing(ollama.Client(provider.url)) as client:
        assert client.chat(**BODY).message.content == "Mocked"
    assert provider.requests == []
