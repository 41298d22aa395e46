"""An override answers a server's tool by its name."""

import pytest

import llmtape
from tests.compat.mcp.apps import IS_1, connect, transport, use, use_once


@pytest.mark.parametrize("options", [{}, {"mcp": False}, {"script": []}])
async def test_the_call_never_reaches_the_server(tape, shop, diary, stored, options):
    async with tape("record", override={"stock": lambda item: f"no {item}"}, **options) as t:
        assert await use_once(shop(), "stock", item="tea") == "no tea"
    assert "tools/call" not in diary.take() and "tools/call" not in stored()
    assert [(run.name, run.source) for run in t.tool_runs] == [("stock", "scripted")]


async def test_json_and_an_exception_in_a_run_that_replays(tape, shop, diary):
    async with tape("record"):
        await use_once(shop(), "stock")
    diary.take()
    override = {"stock": {"left": 0}, "order": TimeoutError()}
    async with tape("replay", override=override), connect(shop()) as client:
        assert await use(client, "stock") == '{"left": 0}'
        with pytest.raises(TimeoutError):
            await use(client, "order")
    assert diary.take() == []


@pytest.mark.skipif(IS_1, reason="mcp 2 brought Client")
async def test_through_the_client_of_mcp_2(shop):
    from mcp import Client

    async with llmtape.tape(override={"stock": "none"}), Client(transport(shop())) as client:
        assert await use(client, "stock") == "none"
