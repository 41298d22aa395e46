"""Sockets in `endpoints` and `services`, and secrets on any socket."""

import json

import pytest
import websockets.asyncio.client
import websockets.sync.client

import llmtape
from tests.support.provider import KEY
from tests.support.results import done
from tests.support.sockets import sound

TOKEN = "a-token-that-is-sent-in-a-frame"


def echo(line):
    line.connection.send("Welcome,\nfriend")
    for frame in line.connection:
        line.connection.send(frame)


async def echoes(talk, url, *frames):
    async with talk.open(url) as voice:
        seen = [await voice.recv()]
        for frame in frames:
            await done(voice.socket.send(frame))
            seen.append(await voice.recv())
        return seen


@pytest.mark.parametrize("option", ["endpoints", "services"])
async def test_text_json_and_bytes_replay(talk, provider, recording, replaying, option):
    frames = ["hello", '{"n":1}', "42", "", '"quoted"', "[1,2]", "{broken", sound("a"), b'{"n":2}']
    options, url = {option: "localhost/feed"}, f"{provider.ws}/feed"
    provider.queue(echo)
    for tape, source in (recording, "recorded"), (replaying, "replayed"):
        with tape(**options) as log:
            assert await echoes(talk, url, *frames) == ["Welcome,\nfriend", *frames]
        calls, others = log.calls, log.service_calls
        calls, others = (others, calls) if option == "services" else (calls, others)
        assert ([call.source for call in calls], others) == ([source], [])
    for changed in ["hullo"], ["hello", '{"n":3}']:
        with pytest.raises(llmtape.CassetteNotFoundError, match="changed"), replaying(**options):
            await echoes(talk, url, *changed)


async def test_a_feed_to_which_the_app_sends_nothing(talker, provider, recording, replaying):
    provider.queue(lambda line: [line.send("tick", n=n) for n in range(30)])
    for tape in recording, replaying:
        with tape(services="localhost"):
            async with talker.open(f"{provider.ws}/feed") as voice:
                assert [json.loads(frame)["n"] async for frame in voice.socket] == list(range(30))


@pytest.mark.parametrize("options", [{}, {"services": "localhost", "run_tools": True}])
async def test_a_socket_that_is_not_listed_goes_out(talk, provider, saved, options):
    provider.queue(echo)
    with llmtape.tape(**options):
        assert (await echoes(talk, f"{provider.ws}/feed", "hi"))[1:] == ["hi"]
    assert saved() == {}


async def test_the_servers_choice_of_subprotocol_is_kept(provider, recording, replaying):
    from websockets.asyncio.server import serve

    async with serve(lambda c: c.send("Hi"), "127.0.0.1", 0, subprotocols=["b"]) as server:
        url = f"ws://127.0.0.1:{server.sockets[0].getsockname()[1]}/feed"
        for tape in recording, replaying:
            with tape(endpoints="localhost/feed"):
                async with websockets.asyncio.client.connect(
                    url, subprotocols=["a", "b"]
                ) as socket:
                    assert (socket.subprotocol, await socket.recv()) == ("b", "Hi")


@pytest.mark.parametrize("option", ["endpoints", "services"])
@pytest.mark.parametrize("dummy", ["test", "another-key-0123456789"])
async def test_keys_in_headers_queries_and_frames_stay_off_the_disk(
    talker, provider, recording, replaying, saved, option, dummy
):
    async def app(header, query, token):
        talker.key = header
        frames = json.dumps({"token": token}), json.dumps({"note": f"{header} {query}"})
        await echoes(talker, f"{provider.ws}/feed?api_key={query}", *frames)

    secrets = KEY, "a-key-in-the-query-0123456789", TOKEN
    provider.queue(echo)
    with recording(**{option: "localhost/feed"}):
        await app(*secrets)
    assert [s for s in secrets for data in saved().values() if s.encode() in data] == []
    with replaying(**{option: "localhost/feed"}):
        await app(dummy, dummy, dummy)


async def test_a_key_that_the_model_repeats_in_pieces_is_removed(
    talker, recording, replaying, saved
):
    with recording():
        await talker("Hi", f"My key is {KEY}")
    assert not any(KEY[:12].encode() in data for data in saved().values())
    with pytest.raises(llmtape.CassetteNotFoundError) as miss, replaying():
        await talker("Hi", f"Your key is {KEY}")
    assert KEY[:12] not in str(miss.value)


async def test_a_binary_frame_with_a_key_is_not_saved(talker, provider, recording, saved, logged):
    provider.queue(echo)
    with recording(endpoints="localhost/feed"):
        await echoes(talker, f"{provider.ws}/feed", b"\x0a\x1c" + KEY.encode())
    assert saved() == {}
    assert "holds a secret" in logged()[0]


async def test_a_service_that_answers_each_key_otherwise_stops_the_recording(
    talker, provider, set_mode
):
    listen = llmtape.tape("feed", services="localhost")(echoes)
    provider.queue(*[lambda line, name=name: line.connection.send(name) for name in ("Ann", "Bob")])
    set_mode("record")
    assert await listen(talker, f"{provider.ws}/feed") == ["Ann"]
    talker.key = "another-key-0123456789"
    with pytest.raises(llmtape.ConfigError, match="another credential"):
        await listen(talker, f"{provider.ws}/feed")


def test_an_old_connect_that_was_imported_early_is_refused(provider):
    if hasattr(websockets.sync.client, "reconnect"):
        pytest.skip("this release connects through a class")
    with pytest.raises(llmtape.TapeUnsupportedError, match="imported before"), llmtape.tape():
        websockets.sync.client.connect.__wrapped__(f"{provider.ws}/v1/realtime")
    assert provider.requests == []
