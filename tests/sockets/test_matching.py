"""Which cassette a connection gets, and what a changed one is told."""

import asyncio
import contextlib
import json
import uuid

import pytest

import llmtape
from llmtape import CassetteNotFoundError, ConfigError
from tests.support.results import done
from tests.support.sockets import UTTERANCE, sound


async def test_each_question_has_its_cassette_in_any_order(talk, set_mode, provider, cassettes):
    ask = llmtape.tape("ask")(talk.__call__)
    for mode, questions in ("record-missing", ["One", "Two"]), (None, ["Two", "One", "Two"]):
        set_mode(mode)
        assert [await ask(q) for q in questions] == [[f"You said: {q}"] for q in questions]
    assert (len(cassettes()), len(provider.requests)) == (2, 2)


async def test_small_talk_comes_once_whichever_cassette_it_came_from(talker, set_mode):
    @llmtape.tape("ask")
    async def ask(text, waits):
        async with talker.open() as voice:
            await voice.say("Listen.")
            events = await voice.until("conversation.item.added") if waits else []
            await voice.say(text)
            await voice.send("response.create")
            return [event["type"] for event in events + await voice.until("response.done")]

    set_mode("record")
    kinds = [await ask("One", waits=True), await ask("Two", waits=False)]
    set_mode(None)
    assert [await ask("One", waits=True), await ask("Two", waits=False)] == kinds


async def test_connections_that_open_alike_replay_in_the_order_they_began(
    talker, recording, replaying
):
    async def app():
        async with talker.open() as first, talker.open() as second:
            await first.ask("Hi"), await second.ask("Hi")
            return await second.ask("Two"), await first.ask("One")

    with recording():
        said = await app()
    with replaying():
        assert await app() == said == ("You said: Two", "You said: One")


@pytest.mark.parametrize(
    ("questions", "instructions", "words"),
    [
        (["Hi", "Thanks"], "Be rude.", r'(?s)instructions.*- "Be brief.".*\+ "Be rude."'),
        (["Ho", "Thanks"], "Be brief.", r'(?s)- "Hi".*\+ "Ho"'),
        (["Hi", "No thanks"], "Be brief.", r'(?s)frame 4 changed.*- "Thanks".*\+ "No thanks"'),
        (["Hi", "Thanks", "Bye"], "Be brief.", r"frame 6 is not in the recording.*Bye"),
    ],
)
@pytest.mark.parametrize("mode", ["replay", "record-missing"])
async def test_a_changed_frame_fails_the_tape_though_the_app_hides_that(
    talk, recording, set_mode, provider, mode, questions, instructions, words
):
    with recording():
        await talk("Hi", "Thanks")
    set_mode(mode)
    with (
        pytest.raises(CassetteNotFoundError, match=words) as miss,
        llmtape.tape("chat"),
        pytest.raises(CassetteNotFoundError) as seen,
    ):
        await talk(*questions, instructions=instructions)
    assert miss.value is seen.value
    assert str(miss.value).endswith("=record")
    assert len(provider.requests) == 1


async def test_with_nothing_recorded_the_miss_suggests_record_missing(talk, replaying):
    with (
        pytest.raises(CassetteNotFoundError, match=r"(?s)nothing recorded.*record-missing"),
        replaying(),
    ):
        await talk("Hi")


async def test_another_model_is_a_miss(talker, recording, replaying):
    with recording():
        await talker("Hi")
    talker.url += "-mini"
    with pytest.raises(CassetteNotFoundError, match="gpt-realtime-mini"), replaying():
        await talker("Hi")


@pytest.mark.parametrize(
    ("sends", "words"),
    [
        (0, "frames: removed|removed"),
        (1, "(?s)has waited.*first sent.*Thanks"),
        (2, "reads further"),
    ],
)
async def test_a_recv_that_nothing_will_answer_is_a_miss(
    talk, recording, replaying, impatient, sends, words
):
    with recording():
        await talk("Hi", "Thanks")
    with pytest.raises(CassetteNotFoundError, match=words), replaying():
        async with talk.open() as voice:
            await voice.configure(instructions="Be brief.")
            for question in ["Hi", "Thanks"][:sends]:
                await voice.ask(question)
            await voice.recv()


async def test_a_recv_that_was_waiting_at_the_end_waits_again(
    talk, recording, replaying, impatient
):
    async def app(seconds):
        async with talk.open() as voice:
            await voice.ask("Hi")
            with pytest.raises((TimeoutError, asyncio.TimeoutError)):
                await voice.recv(seconds)
            await done(voice.socket.ping())

    with recording():
        await app(0.01)
    with replaying():
        await app(0.3)


async def test_the_app_may_leave_early_with_many_frames_unread(talk, recording, replaying):
    with recording():
        await talk("word " * 200)
    with replaying():
        async with talk.open() as voice:
            await voice.configure(instructions="Be brief.")
            await voice.say("word " * 200)
            await voice.send("response.create")
            await voice.until("response.created")
    assert voice.socket.protocol.close_code == 1000  # not so after the library's own time limit


async def test_entries_that_open_alike_and_then_differ_stop_the_recording(
    talker, set_mode, cassettes
):
    ask = llmtape.tape("ask")(talker.__call__)
    set_mode("record")
    await ask("How is the weather?", "Thanks")
    await ask("How is the weather?", "Thanks")  # Only the server's ids differ.
    assert len(cassettes()) == 1
    with pytest.raises(ConfigError, match="open alike and then differ"):
        await ask("How is the weather?", "Bye")
    assert cassettes() == []


@pytest.mark.parametrize("before", [UTTERANCE, UTTERANCE + 500, UTTERANCE + 1000])
async def test_a_stop_puts_back_the_earlier_recording_with_its_audio(
    talker, set_mode, saved, before
):
    @llmtape.tape("ask")
    async def ask(before, text):
        async with talker.open() as voice:
            await voice.configure(turn_detection=True)
            await voice.speak(audio[:before], before)
            await voice.listen()
            await voice.speak(audio[before:])
            return await voice.ask(text), voice.audio

    audio = sound("a", UTTERANCE + 2000)
    set_mode("record")
    heard, files = await ask(UTTERANCE + 500, "One"), saved().keys()
    set_mode("record")
    await ask(before, "Two")
    with pytest.raises(ConfigError, match="open alike and then differ"):
        await ask(before, "Three")
    set_mode(None)
    assert (await ask(UTTERANCE + 500, "One"), saved().keys()) == (heard, files)


@pytest.mark.parametrize("is_one_run", [True, False])
async def test_an_utterance_that_starts_like_another_has_its_own_cassette(
    talker, set_mode, cassettes, is_one_run
):
    ask, utterances = llmtape.tape("ask")(by_voice), [bytes(1000), bytes(2000)]
    for audio in utterances:
        if audio is utterances[0] or not is_one_run:
            set_mode("record")
        await ask(talker, audio)
    set_mode(None)
    for audio in utterances:
        await ask(talker, audio)
    assert len(cassettes()) == 2


async def test_audio_at_another_rate_is_a_miss(talker, recording, replaying):
    async def app(rate):
        async with talker.open() as voice:
            await voice.send("input_audio_buffer.append", audio="AAAA", rate=rate)
            await voice.ask("Hi")

    with recording():
        await app(16000)
    with (
        pytest.raises(CassetteNotFoundError, match=r"24000.*, not .*16000"),
        replaying(),
    ):
        await app(24000)


async def test_masks_hold_in_every_frame_and_answers_echo_this_runs_values(
    talk, recording, replaying
):
    with recording(mask="uuid"):
        await talk(f"Order {uuid.uuid4()}", f"And {uuid.uuid4()}")
    questions = f"Order {uuid.uuid4()}", f"And {uuid.uuid4()}"
    with replaying(mask="uuid"):
        assert await talk(*questions) == [f"You said: {question}" for question in questions]


async def test_ignore_names_a_field_of_any_frame(talker, recording, replaying):
    async def app(tone):
        async with talker.open() as voice:
            await voice.configure(instructions=tone)
            await voice.ask("Hi")
            await voice.configure(instructions=tone)
            return await voice.ask("Bye")

    with recording():
        await app("Be brief.")
    with replaying(ignore="frames.*.session.instructions"):
        assert await app("Be rude.") == "You said: Bye"


@pytest.mark.parametrize("in_opening", [True, False])
async def test_an_error_names_this_runs_event_id(talker, recording, replaying, in_opening):
    async def app(id, clock):
        async with talker.open() as voice:
            if not in_opening:
                await voice.ask("Hi")
            await voice.send("conversation.item.truncate", audio_end_ms=clock)
            await voice.send("response.cancel", event_id=id)
            error = (await voice.until("error"))[-1]["error"]
            await voice.ask("Bye")
            return error["event_id"]

    with recording():
        assert await app("first", 120) == "first"
    for id in "second", "third":  # One replay must leave nothing behind for the next.
        with replaying():
            assert await app(id, 3) == id


async def test_the_event_ids_of_audio_do_not_count(talker, recording, replaying):
    async def app(*ids):
        async with talker.open() as voice:
            for id in ids:
                await voice.send("input_audio_buffer.append", event_id=id, audio="AAAA")
            await voice.send("input_audio_buffer.commit")
            return await voice.respond()

    with recording():
        said = await app("a", "b")
    with replaying():
        assert await app("c", "d") == said


async def by_voice(talk, *utterances, chunk=960, detected=False):
    async with talk.open() as voice:
        await voice.configure(turn_detection=detected)
        said = []
        for audio in utterances:
            await voice.speak(audio, chunk)
            if not detected:
                await voice.send("input_audio_buffer.commit")
            said.append(await (voice.listen() if detected else voice.respond()))
        return said, voice.audio


@pytest.mark.parametrize("detected", [False, True])
async def test_audio_matches_by_its_bytes_however_it_is_cut(talk, set_mode, detected, cassettes):
    ask, calls = llmtape.tape("ask")(by_voice), [("a", "b"), ("c", "b")]
    calls = [[sound(seed, UTTERANCE) for seed in seeds] for seeds in calls]
    set_mode("record")
    heard = [await ask(talk, *each, detected=detected) for each in calls]
    set_mode(None)
    assert [await ask(talk, *each, chunk=701, detected=detected) for each in calls] == heard
    assert heard[0] != heard[1]
    assert {path.read_bytes() for path in cassettes()[0].parent.glob("*.sent")} == {
        b"".join(each) for each in calls
    }


@pytest.mark.parametrize("detected", [False, True])
@pytest.mark.parametrize(("seeds", "words"), [("xb", "audio.sha256"), ("ax", "other audio")])
async def test_other_audio_is_a_miss(
    talker, recording, replaying, impatient, detected, seeds, words
):
    with recording():
        await by_voice(talker, *(sound(seed, UTTERANCE) for seed in "ab"), detected=detected)
    with pytest.raises(CassetteNotFoundError, match=words), replaying():
        await by_voice(talker, *(sound(seed, UTTERANCE) for seed in seeds), detected=detected)


async def test_a_commit_at_another_place_in_the_audio_is_a_miss(talker, recording, replaying):
    with recording():
        await by_voice(talker, sound("a"), sound("b"))
    with (
        pytest.raises(CassetteNotFoundError, match="follows 5,800 bytes of audio, not 9,600"),
        replaying(),
    ):
        await by_voice(talker, sound("a"), sound("b")[:1000])


async def test_a_text_may_go_out_at_any_place_in_the_audio(talker, recording, replaying):
    async def app(at):
        async with talker.open() as voice:
            await voice.ask("Hi")
            await voice.speak(sound("a")[:at])
            await voice.say("Bye")
            await voice.speak(sound("a")[at:])
            return await voice.respond()

    with recording():
        await app(1000)
    with replaying():
        assert await app(4000) == "You said: Bye"


async def test_recording_again_replaces_it_though_the_model_spoke_at_another_moment(
    talker, recording, replaying, cassettes
):
    async def app(before):
        async with talker.open() as voice:
            await voice.configure(turn_detection=True)
            await voice.speak(audio[:before], before)
            events = await voice.until("response.done")
            await voice.speak(audio[before:])
            return events

    audio = sound("a", UTTERANCE + 2000)
    for before in UTTERANCE, UTTERANCE + 1000:
        with recording():
            events = await app(before)
    with replaying():
        assert await app(UTTERANCE + 1000) == events
    assert len(cassettes()) == 1


async def test_refresh_records_only_when_a_cassette_is_old(
    talker, recording, set_mode, provider, cassettes
):
    async def refresh():
        set_mode("refresh")
        with llmtape.tape("chat") as tape:
            await talker("Hi")
        return tape.last_call.source

    with recording():
        await talker("Hi")
    assert await refresh() == "replayed"
    [path] = cassettes()
    path.write_text(path.read_text().replace('recorded_at: "20', 'recorded_at: "19'))
    assert [await refresh(), await refresh()] == ["recorded", "replayed"]


async def test_fragments_and_streamed_reads(talker, recording, replaying):
    async def app():
        async with talker.open() as voice:
            await voice.socket.send(['{"type": "resp', 'onse.create"}'])
            first = "".join([piece async for piece in voice.socket.recv_streaming()])
            return json.loads(first)["type"], await voice.listen()

    for tape in recording, replaying:
        with tape():
            assert await app() == ("session.created", "You said: nothing")


async def test_a_microphone_streams_while_another_task_listens(talker, recording, replaying):
    async def app(chunk):
        async def microphone():
            for start in range(0, len(audio), chunk):
                await voice.speak(audio[start : start + chunk], chunk)
                await asyncio.sleep(0.001)

        async with talker.open() as voice:
            await voice.configure(turn_detection=True)
            streaming = asyncio.create_task(microphone())
            said = [await voice.listen() for _ in range(3)]
            await streaming
            return said, voice.audio

    audio = sound("a", 3 * UTTERANCE + 960)
    with recording():
        heard = await app(960)
    with replaying():
        assert await app(2000) == heard


@pytest.mark.parametrize(("second", "is_mixed_up"), [("Bye", True), ("Thanks", False)])
async def test_connections_that_open_alike_at_once_must_go_on_alike(
    talker, recording, cassettes, second, is_mixed_up
):
    stop = pytest.raises(ConfigError, match="one after the other")
    with stop if is_mixed_up else contextlib.nullcontext(), recording():
        await asyncio.gather(talker("Hi", "Thanks"), talker("Hi", second))
    assert len(cassettes()) == (not is_mixed_up)


async def test_a_connection_races_only_with_one_that_opens_alike(talker, recording, replaying):
    async def app():
        first = await talker("Hi", "One")
        return first, await asyncio.gather(talker("Other"), talker("Hi", "Two"))

    with recording():
        said = await app()
    with replaying():
        assert await app() == said


async def test_also_lends_a_session_that_this_run_has_recorded(talker, set_mode, cassettes):
    set_mode("record-missing")
    async with llmtape.tape("first"):
        said = await talker("Hi")
    async with llmtape.tape("second", also=["first"]):
        assert await talker("Hi") == said
    assert len(cassettes()) == 1
