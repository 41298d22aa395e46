"""Which server is which, and what of it is stored."""

import shutil
import sys
from contextlib import nullcontext
from functools import partial

import pytest
from mcp import StdioServerParameters

import llmtape
from llmtape._adapters.mcp.servers import over_stdio
from tests.compat.mcp.apps import SERVERS, command, connect, http, use, use_once
from tests.support.calls import ask


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("/usr/bin/python3.12 -u /app/weather.py hunter2", "weather.py"),
        (r"C:\env\python.exe -m shop.server", "shop.server"),
        ("python3.13 -X dev /app/weather.py", "weather.py"),
        ("python3.13 -c code hunter2", "python"),
        ("uv --directory /app run --with httpx python weather.py", "weather.py"),
        ("uvx --from git+https://hunter2@example.invalid/x mcp-git==1.2", "mcp-git"),
        ("npx -y @scope/server-files@latest /home/ada", "server-files"),
        ("npx --unknown package hunter2", "npx"),
        ("docker run -i --rm -e TOKEN=hunter2 registry.invalid/team/github:1.0", "github"),
        ("node -e code hunter2", "node"),
        ("npx tsx src/server.ts", "server.ts"),
        ("uv run python -m shop", "shop"),
        ("/opt/bin/shop hunter2", "shop"),
    ],
)
def test_a_stdio_server_is_named_after_its_program(line, name):
    program, *args = line.split()
    assert over_stdio(StdioServerParameters(command=program, args=args)).name == name


async def test_another_checkout_python_and_credentials(tape, shop, diary, stored, tmp_path):
    async with tape("record"):
        server = shop("--token", "first-secret", "bare-secret", SHOP_TOKEN="second-secret")
        recorded = await use_once(server, "stock")
    for private in "secret", "SHOP_TOKEN", str(SERVERS), str(tmp_path), sys.executable:
        assert private not in stored()
    moved = command(tmp_path / "shop.py", "x", "--token", "a", "b", python="/nowhere/python3.10")
    async with tape("replay"):
        assert await use_once(moved, "stock") == recorded


@pytest.mark.parametrize(
    ("recorded", "now", "is_hit"),
    [
        ("--database shop", "--database payroll", False),
        ("--database=shop", "--database=payroll", False),
        ("--database shop", "--database shop --read-only", False),
        ("--database shop --read-only", "--read-only --database=shop", True),
        ("--database shop --token first-secret", "--database shop --token a", True),
        ("--root /home/ada --port 1", "--root /runner/work --port 2", True),
        ("--url db://me:first-secret@db", "--url db://me:a@db", True),
    ],
)
async def test_which_of_its_options_count(tape, shop, stored, recorded, now, is_hit):
    async with tape("record"):
        said = await use_once(shop(*recorded.split()), "stock")
    assert "--" not in stored()
    missing = pytest.raises(llmtape.CassetteNotFoundError, match=r"other options.*LLMTAPE_SERVER")
    with nullcontext() if is_hit else missing:
        async with tape("replay"):
            assert await use_once(shop(*now.split()), "stock") == said


async def test_a_callback_that_is_never_used_does_not_count(tape, shop):
    async def roots(context):
        raise AssertionError

    async with tape("record"):
        said = await use_once(shop(), "stock")
    async with tape("replay"), connect(shop(), list_roots_callback=roots) as client:
        assert await use(client, "stock") == said


async def test_another_port_and_credentials(tape, web_server, stored):
    async def app(url, token):
        async with (
            http.AsyncClient(headers={"Authorization": f"Bearer {token}"}) as client,
            connect(f"{url}?anything={token}", client) as session,
        ):
            return await use(session, "forecast", city="Oslo")

    url, diary = web_server
    async with tape("record"):
        recorded = await app(url, "first-secret")
    assert "secret" not in stored()
    assert "127.0.0.1" not in stored()
    diary.take()
    async with tape("replay"):  # Nothing connects, so no port need be open.
        assert await app("http://localhost/mcp", "other") == recorded
    assert diary.take() == []


async def test_secrets_that_a_server_repeats_stay_out_of_later_calls(tape, shop, stored, caplog):
    async def app(server):
        async with connect(server) as client:
            said = await use(client, "settings")
            await use(client, "stock", item=said)
        return said

    args = "--api-key", "secret-1", "--password=secret-2", "db://me:secret-3@db", "secret4" * 3
    vault = partial(shop, LLMTAPE_SERVER="vault")  # The warning comes once for each name.
    async with tape("record"):
        assert (await app(vault(*args, SHOP_TOKEN="secret-5"))).count("secret") == 7
    assert "secret" not in stored()
    assert "gave a secret" in caplog.text
    async with tape("replay"):
        assert (await app(vault())).count("[REDACTED]") == 5


async def test_a_model_clients_key_stays_out_of_a_servers_result(tape, shop, stored, clients):
    key = "0123abcd" * 4
    async with tape("record"):
        ask(clients.openai(api_key=key))
        assert key in await use_once(shop(), "stock", item=key)
    assert key not in stored()


async def test_a_password_that_is_a_word_leaves_only_its_url(tape, shop, stored):
    for mode in "record", "replay":
        async with tape(mode), connect(shop("postgres://app:postgres@db")) as client:
            said = await use(client, "settings")
    assert "postgres://app:[REDACTED]@db" in said


async def test_an_id_that_looks_like_a_secret_still_replays(tape, shop):
    folder = "folder2024abcdef" + "0" * 8
    for mode in "record", "replay":
        async with tape(mode) as t, connect(shop(folder)) as client:
            said = await use(client, "settings")
            await use(client, "stock", item=f"{folder} {said}")
    assert [run.source for run in t.tool_runs] == ["replayed"] * 2


async def test_redact_applies_to_arguments_and_their_echoes(tape, shop, stored):
    for mode, card in ("record", "4111-1111"), ("replay", "5500-0000"):
        async with tape(mode, redact=["item"]):
            assert (await use_once(shop(), "stock", item=card)).startswith(card)
    assert "4111-1111" not in stored()


async def test_two_servers_keep_their_own_answers(tape, shop, diary, tmp_path):
    shutil.copy(SERVERS / "shop.py", tmp_path / "depot.py")
    servers = [shop(), command(tmp_path / "depot.py", diary.path), shop(LLMTAPE_SERVER="outlet")]
    async with tape("record"):
        recorded = [await use_once(server, "stock") for server in servers]
    async with tape("replay"):
        assert [await use_once(server, "stock") for server in servers[::-1]] == recorded[::-1]
    assert len(set(recorded)) == 3


@pytest.mark.parametrize("mode", ["record", "replay"])
@pytest.mark.parametrize(("args", "env"), [(["--north"], {}), ([], {"REGION": "north"})])
async def test_two_servers_of_one_name_are_an_error(tape, shop, mode, args, env):
    async with tape("record"):
        await use_once(shop(), "stock")
    with pytest.raises(llmtape.ConfigError, match=r"both called shop\.py.*LLMTAPE_SERVER"):
        async with tape(mode):
            await use_once(shop(), "stock")
            await use_once(shop(*args, **env), "stock")


async def test_also_in_two_entries_into_a_recording_tape(shop, set_mode):
    app = llmtape.tape("app", mcp=True)(use_once)
    set_mode("record-missing")
    await app(shop("--north"), "stock")
    with pytest.raises(llmtape.ConfigError, match="both called"):
        await app(shop("--south"), "stock")


async def test_a_fragment_names_a_server_over_http(twice, tape, web_server, stored):
    url, diary = web_server

    async def app(*endings):
        return [await use_once(url + ending, "forecast", city="Oslo") for ending in endings]

    with pytest.raises(llmtape.ConfigError, match="both called localhost"):
        async with tape("record"):
            await app("?region=north", "?region=south")
    assert len(set(await twice(lambda: app("?region=north#n", "?region=south#s"), diary))) == 2
    assert "/s/tools/call/forecast" in stored()
