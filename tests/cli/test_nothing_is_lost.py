"""No sequence of runs, failures, `accept` and `prune` loses an answer that a passing run used."""

import random

import openai
import pytest
from click.testing import CliRunner

import llmtape
from llmtape._cli import removing
from llmtape._cli.main import main
from llmtape._cli.run import Outcome
from llmtape._run.run import run_folder
from llmtape._run.summary import Summary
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


@pytest.mark.parametrize("seed", range(12))
def test_what_a_passing_run_used_stays(seed, client, provider, set_mode, monkeypatch, cassettes):
    world, passed = World(seed, client, provider), {}

    def run_in_this_process(name, command, mode, *_, **__):
        monkeypatch.setenv("LLMTAPE_RUN", name)
        world.run()
        return Outcome(0, False, Summary(run_folder(name)))

    def answered():
        return {
            path for path in cassettes() if "Answer" in path.read_text().partition("responses:")[2]
        }

    monkeypatch.setattr(removing, "run_command", run_in_this_process)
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
        if not command.startswith("prune"):
            world.run()
        if command != "run":
            program = [] if command == "accept" else ["app"]
            CliRunner().invoke(main, [*command.split(), "--yes", *program], catch_exceptions=False)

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
