import os
import subprocess
import sys
from functools import partial

import pytest

import llmtape
from tests.compat.mcp.apps import SERVERS, command


class Diary:
    """What the test's servers have noted."""

    def __init__(self, path):
        self.path = path
        path.touch()

    def take(self):
        lines = self.path.read_text().splitlines()
        self.path.write_text("")
        return lines


@pytest.fixture(scope="session")
def web_server(tmp_path_factory):
    diary = Diary(tmp_path_factory.mktemp("web") / "diary")
    words = [sys.executable, SERVERS / "weather.py", "--http"]
    env = {**os.environ, "DIARY": str(diary.path)}
    with subprocess.Popen(words, env=env, stdout=subprocess.PIPE) as process:
        yield f"http://127.0.0.1:{int(process.stdout.readline())}/mcp", diary
        process.kill()


@pytest.fixture
def diary(tmp_path):
    return Diary(tmp_path / "diary")


@pytest.fixture
def shop(diary):
    """`shop(*args, **env)` gives the parameters of the quick server."""
    return partial(command, "shop.py", diary.path)


@pytest.fixture(params=["stdio", "http"])
def weather(request, diary):
    """The parameters or the URL of the server that is built on mcp, and its diary."""
    if request.param == "http":
        return request.getfixturevalue("web_server")
    return command("weather.py", diary.path), diary


@pytest.fixture
def tape(set_mode):
    """`tape("record")` is the tape `app` with mcp=True, in a new run."""

    def tape(mode, **options):
        set_mode(mode)
        return llmtape.tape("app", **{"mcp": True, **options})

    return tape


@pytest.fixture
def twice(tape, diary):
    """Records `app()`, and checks that replay gives the same and leaves the server alone."""

    async def twice(app, diary=diary, **options):
        async with tape("record", **options):
            recorded = await app()
        assert diary.take()
        async with tape("replay", **options):
            assert await app() == recorded
        assert diary.take() == []
        return recorded

    return twice


@pytest.fixture
def stored(cassette_dir):
    """`stored()` is the name and the text of every file in the cassette folder."""
    return lambda: "\n".join(f"{p.name}\n{p.read_text()}" for p in cassette_dir.rglob("*.*"))
