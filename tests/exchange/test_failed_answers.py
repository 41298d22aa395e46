"""A failure is one whatever its status and framing, and never takes the place of a success."""

import json
import uuid

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import llmtape
from tests.request.making import seeded
from tests.support import answers, wire
from tests.support.calls import ask, send
from tests.support.clients import http_library
from tests.support.results import done, each, settled, until_error

TEXT = "One two three"
EVENTS = {
    "openai": answers.chat_events,
    "anthropic": answers.message_events,
    "gemini": answers.generated_events,
}
BEDROCK = "/model/claude/invoke-with-response-stream"
WHOLE = {
    "/v1/chat/completions": answers.chat(TEXT),
    "/v1/responses": answers.response(TEXT),
    "/v1/embeddings": {"object": "list", "data": [{"embedding": [0.5]}]},
    "/v1/messages": answers.message(TEXT),
    "/v1/messages/count_tokens": {"input_tokens": 3},
    "/model/claude/invoke": answers.message(TEXT),
    "/v1beta/models/gemini:generateContent": answers.generated(TEXT),
}
STREAMED = {
    "/v1/chat/completions": answers.chat_events(TEXT),
    "/v1/responses": answers.response_events(TEXT),
    "/v1/messages": answers.message_events(TEXT),
    "/v1beta/models/gemini:streamGenerateContent": answers.generated_events(TEXT),
    BEDROCK: answers.message_events(TEXT),
}
NAMES = ["overloaded_error", "insufficient_quota", "invalid_request_error", "UNAVAILABLE", "odd"]


def aws(*pieces):
    frames = (wire.aws_chunk(piece) if isinstance(piece, dict) else piece for piece in pieces)
    return wire.raw(*frames, content_type="application/vnd.amazon.eventstream")


def aws_exception(name):
    headers = {":message-type": "exception", ":exception-type": name}
    return wire.aws_frame(headers, b'{"message": "No."}')


def json_lines(*pieces):
    lines = (f"{json.dumps(piece)}\n" if isinstance(piece, dict) else piece for piece in pieces)
    return wire.raw(*lines, content_type="application/x-ndjson")


def mislabelled(*pieces):
    return wire.stream(*pieces, headers={"content-type": "application/json"})


def error_bodies(name):
    return [
        {"error": {"code": name, "message": "No."}},
        {"error": {"status": name}},
        {"error": str(name)},
        {"type": "error", "error": {"type": name, "message": "No."}},
        {"type": "error", "code": name, "message": "No."},
        {"type": "response.failed", "response": {"error": {"code": name}}},
        {"choices": [{"finish_reason": "error", "error": {"code": name}}]},
    ]


errors = st.sampled_from([*NAMES, 400, 429, "503"]).map(error_bodies).flatmap(st.sampled_from)
whole_failures = st.one_of(
    st.builds(wire.whole, errors | st.lists(errors, min_size=1, max_size=1)),
    st.builds(wire.failure, st.integers(400, 599)),
    st.sampled_from(
        [
            wire.hang_up(),
            wire.raw('{"id": ', wire.DROP, content_type="application/json"),
            wire.raw('{"id": ', content_type="application/json"),
            wire.raw("", content_type="application/json"),
            wire.raw("<h1>Sign in</h1>", content_type="text/html"),
            wire.raw("upstream connect error", content_type="text/plain"),
            wire.raw("", status=302, headers={"location": "/sign-in"}),
            wire.whole({}),
            wire.whole({"choices": [], "usage": None}),
            wire.whole({"detail": "Not authenticated"}),
            wire.whole({"statusCode": 429, "message": "Slow down."}),
        ]
    ),
)


@st.composite
def cases(draw):
    """A path, its success and a failure."""
    if draw(st.booleans()):
        path = draw(st.sampled_from(list(WHOLE)))
        return path, wire.whole(WHOLE[path]), draw(whole_failures)
    path = draw(st.sampled_from(list(STREAMED)))
    frame = (
        aws if path == BEDROCK else draw(st.sampled_from([wire.stream, json_lines, mislabelled]))
    )
    events = [event for event in STREAMED[path] if frame is wire.stream or isinstance(event, dict)]
    broken = [[draw(errors)], [wire.DROP]]
    if frame is aws:
        broken += [[aws_exception(name)] for name in ("throttlingException", "validationException")]
    elif frame is wire.stream:
        broken += [[json.dumps(draw(errors))], [draw(errors), answers.DONE]]
    early = events[: draw(st.integers(0, 2))]
    failures = [frame(*early, *ending) for ending in [*broken, []]]
    failures += [frame(*events[:-1], *broken[0])]
    failures += [frame(*early, answers.DONE)] if frame is wire.stream else []
    return path, frame(*events), draw(st.sampled_from(failures) | whole_failures)


@pytest.fixture
def post(provider):
    """With no SDK, which would take only its own framing."""
    library = http_library("openai")

    def post(path, prompt="Hi"):
        try:
            return client.post(path, json={"model": "m", "input": prompt}).content
        except library.TransportError as error:
            return type(error)

    with library.Client(base_url=provider.url) as client:
        yield post


@settings(seeded, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(case=cases())
def test_no_failure_in_any_framing_replaces_a_success(post, provider, recording, tmp_path, case):
    path, success, failure = case
    name = uuid.uuid4().hex
    provider.queue(success, failure)
    with recording(f"{name}/chat"):
        post(path)
    [file] = (tmp_path / "cassettes" / name).glob("*.yaml")
    before = file.read_bytes()
    with recording(f"{name}/chat") as tape:
        post(path)
    assert tape.last_call.source == "recorded"
    assert file.read_bytes() == before


@pytest.mark.parametrize(
    ("path", "success"),
    [
        *((path, wire.whole(body)) for path, body in WHOLE.items()),
        *((p, (aws if p == BEDROCK else wire.stream)(*events)) for p, events in STREAMED.items()),
    ],
    ids=[*WHOLE, *STREAMED],
)
def test_a_success_replaces_a_success(post, provider, recording, cassettes, logged, path, success):
    for request_id in ("older-one", "newer-one"):
        success.headers["request-id"] = request_id
        provider.queue(success)
        with recording():
            post(path)
    [text] = (file.read_text() for file in cassettes())
    assert "newer-one" in text and "older-one" not in text
    assert logged() == []


def test_a_server_that_marks_no_ending_is_recorded_again_but_not_when_it_fails(
    clients, provider, recording, replaying
):
    client = clients.openai()
    for text in ("Old", "New"):
        provider.queue(wire.stream(answers.chat_chunk(content=text), answers.DONE))
        with recording():
            ask(client, stream=True)
    provider.queue(wire.failure(404, "No such model."))
    with recording(), pytest.raises(Exception, match="No such model"):
        ask(client, stream=True)
    with replaying():
        assert ask(client, stream=True) == "New"


@pytest.mark.parametrize(
    "failure",
    [
        wire.whole({"error": {"code": 429}}),
        wire.whole({"error": {"message": "No."}}),
        wire.raw("<h1>Sign in</h1>", content_type="text/html"),
        wire.raw("", content_type="audio/mpeg"),
    ],
    ids=["429", "error", "page", "empty"],
)
def test_a_failure_with_status_200_leaves_the_answer_of_any_other_route(
    clients, provider, recording, saved, logged, failure
):
    def speak():
        with recording():
            clients.openai().audio.speech.create(model="m", voice="ash", input="Hi")

    speak()
    before = saved()
    provider.queue(failure)
    speak()
    assert saved() == before
    [warning] = logged()
    assert "record_errors=True" in warning


@pytest.mark.parametrize(
    ("name", "outcome", "is_saved"),
    [
        ("throttlingException", "rate_limit", False),
        ("serviceUnavailableException", "overloaded", False),
        ("modelStreamErrorException", "server", False),
        ("internalServerException", "server", False),
        ("modelTimeoutException", "timeout", False),
        ("validationException", "invalid_request", True),
    ],
)
def test_a_bedrock_exception_frame_is_the_outcome(
    post, provider, recording, saved, name, outcome, is_saved
):
    provider.queue(aws(*answers.message_events(TEXT)[:3], aws_exception(name)))
    with recording() as tape:
        post(BEDROCK)
    assert (tape.last_call.outcome, bool(saved())) == (outcome, is_saved)


async def test_an_error_in_a_body_with_status_200_is_the_outcome(
    make_client, provider, recording, saved, sdk
):
    provider.queue(wire.whole({"error": {"code": 429}}))
    with recording() as tape:
        await done(send(make_client(sdk)))
    assert (tape.last_call.outcome, saved()) == ("rate_limit", {})


def respond(client):
    return client.responses.create(model="m", input="Hi", stream=True)


def chat(client):
    return send(client, stream=True)


def interact(client):
    if not hasattr(client, "interactions"):
        pytest.skip("not in this release")
    return client.interactions.create(model="m", input="Hi", stream=True)


QUOTA = {"type": "insufficient_quota", "code": "insufficient_quota", "message": "No."}
OUTAGES = {
    "chat": ("openai", chat, {"error": QUOTA}, "rate_limit"),
    "responses": ("openai", respond, QUOTA | {"type": "error"}, "rate_limit"),
    "failed response": (
        "openai",
        respond,
        {"type": "response.failed", "response": {"error": {"code": "server_error"}}},
        "server",
    ),
    "messages": (
        "anthropic",
        chat,
        {"type": "error", "error": {"type": "overloaded_error", "message": "No."}},
        "overloaded",
    ),
    "generate": ("gemini", chat, '{"error": {"code": 503, "message": "No."}}\n', "overloaded"),
    "interactions": (
        "gemini",
        interact,
        {"event_type": "error", "error": {"code": "resource_exhausted", "message": "No."}},
        "rate_limit",
    ),
}


@pytest.mark.filterwarnings("ignore:.*experimental")
@pytest.mark.parametrize("api", OUTAGES)
async def test_an_outage_in_an_error_event_is_saved_only_with_record_errors(
    make_client, provider, recording, replaying, saved, api
):
    sdk, call, error, outcome = OUTAGES[api]
    client = make_client(sdk)

    async def read():
        try:
            return await settled([item async for item in each(call(client))])
        except Exception as raised:
            return await settled(raised)

    provider.queue(wire.stream(error), wire.stream(error))
    async with recording() as tape:
        live = await read()
    assert (tape.last_call.outcome, saved()) == (outcome, {})
    async with recording(record_errors=True):
        await read()
    with replaying() as tape:
        assert await read() == live
    assert tape.last_call.outcome == outcome


def test_an_answer_that_talks_of_errors_is_a_success(clients, provider, recording, saved, sdk):
    text = '{"error": {"code": 429, "type": "overloaded_error"}}'
    provider.queue(wire.stream(*EVENTS[sdk](text)))
    with recording() as tape:
        assert ask(clients.make(sdk), stream=True) == text
    assert (tape.last_call.outcome, len(saved())) == ("success", 1)


async def test_record_errors_replays_a_stream_that_dropped(
    make_client, provider, recording, replaying, sdk
):
    client = make_client(sdk)
    provider.queue(wire.stream(*EVENTS[sdk](TEXT)[:2], "data: {", wire.DROP))
    with recording(record_errors=True):
        live = await settled(until_error(send(client, stream=True)))
    with replaying() as tape:
        assert await settled(until_error(send(client, stream=True))) == live
    assert (len(live), tape.last_call.outcome) == (3, "connection")


async def test_record_errors_replays_a_stream_that_timed_out(
    make_client, provider, recording, replaying
):
    client, response = make_client("openai", timeout=0.3), wire.stream(*EVENTS["openai"](TEXT))
    gate = wire.held(response, after=1)
    provider.queue(response)
    with recording(record_errors=True):
        live = await settled(until_error(send(client, stream=True)))
    gate.set()
    with replaying():
        assert await settled(until_error(send(client, stream=True))) == live
    assert len(live) == 2


def test_a_test_that_expects_a_401_is_told_of_record_errors(
    clients, provider, recording, miss, logged, sdk
):
    client = clients.make(sdk)
    with recording():
        ask(client, "Another request")
    provider.queue(wire.failure(401, "Bad key."))
    with recording(), pytest.raises(Exception, match="Bad key"):
        ask(client)
    [warning] = logged()
    assert "401" in warning and "record_errors=True" in warning
    message = miss(ask, client)
    assert "status 401" in message and "record_errors=true" in message


def test_a_miss_on_another_machine_names_record_errors_too(clients, miss):
    assert "record_errors=true" in miss(ask, clients.openai())


def test_the_miss_forgets_an_error_once_the_answer_is_recorded(
    clients, provider, recording, replaying
):
    client = clients.openai()
    provider.queue(wire.failure(401))
    with recording():
        with pytest.raises(Exception, match="401"):
            ask(client)
        ask(client)
    with pytest.raises(llmtape.CassetteNotFoundError) as caught, replaying():
        ask(client), ask(client)
    assert "temporary error" not in str(caught.value)


@pytest.mark.parametrize(
    ("path", "kind"),
    [("/audio/transcriptions", "transcript.text"), ("/audio/speech", "speech.audio")],
)
def test_an_audio_stream_that_stops_early_leaves_the_whole_one(
    clients, provider, recording, saved, path, kind
):
    def record(*events):
        provider.queue(wire.stream(*({"type": f"{kind}.{event}"} for event in events)))
        with recording():
            clients.openai().post(path, cast_to=str)
        return saved()

    assert record("delta", "done") == record("delta")
