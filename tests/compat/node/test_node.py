"""Node's three SDKs through the server. NODE_PATH must lead to them: see .ci/run."""

import json
import os
import subprocess
from pathlib import Path

import pytest

import llmtape
from tests.support.calls import ask

pytestmark = pytest.mark.usefixtures("provider_env")


def in_node(sdk, prompt):
    with llmtape.serve() as server:
        command = ["node", Path(__file__).with_name("ask.cjs"), sdk, prompt]
        done = subprocess.run(
            command, env=os.environ | server.env, capture_output=True, timeout=120
        )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize("recorder", ["node", "python"])
def test_one_recording_serves_both_languages(sdk, recorder, clients, provider, set_mode):
    def in_python(sdk, prompt):
        return [ask(clients.make(sdk), prompt, stream=stream) for stream in (False, True)]

    languages, prompt = {"node": in_node, "python": in_python}, "Blåbær 🫐?"
    expected = [f"Answer {number} to {prompt}" for number in (1, 2)]
    set_mode("record")
    with llmtape.tape("app"):
        assert languages[recorder](sdk, prompt) == expected
    provider.stop()
    set_mode(None)
    for run in languages.values():
        with llmtape.tape("app") as tape:
            assert run(sdk, prompt) == expected
        assert [call.source for call in tape.calls] == ["replayed"] * 2


def test_a_script_answers_node(sdk):
    with llmtape.tape(script=["Whole", "In three pieces"]):
        assert in_node(sdk, "Hi") == ["Whole", "In three pieces"]


def test_node_shows_a_miss_and_does_not_retry_it(sdk):
    with llmtape.tape("app") as tape:
        error = in_node(sdk, "Hi")
        assert len(tape.misses) == 1
        tape.misses.clear()
    assert error["status"] == 400 and "No answer for app" in error["message"]
