"""What passes between `llmtape migrate` and the pytest processes that it starts.

It is pickled, in a folder that only this user can open and that lasts as long as the command.
"""

import os
import pickle
from dataclasses import dataclass, field
from importlib.metadata import entry_points
from pathlib import Path
from typing import Literal

from llmtape._cassette.folder.tape_files import TapeFiles
from llmtape._commands.accept.copies import Copy
from llmtape._commands.importing import NewCall

# For each cassette that two requests have had, how near the one is that keeps it. None is a hit.
Claims = dict[str, float | None]
Old = dict[Path, set[str]]  # each old cassette, and the tests that open it themselves
PLUGINS = {"recording": "pytest-recording", "vcr": "pytest-vcr", "cassetter": "cassetter"}


@dataclass
class Job:
    uses_old: bool  # cassettes. The last run does not, and it takes in the suite's other tests.
    args: tuple[str, ...]  # the user's, for pytest
    only: dict[str, Claims] | None = None  # the tests for vcrpy to run, if not all


@dataclass
class Finding:
    """Of one test, or of a file that could not be collected."""

    test: str
    root: Path
    marker: object  # the value that `vcr_marker` needs
    # An unchecked test has no tape, and has failed at a call that plain pytest may let out.
    outcome: Literal["passed", "skipped", "failed", "unchecked"] = "passed"
    error: str = ""
    has_ended: bool = True  # or else it was only collected
    refused_hosts: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # about its settings for vcrpy
    read: set[Path] = field(default_factory=set)  # its old cassettes

    # The rest is filled in only by a run that uses the old cassettes.
    unreadable: bool = False
    endpoints: set[str] = field(default_factory=set)  # that the config needs
    services: set[str] = field(default_factory=set)
    # What to write if nothing is carried over, and what to write beside the `copies`.
    as_recorded: list[tuple[TapeFiles, list[NewCall]]] = field(default_factory=list)
    unchanged: list[tuple[TapeFiles, list[NewCall]]] = field(default_factory=list)
    copies: list[Copy] = field(default_factory=list)
    misfits: list[str] = field(default_factory=list)  # why an answer looks wrong for its request
    declined: str = ""  # why nothing can be carried over
    claims: Claims = field(default_factory=dict)  # With any, the test must run again.

    @property
    def carried(self) -> int:
        return sum(len(copy.offer.entries) for copy in self.copies)


def old_plugins() -> list[str]:
    """pytest's names for those that are installed."""
    return [name for name in PLUGINS if entry_points(group="pytest11", name=name)]


def save_job(job: Job, old: Old, folder: Path) -> None:
    (folder / "job").write_bytes(pickle.dumps(job))
    (folder / "names").write_bytes(os.fsencode("/".join(path.name for path in old)))
    (folder / "opened").touch()  # These two are for sitecustomize.py.


def load_job(folder: Path) -> Job:
    job: Job = pickle.loads((folder / "job").read_bytes())
    return job


def save(finding: Finding, folder: Path) -> None:
    with open(folder / f"{os.getpid()}.findings", "ab") as file:
        file.write(pickle.dumps(finding))


def load(folder: Path, old: Old) -> dict[str, Finding]:
    """By test, and adds to `old`. Each worker of xdist collects all tests, but one runs each."""
    findings: dict[str, Finding] = {}
    for path in folder.glob("*.findings"):
        with open(path, "rb") as file:
            while file.peek(1):
                finding = pickle.load(file)
                if finding.has_ended or finding.test not in findings:
                    findings[finding.test] = finding
    for line in (folder / "opened").read_text("utf-8").splitlines():
        test, _, file_name = line.partition("\0")
        if (path := Path(file_name)) in old and path not in getattr(findings.get(test), "read", ()):
            old[path].add(test)
    return dict(sorted(findings.items()))
