"""examples/agent_with_service, whose agent also passes the tests of docs/agents.md."""

import shutil

import pytest

from tests.support.manual import ROOT, blocks

# The reader has only this plugin, and the suite's others are slow to load.
ONLY_LLMTAPE = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_ADDOPTS": "-p llmtape"}


@pytest.fixture
def example(project):
    source, hidden = ROOT / "examples/agent_with_service", shutil.ignore_patterns(".*")
    return shutil.copytree(source, project.root / "example", ignore=hidden)


def test_the_example_passes_offline_and_leaves_no_made_up_cassette(project, example):
    printed = project.python(example / "main.py", env=ONLY_LLMTAPE).stdout
    recording, replaying = printed.split("Replaying with no key")
    assert "5 passed" in recording
    assert "5 passed" in replaying
    assert list(project.root.rglob("*.yaml")) == []


def test_the_guides_tests_pass_with_no_config(project, example):
    [tests] = [text for _, text in blocks(ROOT / "docs/agents.md") if "def test_" in text]
    project.write(example / "test_agent.py", tests)
    project.write(example / "pyproject.toml", "")
    assert project.python(example / "main.py", env=ONLY_LLMTAPE).stdout.count("2 passed") == 2
