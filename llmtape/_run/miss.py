"""The record of a request that got no answer."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from llmtape._cassette.folder.tape_files import MatchKey, TapeFiles
from llmtape._request.request import StoredRequest
from llmtape._request.rules import Rules

Kind = Literal["used up", "tied", "renamed", "changed", "empty", "overridden", "went on"]


def mode_to_record(kind: Kind, request: StoredRequest) -> str:
    """`record-missing` replays a connection if the tape has any cassette for its URL."""
    is_socket = request.method == "WEBSOCKET" and kind in ("changed", "used up", "went on")
    return "record" if kind == "tied" or is_socket else "record-missing"


@dataclass(eq=False)
class Miss:
    """The error, the journal, pytest's summary and `accept` all read this."""

    kind: Kind
    function: str
    tapes: list[TapeFiles]  # the tape's own, then those of `also`
    request: StoredRequest
    fingerprint: str
    described_rules: dict[str, Any]
    test: str  # pytest's id, if a test was running
    message: str
    accept_command: str | None  # if the recorded answer may be worth keeping
    is_replay_only: bool
    suggested: str | None  # the path of the cassette that the command names
    child: str = ""  # the process's command line, unless it is pytest's own
    redacted_fields: Sequence[str] = ()  # The tape's patterns may spell out a secret.
    change: str = ""  # the part of `message` that says how it differs from the nearest cassette

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "Miss":
        """With one spelling for each folder, whatever links lead to it."""
        tapes = [TapeFiles(Path(folder).resolve(), stem) for folder, stem in fields["tapes"]]
        url, betas, body, headers = fields["request"]
        request = StoredRequest(url, tuple(betas), body, tuple(headers.items()))
        return replace(cls(**fields), tapes=tapes, request=request)

    def to_json(self) -> dict[str, Any]:
        tapes = [(str(files.folder), files.stem) for files in self.tapes]
        request = (
            self.request.url,
            self.request.betas,
            self.request.body,
            dict(self.request.headers),
        )
        return vars(self) | {"tapes": tapes, "request": request}

    @property
    def files(self) -> TapeFiles:
        return self.tapes[0]

    @cached_property
    def rules(self) -> Rules:
        """Without the tape's `normalize`, which only its own process can call."""
        return Rules.from_description(self.described_rules)

    @cached_property
    def key(self) -> MatchKey:
        return MatchKey(self.request, self.rules)
