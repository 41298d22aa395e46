"""A cassette, read as the calls that it holds."""

import os
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from llmtape._cassette import answers, cassette_file, continued, upgrade
from llmtape._cassette.cassette_file import Cassette
from llmtape._cassette.folder.tape_files import TapeFiles
from llmtape._errors import CassetteError
from llmtape._http.kinds import Kind, kind_of
from llmtape._http.messages import Answer
from llmtape._providers.lenient_json import as_dict
from llmtape._providers.parsed_call import ParsedCall
from llmtape._providers.sockets import SocketApi, turns
from llmtape._request.request import StoredRequest


class CassetteView:
    def __init__(self, path: Path) -> None:
        cassette = cassette_file.read(path)
        if cassette is None:
            raise CassetteError(f"{path} is missing.")
        self.path = path
        self.cassette: Cassette = cassette

    @property
    def kind(self) -> Kind:
        return kind_of(self.cassette.provider, self.cassette.request["url"].partition(" ")[0])

    @property
    def function(self) -> str:
        return str(self.cassette.metadata.get("function_name", ""))

    @property
    def carried_from(self) -> set[Path]:
        """The cassettes that `accept` copied its answers from."""
        marks = (entry.get("metadata", {}).get("carried_over") for entry in self.cassette.responses)
        return {Path(os.path.normpath(self.path.parent / m)) for m in marks if isinstance(m, str)}

    @property
    def inside(self) -> set[Path]:
        """The cassettes of the calls that were made inside this tool, as by a sub-agent."""
        lists = (entry.get("metadata", {}).get("inside", ()) for entry in self.cassette.responses)
        names = (str(name) for names in lists for name in names)
        return {Path(os.path.normpath(self.path.parent / name)) for name in names}

    @cached_property
    def continues(self) -> Path | None:
        """The cassette of the turn before, if this one leaves that out."""
        earlier = self.cassette.request.get("continues")
        return TapeFiles.of(self.path).path(earlier) if earlier else None

    @cached_property
    def whole_request(self) -> StoredRequest | None:
        """The request with its earlier turns. None if one of those is gone."""
        stored = self.as_stored
        return stored and upgrade.request(self.cassette.request, stored, None)

    @property
    def is_intact(self) -> bool:
        """Whether the request is whole, and still the one that was recorded."""
        stored = self.as_stored
        return stored is not None and upgrade.is_as_recorded(self.cassette.request, stored)

    @cached_property
    def as_stored(self) -> StoredRequest | None:
        if not self.continues:
            return continued.restore(self.cassette.request, None)
        with TapeFiles.of(self.path).indexed() as index:
            return index.as_stored(self.path.name)

    @cached_property
    def request(self) -> StoredRequest:
        """As much of the request as is left."""
        section = self.cassette.request
        return self.whole_request or StoredRequest(section["url"], (), section["normalized"])

    def call(self, entry: dict[str, Any] | None = None) -> ParsedCall:
        """The request, with one of the cassette's answers or with none."""
        answer = None if entry is None else answers.decode(entry, self.path)
        return as_call(self.cassette.provider, self.request, answer)

    def turns(self, entry: dict[str, Any], request: StoredRequest) -> list[ParsedCall]:
        """The calls in one answer: a connection has one for each response."""
        call = as_call(self.cassette.provider, request, answers.decode(entry, self.path))
        if not (isinstance(call.api, SocketApi) and call.answer and "transcript" in entry):
            return [call]
        found = turns(call.request, call.answer, call.api)
        return [as_call(call.provider, replace(request, body=body), said) for body, said in found]

    def calls(self) -> list[ParsedCall]:
        return [self.call(entry) for entry in self.cassette.responses]

    def answered_by(self, entry: dict[str, Any]) -> str | None:
        """The model that gave an answer. After `accept`, the request may name another one."""
        if isinstance(noted := entry.get("metadata", {}).get("answered_by"), str):
            return noted
        return self.call(entry).output.model or self._first_asked(entry, {self.path})

    def _first_asked(self, entry: dict[str, Any], seen: set[Path]) -> str | None:
        """The model in the request that an answer was recorded for, if that is still there."""
        if not answers.is_carried_over(entry):
            return self.call().model
        metadata = entry["metadata"]
        path = Path(os.path.normpath(self.path.parent / str(metadata["carried_over"])))
        if path not in seen and (source := readable(path)):
            for original in source.cassette.responses:
                if original.get("metadata", {}).get("recorded_at") == metadata.get("recorded_at"):
                    return source._first_asked(original, seen | {path})
        return None


def as_call(provider: str, request: StoredRequest, answer: Answer | None) -> ParsedCall:
    call = ParsedCall(provider, request.method, request.path, answer=answer)
    call.request = as_dict(request.body)
    return call


def readable(path: Path) -> CassetteView | None:
    try:
        return CassetteView(path)
    except CassetteError:
        return None


def made_inside(tools: Iterable[Path]) -> set[Path]:
    """The cassettes of the sub-agents in those, at any depth."""
    found: set[Path] = set()
    waiting = list(tools)
    while waiting:
        if stored := readable(waiting.pop()):
            waiting += stored.inside - found
            found |= stored.inside
    return found


def ancestors(
    cassettes: Iterable[CassetteView], read: Callable[[Path], CassetteView | None] = readable
) -> set[Path]:
    """The cassettes that these were copied from, at any remove."""
    found: set[Path] = set()
    waiting = list(cassettes)
    while waiting:
        earlier = waiting.pop().carried_from - found
        found |= earlier
        waiting += filter(None, map(read, earlier))
    return found


def latest(
    cassettes: list[CassetteView], read: Callable[[Path], CassetteView | None] = readable
) -> list[CassetteView]:
    """A copy stands for the cassettes that it descends from."""
    copied = ancestors(cassettes, read)
    return [stored for stored in cassettes if stored.path not in copied] or cassettes
