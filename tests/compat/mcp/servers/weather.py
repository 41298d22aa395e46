"""A server on the mcp package. With `--http` it prints its port, and serves on loopback."""

import os
import socket
import sys
import uuid

try:
    from mcp.server.mcpserver import Context, MCPServer
except ImportError:
    from mcp.server.fastmcp import Context
    from mcp.server.fastmcp import FastMCP as MCPServer

server = MCPServer("weather", log_level="ERROR")


@server.tool()
async def forecast(city: str, ctx: Context) -> str:
    """Tells the weather."""
    await ctx.report_progress(1, 2, "looking")
    return f"Rain in {city}, report {uuid.uuid4().hex}"


@server.resource("weather://stations")
def stations() -> str:
    return uuid.uuid4().hex


@server.prompt()
def packing(city: str) -> str:
    return f"What should I pack for {city}? {uuid.uuid4().hex}"


def note(line):
    with open(os.environ["DIARY"], "a") as diary:
        print(line, file=diary)


if "--http" in sys.argv:
    import uvicorn

    app = server.streamable_http_app()

    async def noting(scope, receive, send):
        note(scope["type"])
        await app(scope, receive, send)

    listener = socket.create_server(("127.0.0.1", 0))
    print(listener.getsockname()[1], flush=True)
    uvicorn.Server(uvicorn.Config(noting, log_level="critical")).run([listener])
else:
    note("started")
    server.run()
