"""No sequence of runs, failures, `accept` and `prune` loses an answer that a passing run used."""

import random
import socket
import sys
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest
from click.testing import CliRunner

import llmtape
from llmtape._cli.main import main
from llmtape._config import process
from tests.cli.talking import converse
from tests.support import routes, wire

FAILURES = [
    wire.failure(400),
    wire.failure(429),
    wire.failure(500),
    wire.hang_up(),
    wire.whole({"error": {"code": 429, "message": "Later."}}),
]
REFUSED = "400"
MODES = ["replay", "record-missing", "record"]
TAPES = {"one": ["abc", "ad"], "two": ["ab"]}  # the prompts of each conversation


class World:
    """An app that catches every failure, and a provider that sometimes fails."""

    def __init__(self, seed, client, provider):
        self.pick, self.client = random.Random(seed), client.with_options(max_retries=0)
        self.system, self.failing = "Rule 0.", 0
        self.said = {}  # by each tape, in the latest run
        provider.queue(*[self._respond] * 1000)

    def run(self):
        self.said = {tape: self.play(tape, self.system) for tape in TAPES}

    def play(self, tape, system):
        """How each conversation went, or None if one got no answer."""
        said = []
        for prompts in TAPES[tape]:
            try:
                said.append(converse(self.client, *prompts, name=tape, system=system))
            except openai.BadRequestError:
                said.append(REFUSED)
            # An error that is sent with status 200 has no `choices`, hence the TypeError.
            except (openai.APIError, llmtape.CassetteNotFoundError, TypeError):
                said.append(None)
        return None if None in said else said

    def _respond(self, request):
        fails = self.pick.random() < self.failing
        return self.pick.choice(FAILURES) if fails else routes.answer(request)


# Importing an SDK takes seconds, so this command has the test's process do the work of its run.
HAND_OVER = """
import os, socket, sys
with socket.create_connection(("127.0.0.1", int(sys.argv[1]))) as test:
    test.sendall(os.environ["LLMTAPE_RUN"].encode() + b"\\n")
    test.recv(1)
"""


@pytest.fixture(autouse=True)
def as_a_script(request, tmp_path):
    """Or else prune would keep everything, as another program's or as outside the project."""
    request.addfinalizer(process.change(start_dir=str(tmp_path), program="app.py"))


def prune(words, world, monkeypatch):
    def work():
        with server.accept()[0] as command, command.makefile() as said:
            monkeypatch.setenv("LLMTAPE_RUN", said.readline().strip())
            world.run()

    with socket.create_server(("127.0.0.1", 0)) as server, ThreadPoolExecutor(1) as pool:
        server.settimeout(30)
        working = pool.submit(work)
        command = [sys.executable, "-IS", "-c", HAND_OVER, str(server.getsockname()[1])]
        done = CliRunner().invoke(main, [*words, "--yes", *command], catch_exceptions=False)
        working.result()
    assert "Nothing was pruned" not in done.output


@pytest.mark.parametrize("seed", range(12))
def test_what_a_passing_run_used_stays(seed, client, provider, set_mode, monkeypatch, cassettes):
    world, passed = World(seed, client, provider), {}

    def answered():
        return {
            path for path in cassettes() if "Answer" in path.read_text().partition("responses:")[2]
        }

    steps = [("run", "record", 0)]
    steps += [
        tuple(map(world.pick.choice, (["run", "accept", "prune", "prune --all"], MODES, [0, 0.3])))
        for _ in range(14)
    ]
    for number, (command, mode, world.failing) in enumerate(steps):
        before = answered()
        if world.pick.random() < 0.3:
            world.system = f"Rule {number}."
        set_mode(mode)
        if command.startswith("prune"):
            prune(command.split(), world, monkeypatch)
        else:
            world.run()
        if command == "accept":
            CliRunner().invoke(main, ["accept", "--yes"], catch_exceptions=False)

        set_mode("replay")
        for tape, said in world.said.items():
            # A 400 is an answer like any other, unless a success was there first.
            if said and (REFUSED not in said or world.play(tape, world.system) == said):
                passed[tape] = world.system, said
                continue
            assert {path for path in before if path.name.startswith(tape)} <= answered()
            if mode == "record" and passed.get(tape, [None])[0] == world.system:
                del passed[tape]  # New answers have taken the place of some, as the user asked.
        for tape, (system, said) in passed.items():
            assert world.play(tape, system) == said, steps[: number + 1]
