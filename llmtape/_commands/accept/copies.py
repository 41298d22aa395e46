"""A recorded cassette's answers, filed under another request."""

import os
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from typing import Any

from llmtape._cassette import answers, cassette_file, continued
from llmtape._cassette.folder.catalog import Progress
from llmtape._cassette.folder.cleaning import clean_answers
from llmtape._cassette.folder.editing import editing
from llmtape._cassette.folder.tape_files import MatchKey, TapeFiles
from llmtape._cassette.folder.view import CassetteView
from llmtape._compare.split_request import SplitRequest
from llmtape._request import echo
from llmtape._request.normalize import redacted
from llmtape._request.redact import Redactor
from llmtape._request.request import StoredRequest
from llmtape._request.rules import Rules


class Copy:
    def __init__(
        self,
        source: CassetteView,
        request: StoredRequest,
        files: TapeFiles,
        function: str,
        programs: set[str],
        redactor: Redactor,
    ) -> None:
        """`programs` have asked for the copy. Those of its source may come to need it too."""
        self.programs = programs | (source.cassette.programs or {""})
        request, self._redactor = redacted(request, redactor), redactor
        self.source, self.request, self.files, self.function = source, request, files, function
        rules = source.cassette.request.get("rules", {})
        self._key = MatchKey(request, Rules.from_description(rules))
        self.entries = source.cassette.responses
        if "normalize" in rules or self.path.exists():
            # A cassette that is filed without rules is found under any rules. It can't keep the
            # answers marked `sent`, which were recorded for other requests.
            self._key = MatchKey(request, Rules())
            self.entries = list(takewhile(lambda entry: "sent" not in entry, self.entries))

    @property
    def path(self) -> Path:
        return self.files.path(self._key.fingerprint)

    def loses_an_echo(self, rules: Rules) -> bool:
        """Whether an answer repeats a masked value that replay could no longer bring up to date."""
        if not rules.mask:
            return False
        kept = set(rules.apply(self.request).values.values())
        values = rules.apply(self.source.request).values
        return not kept.issuperset(values.values()) and not kept.issuperset(
            self._echoes(values).values()
        )

    def cassette(self, earlier: "Copy | None") -> tuple[cassette_file.Cassette, dict[str, bytes]]:
        """With its side files."""
        key, old = self._key, self.source.cassette
        entries, side_files = clean_answers(self.source, self._redactor)
        section = key.section(old.request, self._echoes(key.values) if key.values else {})
        before = None
        if earlier and continued.extends(self.request, earlier.request):
            before = earlier._key.fingerprint, earlier.request
        metadata = old.metadata | ({"function_name": self.function} if self.function else {})
        cassette = replace(
            old,
            path=self.path,
            request=continued.store(section, self.request, before),
            responses=list(map(self._marked, entries[: len(self.entries)])),
            metadata=cassette_file.noting(metadata, self.programs),
        )
        return cassette, side_files

    def _marked(self, entry: dict[str, Any]) -> dict[str, Any]:
        model = self.source.answered_by(entry)
        mark = answers.carried_over(self.source.path, self.files.folder, model)
        metadata = entry.get("metadata", {}) | mark
        if inside := metadata.get("inside"):  # paths from the cassette's folder
            paths = (
                os.path.relpath(self.source.path.parent / p, self.files.folder) for p in inside
            )
            metadata["inside"] = [Path(path).as_posix() for path in paths]
        return entry | {"metadata": metadata}

    def _echoes(self, values: dict[str, str]) -> dict[str, str]:
        said = (answers.decode(entry, self.source.path) for entry in self.entries)
        return {key: value for each in said for key, value in echo.echoed(each, values).items()}


def write(copies: Iterable[Copy], progress: Progress = iter) -> None:
    """Earlier turns first, so that a later one stores only what is new, as its source did."""
    in_order = {
        copy.path: copy for copy in sorted(copies, key=lambda c: SplitRequest.of(c.request).turns)
    }
    written: dict[TapeFiles, dict[Path | None, Copy]] = defaultdict(dict)
    for path in progress(list(in_order)):
        copy = in_order[path]
        source = copy.source
        earlier = written[copy.files].get(source.continues)
        with editing(copy.files) as editor:
            if not path.exists():  # A recording may have come first.
                editor.write(*copy.cassette(earlier))
                written[copy.files][source.path] = copy
