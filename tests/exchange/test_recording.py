"""A recording run sees what replay will see, and loses nothing that it did not replace."""

import pytest

import llmtape
from tests.support import answers, routes, wire
from tests.support.calls import ask, send
from tests.support.results import done, every


@pytest.mark.parametrize("stream", [False, True])
def test_an_answer_recorded_in_this_run_is_not_paid_for_twice(clients, provider, set_mode, stream):
    greet = llmtape.tape("greet")(lambda: ask(clients.openai(), stream=stream))
    set_mode("record")
    assert [greet(), greet(), greet()] == ["Answer 1 to Hi"] * 3
    assert len(provider.requests) == 1
    set_mode("record")
    assert greet() == "Answer 2 to Hi"


def test_record_says_once_how_to_get_a_fresh_answer_per_call(clients, set_mode, logged):
    greet = llmtape.tape("greet")(lambda: ask(clients.openai()))
    set_mode("record")
    greet(), greet(), greet()
    [advice] = logged()
    assert "tape():" in advice


def test_record_replaces_only_the_answers_that_it_reaches(clients, recording, replaying):
    client = clients.openai()
    with recording():
        ask(client), ask(client), ask(client, "Bye")
    with recording():
        ask(client)
    with replaying():
        assert [ask(client), ask(client)] == ["Answer 4 to Hi", "Answer 2 to Hi"]
        assert ask(client, "Bye") == "Answer 3 to Bye"


def test_an_answer_is_saved_even_if_the_body_fails_later(clients, recording, replaying):
    with pytest.raises(KeyboardInterrupt), recording():
        ask(clients.openai())
        raise KeyboardInterrupt
    with replaying():
        assert ask(clients.openai()) == "Answer 1 to Hi"


@pytest.mark.parametrize(
    "response",
    [
        wire.failure(401, "Incorrect API key provided."),
        wire.failure(400, "API key not valid. Please pass a valid API key."),
        wire.failure(404, "No such model."),
        wire.failure(500),
        wire.hang_up(),
        wire.raw('{"id": ', wire.DROP, content_type="application/json"),
    ],
    ids=["401", "400 about the key", "404", "500", "no answer", "half an answer"],
)
def test_a_failed_re_recording_leaves_the_old_file_as_it_was(
    clients, provider, recording, saved, sdk, response
):
    client = clients.make(sdk)
    with recording():
        ask(client)
    before = saved()
    provider.queue(response)
    with pytest.raises(Exception) as caught, recording():
        ask(client)
    assert not isinstance(caught.value, llmtape.LLMTapeError)
    assert saved() == before


def test_an_interrupted_re_recording_leaves_the_old_file_as_it_was(
    clients, provider, recording, saved
):
    client = clients.openai(timeout=1)
    with recording():
        ask(client, stream=True)
    before = saved()
    response = wire.stream(*answers.chat_events("Never finished"))
    gate = wire.held(response, after=1)
    provider.queue(response)
    with pytest.raises(KeyboardInterrupt), recording():
        stream = send(client, stream=True)
        next(stream)
        assert saved() == before
        raise KeyboardInterrupt
    stream.close()
    gate.set()
    assert saved() == before


def test_the_request_reaches_the_provider_unchanged(clients, provider, recording, sdk):
    client = clients.make(sdk)
    ask(client)
    with recording():
        ask(client)
    direct, recorded = provider.requests
    assert (recorded.body, recorded.query) == (direct.body, direct.query)
    assert recorded.headers == direct.headers


def test_only_cassettes_are_written_to_the_cassette_folder(clients, recording, saved):
    with recording():
        ask(clients.openai()), ask(clients.openai(), stream=True)
    assert [path.suffix for path in saved()] == [".yaml", ".yaml"]


def test_replay_writes_nothing_in_the_cassette_folder(clients, recording, replaying, cassette_dir):
    def times():
        return {path: path.stat().st_mtime_ns for path in [cassette_dir, *cassette_dir.rglob("*")]}

    with recording():
        ask(clients.openai())
    before = times()
    with replaying():
        ask(clients.openai())
    assert times() == before


DOWNLOADS = {
    "openai": lambda client: client.files.content("file-1").read(),
    "anthropic": lambda client: client.beta.files.download("file-1").read(),
    "gemini": lambda client: client.files.download(file="files/notes"),
}
FILES = {
    "json": ("application/json", b'{\n   "a" :1.0e0,\t"error": {"code": 429}, "b": "\\u00e9"}\r\n'),
    "json with a BOM": ("application/json", b'\xef\xbb\xbf{"a":  1}'),
    "json in UTF-16": ("application/json", '{"a":  1}'.encode("utf-16")),
    "json lines as json": ("application/json", b'{"a":  1}\n{"a":  2}\n'),
    "json lines": ("application/x-ndjson", b'{"a":  1}\r\n\n{"error": {"code":  429}}'),
    "jsonl": ("application/jsonl", b'{"a":  1}\n{"error": {"code":  429}}\n'),
    "events": ("text/event-stream", b'data: {"a":  1}\n\nevent: error\ndata: {"code": 429}\n\n'),
}


@pytest.mark.parametrize("options", [{}, {"mask": [r"file-\d|notes"], "redact": ["pin"]}])
@pytest.mark.parametrize("file", FILES)
def test_a_download_keeps_its_bytes(clients, provider, recording, replaying, sdk, file, options):
    kind, content = FILES[file]
    provider.queue(wire.raw(content, content_type=kind))
    for run in (recording, replaying):
        with run(**options) as tape:
            assert DOWNLOADS[sdk](clients.make(sdk)) == content
        assert tape.last_call.outcome == "success"
    provider.queue(wire.failure(404, "Expired."))
    with recording(**options), pytest.raises(Exception, match="Expired"):
        DOWNLOADS[sdk](clients.make(sdk))
    with replaying(**options):
        assert DOWNLOADS[sdk](clients.make(sdk)) == content


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("encoding", ["utf-8", "latin-1"])
async def test_a_header_that_is_not_ascii_survives(
    make_client, provider, recording, replaying, sdk, encoding, stream
):
    def with_header(request):
        response = routes.answer(request)
        response.headers["x-request-id"] = "Tromsø".encode(encoding).decode("latin-1")
        return response

    async def header():
        if sdk == "gemini":
            result = send(client, stream=stream)
            result = (await every(result))[0] if stream else await done(result)
            return result.sdk_http_response.headers["x-request-id"]
        raw = await done(send(client.with_raw_response, stream=stream))
        parsed = await done(raw.parse())
        assert await every(parsed) if stream else parsed
        return raw.headers["x-request-id"]

    client = make_client(sdk)
    provider.queue(with_header)
    for run in (recording, replaying):
        with run():
            assert await header() == "Tromsø"
