"""The cassettes in version3/ were recorded by llmtape 0.3.0. Never record them again."""

import json
import shutil
from pathlib import Path

import pytest

from tests.compat.mcp.apps import IS_1, McpError, connect, use

FOLDER = Path(__file__).with_name("version3") / ("mcp1" if IS_1 else "mcp2")


async def app(shop):
    async with connect(shop("--database", "shop")) as client:
        with pytest.raises(McpError, match="No tool"):
            await use(client, "unknown")
        listed = await client.list_tools()
        return [listed.tools[0].name, *[await use(client, "stock", item="tea") for _ in range(2)]]


@pytest.mark.parametrize("mode", ["replay", "record-missing"])
async def test_they_replay_as_they_did(mode, tape, shop, diary, cassette_dir, saved):
    shutil.copytree(FOLDER / "cassettes", cassette_dir)
    before = saved()
    async with tape(mode):
        assert await app(shop) == json.loads((FOLDER / "replayed.json").read_text())
    assert (saved(), diary.take()) == (before, [])
