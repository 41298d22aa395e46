import asyncio
import datetime
import subprocess
import threading
from functools import partial
from pathlib import Path

import pytest
import yaml
from click.testing import CliRunner
from xai_sdk.chat import tool, tool_result, user
from xai_sdk.proto import chat_pb2, collections_pb2, files_pb2
from xai_sdk.tools import mcp

import llmtape
from llmtape._cli.main import main
from tests.compat.grpc.grok import KEY, WEATHER, Grok, call_of, piece, stream, whole
from tests.compat.grpc.server import Fail
from tests.support.results import done, each

GOLDEN = Path(__file__).parent / "golden"


@pytest.fixture
def grok(server, is_async):
    return Grok(server.address, is_async)


def answer(streamed, *texts):
    return stream(*texts) if streamed else whole("".join(texts))


async def test_a_chat_replays_and_is_logged(grok, streamed, round_trip):
    app = partial(grok.ask, streamed=streamed)
    texts, [call] = await round_trip(app, answer(streamed, "It ", "rains."))
    assert "".join(texts) == call.text == "It rains."
    assert (call.provider, call.endpoint, call.model) == ("xai", "chat", "grok-3")
    assert (call.source, call.outcome) == ("replayed", "success")
    assert call.usage == llmtape.TokenUsage(10, 10)
    assert call.cost == pytest.approx(10 * 3e-6 + 10 * 15e-6)


async def test_the_cost_is_what_xai_says_it_charged(grok, round_trip):
    _, [call] = await round_trip(grok.ask, whole("Hi", cost_in_usd_ticks=25 * 10**8))
    assert call.cost == 0.25


async def test_an_agent_with_a_tool_is_recorded_and_scripted(grok, round_trip):
    async def agent():
        async with grok.client() as client:
            chat = client.chat.create("grok-3", messages=[user("Oslo?")], tools=[WEATHER])
            chat.append(first := await done(chat.sample()))
            [called] = first.tool_calls
            chat.append(tool_result("Rain", called.id))
            return (
                called.function.arguments,
                first.finish_reason,
                (await done(chat.sample())).content,
            )

    use = whole(calls=[call_of("weather", '{"city":"Oslo"}')], reason="REASON_TOOL_CALLS")
    result, calls = await round_trip(agent, use, whole("Rain."))
    assert calls[0].tool_calls == [llmtape.ToolCall("weather", {"city": "Oslo"})]
    script = [llmtape.tool_call("weather", city="Oslo"), llmtape.reply("Rain.", when="Rain")]
    with llmtape.tape(script=script):
        assert await agent() == result


async def test_after_xais_own_tools_the_log_has_the_last_text_and_no_guessed_cost(grok, round_trip):
    steps = [
        piece("Let me look.", tool_calls=[call_of("web_search", "{}", "WEB_SEARCH")]),
        piece("A page.", index=1, role="ROLE_TOOL"),
        piece("Rain.", "REASON_STOP", index=2),
    ]
    _, [call] = await round_trip(partial(grok.ask, streamed=True), steps)
    assert (call.text, call.tool_calls, call.cost) == ("Rain.", [], None)


async def test_a_script_answers_with_no_key(server, is_async, streamed):
    with llmtape.tape(script=[llmtape.reply("It rains.", thinking="Hm.")]) as tape:
        texts = await Grok(server.address, is_async, None).ask(streamed=streamed)
    assert texts == (["It", " rains."] if streamed else ["It rains."])
    assert (tape.calls[0].text, server.got) == ("It rains.", [])


async def test_a_script_refuses_a_method_that_it_cannot_answer(grok):
    with pytest.raises(llmtape.TapeUnsupportedError, match="ListLanguageModels"):
        async with llmtape.tape(script=["Hi"]), grok.client() as client:
            await done(client.models.list_language_models())


@pytest.mark.parametrize(
    ("kind", "code"),
    [
        ("rate_limit", "RESOURCE_EXHAUSTED"),
        ("auth", "UNAUTHENTICATED"),
        ("timeout", "DEADLINE_EXCEEDED"),
        ("connection", "UNAVAILABLE"),
        ("server", "INTERNAL"),
        ("invalid_request", "INVALID_ARGUMENT"),
        ("context_length", "INVALID_ARGUMENT"),
        ("not_found", "NOT_FOUND"),
        ("overloaded", "UNAVAILABLE"),
    ],
)
async def test_a_scripted_error_is_a_status(grok, streamed, kind, code):
    with llmtape.tape(script=[llmtape.error(kind)]) as tape:
        [(got, _)] = await grok.ask(streamed=streamed)
    assert (got, tape.calls[0].outcome) == (code, kind)


@pytest.mark.parametrize(
    ("fault", "seen"),
    [("length", ["It rains"]), ("outage", ["INTERNAL"] * 2), ("cut", ["UNAVAILABLE"])],
)
@pytest.mark.parametrize("mode", ["replay", "record"])
async def test_faults_as_overrides(grok, server, recording, set_mode, streamed, fault, seen, mode):
    async def ask():
        got = await grok.ask(streamed=streamed)
        return got[-1][0] if type(got[-1]) is tuple else "".join(got)

    server.queue(answer(streamed, "It ", "rains ", "today.."))
    with recording():
        await ask()
    set_mode(mode)
    with llmtape.tape("chat", override={1: llmtape.error(fault)}):
        assert [await ask() for _ in seen] == seen
    assert len(server.got) == 1


async def test_the_sweep_gives_a_call_its_faults(grok, server, set_mode, saved, streamed):
    @llmtape.tape
    async def run():
        got = await grok.ask(streamed=streamed)
        return await grok.ask(streamed=streamed) if got and type(got[-1]) is tuple else got

    server.queue(answer(streamed, "It ", "rains."))
    set_mode("record")
    await run()
    before, rows = saved(), await llmtape.sweep(run)
    assert {row.fault: row.outcome for row in rows} == {
        **dict.fromkeys(["rate_limit", "timeout", "cut"], "recovered"),
        **dict.fromkeys(["outage", "length", "refusal", "empty"], "different"),
    }
    assert (len(server.got), saved()) == (1, before)


async def test_overrides_bend_a_recording(grok, server, recording, replaying, sleeps):
    server.queue(stream("It ", "rains ", "today."))
    ask = partial(grok.ask, streamed=True)
    with recording():
        texts = await ask()
    with replaying(override={1: llmtape.reply(cut_after=2)}):
        assert await ask() == ["It ", "rains ", ("UNAVAILABLE", "Socket closed")]
        assert await ask() == texts
    with replaying(override={1: llmtape.error("rate_limit")}):
        assert (await ask())[0][0] == "RESOURCE_EXHAUSTED"
        assert await ask() == texts
    with replaying(override={1: llmtape.reply(delay=3)}):
        assert await ask() == texts
    with replaying(override={1: llmtape.reply(delay=11)}):  # The client's timeout is 10.
        assert (await ask())[0][0] == "DEADLINE_EXCEEDED"
    assert sleeps == [3]


@pytest.mark.parametrize("before", [None, [], ["It "]], ids=["whole", "at once", "midway"])
async def test_an_error_about_the_request_replays(grok, round_trip, before):
    app = partial(grok.ask, streamed=before is not None)
    seen, [call] = await round_trip(app, [*map(piece, before or ()), Fail("NOT_FOUND", "No such.")])
    assert seen == [*(before or ()), ("NOT_FOUND", "No such.")]
    assert call.outcome == "not_found"


@pytest.mark.parametrize("before", [None, [], ["It "]], ids=["whole", "at once", "midway"])
@pytest.mark.parametrize(
    "failure",
    [
        *map(Fail, ["RESOURCE_EXHAUSTED", "UNAVAILABLE", "DEADLINE_EXCEEDED", "UNKNOWN"]),
        *map(Fail, ["UNAUTHENTICATED", "PERMISSION_DENIED", "CANCELLED", "ABORTED"]),
        Fail("INVALID_ARGUMENT", "Incorrect API key provided."),
    ],
    ids=lambda failure: failure.code,
)
async def test_a_temporary_error_is_not_saved(grok, server, recording, cassettes, before, failure):
    server.queue([*map(piece, before or ()), failure])
    with recording():
        assert await grok.ask(streamed=before is not None) == [*(before or ()), failure[:2]]
    assert cassettes() == []


async def test_record_errors_saves_one(grok, round_trip):
    app = partial(grok.ask, streamed=True)
    seen, _ = await round_trip(app, [piece("It "), Fail("UNAVAILABLE")], record_errors=True)
    assert seen == ["It ", ("UNAVAILABLE", "It failed.")]


@pytest.mark.parametrize("worse", [[piece("No")], [piece("No"), Fail("NOT_FOUND")], []])
async def test_a_failure_does_not_replace_an_answer(grok, server, recording, replaying, worse):
    server.queue(stream("Rain"), worse)
    for _ in range(2):
        with recording():
            await grok.ask(streamed=True)
    with replaying():
        assert await grok.ask(streamed=True) == ["Rain"]


async def test_a_server_that_is_down_is_not_saved(grok, server, recording, cassettes):
    server.stop()
    with recording():
        [(code, _)] = await grok.ask()
    assert (code, cassettes()) == ("UNAVAILABLE", [])


@pytest.mark.parametrize("closes", [True, False])
async def test_chunks_arrive_live_and_the_unread_rest_is_saved(
    grok, server, recording, replaying, closes
):
    has_arrived = threading.Event()
    server.queue([piece("It "), lambda: has_arrived.wait(10) or 1 / 0, *stream("rains.")])
    client = grok.kind(**grok.options)
    async with recording():
        chat = client.chat.create("grok-3", messages=[user("Weather?")])
        async for _ in each(chat.stream()):
            has_arrived.set()
            break
        if closes:
            await done(client.close())
    await done(client.close())
    with replaying():
        async with grok.client() as client:
            chat = client.chat.create("grok-3", messages=[user("Weather?")])
            assert "".join([chunk.content async for _, chunk in each(chat.stream())]) == "It rains."


@pytest.mark.parametrize("is_async", [False, True])
def test_a_returned_stream_is_saved_when_it_is_dropped(server, is_async, set_mode):
    grok = Grok(server.address, is_async)

    @llmtape.tape(name="chat")
    def start(client):
        return client.chat.create("grok-3", messages=[user("Weather?")]).stream()

    async def read(count):
        texts = []
        async for _, chunk in each(start(grok.kind(**grok.options))):
            texts.append(chunk.content)
            if len(texts) == count:
                break
        return texts

    server.queue(stream("It ", "rains."))
    set_mode("record")
    assert asyncio.run(read(1)) == ["It "]
    set_mode(None)
    assert asyncio.run(read(2)) == ["It ", "rains."]


async def test_an_override_may_be_an_exception(grok, streamed):
    with llmtape.tape(override={1: KeyError("mine")}), pytest.raises(KeyError, match="mine"):
        await grok.ask(streamed=streamed)


async def test_a_cancelled_call_saves_nothing(server, recording, cassettes):
    release = threading.Event()
    server.queue([lambda: release.wait(10), whole("Late")])
    async with recording():
        task = asyncio.create_task(Grok(server.address, True).ask())
        while not server.got:
            await asyncio.sleep(0.01)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
    release.set()
    assert cassettes() == []


async def test_a_miss_shows_the_words_and_fails_the_tape(
    grok, server, streamed, recording, replaying
):
    server.queue(answer(streamed, "Rain"))
    with recording():
        await grok.ask("Weather in Oslo?", streamed)
    with pytest.raises(llmtape.CassetteNotFoundError, match=r"(?s)Oslo.*Bergen"), replaying():
        with pytest.raises(llmtape.CassetteNotFoundError):
            await grok.ask("Weather in Bergen?", streamed)
        assert len(server.got) == 1


async def test_a_masked_value_is_echoed(grok, server, streamed, recording, replaying):
    server.queue(answer(streamed, "On 2026-", "01-02 it rains."))
    with recording(mask=["date"]):
        await grok.ask("On 2026-01-02?", streamed)
    with replaying(mask=["date"]):
        assert "".join(await grok.ask("On 2027-03-04?", streamed)) == "On 2027-03-04 it rains."


@pytest.mark.parametrize("is_insecure", [False, True])
async def test_keys_stay_off_the_disk_and_replay_needs_none(
    server, is_async, streamed, is_insecure, recording, replaying, saved
):
    secret, other = "of-the-gateway-0123456789", "of-the-mcp-server-0123456789"
    tools = [mcp("http://localhost/mcp", authorization=f"{other}a", extra_headers={"x-a": other})]
    options = {"use_insecure_channel": is_insecure, "metadata": (("x-api-key", secret),)}
    server.queue(answer(streamed, KEY[:9], KEY[9:], f" and {secret}"))
    with recording():
        await Grok(server.address, is_async, **options).ask(streamed=streamed, tools=tools)
    assert server.got[0].metadata["authorization"] == f"Bearer {KEY}"
    assert [s for s in (KEY, secret, other) if s.encode() in b"".join(saved().values())] == []
    with replaying():
        texts = await Grok(server.address, is_async, None).ask(streamed=streamed, tools=tools)
    assert "".join(texts) == "[REDACTED] and [REDACTED]"


async def test_a_key_in_the_prompt_is_removed(grok, round_trip, saved):
    await round_trip(partial(grok.ask, f"Is {KEY} valid?"), whole("Yes"))
    assert KEY.encode() not in b"".join(saved().values())


async def test_a_client_with_no_key_sends_nothing(server, is_async, recording):
    with pytest.raises(llmtape.LLMTapeError, match="key is missing"), recording():
        await Grok(server.address, is_async, None).ask()
    with llmtape.tape():
        client = Grok(server.address, is_async, None)
        client = client.kind(**client.options)
    with pytest.raises(llmtape.LLMTapeError, match="key is missing"):
        await done(client.chat.create("grok-3", messages=[user("Hi")]).sample())
    await done(client.close())
    assert server.got == []


async def test_an_upload_matches_by_its_bytes(server, is_async, round_trip, replaying):
    async def upload(data=b"\xff" * 5000):
        async with Grok(server.address, is_async).client() as client:
            return (await done(client.files.upload(data, filename="a.bin"))).id

    id, [call] = await round_trip(upload, files_pb2.File(id="file_1"))
    assert (id, call.cost) == ("file_1", 0)
    with pytest.raises(llmtape.CassetteNotFoundError), replaying():
        await upload(b"\xfe" * 5000)


async def test_a_poll_replays_with_no_sleep(grok, server, recording, replaying, sleeps):
    async def defer():
        async with grok.client() as client:
            chat = client.chat.create("grok-3", messages=[user("Hi")])
            return (await done(chat.defer(interval=datetime.timedelta(seconds=2)))).content

    poll = chat_pb2.GetDeferredCompletionResponse
    server.queue(b"\n\x01a", poll(status="PENDING"), poll(status="DONE", response=whole("Rain")))
    with recording():
        assert await defer() == "Rain"
    with replaying():
        assert await defer() == "Rain"
    assert sleeps == [2]


async def test_a_taped_poll_moves_on_while_it_is_recorded(server, set_mode):
    server.queue(files_pb2.File(size=1), files_pb2.File(size=2))
    async with Grok(server.address).client() as client:
        size = llmtape.tape(name="poll")(lambda: client.files.get("file_1").size)
        set_mode("record")
        assert [size(), size()] == [1, 2]


async def test_collections_replay_with_no_management_key(server, recording, replaying):
    async def names(**key):
        async with Grok(server.address, **key).client() as client:
            return [each.collection_name for each in client.collections.list().collections]

    server.queue(collections_pb2.ListCollectionsResponse(collections=[{"collection_name": "a"}]))
    with recording():
        assert await names(management_api_key=KEY[::-1]) == ["a"]
    with replaying():
        assert await names() == ["a"]


async def test_an_entry_lets_calls_out(grok, server):
    server.queue(whole("Live"))
    with llmtape.tape(endpoints=[f"!{server.address}/xai_api.Chat"]) as tape:
        assert await grok.ask() == ["Live"]
    assert tape.calls == []


def test_a_call_outside_the_tape_is_refused(server, older_thread, is_async):
    with llmtape.tape():
        error = older_thread(lambda: asyncio.run(Grok(server.address, is_async).ask()))
    assert isinstance(error, llmtape.TapeUnsupportedError)
    assert ("outside any tape" in str(error), server.got) == (True, [])


def with_unknown_fields():
    """Field 98 of the message holds a text, and field 99 of the usage a number."""
    response = whole("It rains.")
    response.outputs[0].message.MergeFromString(b"\x92\x06\x04new\xff")
    response.usage.MergeFromString(b"\x98\x06\x07")
    return response


async def sample(grok):
    async with grok.client() as client:
        chat = client.chat.create("grok-3", messages=[user("Weather?")], tools=[WEATHER])
        return (await done(chat.sample())).proto.SerializeToString()


async def test_the_golden_files_replay_and_are_still_written(
    grok, server, recording, cassette_dir, monkeypatch
):
    def without_metadata(folder):
        files = {p.name: yaml.safe_load(p.read_text()) for p in folder.rglob("*.yaml")}
        for file in files.values():
            file.pop("metadata", None)
            file["responses"][0].pop("metadata")
        return files

    async def app():
        return await sample(grok), await grok.ask(streamed=True), await grok.ask("And?", True)

    broken = [piece("It "), Fail("NOT_FOUND", "No such.", (("trace-bin", b"\xff\x00"),))]
    server.queue(with_unknown_fields(), stream("It ", "rains."), broken)
    expected = (
        with_unknown_fields().SerializeToString(),
        ["It ", "rains."],
        ["It ", ("NOT_FOUND", "No such.")],
    )
    with recording():
        assert await app() == expected
    assert without_metadata(cassette_dir) == without_metadata(GOLDEN)
    monkeypatch.setenv("LLMTAPE_CASSETTE_DIR", str(GOLDEN))
    with llmtape.tape("chat", mode="replay"):
        assert await app() == expected
    assert len(server.got) == 3


async def test_a_key_in_an_unknown_field_is_removed(grok, server, recording, replaying, saved):
    server.queue(whole("Hi").SerializeToString() + b"\x92\x06%c%b" % (len(KEY), KEY.encode()))
    with recording():
        await sample(grok)
    assert KEY.encode() not in b"".join(saved().values())
    with replaying():
        assert await sample(grok) == whole("Hi").SerializeToString()


async def test_an_edit_replays_and_a_bad_one_names_the_file(grok, round_trip, replaying, cassettes):
    await round_trip(grok.ask, whole("Rain"))
    [path] = cassettes()
    path.write_text(path.read_text().replace("Rain", "Snow"))
    with replaying():
        assert await grok.ask() == ["Snow"]
    path.write_text(path.read_text().replace("total_tokens: 20", "total_tokens: many"))
    with pytest.raises(llmtape.CassetteError, match=f"{path.name}.*total_tokens"), replaying():
        await grok.ask()


async def test_show_and_accept(server, recording, replaying, cassettes):
    grok = Grok(server.address)
    server.queue(whole("Let me see.", [call_of("weather", '{"city":"Oslo"}')]))
    with recording():
        await grok.ask(tools=[WEATHER])
    shown = CliRunner().invoke(main, ["show", str(cassettes()[0])]).output
    assert [w for w in ("Be brief.", "Weather?", "Let me see.", "Oslo") if w not in shown] == []

    strict = tool("weather", "The weather.", {"type": "object", "required": ["town"]})
    with pytest.raises(llmtape.CassetteNotFoundError), replaying():
        await grok.ask(tools=[strict])
    assert "no longer fits" in CliRunner().invoke(main, ["accept", "--yes"]).output
    with pytest.raises(llmtape.CassetteNotFoundError), replaying():
        await grok.ask(rules="Be short.", tools=[WEATHER])
    CliRunner().invoke(main, ["accept", "--yes"])
    with replaying():
        assert await grok.ask(rules="Be short.", tools=[WEATHER]) == ["Let me see."]


APP = """
import asyncio, sys, xai_sdk, llmtape
from xai_sdk.chat import system, user

async def main():
    make = lambda: xai_sdk.AsyncClient("a-made-up-key-0123456789", api_host=sys.argv[1])
    early = make() if sys.argv[3:] else None
    with llmtape.tape("app"):
        client = early or make()
        chat = client.chat.create("grok-3", messages=[system(sys.argv[2]), user("Refund?")])
        print((await chat.sample()).content)

asyncio.run(main())
"""


@pytest.mark.parametrize("mode", ["record", "replay"])
def test_an_async_channel_with_no_known_host_is_refused(server, project, mode):
    project.write("app.py", APP)
    args, env = ("app.py", server.address, "Be kind.", "early"), {"LLMTAPE_MODE": mode}
    assert "can't tell its host" in project.python(*args, env=env, check=False).stderr
    assert server.got == []


def test_review(server, project):
    def git(*args):
        subprocess.run(["git", *args], cwd=project.root, check=True, capture_output=True)

    project.write("app.py", APP)
    record = {"LLMTAPE_MODE": "record"}
    server.queue(whole(f"Yes {KEY}"), whole("Well, in that", reason="REASON_MAX_LEN"))
    project.python("app.py", server.address, "Be kind.", env=record)
    assert project.python("app.py", server.address, "Be kind.").stdout == "Yes [REDACTED]\n"
    git("init")
    git("add", ".")
    git("-c", "user.name=T", "-c", "user.email=t@t.test", "commit", "-m", "Record")
    project.python("app.py", server.address, "Be firm.", env=record)
    review = project.python("-m", "llmtape", "review", check=False).stdout
    assert [
        word for word in ("{+firm+}", "app: is cut off", "+ Well, in that") if word not in review
    ] == [], review
