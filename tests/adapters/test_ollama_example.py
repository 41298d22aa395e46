"""The example replays its committed cassettes with no settings and no server."""

from pathlib import Path

import yaml

ROOT = Path(__file__).parents[2]


def test_the_example_prints_both_recorded_answers(project):
    streamed, structured = project.python("examples/ollama_chat.py", cwd=ROOT).stdout.splitlines()
    [cassette] = (ROOT / ".cassettes/ollama_chat").glob("chat_????????????.yaml")
    [answer] = yaml.safe_load(cassette.read_bytes())["responses"]
    assert streamed == f"Streamed: {answer['stream']['text']['content']}"
    assert structured == "Structured: City(name='Paris', country='France')"
