"""Sessions record, and replay with no server."""

import asyncio
import uuid

import mcp
import pytest
import trio

import llmtape
from tests.compat.mcp import apps
from tests.compat.mcp.apps import IS_1, McpError, connect, use, use_once


async def test_tools_resources_and_prompts(twice, weather):
    server, diary = weather

    async def app():
        async with connect(server) as client:
            return [
                await client.call_tool("forecast", {"city": "Oslo"}),
                await client.list_tools(),
                await client.read_resource("weather://stations"),
                await client.get_prompt("packing", {"city": "Oslo"}),
            ]

    assert "Rain in Oslo" in (await twice(app, diary))[0].content[0].text


@pytest.mark.skipif(IS_1, reason="mcp 2 brought Client")
async def test_a_client_that_discovers_and_starts_its_server_late(twice, tape, weather):
    server, diary = weather

    async def app(*more):
        async with mcp.Client(apps.transport(server)) as client:
            return [await use(client, "forecast", city=city) for city in ("Oslo", *more)]

    recorded = await twice(app, diary)
    async with tape("record-missing"):
        oslo, bergen = await app("Bergen")
    assert [oslo] == recorded
    assert "Rain in Bergen" in bergen


@pytest.mark.skipif(IS_1, reason="mcp 2 brought Client")
async def test_a_client_that_falls_back_to_the_old_handshake(twice, shop):
    async def app():
        async with mcp.Client(apps.transport(shop())) as client:
            return await use(client, "stock", item="tea")

    assert "tea" in await twice(app)


def test_under_trio(tape, shop):
    def run(mode):
        with tape(mode):
            return trio.run(use_once, shop(), "stock")

    assert run("record") == run("replay")


async def test_tool_calls_are_logged_as_tool_runs(tape, shop):
    for mode, source in ("record", "recorded"), ("replay", "replayed"):
        async with tape(mode) as t:
            text = await use_once(shop(), "stock", item="tea")
        [run] = t.tool_runs
        assert (run.name, run.arguments, run.source) == ("stock", {"item": "tea"}, source)
        assert run.result.content[0].text == text
        assert t.calls == []


async def test_concurrent_calls_replay_in_any_order(tape, shop):
    async def app(*items):
        async with connect(shop()) as client:
            return await asyncio.gather(*(use(client, "pair", item=item) for item in items))

    async with tape("record"):
        tea, jam = await app("tea", "jam")
    async with tape("replay"):
        assert await app("jam", "tea") == [jam, tea]
    assert tea.startswith("tea")


async def test_equal_calls_get_their_answers_in_turn_and_no_more(twice, tape, shop):
    async def app(times=2):
        async with connect(shop()) as client:
            return [await use(client, "stock") for _ in range(times)]

    assert len(set(await twice(app))) == 2
    with pytest.raises(llmtape.CassetteNotFoundError, match="all 2 answers used"):
        async with tape("replay"):
            await app(3)


@pytest.mark.parametrize("mode", ["replay", "record-missing"])
async def test_handshakes_and_listings_repeat_with_no_server(tape, shop, diary, mode):
    async def listings(times):
        async with connect(shop()) as client:
            return [await client.list_tools() for _ in range(times)]

    async with tape("record"):
        recorded = await listings(1)
    diary.take()
    async with tape(mode):
        assert await listings(2) + await listings(1) == recorded * 3
    assert diary.take() == []


@pytest.mark.parametrize("mode", ["record", "record-missing"])
async def test_a_listing_that_changes_is_recorded_again(tape, shop, mode):
    for each in mode, "replay":
        async with tape(each), connect(shop()) as client:
            assert len((await client.list_tools()).tools) == 1
            await use(client, "add_tool")
            assert len((await client.list_tools()).tools) == 2


async def test_a_miss_shows_the_argument_and_fails_the_tape_though_caught(tape, shop, diary):
    async with tape("record"):
        await use_once(shop(), "stock", item="tea")
    diary.take()
    with pytest.raises(llmtape.CassetteNotFoundError) as miss:
        async with tape("replay"), connect(shop()) as client:
            with pytest.raises(llmtape.CassetteNotFoundError):
                await use(client, "stock", item="jam")
    for word in "shop.py/tools/call/stock", "item", "tea", "jam":
        assert word in str(miss.value)
    assert diary.take() == []


async def test_record_missing_starts_the_server_late_with_the_handshake(tape, shop, diary, caplog):
    async def app(*items):
        async with connect(shop()) as client:
            first = await use(client, "stock", item="tea")
            assert len(items) < 2 or diary.take() == []
            return [first, *await asyncio.gather(*(use(client, "stock", item=i) for i in items))]

    async with tape("record"):
        [tea] = await app()
    diary.take()
    async with tape("record-missing"):
        recorded = await app("jam", "oil")
    handshake = ["started", "initialize", "notifications/initialized"]
    assert diary.take() == [*handshake, "tools/call", "tools/call"]
    assert recorded[0] == tea
    assert "stock runs for real after stock was replayed" in caplog.text
    async with tape("record-missing"):
        assert await app("jam", "oil") == recorded
    assert diary.take() == []


async def test_a_late_start_over_http(tape, web_server):
    async with tape("record"):
        await use_once(web_server[0], "forecast", city="Oslo")
    async with tape("record-missing"):
        assert "Rain in Bergen" in await use_once(web_server[0], "forecast", city="Bergen")


async def test_masked_values_are_echoed(tape, shop):
    for mode in "record", "replay":
        item = str(uuid.uuid4())
        async with tape(mode, mask=["uuid"]):
            assert (await use_once(shop(), "stock", item=item)).startswith(item)


async def test_progress_and_logs_replay_under_another_request_id(tape, shop):
    async def app(listings):
        heard = []

        async def on_log(params):
            heard.append(params.data)

        async def on_progress(progress, total, message):
            heard.append((progress, total))

        async with connect(shop(), logging_callback=on_log) as client:
            for _ in range(listings):
                await client.list_tools()
            await client.call_tool("chatty", progress_callback=on_progress)
        return heard

    async with tape("record"):
        assert await app(0) == [(1, 2), "counting"]
    async with tape("replay"):
        assert await app(3) == [(1, 2), "counting"]


async def test_a_servers_error_replays(twice, shop):
    async def app():
        async with connect(shop()) as client:
            with pytest.raises(McpError) as raised:
                await use(client, "nothing")
        return type(raised.value), raised.value.error

    assert (await twice(app))[1].data == {"n": 1}


async def test_an_error_result_replays_but_never_replaces_a_good_one(twice, tape, shop, diary):
    async def app(item):
        async with connect(shop()) as client:
            return await client.call_tool("stock", {"item": item})

    good = await twice(lambda: app("tea"))
    diary.path.with_suffix(".broken").touch()
    assert (await twice(lambda: app("jam"))).model_dump(by_alias=True)["isError"]
    async with tape("record"):
        assert await app("tea") != good
    async with tape("replay"):
        assert await app("tea") == good


@pytest.mark.parametrize("tool", ["hang", "crash"])
async def test_timeouts_and_lost_connections_follow_record_errors(twice, tape, shop, tool):
    async def app():
        async with connect(shop()) as client:
            with pytest.raises(McpError) as raised:
                await client.call_tool(tool, {}, apps.seconds(0.05 if tool == "hang" else 60))
        return type(raised.value), raised.value.error

    async with tape("record"):
        await app()
    with pytest.raises(llmtape.CassetteNotFoundError, match="record_errors=True"):
        async with tape("replay"):
            await app()
    await twice(app, record_errors=True)


async def test_a_cancelled_call_is_not_saved(tape, shop, stored):
    async with tape("record"), connect(shop()) as client:
        call = asyncio.create_task(use(client, "hang"))
        await use(client, "stock")
        call.cancel()
        await asyncio.wait([call])
        assert await use(client, "stock")
    assert "hang" not in stored()


async def test_a_server_that_cannot_start_is_named_with_the_reason(tape, shop, caplog, cassettes):
    async with tape("record"):
        with pytest.RaisesGroup(McpError, flatten_subgroups=True):
            await use_once(shop(python="/nowhere/python"), "stock")
    assert "Lost the MCP server shop.py: FileNotFoundError" in caplog.text
    assert cassettes() == []


async def test_an_http_status_is_not_saved(tape, web_server, cassettes):
    async with tape("record"):
        with pytest.RaisesGroup(McpError, flatten_subgroups=True):
            await use_once(web_server[0] + "/nothing", "forecast")
    assert cassettes() == []


async def test_an_edited_answer_is_an_error(tape, shop, cassettes):
    async with tape("record"):
        await use_once(shop(), "stock")
    [path] = [path for path in cassettes() if "tools/call" in path.read_text()]
    path.write_text(path.read_text().replace("returned", "raised"))
    with pytest.raises(llmtape.CassetteError, match="not an MCP server's answer"):
        async with tape("replay"):
            await use_once(shop(), "stock")


async def test_numbers_that_json_lacks(twice, shop):
    assert await twice(lambda: use_once(shop(), "stock", item=float("nan")))
