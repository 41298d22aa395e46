"""Where sessions are taped, where they simply run, and what is refused."""

import os
from contextlib import AsyncExitStack

import anyio
import pytest
from mcp import ClientSession
from mcp.client.auth import OAuthClientProvider
from mcp.client.sse import sse_client
from mcp.shared.auth import OAuthClientMetadata

import llmtape
from tests.compat.mcp.apps import IS_1, SERVERS, connect, http, use, use_once


@pytest.mark.parametrize("options", [{"mcp": False}, {"run_tools": True}, {"script": []}])
async def test_the_session_simply_runs(tape, shop, diary, cassettes, options):
    async with tape("replay", **options) as t:
        assert "tea" in await use_once(shop(), "stock", item="tea")
    assert "tools/call" in diary.take()
    assert cassettes() == []
    assert [run.source for run in t.tool_runs] == ([] if "mcp" in options else ["live"])


async def test_a_session_inside_a_tool_is_part_of_that_tool(twice, shop, cassettes):
    @llmtape.tool
    async def check_stock() -> str:
        return await use_once(shop(), "stock")

    await twice(check_stock)
    assert len(cassettes()) == 1


async def test_a_session_outlives_its_tape(tape, shop, diary, stored):
    async with tape("record"), connect(shop()):
        pass
    diary.take()
    async with AsyncExitStack() as stack:
        async with tape("replay"):
            client = await stack.enter_async_context(connect(shop()))
        assert diary.take() == []
        assert "tea" in await use(client, "stock", item="tea")
    assert diary.take()[:4] == ["started", "initialize", "notifications/initialized", "tools/call"]
    assert "tools/call" not in stored()


async def test_each_tape_that_shares_a_session_replays_alone(tape, shop):
    async def app(*names):
        async with connect(shop()) as client:
            return [await llmtape.tape(name)(use)(client, "stock") for name in names]

    async with tape("record"):
        first, second = await app("first", "second")
    async with tape("replay"):
        assert await app("second") == [second]
    assert first != second


async def test_a_session_from_outside_the_tape_is_refused(tape, shop, diary):
    async with connect(shop()) as client:
        with pytest.raises(llmtape.TapeUnsupportedError, match="not opened inside a tape"):
            async with tape("replay"):
                await use(client, "stock")
        assert "tools/call" not in diary.take()
        assert await use(client, "stock")


async def test_a_transport_of_the_apps_own_is_refused(tape):
    writer, reader = anyio.create_memory_object_stream(1)
    async with ClientSession(reader, writer) as client:
        with pytest.raises(llmtape.TapeUnsupportedError, match="not with stdio_client"):
            async with tape("record"):
                await client.initialize()


@pytest.mark.parametrize("method", ["sampling/createMessage", "elicitation/create", "roots/list"])
async def test_a_servers_request_is_refused_though_caught(tape, shop, stored, method):
    with pytest.raises(llmtape.TapeUnsupportedError, match=f"shop.py asks the client for {method}"):
        async with tape("record"), connect(shop()) as client:
            with pytest.raises(llmtape.TapeUnsupportedError):
                await use(client, "ask", method=method)
    assert "tools/call" not in stored()


async def test_a_servers_ping_is_answered(twice, shop):
    assert await twice(lambda: use_once(shop(), "ask", method="ping")) == "answered"


async def test_a_result_that_asks_for_input_is_refused(tape, shop):
    with pytest.raises(llmtape.TapeUnsupportedError, match="asks for input"):
        async with tape("record"):
            await use_once(shop(), "need_input")


@pytest.mark.filterwarnings("ignore:resources/subscribe")
async def test_a_subscription_is_refused(tape, shop):
    with pytest.raises(llmtape.TapeUnsupportedError, match="resources/subscribe"):
        async with tape("record"), connect(shop()) as client:
            await client.subscribe_resource("shop://stock")


@pytest.mark.filterwarnings("ignore:The WebSocket client")
async def test_other_transports_and_oauth_are_refused_before_they_connect(tape, web_server):
    url, diary = web_server
    metadata = OAuthClientMetadata(redirect_uris=[url])
    async with http.AsyncClient(auth=OAuthClientProvider(url, metadata, None)) as signing_in:
        ways = [(lambda: sse_client(url), "SSE"), (lambda: connect(url, signing_in), "OAuth")]
        if IS_1:
            from mcp.client.websocket import websocket_client

            ways.append((lambda: websocket_client(url.replace("http", "ws")), "WebSocket"))
        diary.take()
        for opened, reason in ways:
            with pytest.raises(llmtape.TapeUnsupportedError, match=reason):
                async with tape("record"), opened():
                    pass
    assert "http" not in diary.take()


def test_mcp_is_not_imported_for_the_app(project):
    app = """
        import sys, llmtape
        with llmtape.tape(mcp=True):
            print("mcp" in sys.modules)
    """
    assert project.run(app).stdout == "False\n"


@pytest.mark.parametrize("before", ["import mcp", ""], ids=["before", "inside"])
def test_a_release_whose_hook_has_moved_is_refused_only_with_mcp(project, before):
    project.write("mcp/__init__.py", "")
    project.write("mcp/shared/message.py", "class SessionMessage: ...")
    project.write("mcp/client/stdio.py", "class stdio_client: ...")
    app = f"""
        import llmtape
        {before}
        with llmtape.tape():
            print("entered")
        with llmtape.tape(mcp=True):
            import mcp
            print("went on")
    """
    done = project.run(app, check=False)
    assert done.stdout == "entered\n"
    assert "can't tape this release of mcp: stdio_client is missing" in done.stderr


def test_tests_that_share_a_fixtures_session_replay_alone(project, diary):
    project.write("pyproject.toml", "[tool.llmtape]\nmcp = true")
    tests = f"""
        import sys, pytest
        from mcp import ClientSession, StdioServerParameters, stdio_client

        pytestmark = [pytest.mark.anyio, pytest.mark.llm_record]
        ARGS, ENV = [{str(SERVERS / "shop.py")!r}], {{"DIARY": {os.fspath(diary.path)!r}}}

        @pytest.fixture(scope="module")
        def anyio_backend():
            return "asyncio"

        @pytest.fixture(scope="module")
        async def shop():
            server = StdioServerParameters(command=sys.executable, args=ARGS, env=ENV)
            async with stdio_client(server) as streams, ClientSession(*streams) as client:
                await client.initialize()
                yield client

        @pytest.mark.parametrize("item", ["tea", "jam"])
        async def test_stock(shop, item, llm_recorder):
            assert item in (await shop.call_tool("stock", {{"item": item}})).content[0].text
            assert len(llm_recorder.tool_runs) == 1
    """
    project.write("test_shop.py", tests)
    pytest_ = "-m", "pytest", "-p", "no:randomly", "-p", "no:asyncio"
    project.python(*pytest_, "--llm-record=record")
    assert diary.take().count("started") == 1
    assert "1 passed" in project.python(*pytest_, "-k", "jam").stdout
    assert diary.take() == []


@pytest.mark.skipif(IS_1, reason="these classes came with mcp 2")
async def test_a_sign_in_whose_token_cannot_be_seen_is_refused(tape, web_server, stored):
    oauth = pytest.importorskip("mcp.client.oauth")
    url, diary = web_server

    async def token():
        return "MARKER-token-1"

    machine = {"issuer": url, "client_id": "app", "client_secret": "MARKER", "scopes": []}
    diary.take()
    for auth in oauth.BearerAuth(token), oauth.ClientCredentialsAuth(url, **machine):
        with pytest.raises(llmtape.TapeUnsupportedError, match="OAuth"):
            async with tape("record"), http.AsyncClient(auth=auth) as client, connect(url, client):
                pass
    assert diary.take() == []
    fixed = http.AsyncClient(auth=oauth.BearerAuth(await token()))
    async with tape("record"), fixed, connect(url, fixed) as session:
        assert "MARKER" in await use(session, "forecast", city=await token())
    assert "MARKER" not in stored()
