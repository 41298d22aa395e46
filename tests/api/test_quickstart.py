"""The example replays its committed cassettes with no key, no settings and no server."""

from pathlib import Path

import yaml

ROOT = Path(__file__).parents[2]


def test_the_quickstart_prints_both_recorded_answers(project):
    whole, streamed = project.python("examples/quickstart.py", cwd=ROOT).stdout.split("Streamed: ")
    [cassette] = (ROOT / ".cassettes/quickstart").glob("ask_????????????.yaml")
    [answer] = yaml.safe_load(cassette.read_bytes())["responses"]
    assert whole == f"Whole: {answer['body']['choices'][0]['message']['content']}\n"
    assert streamed.startswith("The largest planet in the solar system is Jupiter")
