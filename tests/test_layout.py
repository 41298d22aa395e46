"""import-linter holds the layers. This holds what it can't see."""

import ast
import re
from collections import defaultdict
from pathlib import Path

import yaml

SOURCE = Path(__file__).parents[1] / "llmtape"


def private_names(tree):
    """Those that a file defines, and those that it reads from other objects or modules."""
    defined, read = set(), set()
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            defined.add(node.name)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            defined.add(node.id)
        elif isinstance(node, ast.Attribute):
            (defined if getattr(node.value, "id", "") == "self" else read).add(node.attr)
        elif isinstance(node, ast.ImportFrom) and node.module.startswith("llmtape."):
            read.update(alias.name for alias in node.names)
    return [{n for n in names if n[0] == "_" and n[-1] != "_"} for names in (defined, read)]


def test_no_package_reads_the_private_names_of_another():
    defined, read = defaultdict(set), defaultdict(set)
    for path in SOURCE.rglob("*.py"):
        package = path.relative_to(SOURCE).parts[0]
        own, others = private_names(ast.parse(path.read_text(encoding="utf-8")))
        defined[package] |= own
        read[package] |= others
    ours = set().union(*defined.values())
    assert "_read" in read["_providers"] & defined["_providers"]  # the search finds what it should
    assert {p: names for p in read if (names := read[p] & ours - defined[p])} == {}


def test_the_workflow_runs_each_step_of_ci_once():
    root = Path(__file__).parents[1]
    script = (root / ".ci/run").read_text()
    steps = re.search(r"STEPS=\((.*)\)", script)[1].split()
    assert sorted(steps) == sorted(re.findall(r"(?m)^step_(\w+)", script))
    workflow = yaml.safe_load((root / ".github/workflows/ci.yml").read_text())
    jobs = workflow["jobs"]["linux"]["strategy"]["matrix"]["steps"]
    assert sorted(" ".join(jobs).split()) == sorted(steps)


def test_ci_runs_the_readmes_commands_as_it_gives_them():
    root = Path(__file__).parents[1]
    readme = (root / "README.md").read_text(encoding="utf-8")
    commands = re.findall(r"(?m)^python3 -m venv .*", readme)
    script = (root / ".ci/run").read_text()
    assert len(commands) == 2
    assert [command for command in commands if command not in script] == []
