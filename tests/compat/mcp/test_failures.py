"""Which of a server's errors are its answer, and which say nothing about the request."""

import pytest

from tests.compat.mcp.apps import IS_1, McpError, connect, http, seconds
from tests.support import wire


def rpc(request, status=200, **fields):
    return wire.whole({"jsonrpc": "2.0", "id": request.json["id"], **fields}, status=status)


@pytest.fixture(params=["its own client", "the app's client"])
def call(request, provider):
    """`call(respond)` calls a tool of an HTTP server, and gives the error's class and content."""

    async def call(respond):
        def server(sent):
            if sent.method != "POST" or "id" not in sent.json:
                return wire.raw(status=202 if sent.method == "POST" else 405)
            if sent.json["method"] != "initialize":
                return respond(sent)
            about = {"serverInfo": {"name": "web", "version": "1"}, "capabilities": {}}
            return rpc(sent, result={"protocolVersion": "2025-06-18", **about})

        provider._queued.clear()
        provider.queue(*[server] * 10)
        async with http.AsyncClient() as own:
            async with connect(f"{provider.url}/mcp", "app" in request.param and own) as client:
                with pytest.raises(McpError) as raised:
                    await client.call_tool("stock", {}, seconds(30))
            assert own.event_hooks["response"] == []
        return type(raised.value), raised.value.error

    return call


def failing(status, code=-32000):
    return lambda request: rpc(request, status, error={"code": code, "message": "No."})


@pytest.mark.parametrize("status", [200] if IS_1 else [200, 400])
async def test_a_servers_own_error_may_have_the_code_of_a_lost_connection(tape, call, status):
    async with tape("record"):
        recorded = await call(failing(status))
    async with tape("replay"):
        assert await call(None) == recorded
    assert recorded[0] is McpError


NO_ANSWERS = {str(status): failing(status, -32603) for status in (401, 429, 500)}
NO_ANSWERS["429 as -32000"] = failing(429)
if not IS_1:  # which goes on waiting after these
    NO_ANSWERS["page"] = lambda _: wire.raw("<h1>Sign in</h1>", content_type="text/html")
    NO_ANSWERS["cut"] = lambda _: wire.raw('{"jsonrpc"', content_type="application/json")
    NO_ANSWERS["cut stream"] = lambda _: wire.stream(": wait\n\n")
    NO_ANSWERS["redirect"] = lambda _: wire.raw(status=302, headers={"location": "/sign-in"})


@pytest.mark.parametrize("kind", NO_ANSWERS)
async def test_what_is_no_answer_is_saved_only_with_record_errors(tape, call, stored, kind):
    async with tape("record"):
        await call(NO_ANSWERS[kind])
    assert "tools/call" not in stored()
    async with tape("record", record_errors=True):
        recorded = await call(NO_ANSWERS[kind])
    async with tape("replay"):
        assert await call(None) == recorded
