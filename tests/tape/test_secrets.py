"""No credential reaches a file or a message, and nothing else is touched."""

import json
import logging
import os
from pathlib import Path

import pytest

import llmtape
from tests.support import answers, wire
from tests.support.calls import ask

KEY = "MARKER-key-0123456789abcdef"
SHAPED = "sk-proj-MARKER0123456789abcdefghijABCDEFGHIJ0123456789"


@pytest.fixture
def leaks(tmp_path, caplog):
    """`leaks()` lists the files and log lines that hold a marker."""

    def leaks():
        folders = (tmp_path, Path(os.environ["LLMTAPE_CACHE_DIR"]))
        files = [path for folder in folders for path in folder.rglob("*") if path.is_file()]
        assert any(path.suffix == ".yaml" for path in files)
        in_files = [path for path in files if b"MARKER" in path.read_bytes() + bytes(path)]
        return in_files + [line for line in caplog.messages if "MARKER" in line]

    caplog.set_level(logging.DEBUG, "llmtape")
    return leaks


def tool_result(content):
    return {"messages": [{"role": "tool", "tool_call_id": "call_1", "content": content}]}


def test_the_key_stays_out_even_where_it_is_echoed(clients, provider, recording, miss, leaks, sdk):
    client = clients.make(sdk, api_key=KEY)
    with recording():
        ask(client, f"My key is {KEY}")
    assert KEY in str(provider.requests[0].headers)
    assert KEY.encode() in provider.requests[0].body
    assert "marker" not in miss(ask, client, f"Your key is {KEY}")
    assert leaks() == []


def test_the_query_cookies_and_organization_stay_out(clients, provider, recording, miss, leaks):
    client = clients.openai(
        organization="MARKER-org",
        project="MARKER-project",
        default_query={"key": "MARKER-query", "api_key": "MARKER-other"},
        default_headers={"cookie": "id=MARKER-cookie", "x-gateway-token": "MARKER-gateway"},
    )
    private = ("set-cookie", "openai-organization", "anthropic-organization-id", "x-unheard-of")
    provider.queue(wire.whole(answers.chat("Hello"), headers=dict.fromkeys(private, "a=MARKER")))
    with recording():
        ask(client)
    assert "marker" not in miss(ask, client, "Bye")
    assert leaks() == []


def test_a_key_quoted_in_a_saved_401_stays_out(clients, provider, recording, leaks, sdk):
    provider.queue(wire.failure(401, f"Incorrect API key provided: {KEY}."))
    with recording(record_errors=True), pytest.raises(Exception, match="Incorrect API key"):
        ask(clients.make(sdk, api_key=KEY))
    assert leaks() == []


@pytest.mark.parametrize("content", [KEY, f"export OTHER={SHAPED}", json.dumps({"env": SHAPED})])
def test_a_key_in_a_tool_result_stays_out(clients, recording, replaying, miss, leaks, content):
    client = clients.openai(api_key=KEY)
    with recording():
        ask(client, **tool_result(content))
    with replaying():
        assert ask(client, **tool_result(content)).startswith("Answer 1 to ")
    assert "marker" not in miss(ask, client, **tool_result(f"{content} and more"))
    assert leaks() == []


@pytest.mark.parametrize("secret", [KEY, SHAPED])
@pytest.mark.parametrize("size", [1, 11, 20])
def test_a_key_split_across_chunks_stays_out(
    clients, provider, recording, replaying, leaks, secret, size
):
    text = f"Use {secret} today"
    pieces = [text[start : start + size] for start in range(0, len(text), size)]
    provider.queue(wire.stream(*(answers.chat_chunk(content=p) for p in pieces), answers.DONE))
    client = clients.openai(api_key=KEY)
    with recording():
        ask(client, stream=True)
    with replaying():
        replayed = ask(client, stream=True)
    assert replayed.startswith("Use ") and replayed.endswith(" today")
    assert "MARK" not in replayed and "6789" not in replayed
    assert leaks() == []


def test_redact_keys_add_to_the_usual_ones_and_to_the_outer_tapes(
    clients, recording, replaying, leaks
):
    def send_secrets(suffix):
        names = ("Password", "pin", "API_KEY", "authorization")
        with llmtape.tape("inner", redact=["PIN"]):
            return ask(clients.openai(), metadata=dict.fromkeys(names, f"MARKER-{suffix}"))

    with recording(redact=["password"]):
        send_secrets("one")
    with replaying(redact=["password"]):
        assert send_secrets("two") == "Answer 1 to Hi"
    assert leaks() == []


@pytest.mark.parametrize(
    "prompt",
    ["Explain Bearer tokens", "This is a test", "A task-oriented risk-management-framework-review"],
)
def test_text_that_only_looks_like_a_secret_is_kept(clients, recording, replaying, prompt):
    for run in (recording, replaying):
        with run():
            assert ask(clients.openai(api_key="test"), prompt) == f"Answer 1 to {prompt}"


def test_a_tool_parameter_named_api_key_keeps_its_schema(clients, recording, cassettes):
    schema = {"type": "object", "properties": {"api_key": {"description": "The tenant's key"}}}
    with recording():
        ask(clients.anthropic(), tools=[{"name": "sign_in", "input_schema": schema}])
    assert b"The tenant's key" in cassettes()[0].read_bytes()


def test_an_mcp_servers_token_stays_out(clients, recording, leaks):
    server = {
        "type": "url",
        "name": "x",
        "url": "https://x.invalid",
        "authorization_token": "MARKER",
    }
    with recording():
        ask(clients.anthropic(), extra_body={"mcp_servers": [server]})
    assert leaks() == []
