"""What an app does with the mcp package, on 1.x and 2.x."""

import sys
from contextlib import asynccontextmanager
from datetime import timedelta
from importlib.metadata import version
from pathlib import Path

import mcp

# By name and before any tape, as frameworks import them.
from mcp import ClientSession, StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client

IS_1 = version("mcp").startswith("1.")
McpError = mcp.McpError if IS_1 else mcp.MCPError
http = __import__("httpx" if IS_1 else "httpx2")
SERVERS = Path(__file__).parent / "servers"


def command(script, diary, *args, python=sys.executable, **env):
    args, env = [str(SERVERS / script), *args], {"DIARY": str(diary), **env}
    return StdioServerParameters(command=str(python), args=args, env=env)


def transport(server, **options):
    return (streamable_http_client if isinstance(server, str) else stdio_client)(server, **options)


@asynccontextmanager
async def connect(server, http_client=None, **callbacks):
    options = {"http_client": http_client} if http_client else {}
    async with (
        transport(server, **options) as streams,
        ClientSession(*streams[:2], **callbacks) as client,
    ):
        await client.initialize()
        yield client


async def use(client, tool, **arguments):
    return (await client.call_tool(tool, arguments)).content[0].text


async def use_once(server, tool, **arguments):
    async with connect(server) as client:
        return await use(client, tool, **arguments)


def seconds(number):
    return timedelta(seconds=number) if IS_1 else number
