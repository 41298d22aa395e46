"""What passes between `llmtape migrate` and the pytest processes that it starts.

It is pickled, in a folder that only this user can open and that lasts as long as the command.
"""

import os
import pickle
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from llmtape._cassette.folder.tape_files import TapeFiles
from llmtape._commands.accept.copies import Copy
from llmtape._commands.importing import NewCall

# For each cassette that two requests have had, how near the one is that keeps it. None is a hit.
Claims = dict[str, float | None]


@dataclass
class Job:
    uses_old_cassettes: bool
    again: dict[str, Claims] = field(default_factory=dict)  # If it has any tests, only those run.


@dataclass
class Finding:
    """Of one test, or of a file that could not be collected."""

    test: str
    root: Path
    outcome: Literal["passed", "skipped", "failed"] = "passed"
    error: str = ""
    has_ended: bool = True  # or else it was only collected
    refused_hosts: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # about its settings for vcrpy

    # The rest is filled in only by a run that uses the old cassettes.
    has_cassette: bool = False
    filters: list[str] = field(default_factory=list)  # vcrpy's options that hide parts of a request
    unreadable: list[str] = field(default_factory=list)  # an error for each such file
    other_hosts: list[str] = field(default_factory=list)  # of recorded calls that aren't an LLM's
    endpoints: set[str] = field(default_factory=set)  # that the config needs
    files: TapeFiles | None = None
    as_recorded: list[NewCall] = field(default_factory=list)  # what to write, with none carried
    unchanged: list[NewCall] = field(default_factory=list)  # and beside the `copies`
    copies: list[Copy] = field(default_factory=list)
    misfits: list[str] = field(default_factory=list)  # why an answer looks wrong for its request
    declined: str = ""  # why nothing can be carried over
    claims: Claims = field(default_factory=dict)  # With any, the test must run again.

    @property
    def carried(self) -> int:
        return sum(len(copy.offer.entries) for copy in self.copies)


def save_job(job: Job, folder: Path) -> None:
    (folder / "job").write_bytes(pickle.dumps(job))


def load_job(folder: Path) -> Job:
    job: Job = pickle.loads((folder / "job").read_bytes())
    return job


def save(finding: Finding, folder: Path) -> None:
    with open(folder / f"{os.getpid()}.findings", "ab") as file:
        file.write(pickle.dumps(finding))


def load(folder: Path) -> dict[str, Finding]:
    """By test. Each worker of xdist collects all tests, but only one runs each."""
    findings: dict[str, Finding] = {}
    for path in folder.glob("*.findings"):
        with open(path, "rb") as file:
            while file.peek(1):
                finding = pickle.load(file)
                if finding.has_ended or finding.test not in findings:
                    findings[finding.test] = finding
    return dict(sorted(findings.items()))
