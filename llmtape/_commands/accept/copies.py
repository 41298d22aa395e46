"""A recorded cassette's answers, filed under another request."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from typing import Any

from llmtape._cassette import answers, cassette_file
from llmtape._cassette import continued as conversation
from llmtape._cassette.folder.catalog import Progress
from llmtape._cassette.folder.editing import editing
from llmtape._cassette.folder.tape_files import Query, Shelf
from llmtape._cassette.folder.view import Stored
from llmtape._compare.split_request import Parts
from llmtape._request import echo
from llmtape._request.request import Request
from llmtape._request.rules import Rules


class Copy:
    def __init__(self, source: Stored, request: Request, shelf: Shelf, function: str) -> None:
        self.source, self.request, self.shelf, self.function = source, request, shelf, function
        rules = source.cassette.request.get("rules", {})
        self._query = Query(request, Rules.from_description(rules))
        self.entries = source.cassette.responses
        if "normalize" in rules or self.path.exists():
            # A cassette that is filed without rules is found under any rules. It can't keep the
            # answers marked `sent`, which were recorded for other requests.
            self._query = Query(request, Rules())
            self.entries = list(takewhile(lambda entry: "sent" not in entry, self.entries))

    @property
    def path(self) -> Path:
        return self.shelf.path(self._query.fingerprint)

    def loses_an_echo(self, rules: Rules) -> bool:
        """Whether an answer repeats a masked value that replay could no longer bring up to date."""
        if not rules.mask:
            return False
        kept = set(rules.apply(self.request).values.values())
        values = rules.apply(self.source.upgraded).values
        return not kept.issuperset(values.values()) and not kept.issuperset(
            self._echoes(values).values()
        )

    def cassette(self, earlier: "Copy | None") -> cassette_file.Cassette:
        query, old = self._query, self.source.cassette
        section = query.section(old.request, self._echoes(query.values) if query.values else {})
        continued = None
        if earlier and conversation.extends(self.request, earlier.request):
            continued = earlier._query.fingerprint, earlier.request
        return replace(
            old,
            path=self.path,
            version=self.request.version,
            request=conversation.store(section, self.request, continued),
            responses=list(map(self._marked, self.entries)),
            metadata=old.metadata | ({"function_name": self.function} if self.function else {}),
        )

    def _marked(self, entry: dict[str, Any]) -> dict[str, Any]:
        model = self.source.answered_by(entry)
        mark = answers.carried_over(self.source.path, self.shelf.folder, model)
        return entry | {"metadata": entry.get("metadata", {}) | mark}

    def _echoes(self, values: dict[str, str]) -> dict[str, str]:
        said = (answers.decode(entry, self.source.path) for entry in self.entries)
        return {key: value for each in said for key, value in echo.echoed(each, values).items()}


def write(copies: Iterable[Copy], progress: Progress = iter) -> None:
    """Earlier turns first, so that a later one stores only what is new, as its source did."""
    in_order = {copy.path: copy for copy in sorted(copies, key=lambda c: Parts.of(c.request).turns)}
    written: dict[Shelf, dict[Path | None, Copy]] = defaultdict(dict)
    for path in progress(list(in_order)):
        copy = in_order[path]
        source = copy.source
        earlier = written[copy.shelf].get(source.continues)
        with editing(copy.shelf) as editor:
            if not path.exists():  # A recording may have come first.
                editor.write(copy.cassette(earlier), cassette_file.read_side_files(source.cassette))
                written[copy.shelf][source.path] = copy
