"""The record of a request that has no recording."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

from llmtape._cassette.folder.tape_files import TapeFiles
from llmtape._request.request import StoredRequest

Kind = Literal[
    "used up", "tied", "renamed", "changed", "empty", "overridden", "went on", "borrowed"
]


class Offer(NamedTuple):
    """A cassette whose answers the request could keep, and what its copy would hold."""

    source: Path
    distance: float
    said: list[str]  # a digest of each change to a message, a tool result or other input
    changes: list[list[str]]  # the lines that show each change
    renames: dict[str, str]  # of tools
    section: dict[str, Any]  # the fingerprints and rules
    entries: list[dict[str, Any]]
    is_of_case: bool  # It is filed under a numbered case of the same test.


def mode_to_record(kind: Kind, request: StoredRequest) -> str:
    """`record-missing` replays a connection if the tape has any cassette for its URL."""
    is_socket = request.method == "WEBSOCKET" and kind in ("changed", "used up", "went on")
    return "record" if kind == "tied" or is_socket else "record-missing"


@dataclass(eq=False)
class Miss:
    """The error, the journal, the summaries, `diff` and `accept` all read this."""

    kind: Kind
    function: str
    provider: str
    tapes: list[TapeFiles]  # the tape's own, then those of `also`
    request: StoredRequest
    fingerprint: str
    test: str  # pytest's id, if a test was running
    nearest: Path | None
    offers: list[Offer]  # Several are equally near. Under "borrowed", the first has answered.
    follows: str | None  # the fingerprint of the turn before, if that has borrowed its answer
    message: str = ""
    change: Sequence[str] = ()  # the lines of `message` that say how it differs from `nearest`
    masks: Sequence[str] = ()  # that would hide the change
    is_replay_only: bool = False
    child: str = ""  # the process's command line, unless it is pytest's own

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "Miss":
        """With one spelling for each folder, whatever links lead to it."""
        url, betas, body, headers = fields["request"]
        return replace(
            cls(**fields),
            tapes=[TapeFiles(Path(folder).resolve(), stem) for folder, stem in fields["tapes"]],
            request=StoredRequest(url, tuple(betas), body, tuple(map(tuple, headers))),
            nearest=fields["nearest"] and _real(fields["nearest"]),
            offers=[Offer(_real(source), *rest) for source, *rest in fields["offers"]],
        )

    def to_json(self) -> dict[str, Any]:
        request = self.request
        return vars(self) | {
            "tapes": [(str(files.folder), files.stem) for files in self.tapes],
            "request": (request.url, request.betas, request.body, request.headers),
            "nearest": self.nearest and str(self.nearest),
            "offers": [(str(source), *rest) for source, *rest in self.offers],
        }

    @property
    def files(self) -> TapeFiles:
        return self.tapes[0]

    @property
    def path(self) -> Path:
        """Where its cassette belongs."""
        return self.files.path(self.fingerprint)


def _real(cassette: str) -> Path:
    return Path(cassette).parent.resolve() / Path(cassette).name
