"""The record of a request that got no answer."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from llmtape._cassette.folder.tape_files import Query, Shelf
from llmtape._request.request import Request
from llmtape._request.rules import Rules

Kind = Literal["used up", "tied", "renamed", "changed", "empty"]


@dataclass(eq=False)
class Miss:
    """The error, the journal, pytest's summary and `accept` all read this."""

    kind: Kind
    function: str
    shelves: list[Shelf]  # the tape's own, then those of `also`
    request: Request
    fingerprint: str
    described_rules: dict[str, Any]
    test: str  # pytest's id, if a test was running
    message: str
    accept_command: str | None  # if the recorded answer may be worth keeping
    is_pinned: bool
    suggested: str | None  # the path of the cassette that the command names
    child: str = ""  # the process's command line, unless it is pytest's own

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "Miss":
        """With one spelling for each folder, whatever links lead to it."""
        shelves = [Shelf(Path(folder).resolve(), stem) for folder, stem in fields["shelves"]]
        url, betas, body, headers = fields["request"]
        request = Request(url, tuple(betas), body, tuple(headers.items()))
        return replace(cls(**fields), shelves=shelves, request=request)

    def to_json(self) -> dict[str, Any]:
        shelves = [(str(shelf.folder), shelf.stem) for shelf in self.shelves]
        request = (
            self.request.url,
            self.request.betas,
            self.request.body,
            dict(self.request.headers),
        )
        return vars(self) | {"shelves": shelves, "request": request}

    @property
    def shelf(self) -> Shelf:
        return self.shelves[0]

    @cached_property
    def rules(self) -> Rules:
        """Without the tape's `normalize`, which only its own process can call."""
        return Rules.from_description(self.described_rules)

    @cached_property
    def query(self) -> Query:
        return Query(self.request, self.rules)
