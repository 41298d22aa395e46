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
    steps = re.search(r"STEPS=\((.*)\)", (root / ".ci/run").read_text())[1].split()
    workflow = yaml.safe_load((root / ".github/workflows/ci.yml").read_text())
    jobs = workflow["jobs"]["linux"]["strategy"]["matrix"]["steps"]
    assert sorted(" ".join(jobs).split()) == sorted(steps)
