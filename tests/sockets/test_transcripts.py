"""The stored form, and the commands on it."""

import asyncio
import re
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

import llmtape
from llmtape._cassette import answers, cassette_file, transcripts
from llmtape._config import process
from tests.support import sockets
from tests.support.sockets import sound

GOLDEN = Path(__file__).parent / "golden"


async def conversation(talk):
    async with talk.open() as voice:
        await voice.configure(instructions="Be brief.")
        said = [await voice.ask("How is the weather?")]
        await voice.speak(sound("hi", 100), 30)
        await voice.send("input_audio_buffer.commit")
        return [*said, await voice.respond()], voice.audio


@pytest.mark.parametrize("name", ["short", "long"])
async def test_a_golden_file_replays_and_is_still_written_so(talker, name, monkeypatch):
    monkeypatch.setenv("LLMTAPE_CASSETTE_DIR", str(GOLDEN))
    with llmtape.tape(name):
        said, audio = await conversation(talker)
    assert said == ["The tool says: rain", f"You said: a sound like {sound('hi')[:2].hex()}"]
    assert audio == b"".join(
        sound(word)[:12] for text in said for word in re.findall(r"\s*\S+", text)
    )
    [path] = GOLDEN.glob(f"{name}_*.yaml")
    [entry] = cassette_file.read(path).responses
    if name == "long":
        monkeypatch.setattr(transcripts, "_LONG", 0)
    assert answers.rewritten(entry, answers.decode(entry, path))[0] == entry


@pytest.fixture
async def stored(talker, recording, cassettes, set_mode):
    with recording():
        await conversation(talker)
    set_mode(None)
    return cassettes()[0]


async def test_a_long_session_keeps_its_words_in_the_cassette(
    talker, recording, replaying, cassettes
):
    questions = [f"Question {number}" for number in range(50)]
    for tape in recording, replaying:
        with tape():
            assert await talker(*questions) == [f"You said: {each}" for each in questions]
    text = cassettes()[0].read_text()
    assert "You said: Question 49" in text and "event_id" not in text


async def test_words_that_look_like_the_mark_of_audio_stay_words(talker, recording, replaying):
    question = 'Is {"$audio":4} café?'
    for tape in recording, replaying:
        with tape():
            assert await talker(question) == [f"You said: {question}"]


async def test_edited_words_replay(stored, talker, replaying):
    stored.write_text(stored.read_text().replace("The tool says: rain", "It pours"))
    with replaying():
        assert (await conversation(talker))[0][0] == "It pours"


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("  - client:", "  - cleint:", "exactly one of"),
        ("  - client:", "  - close: {code: 7}\n  - client:", "from 1000 to 4999"),
        ("  - client:", "  - close: bye\n  - client:", "must be a mapping"),
        ("  - client:", "  - server: 3\n  - client:", "must be a mapping"),
        ("  - client:", "  - server: {events: 3}\n  - client:", "no side file has"),
        ("  - client:", "  - audio: {$audio: 999}\n  - client:", "more audio"),
        ("        times: 4", "        times: four", "must be a number"),
    ],
)
async def test_damage_is_reported_with_its_line(stored, talker, replaying, cli, old, new, cause):
    text = stored.read_text().replace('turns: "1 1 1 1 1 1 1"', "times: 4")
    line = text[: text.index(old)].count("\n") + 1
    stored.write_text(text.replace(old, new, 1))
    with pytest.raises(llmtape.CassetteError, match=f"line {line}: .*{cause}"), replaying():
        await conversation(talker)
    assert f"unreadable: line {line}" in cli("check", code=1).out


async def test_a_missing_side_file_is_named(stored, talker, replaying):
    next(stored.parent.glob("*.recv")).unlink()
    with pytest.raises(llmtape.CassetteError, match=r"\.recv is missing"), replaying():
        await conversation(talker)


def test_list_show_and_check(stored, cli):
    [row] = cli("list", "--json").json["cassettes"]
    assert (row["model"], row["tokens"], row["prompt"]) == (
        "gpt-realtime",
        450,
        "How is the weather?",
    )
    assert row["cost"] > 0
    shown = cli("show", stored.stem).out
    assert [
        s
        for s in ("Be brief.", "How is the weather?", "The tool says: rain", "weather(")
        if s not in shown
    ] == []
    assert "0 problems" in cli("check").out


async def test_show_has_each_turn_in_its_place(talker, recording, cli, cassettes):
    with recording():
        await talker("How is the weather?", "Bye")
    lines = cli("show", cassettes()[0].stem).out.partition("user:")[2].splitlines()
    assert [line.strip() for line in lines if line.startswith(" ")] == [
        "How is the weather?",
        'calls weather({"city": "Oslo"})',
        "result: rain",
        "The tool says: rain",
        "Bye",
        "You said: Bye",
    ]


def answering(*texts):
    def serve(line):
        line.send("session.created", session={})
        left = list(texts)
        for frame in line:
            if frame["type"] == "session.update":
                line.send("session.updated", session={})
            elif frame["type"] == "response.create":
                sockets.respond(line, left.pop(0))
            elif frame["type"] == "input_audio_buffer.commit":
                line.send("input_audio_buffer.committed")
                line.send(f"{HEARD}.completed", transcript=left.pop(0))

    return serve


HEARD = "conversation.item.input_audio_transcription"
LONG = "Hello, and welcome to the shop, where we are glad to see you"


@pytest.fixture
def reviewed(provider, recording, cli, cassette_dir, monkeypatch):
    async def reviewed(*sides):
        """Each side is an app and a server."""
        for app, serve in sides:
            provider.queue(serve)
            with recording(endpoints="localhost"):
                await app()
            if not (cassette_dir / ".git").exists():
                for args in "init", "add .", "-c user.name=T -c user.email=t@t.test commit -m A":
                    subprocess.run(["git", *args.split()], cwd=cassette_dir, check=True)
        monkeypatch.chdir(cassette_dir)
        return cli("review").out

    return reviewed


@pytest.mark.parametrize(
    ("questions", "said", "words"),
    [
        (["Hi", "Refund?"], [LONG, "No"], "turn 2: gives another answer"),
        (["Hi", "Refund it all?"], [LONG, "Yes"], "Refund{+ it all+}"),
        (["Hi"], [LONG], "ends after 1 turn, not 2"),
        (["Hi", "Refund?", "Sure?"], [LONG, "Yes", "Yes"], "takes 3 turns, not 2"),
        (["Hi", "Refund?"], [LONG, "Yes"], "0 reworded, 2 the same"),
    ],
)
async def test_review_compares_turn_by_turn(talker, reviewed, questions, said, words):
    old = partial(talker, "Hi", "Refund?"), answering(LONG, "Yes")
    assert words in await reviewed(old, (partial(talker, *questions), answering(*said)))


async def test_review_sees_a_response_that_is_cut_off(talker, reviewed):
    def cut_off(line):
        def send(type, **fields):
            if type == "response.done":
                details = {"type": "incomplete", "reason": "max_output_tokens"}
                fields["response"] |= {"status": "incomplete", "status_details": details}
            sockets.Line.send(line, type, **fields)

        line.send = send
        answering(LONG[:-8])(line)

    app = partial(talker, "Hi")
    assert "chat: is cut off" in await reviewed((app, answering(LONG)), (app, cut_off))


async def test_review_ends_where_a_later_turn_is_the_start_of_the_first(talker, provider, reviewed):
    async def app(*later):
        async with talker.open(f"{provider.ws}/v1/responses") as voice:
            for texts in ["Hi", "Ho"], ["Hi"], *later:
                items = [{"role": "user", "content": text} for text in texts]
                await voice.send("response.create", model="m", input=items)
                await voice.until("response.completed")

    sides = (app, sockets.responses), (partial(app, ["Bye"]), sockets.responses)
    assert "takes 3 turns, not 2" in await reviewed(*sides)


async def test_review_sees_another_transcription(talker, reviewed):
    async def app():
        async with talker.open() as voice:
            await voice.speak(sound("a"))
            await voice.send("input_audio_buffer.commit")
            await voice.until(f"{HEARD}.completed")

    assert "gives another answer" in await reviewed(*((app, answering(s)) for s in ("Yes", "No")))


async def test_review_sees_other_bytes_of_the_same_length(talker, provider, reviewed):
    async def app():
        async with talker.open(f"{provider.ws}/own") as voice:
            await voice.recv()

    sides = ((app, lambda line, data=data: line.connection.send(data)) for data in (b"a", b"b"))
    assert "gives another answer" in await reviewed(*sides)


async def test_check_fix_removes_a_secret_and_keeps_the_audio(
    talker, recording, replaying, cli, saved, monkeypatch
):
    async def app():
        async with talker.open() as voice:
            await voice.ask(f"One {secret}"), await voice.ask(f"Two {secret}")
            return voice.audio

    secret = "correct-horse-battery-staple"
    with recording():
        audio = await app()
    monkeypatch.setenv("SHOP_TOKEN", secret)
    assert "secret" in cli("check", code=1).out
    cli("check", "--fix")
    assert not any(b"horse" in data for data in saved().values())
    with replaying():
        assert await app() == audio


def test_delete_takes_the_side_files_along(stored, cli, saved):
    assert len(saved()) == 3
    cli("delete", "--yes", stored.stem)
    assert saved() == {}


async def test_accept_keeps_a_session_after_its_instructions_changed(
    talker, recording, replaying, cli, cassettes
):
    with recording():
        said = await talker("Hi", "Bye")
    with pytest.raises(llmtape.CassetteNotFoundError), replaying():
        await talker("Hi", "Bye", instructions="Be very brief.")
    cli("accept", "--yes", cassettes()[0].stem)
    with replaying():
        assert await talker("Hi", "Bye", instructions="Be very brief.") == said


async def test_a_session_borrows_its_transcript(talker, recording, replaying, borrow, cli):
    @llmtape.tape("chat")
    async def changed():
        return await talker("Hi", "Bye", instructions="Be very brief.")

    with recording():
        said = await talker("Hi", "Bye")
    assert await asyncio.to_thread(borrow, lambda: asyncio.run(changed())) == said
    cli("accept", "--yes", "chat")
    with replaying():
        assert await changed() == said


async def test_no_connection_opens_once_the_budget_is_spent(talker, recording, monkeypatch):
    pytest.importorskip("genai_prices")
    monkeypatch.setenv("LLMTAPE_BUDGET", "0")
    with pytest.raises(llmtape.LLMTapeError, match="its budget is"), recording():
        await talker("Hi")


APP = """
    import asyncio, sys, llmtape
    from websockets.asyncio.client import connect

    @llmtape.tape
    async def ask(text):
        async with connect(sys.argv[1]) as socket:
            await socket.send(f'{{"type": "response.create", "model": "m", "input": "{text}"}}')
            while "response.completed" not in await socket.recv():
                pass

    for text in sys.argv[2:]:
        asyncio.run(ask(text))
"""


def test_prune_and_a_live_review(project, provider, cli, request, monkeypatch):
    def otherwise(line):
        asked = line.read
        line.read = lambda: asked() | {"input": "weather"}
        sockets.responses(line)

    app = sys.executable, project.write("app.py", APP), f"{provider.ws}/v1/responses"
    monkeypatch.chdir(project.root)
    monkeypatch.delenv("LLMTAPE_CASSETTE_DIR")
    request.addfinalizer(process.change(start_dir=str(project.root)))
    cli("run", "--mode", "record", "--", *app, "One", "Two")
    cli("prune", "--yes", "--", *app, "One")
    assert ["One" in path.read_text() for path in project.root.rglob("ask_*.yaml")] == [True]
    provider.queue(otherwise)
    assert '+ weather(city="Oslo")' in cli("review", "--live", "--", *app, "One").out
