"""The SDKs' sockets are recorded, replayed with no key and no server, and scripted."""

import json
import operator

import openai
import pytest
from google import genai
from google.oauth2.credentials import Credentials

import llmtape
from tests.support import sockets
from tests.support.provider import KEY
from tests.support.results import done, each, entered

SCRIPT = [llmtape.tool_call("weather", city="Oslo"), "The tool says: rain", "You said: Thanks"]
QUESTIONS = ["How is the weather?", "Thanks"]
MODEL = {"model": "gpt-realtime"}


@pytest.fixture
def three_ways(set_mode, saved):
    async def three_ways(app, server):
        """`app` takes the key."""
        for source, mode, key in ("recorded", "record", KEY), ("replayed", None, None):
            set_mode(mode)
            async with llmtape.tape("app") as tape:
                assert await app(key) == SCRIPT[1:]
            server.stop()
            check(tape, source)
            assert (tape.calls[1].usage.input_tokens, tape.calls[1].usage.output_tokens) == (
                100,
                50,
            )
        assert not any(KEY.encode() in data for data in saved().values())
        async with llmtape.tape(script=SCRIPT) as tape:
            assert await app(None) == SCRIPT[1:]
        check(tape, "scripted")

    def check(tape, source):
        assert [(call.source, call.outcome) for call in tape.calls] == [(source, "success")] * 3
        assert [call.tool_calls or call.text for call in tape.calls] == [SCRIPT[:1], *SCRIPT[1:]]

    return three_ways


def resource(client, name):
    try:
        return operator.attrgetter(f"{name}.connect")(client)
    except AttributeError:
        pytest.skip(f"this release has no {name}.connect")


async def by_realtime(connect):
    async def create(**item):
        await done(connection.conversation.item.create(item=item))
        await done(connection.response.create())
        async for event in each(connection):
            if event.type == "response.done":
                return event.to_dict(warnings=False)["response"]["output"][0]
        raise AssertionError("the connection closed")

    said = []
    async with entered(connect(**MODEL)) as connection:
        await done(connection.session.update(session={"instructions": "Be brief."}))
        for text in QUESTIONS:
            content = [{"type": "input_text", "text": text}]
            item = await create(type="message", role="user", content=content)
            if "call_id" in item:
                item = await create(
                    type="function_call_output", call_id=item["call_id"], output="rain"
                )
            said.append(item["content"][0]["transcript"])
    return said


@pytest.mark.parametrize("name", ["realtime", "beta.realtime"])
@pytest.mark.parametrize("kind", ["OpenAI", "AsyncOpenAI", "AzureOpenAI", "AsyncAzureOpenAI"])
async def test_realtime(kind, name, provider, three_ways):
    async def app(key):
        options = {"base_url": f"{provider.url}/v1", "websocket_base_url": f"{provider.ws}/v1"}
        if "Azure" in kind:
            options = {"azure_endpoint": provider.url, "api_version": "2025-04-01-preview"}
            options["websocket_base_url"] = f"{provider.ws}/openai"
        async with entered(getattr(openai, kind)(api_key=key, **options)) as client:
            return await by_realtime(resource(client, name))

    await three_ways(app, provider)


@pytest.mark.parametrize("path", ["/v1", "/openai/v1", ""], ids=["OpenAI", "Azure", "bare"])
@pytest.mark.parametrize("kind", ["OpenAI", "AsyncOpenAI"])
async def test_responses(kind, path, provider, three_ways):
    async def app(key):
        async def create(**options):
            await done(connection.response.create(model="gpt-4o-mini", **options))
            async for event in each(connection):
                if event.type == "response.completed":
                    return event.response
            raise AssertionError("the connection closed")

        said = []
        async with (
            entered(getattr(openai, kind)(api_key=key, base_url=provider.url + path)) as client,
            entered(resource(client, "responses")()) as connection,
        ):
            for text in QUESTIONS:
                response = await create(input=text)
                if id := getattr(response.output[0], "call_id", None):
                    result = {"type": "function_call_output", "call_id": id, "output": "rain"}
                    response = await create(input=[result], previous_response_id=response.id)
                said.append(response.output_text)
        return said

    await three_ways(app, provider)


@pytest.mark.parametrize("on_vertex", [False, True])
async def test_gemini_live(on_vertex, secure_provider, three_ways, clients, monkeypatch):
    monkeypatch.setattr("google.auth.default", lambda **_: pytest.fail("It looked for a sign-in."))

    async def app(key):
        options = {"api_key": key}
        if on_vertex:  # With no key it is another machine, in another project.
            project, token = ("one", Credentials(key)) if key else ("two", None)
            options = {"vertexai": True, "project": project, "location": "us-central1"}
            options |= {"credentials": token, "api_key": None}
        client = clients.gemini(**options, http_options={"base_url": secure_provider.url})
        said = []
        async with client.aio.live.connect(model="gemini-live-2.5-flash") as session:
            for text in QUESTIONS:
                await session.send_client_content(turns={"role": "user", "parts": [{"text": text}]})
                said.append("")
                async for message in session.receive():
                    for call in message.tool_call.function_calls if message.tool_call else ():
                        result = {"id": call.id, "name": call.name, "response": {"sky": "rain"}}
                        await session.send_tool_response(function_responses=result)
                    if message.server_content and message.server_content.output_transcription:
                        said[-1] += message.server_content.output_transcription.text
        return said

    await three_ways(app, secure_provider)


async def test_geminis_audio_comes_back_exactly(secure_provider, clients, recording, replaying):
    async def app(size):
        client = clients.async_gemini(http_options={"base_url": secure_provider.url})
        async with client.live.connect(model="gemini-live-2.5-flash") as session:
            for start in range(0, 4800, size):
                audio = {"data": sockets.sound("hi")[start:][:size], "mime_type": "audio/pcm"}
                await session.send_realtime_input(audio=audio)
            await session.send_realtime_input(audio_stream_end=True)
            return b"".join([message.data or b"" async for message in session.receive()])

    spoken = b"".join(map(sockets.sound, ["You", " made", " a", " sound."]))
    with recording():
        assert await app(480) == spoken
    secure_provider.stop()
    with replaying():
        assert await app(1001) == spoken


async def test_a_scripted_error_is_geminis_own(clients):
    with llmtape.tape(script=[llmtape.error("rate_limit")]) as tape:
        async with clients.async_gemini().live.connect(model="gemini-live") as session:
            await session.send_realtime_input(text="Hi")
            with pytest.raises(Exception, match=r"1011.*Resource has been exhausted") as caught:
                await anext(session.receive())
    assert isinstance(caught.value, genai.errors.APIError) or genai.__version__ < "2"
    assert tape.last_call.outcome == "rate_limit"


@pytest.fixture
def client(make_client, provider):
    return make_client("openai", websocket_base_url=f"{provider.ws}/v1")


async def test_a_connection_that_a_taped_function_returned_is_on_its_tape(
    client, set_mode, provider
):
    start = llmtape.tape("session")(client.beta.realtime.connect)
    for mode in "record", None:
        set_mode(mode)
        assert await by_realtime(start) == SCRIPT[1:]
    assert len(provider.requests) == 1


async def test_the_sdk_connects_again_with_no_pause(client, provider, recording, replaying):
    async def app(**delays):
        async with entered(connect(**MODEL, on_reconnecting=lambda _: None, **delays)) as socket:
            await done(socket.response.create())
            kinds = []
            async for event in each(socket):
                kinds.append(event.type)
                if kinds.count("session.created") == 2:
                    break
            return kinds

    def restarting(line):
        sockets.realtime(line, turns=1)
        line.connection.close(1012)

    connect = resource(client, "realtime")
    provider.queue(restarting)
    with recording():
        kinds = await app(initial_delay=0)
    with replaying():  # The pause would outlast any run of the tests.
        assert await app(initial_delay=1e6, max_delay=1e6) == kinds


async def test_a_socket_that_llmtape_does_not_know_is_one_call(
    client, provider, recording, replaying
):
    async def app():
        async with entered(connect(**MODEL)) as socket:
            await done(socket.send({"type": "session.update", "session": {}}))
            return [json.loads(await done(socket.recv_bytes())) for _ in range(2)]

    connect = resource(client, "realtime.translations")
    with recording():
        events = await app()
    with replaying() as tape:
        assert await app() == events
    assert [call.endpoint for call in tape.calls] == ["/v1/realtime/translations"]
    with (
        pytest.raises(llmtape.TapeUnsupportedError, match="A script can't"),
        llmtape.tape(script=[]),
    ):
        await app()


@pytest.mark.parametrize("options", [{}, {"script": []}, {"mode": "record"}, {"mode": "off"}])
async def test_an_entry_with_a_mark_lets_it_out(options, client, provider, saved):
    with llmtape.tape(endpoints="!localhost", **options) as tape:
        assert await by_realtime(client.beta.realtime.connect) == SCRIPT[1:]
    assert (len(provider.requests), tape.calls, saved()) == (1, [], {})


async def test_outside_any_tape_a_run_that_replays_refuses_it(client, provider, set_mode):
    with llmtape.tape():
        set_mode("replay")
    with pytest.raises(llmtape.TapeUnsupportedError, match="outside any tape"):
        await by_realtime(client.beta.realtime.connect)
    assert provider.requests == []


async def test_a_client_with_no_key_does_not_record(make_client, provider, recording):
    with pytest.raises(llmtape.LLMTapeError, match="key is missing"), recording():
        client = make_client("openai", api_key=None, websocket_base_url=f"{provider.ws}/v1")
        await by_realtime(client.beta.realtime.connect)
    assert provider.requests == []


async def test_an_override_on_responses(client, recording, replaying):
    async def ask(socket):
        await done(socket.response.create(model="gpt-4o-mini", input="Hi"))
        async for event in each(socket):
            if event.type in ("error", "response.completed"):
                break
        return event.type if event.type == "error" else event.response.output_text

    connect = resource(client, "responses")
    with recording():
        async with entered(connect()) as socket:
            await ask(socket), await ask(socket)
    with replaying(override={1: llmtape.error("server"), 3: "No"}):
        async with entered(connect()) as socket:
            assert [await ask(socket) for _ in range(3)] == ["error", "You said: Hi", "No"]


@pytest.mark.parametrize("name", ["responses", "gemini"])
async def test_every_fault_reaches_the_sdk(name, client, secure_provider, clients, set_mode):
    async def responses():
        async with entered(resource(client, "responses")()) as socket:
            await done(socket.response.create(model="gpt-4o-mini", input="Hi"))
            async for event in each(socket):
                if event.type in ("error", "response.completed", "response.incomplete"):
                    break
        return event.type == "error" or event.response.output_text

    async def gemini():
        live = clients.async_gemini(http_options={"base_url": secure_provider.url}).live
        async with live.connect(model="gemini-live-2.5-flash") as session:
            await session.send_realtime_input(text="Hi")
            said = [each.server_content.output_transcription async for each in session.receive()]
        return "".join(piece.text for piece in said if piece)

    run = llmtape.tape("run")({"responses": responses, "gemini": gemini}[name])
    set_mode("record")
    await run()
    rows = {row.fault: row for row in await llmtape.sweep(run)}
    assert rows["length"].detail.endswith("it gave 'You sa'")
    for fault in "refusal", "empty":
        assert rows[fault].detail.startswith("it gave '', after the call at ")
    assert {rows[fault].outcome for fault in ("timeout", "cut")} == {"raised"}
    failed = "different" if name == "responses" else "raised"
    assert {rows[fault].outcome for fault in ("rate_limit", "outage")} == {failed}


async def test_an_override_on_gemini_live(secure_provider, clients, recording, replaying):
    async def ask():
        client = clients.async_gemini(http_options={"base_url": secure_provider.url})
        async with client.live.connect(model="gemini-live-2.5-flash") as session:
            await session.send_realtime_input(text="Hi")
            said = [each.server_content.output_transcription async for each in session.receive()]
        return "".join(piece.text for piece in said if piece)

    with recording():
        await ask()
    with replaying(override={1: "Go away"}):
        assert await ask() == "Go away"
    with replaying(override={1: llmtape.error("overloaded")}):
        with pytest.raises(Exception, match="overloaded"):
            await ask()
        assert await ask() == "You said: Hi"
