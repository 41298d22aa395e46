"""Real servers as children: uvicorn behind `llm_server`, and an MCP server with its own tape."""

import sys

import pytest
from mcp import ClientSession, StdioServerParameters
from mcp.client.stdio import stdio_client

import llmtape
from tests.pytest.running import kept_modules, suite  # noqa: F401

APP = """
    import fastapi, openai

    app, client = fastapi.FastAPI(), openai.OpenAI(max_retries=0)

    @app.get("/ask")
    def ask(prompt: str):
        messages = [{"role": "user", "content": prompt}]
        try:
            return client.chat.completions.create(model="m", messages=messages).choices[0].message.content
        except openai.APIError:
            return "Sorry"
"""  # noqa: E501
CONFTEST = """
    import os, socket, subprocess, sys
    import httpx, pytest

    @pytest.fixture(scope="session")
    def ask(llm_server):
        with socket.create_server(("127.0.0.1", 0)) as listener:
            url, fd = f"http://127.0.0.1:{listener.getsockname()[1]}/ask", listener.fileno()
            command = [sys.executable, "-m", "uvicorn", "app:app", "--fd", str(fd)]
            with subprocess.Popen(command, env=os.environ | llm_server.env, pass_fds=[fd]) as app:
                with open("starts", "a") as starts:
                    starts.write("x")
                yield lambda prompt: httpx.get(url, params={"prompt": prompt}, timeout=120).json()
                app.terminate()
"""
TESTS = """
    import pytest

    @pytest.mark.llm_record
    @pytest.mark.parametrize("prompt", "abc")
    def test_recorded(ask, prompt):
        assert ask(prompt).endswith(f" to {prompt}")

    @pytest.mark.parametrize("reply", "xyz")
    def test_mocked(ask, mock_openai, reply):
        mock_openai.add_response(reply)
        assert ask("Hi") == reply

    def test_error(ask, mock_openai):
        mock_openai.simulate_error("rate_limit")
        assert ask("Hi") == "Sorry"
"""


@pytest.mark.parametrize(("flags", "workers"), [([], 1), (["-n2"], 2)], ids=["plain", "xdist"])
def test_one_uvicorn_child_serves_a_suite(suite, flags, workers):  # noqa: F811
    for name, source in {"app": APP, "conftest": CONFTEST, "test_a": TESTS}.items():
        suite.write(f"{name}.py", source, prelude="")
    recorded = suite.run("--llm-record=record", *flags, fresh=True, passed=7)
    assert sorted(recorded.sent) == ["a", "b", "c"]
    assert (suite.root / "starts").read_text() == "x" * workers

    suite.drop_keys()
    suite.write("test_b.py", "@pytest.mark.llm_record\ndef test_new(ask): ask('new')")
    replayed = suite.run(*flags, fresh=True, passed=7, failed=1)
    assert replayed.sent == [] and "No answer for test_b.test_new" in replayed.text


MCP_SERVER = """
    import os, httpx, llmtape
    from mcp.server.mcpserver import MCPServer

    server = MCPServer("summaries")

    @server.tool()
    @llmtape.tape("server")
    def summarize(text: str) -> str:
        body = {"model": "m", "messages": [{"role": "user", "content": text}]}
        answer = httpx.post(os.environ["URL"] + "/v1/chat/completions", json=body)
        return answer.json()["choices"][0]["message"]["content"]

    server.run()
"""


async def test_a_taped_mcp_server_gets_the_runs_mode(project, provider, set_mode, cassettes):
    server = StdioServerParameters(
        command=sys.executable,
        args=[str(project.write("server.py", MCP_SERVER))],
        env={"URL": provider.url},
    )
    for mode in "record", None:
        set_mode(mode)
        async with (
            llmtape.tape("client"),
            stdio_client(server, sys.__stderr__) as pipes,
            ClientSession(*pipes) as session,
        ):
            await session.initialize()
            result = await session.call_tool("summarize", {"text": "Hi"})
        assert result.content[0].text == "Answer 1 to Hi"
    assert (len(provider.requests), len(cassettes())) == (1, 1)


async def test_a_taped_mcp_server_only_replays_under_an_override(project, provider):
    """As any subprocess: the override doesn't reach it, so its call would be paid for."""
    server = StdioServerParameters(
        command=sys.executable,
        args=[str(project.write("server.py", MCP_SERVER))],
        env={"URL": provider.url},
    )
    async with (
        llmtape.tape("client", mode="record-missing", override={"other": "bent"}),
        stdio_client(server, sys.__stderr__) as pipes,
        ClientSession(*pipes) as session,
    ):
        await session.initialize()
        await session.call_tool("other", {})
        result = await session.call_tool("summarize", {"text": "Hi"})
    assert result.is_error and provider.requests == []
