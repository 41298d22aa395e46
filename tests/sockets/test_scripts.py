"""Scripts, overrides and the call log."""

import asyncio
import base64
import json

import pytest
from pydantic import TypeAdapter
from websockets.exceptions import ConnectionClosedError

import llmtape
from llmtape import error, reply
from tests.support.sockets import sound


@pytest.mark.parametrize("modality", ["text", "audio"])
async def test_scripted_events_are_valid_for_the_sdk(talker, modality):
    types = pytest.importorskip("openai.types.realtime")
    script = [reply("It rains.", tool_calls=[llmtape.tool_call("weather", city="Oslo")])]
    with llmtape.tape(script=script):
        async with talker.open() as voice:
            await voice.send("session.update", session={"output_modalities": [modality]})
            await voice.speak(sound("a"))
            await voice.send("input_audio_buffer.commit")
            await voice.say("Hi")
            await voice.send("response.create")
            events = await voice.until("response.done")
    for event in events:
        assert TypeAdapter(types.RealtimeServerEvent).validate_python(event).type == event["type"]
    kind = "output_text" if modality == "text" else "output_audio_transcript"
    assert [e["delta"] for e in events if e["type"] == f"response.{kind}.delta"] == [
        "It",
        " rains.",
    ]


async def test_when_and_functions_see_the_conversation(talk):
    async def count(call):
        return f"{call.model} got {len(call.request['frames'])} frames"

    script = [reply("Sunny.", when={"text": "sky", "system": "brief"}), count]
    with llmtape.tape(script=script):
        assert await talk("Hi", "The sky?") == ["gpt-realtime got 3 frames", "Sunny."]


async def test_a_script_that_runs_out_says_what_was_asked(talk):
    with pytest.raises(llmtape.ScriptExhaustedError, match="'Bye'"), llmtape.tape(script=["Hello"]):
        await talk("Hi", "Bye")


async def test_a_script_does_not_hang_on_audio(talk, impatient):
    with (
        pytest.raises(llmtape.ScriptExhaustedError, match="not listen"),
        llmtape.tape(script=["Hi"]),
    ):
        async with talk.open() as voice:
            await voice.speak(sound("a"))
            await voice.listen()


async def test_a_handwritten_file_answers(talker, cassette_dir):
    cassette_dir.mkdir()
    (cassette_dir / "chat.yaml").write_text("- Hello\n")
    with llmtape.tape("chat"):
        assert await talker("Hi") == ["Hello"]


@pytest.fixture(params=["script", "override"])
async def second(request, talk, recording, replaying):
    """A tape whose second response is the given reply."""
    if request.param == "override":
        with recording():
            await talk("Hi", "Bye")
        return lambda given, *_: replaying(override={2: given})
    return lambda given, *more: llmtape.tape(script=["You said: Hi", given, *more])


async def test_other_words(talk, second):
    with second("Stay!") as tape:
        assert await talk("Hi", "Bye") == ["You said: Hi", "Stay!"]
    assert (tape.call_count, tape.last_call.source, tape.last_call.text) == (2, "scripted", "Stay!")


async def test_after_an_error_event_the_app_asks_again(talk, second):
    with second(error("rate_limit"), "You said: Bye") as tape:
        async with talk.open() as voice:
            await voice.configure(instructions="Be brief.")
            await voice.ask("Hi")
            assert await voice.ask("Bye") == "rate_limit_exceeded"
            assert await voice.respond() == "You said: Bye"
    assert [call.outcome for call in tape.calls] == ["success", "rate_limit", "success"]


@pytest.mark.parametrize(
    ("given", "raised"),
    [
        (error("connection"), ConnectionClosedError),
        (error("timeout"), TimeoutError),
        (KeyError(), KeyError),
    ],
)
async def test_after_a_failure_the_app_connects_again(talk, second, given, raised):
    with second(given, "You said: Hi", "You said: Bye"):
        with pytest.raises(raised):
            await talk("Hi", "Bye")
        assert await talk("Hi", "Bye") == ["You said: Hi", "You said: Bye"]


async def test_a_delay_can_outlast_the_apps_own_limit(talk, second):
    with second(reply("Late", delay=600)):
        async with talk.open() as voice:
            await voice.configure(instructions="Be brief.")
            await voice.ask("Hi")
            await voice.say("Bye")
            await voice.send("response.create")
            with pytest.raises((TimeoutError, asyncio.TimeoutError)):
                while True:
                    assert "response" not in json.loads(await voice.recv(0.05))["type"]


async def test_the_recorded_response_is_cut_off(talker, recording, replaying):
    with recording():
        await talker("Hi there")
    heard = []
    with replaying(override={1: reply(cut_after=2)}) as tape, pytest.raises(ConnectionClosedError):
        async with talker.open() as voice:
            await voice.configure(instructions="Be brief.")
            await voice.say("Hi there")
            await voice.send("response.create")
            async for frame in voice.socket:
                heard.append(json.loads(frame))
    assert [e["delta"] for e in heard if "transcript" in e["type"]] == ["You", " said:"]
    assert tape.last_call.outcome == "connection"


async def test_a_branch_with_no_recording_names_the_override(talker, recording, replaying):
    with recording():
        await talker("Hi", "Bye")
    override = {1: llmtape.tool_call("weather", city="Oslo")}
    with (
        pytest.raises(llmtape.CassetteNotFoundError, match="override for call 1"),
        replaying(override=override),
    ):
        await talker("Hi", "Bye")


@pytest.mark.parametrize("mode", ["record", "record-missing", "refresh", "off"])
async def test_with_no_recording_an_overridden_connection_stays_in(talker, provider, mode):
    with (
        pytest.raises(llmtape.ScriptError, match="without the override first"),
        llmtape.tape(mode=mode, override={2: "No"}),
    ):
        await talker("Hi", "Bye")
    assert provider.requests == []


@pytest.mark.parametrize("mode", ["record", "record-missing"])
async def test_an_overridden_connection_replays_in_a_mode_that_records(
    talker, provider, set_mode, saved, mode
):
    set_mode(mode)
    with llmtape.tape("plain"):
        await talker("Hi", "Bye")
    before = saved()
    with llmtape.tape("bent", also="plain", override={2: "No"}):
        assert await talker("Hi", "Bye") == ["You said: Hi", "No"]
    with (
        pytest.raises(llmtape.CassetteNotFoundError, match="no override by number"),
        llmtape.tape("bent", also="plain", override={2: "No"}),
    ):
        await talker("Ho", "Bye")
    assert (len(provider.requests), saved()) == (1, before)


async def test_a_socket_of_an_unknown_api_refuses_an_override(talker, provider, recording):
    talker.url = f"{provider.ws}/own"
    with recording(endpoints="localhost"):
        await talker("Hi")
    with (
        pytest.raises(llmtape.ScriptError, match="Realtime, Responses or Gemini Live"),
        recording(endpoints="localhost", override={1: error("outage")}),
    ):
        await talker("Hi")
    assert len(provider.requests) == 1


@pytest.mark.parametrize(("fault", "said"), [("length", "You sai"), ("empty", ""), ("refusal", "")])
@pytest.mark.parametrize("then", ["asks again", "goes on", "connects again"])
async def test_a_spoiled_response_leaves_the_recorded_one(
    talker, recording, replaying, fault, said, then
):
    with recording():
        await talker("Hi!", "Bye")
    with replaying(override={1: error(fault)}):
        async with talker.open() as voice:
            await voice.configure(instructions="Be brief.")
            assert await voice.ask("Hi!") == said
            if then == "asks again":
                assert await voice.respond() == "You said: Hi!"
                assert voice.audio.endswith(sound("You") + sound(" said:") + sound(" Hi!"))
            if then != "connects again":
                assert await voice.ask("Bye") == "You said: Bye"
        if then == "connects again":
            assert await talker("Hi!", "Bye") == ["You said: Hi!", "You said: Bye"]


@pytest.mark.parametrize("options", [{}, {"script": ["Hello"]}], ids=["recorded", "scripted"])
async def test_an_outage_holds_at_every_attempt(talker, recording, replaying, options):
    with recording():
        await talker("Hi", "Bye")
    with replaying(override={2: error("outage")}, **options) as log:
        async with talker.open() as voice:
            await voice.configure(instructions="Be brief.")
            await voice.ask("Hi"), await voice.ask("Bye")
            await voice.respond(), await voice.respond()
    assert [call.outcome for call in log.calls] == ["success"] + ["server"] * 3


async def test_a_cut_keeps_half_of_the_words_and_their_audio(talker, recording, replaying):
    with recording():
        await talker("Hi there")
    heard = []
    with replaying(override={1: error("cut")}):
        with pytest.raises(ConnectionClosedError):
            async with talker.open() as voice:
                await voice.configure(instructions="Be brief.")
                await voice.say("Hi there")
                await voice.send("response.create")
                async for frame in voice.socket:
                    heard += filter(None, [json.loads(frame).get("delta")])
        assert await talker("Hi there") == ["You said: Hi there"]
    assert heard == ["You", base64.b64encode(sound("You")).decode(), " said:"]


async def test_audio_tokens_have_their_own_price(talker, recording, replaying):
    from genai_prices import Usage, calc_price

    audio = {"input_audio_tokens": 40, "output_audio_tokens": 30}
    price = calc_price(Usage(input_tokens=100, output_tokens=50, **audio), "gpt-realtime")
    for tape in recording, replaying:
        with tape() as log:
            await talker("Hi", "Bye")
        assert log.usage == llmtape.TokenUsage(200, 100)
        assert log.cost == pytest.approx(2 * float(price.total_price))
