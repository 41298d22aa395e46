"""The cassettes of llmtape 0.1 replay in place."""

import openai
import pytest
import yaml
from click.testing import CliRunner

import llmtape
from llmtape._cli.main import main
from tests.support import answers, wire
from tests.support.calls import ask

STEM = f"{__name__.replace('.', '_')}__classify"
HI = [{"role": "user", "content": "Hi"}]


@llmtape.tape
def classify(client, *args, **options):
    return ask(client, *args, **options)


@pytest.fixture
def write_old(cassette_dir):
    def write_old(provider="openai", stem=STEM, **fields):
        if provider == "openai":
            request, raw = {"model": "gpt-test"}, answers.chat("Old answer")
        else:
            request, raw = {"model": "claude-test", "max_tokens": 99}, answers.message("Old answer")
        document = {
            "cassette_version": 1,
            "provider": provider,
            "request": {
                "fingerprint": f"sha256:{'ab' * 32}",
                "normalized": {"messages": HI, **request, **fields},
            },
            "response": {"raw": raw},
            "metadata": {"recorded_at": "2999-01-01T00:00:00+00:00", "function_name": stem},
        }
        cassette_dir.mkdir(exist_ok=True)
        path = cassette_dir / f"{stem}_{'ab' * 6}.yaml"
        path.write_text(yaml.safe_dump(document, sort_keys=False))
        return path

    return write_old


@pytest.mark.parametrize("sdk", ["openai", "anthropic"])
@pytest.mark.parametrize("mode", ["replay", "record-missing", "once"])
def test_it_replays_as_often_as_asked_and_stays_as_it_is(
    clients, provider, write_old, set_mode, saved, sdk, mode
):
    write_old(sdk)
    before = saved()
    set_mode(mode)
    with llmtape.tape("outer"):
        assert [classify(clients.make(sdk)) for _ in range(3)] == ["Old answer"] * 3
    assert provider.requests == [] and saved() == before


def test_refresh_records_beside_it_once_it_is_stale(clients, provider, write_old, set_mode):
    path, client = write_old(), clients.openai()
    set_mode("refresh")
    assert classify(client) == "Old answer"
    path.write_text(stale := path.read_text().replace("2999", "2001"))
    provider.queue(wire.failure(400))
    with pytest.raises(openai.BadRequestError):
        classify(client)
    for mode in "refresh", "refresh", "replay":
        set_mode(mode)
        assert classify(client) == "Answer 2 to Hi"
    assert path.read_text() == stale


@pytest.mark.parametrize(
    ("sdk", "field", "value"),
    [
        ("openai", "model", "other"),
        ("openai", "messages", [{"role": "user", "content": "Bye"}]),
        ("openai", "temperature", 0.5),
        ("openai", "max_tokens", 5),
        ("openai", "top_p", 0.5),
        ("openai", "tools", [{"type": "function", "function": {"name": "f"}}]),
        ("openai", "tool_choice", "none"),
        ("openai", "frequency_penalty", 1),
        ("openai", "presence_penalty", 1),
        ("openai", "response_format", {"type": "json_object"}),
        ("openai", "seed", 1),
        ("openai", "stop", ["."]),
        ("anthropic", "system", "Be brief."),
        ("anthropic", "stop_sequences", ["."]),
    ],
)
def test_every_stored_field_must_agree(clients, write_old, offline, sdk, field, value):
    client = clients.make(sdk)
    write_old(sdk)
    with offline(), pytest.raises(llmtape.CassetteNotFoundError, match=rf"(?m)^{field}\b"):
        classify(client, extra_body={field: value})
    write_old(sdk, **{field: value})
    with offline():
        assert classify(client, extra_body={field: value}) == "Old answer"
        with pytest.raises(llmtape.CassetteNotFoundError, match=rf"(?m)^{field}\b"):
            classify(client)


@pytest.mark.parametrize(
    ("field", "value"), [("stream", True), ("n", 2), ("reasoning_effort", "low"), ("user", "a")]
)
def test_a_field_that_it_did_not_store_is_a_miss(clients, write_old, offline, field, value):
    write_old()
    with offline(), pytest.raises(llmtape.CassetteNotFoundError, match=rf"(?m)^{field}: added"):
        classify(clients.openai(), **{field: value})


def test_a_field_that_is_null_was_never_stored(clients, write_old, offline):
    write_old()
    with offline():
        assert classify(clients.openai(), tools=None, seed=None) == "Old answer"


@pytest.mark.parametrize(
    "base_url", ["https://api.openai.com/v1", "https://gateway.test/openai/deployments/a"]
)
def test_it_serves_any_host(clients, write_old, offline, base_url):
    write_old()
    client = clients.openai().with_options(base_url=base_url, default_query={"api-version": "1"})
    with offline():
        assert classify(client) == "Old answer"


def test_it_serves_a_request_with_an_image(clients, write_old, offline):
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "Ab0/" * 500}}
    messages = [{"role": "user", "content": [image]}]
    write_old(messages=messages)
    with offline():
        assert classify(clients.openai(), messages=messages) == "Old answer"


def test_accept_keeps_its_answer_for_a_changed_request(clients, write_old, offline, new_run):
    path = write_old()
    old = path.read_bytes()
    with offline(), pytest.raises(llmtape.CassetteNotFoundError, match="llmtape accept -- "):
        classify(clients.openai(), reasoning_effort="low")
    done = CliRunner().invoke(main, ["accept", "--yes"], catch_exceptions=False)
    assert done.exit_code == 0, done.output
    with offline():
        assert classify(clients.openai(), reasoning_effort="low") == "Old answer"
    assert path.read_bytes() == old


def test_it_serves_no_other_provider(clients, write_old, offline):
    write_old("anthropic")
    with offline(), pytest.raises(llmtape.CassetteNotFoundError):
        classify(clients.openai(), model="claude-test", max_tokens=99)


def test_a_new_recording_comes_first(clients, write_old, set_mode, offline):
    path = write_old()
    old = path.read_bytes()
    set_mode("record")
    recorded = classify(clients.openai())
    with offline():
        assert classify(clients.openai()) == recorded != "Old answer"
    assert path.read_bytes() == old


def test_tool_calls_in_its_request_match(clients, write_old, offline):
    call = {"id": "call_Ab3", "type": "function", "function": {"name": "f", "arguments": "{}"}}
    messages = [
        *HI,
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "call_Ab3", "content": "4"},
    ]
    write_old(messages=messages)
    with offline():
        assert classify(clients.openai(), messages=messages) == "Old answer"


def test_a_long_function_name_is_found_as_it_was_shortened(clients, write_old, offline):
    def function(client):
        return ask(client)

    function.__module__, function.__qualname__ = "a.b", "x" * 70
    write_old(stem="x" * 54 + "_03ae18")
    with offline():
        assert llmtape.tape(function)(clients.openai()) == "Old answer"
