from pathlib import Path

EXAMPLE = Path(__file__).parents[2] / "examples/agent_with_tools/main.py"


def test_the_example_replays_what_it_recorded(project):
    recorded, ran, replayed, skipped = project.python(EXAMPLE).stdout.splitlines()
    assert recorded == replayed
    assert recorded.endswith("I found Order(id='A7', status='shipped').")
    assert ran == "  now: recorded, find_order: recorded"
    assert skipped == "  now: replayed, find_order: replayed"
