"""Which addresses are local or listed, and what `endpoints` takes."""

import pytest

import llmtape
from llmtape._config.endpoints import address_of, is_listed
from tests.support import wire
from tests.support.calls import ask
from tests.support.clients import http_library

httpx = http_library("openai")


@pytest.mark.parametrize(
    ("host", "is_local"),
    [
        *((host, True) for host in ("127.0.0.1", "[::1]", "10.1.2.3", "192.168.0.9", "ollama")),
        *((host, True) for host in ("LOCALHOST.", "a.localhost", "mac.local", "db.corp.internal")),
        *((host, False) for host in ("8.8.8.8", "provider.test", "local.example.com")),
    ],
)
def test_a_host_is_local_by_its_spelling(host, is_local):
    assert address_of(f"http://{host}:8000/v1").is_local == is_local


@pytest.mark.parametrize(
    ("entry", "url", "is_covered"),
    [
        ("llm.example.com/generate", "https://llm.example.com/generate?key=1", True),
        ("llm.example.com/generate", "https://llm.example.com/generate/all", True),
        ("llm.example.com/generate", "https://llm.example.com/generated", False),
        ("llm.example.com/v1/generate", "https://llm.example.com/v1", False),
        ("llm.example.com/generate", "https://llm.example.com.evil.test/generate", False),
        (" https://LLM.example.com/generate/ ", "https://llm.example.com/generate", True),
        ("llm.example.com", "http://llm.example.com:81/any/path", True),
        ("llm.example.com:443", "https://llm.example.com/a", True),
        ("*.example.com/v1/*", "https://a.example.com/v1/b/c", True),
        ("*.example.com", "https://other.test/a.example.com", False),
        ("localhost:8080/v1/*", "http://127.0.0.1:8080/v1/chat", True),
        ("localhost:8080/v1/*", "http://127.0.0.1:8081/v1/chat", False),
        ("[::1]:*/a[1]", "http://localhost:9/a%5B1%5D", True),
    ],
)
def test_an_entry_covers_host_port_and_path(entry, url, is_covered):
    assert is_listed([entry], address_of(url)) == is_covered


@pytest.mark.parametrize("entry", ["", "/generate", "a.test/b?c=1", "a b", "a.test:x", "!!a.test"])
def test_a_bad_entry_is_named(entry):
    with pytest.raises(llmtape.ConfigError, match="endpoints takes a host") as raised:
        llmtape.tape(endpoints=[entry])
    assert repr(entry) in str(raised.value)


def test_a_bad_policy_is_named():
    with pytest.raises(llmtape.ConfigError, match="warn, refuse or allow, not 'deny'"):
        llmtape.tape(untaped="deny")


def test_a_listed_url_is_taped_and_lists_add_up(provider, set_mode):
    def program():
        with llmtape.tape("a", endpoints="localhost/generate"):
            with llmtape.tape("b", endpoints=["localhost/other"]) as tape:
                answer = httpx.post(f"{provider.url}/generate", json={"prompt": "Hi"}).json()
            return answer, tape.last_call.source

    provider.queue(wire.whole({"text": "Hello"}))
    set_mode("record")
    assert program() == ({"text": "Hello"}, "recorded")
    set_mode(None)
    assert program() == ({"text": "Hello"}, "replayed")
    assert len(provider.requests) == 1


@pytest.mark.parametrize("options", [{}, {"script": []}, {"mode": "record"}])
def test_an_entry_with_a_mark_lets_an_sdks_call_out(clients, sdk, options, cassettes, caplog):
    with llmtape.tape(endpoints=["localhost", "!localhost/*"], **options) as tape:
        assert ask(clients.make(sdk)) == "Answer 1 to Hi"
    assert (tape.calls, cassettes(), caplog.messages) == ([], [], [])
