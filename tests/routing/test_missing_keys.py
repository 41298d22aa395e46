"""Replay needs no key, and a placeholder for one is never sent."""

import contextlib
import re
from pathlib import Path

import pytest

import llmtape
from tests.support.calls import ask, send, text_of
from tests.support.clients import SDKS
from tests.support.provider import KEY
from tests.support.results import done

MISSING_KEY = "key is missing|Could not resolve authentication"  # the second is anthropic's own


async def test_a_client_built_in_a_replaying_tape_needs_no_key(
    clients, make_client, recording, replaying, sdk
):
    with recording():
        ask(clients.make(sdk))
    with replaying():
        assert text_of(await done(send(make_client(sdk, api_key=None)))) == "Answer 1 to Hi"


@pytest.mark.parametrize("mode", [None, "record", "record-missing", "off"], ids=str)
async def test_a_keyless_client_says_so_when_it_would_go_live(
    make_client, provider, replaying, set_mode, sdk, mode
):
    with replaying():
        client = make_client(sdk, api_key=None)
    set_mode(mode)
    tape = llmtape.tape() if mode else contextlib.nullcontext()
    with pytest.raises(Exception, match=MISSING_KEY), tape:
        await done(send(client))
    assert provider.requests == []


@pytest.mark.parametrize("sdk", ["openai", "anthropic"])
def test_a_copy_of_a_keyless_client_sends_nothing_either(clients, provider, replaying, sdk):
    with replaying():
        client = clients.make(sdk, api_key=None)
    with pytest.raises(Exception, match=MISSING_KEY):
        ask(client.with_options(timeout=5))
    assert provider.requests == []


def test_record_missing_needs_a_key_only_for_what_is_missing(
    clients, provider, recording, set_mode, sdk
):
    with recording():
        ask(clients.make(sdk))
    greet = llmtape.tape("chat")(lambda prompt: ask(clients.make(sdk, api_key=None), prompt))
    set_mode("record-missing")
    assert greet("Hi") == "Answer 1 to Hi"
    with pytest.raises(Exception, match=MISSING_KEY):
        greet("Bye")
    assert len(provider.requests) == 1


def test_a_key_in_the_environment_is_kept(clients, provider, replaying, monkeypatch, sdk):
    for name, value in provider.env.items():
        monkeypatch.setenv(name, value)
    with replaying():
        client = clients.make(sdk, api_key=None)
    ask(client)
    assert KEY in str(provider.requests[0].headers)


@pytest.mark.parametrize("sdk", ["openai", "gemini"])
def test_outside_a_tape_the_sdk_still_refuses_a_missing_key(clients, replaying, sdk):
    with replaying():
        clients.make(sdk, api_key=None)
    with pytest.raises(Exception, match=r"(?i)api.key") as caught:
        clients.make(sdk, api_key=None)
    assert not isinstance(caught.value, llmtape.LLMTapeError)


def test_allow_missing_keys_covers_clients_built_at_import(
    clients, provider, project, recording, cassette_dir
):
    with recording():
        for sdk in SDKS:
            ask(clients.make(sdk))
    urls = {name: value for name, value in provider.env.items() if name.endswith("URL")}
    done = project.run(
        f"""
        import sys
        sys.path.append({str(Path(__file__).parents[2])!r})
        from tests.support.calls import ask

        import llmtape
        llmtape.allow_missing_keys()

        import anthropic, openai
        from google import genai

        for client in openai.OpenAI(), anthropic.Anthropic(), genai.Client():
            print(llmtape.tape("chat")(ask)(client))
            try:
                ask(client)
            except Exception as error:
                print(repr(error))
        """,
        env={**urls, "LLMTAPE_CASSETTE_DIR": str(cassette_dir)},
    )
    lines = done.stdout.splitlines()
    assert lines[::2] == ["Answer 1 to Hi", "Answer 2 to Hi", "Answer 3 to Hi"]
    assert [bool(re.search(MISSING_KEY, line)) for line in lines[1::2]] == [True] * 3
    assert len(provider.requests) == 3


def test_gemini_interactions_send_no_placeholder_outside_a_tape(clients, provider):
    with llmtape.tape():
        client = clients.gemini(api_key=None)
    if not hasattr(client, "interactions"):
        pytest.skip("this release has no interactions")
    with pytest.raises(llmtape.LLMTapeError, match="key is missing"):
        client.interactions.create(model="gemini-test", input="Hi")
    assert provider.requests == []
