"""The example's two recordings replay, and their review is what the README pictures."""

from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[2] / "examples/prompt_edit"


@pytest.mark.parametrize(("version", "action"), [("before", "replace"), ("after", "refund")])
def test_each_recording_replays(project, version, action):
    done = project.python(EXAMPLE / "support.py", version)
    assert f"the tea is stale.\n  {action}\n" in done.stdout


def test_the_review_finds_the_changed_decision(project):
    done = project.python(EXAMPLE / "compare.py", "--check", check=False)
    assert done.returncode == 1
    assert 'field `action` changed from "replace" to "refund"' in done.stdout
    assert done.stdout.endswith("1 behaves differently, 5 reworded, 6 the same. Tokens +12%\n")
