"""A pytest plugin that `prune` loads, to learn which tests its command left out."""

import os
from collections.abc import Iterator, Sequence
from fnmatch import fnmatch
from glob import glob
from pathlib import Path

import pytest

from llmtape._run.run import current_run


def pytest_sessionstart(session: pytest.Session) -> None:
    config = session.config
    for argument in config.args:
        if "::" in argument:
            # Only with parameters does it leave out other cases of the test that it names.
            _note(argument if "[" in argument else "")
    is_filtered = any(config.getoption(name, None) for name in ("ignore", "ignore_glob", "lf"))
    if is_filtered or any(_files_left_out(config)):
        _note("")


def pytest_deselected(items: Sequence[pytest.Item]) -> None:
    for item in items:
        _note(item.nodeid)


def pytest_runtest_logreport(report: pytest.TestReport | pytest.CollectReport) -> None:
    if report.skipped:
        _note(report.nodeid)


pytest_collectreport = pytest_runtest_logreport


def _note(test_id: str) -> None:
    current_run().journal.note("left out", test=test_id.partition("[")[0].rpartition("::")[2])


def _files_left_out(config: pytest.Config) -> Iterator[Path]:
    """Test files outside the paths that pytest was given, or the folder it was started in."""
    given = [(config.invocation_params.dir / path).resolve() for path in config.args]
    root = config.rootpath.resolve()
    tops = [top for path in config.getini("testpaths") for top in glob(str(root / path))]
    not_entered = [*config.getini("norecursedirs"), "site-packages"]
    test_files = config.getini("python_files")
    for top in tops or [str(root)]:
        for parent, folders, files in os.walk(top):
            folders[:] = [name for name in folders if not _fits(name, not_entered)]
            tests = (Path(parent, name).resolve() for name in files if _fits(name, test_files))
            yield from (file for file in tests if not any(map(file.is_relative_to, given)))


def _fits(name: str, patterns: Sequence[str]) -> bool:
    return any(fnmatch(name, pattern) for pattern in patterns)
