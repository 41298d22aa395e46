"""Putting a new answer into its cassette."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from llmtape._cassette import answers, conversation, document
from llmtape._cassette.conversation import Section, exact_fingerprint
from llmtape._cassette.document import Cassette
from llmtape._cassette.filing import Editor
from llmtape._cassette.shelf import Found, Query
from llmtape._errors import CassetteError
from llmtape._http.messages import Answer
from llmtape._request import echo
from llmtape._request.request import Request

_Entry = dict[str, Any]
_RULE_KEYS = ("fingerprint", "exact", "rules", "echoes", "settles_tie")


class NewAnswer(NamedTuple):
    answer: Answer  # redacted
    metadata: dict[str, Any]
    provider: str
    function_name: str


class Draft:
    """A cassette for a query, with the answers it has so far, about to take one more."""

    def __init__(self, editor: Editor, query: Query, elsewhere: Found | None, mend: bool) -> None:
        """`elsewhere` lends the earlier answers. `mend` lets an unreadable file be replaced."""
        self._editor, self._query = editor, query
        self.path: Path = editor.shelf.path(query.fingerprint)
        try:
            own = editor.shelf.match(self.path.name, query, editor.index)
            self._is_taken = own is None and self.path.exists()
        except CassetteError:
            if not mend:
                raise
            own, self._is_taken = None, False
        self._base = own or elsewhere
        # `record` starts afresh: from then on this cassette serves all that the rules make equal.
        self.settles_tie = bool(own and not mend and own.cassette.request.get("settles_tie"))
        self.entries: list[_Entry] = list(self._base.answers) if self._base else []

    def decode(self, at: int) -> Answer:
        """An answer so far, with the query's masked values."""
        assert self._base
        answer = answers.decode(self.entries[at], self._base.cassette.path)
        return echo.swap(answer, self._base.values, self._query.values)

    def save(self, new: NewAnswer, at: int, replaced: int, earlier: Iterable[Query]) -> None:
        """Insert the answer `at` a place, and drop the old one at `replaced`, if there is one."""
        query, base = self._query, self._base
        del self.entries[replaced : replaced + 1]
        files: dict[str, bytes] = {}
        echoes = echo.echoed(new.answer, query.values)
        if base and self.entries:
            if base.cassette.path != self.path:
                files |= document.side_files(base.cassette)
            for kept in range(len(self.entries)):
                self._carry_over(kept, base, files, echoes)
        entry, new_files = answers.encode(new.answer)
        self.entries.insert(at, entry | {"metadata": new.metadata})

        old = document.read(base.cassette.path) if base else None
        cassette = Cassette(
            self.path,
            new.provider,
            self._section(old.request if old else {}, echoes, earlier),
            self.entries,
            (old.metadata if old else {}) | {"function_name": new.function_name},
            old.extra if old else {},
        )
        if self._is_taken:
            self._editor.move_aside(self.path)
        self._editor.write(cassette, files | new_files)

    def _carry_over(
        self, at: int, base: Found, files: dict[str, bytes], echoes: dict[str, str]
    ) -> None:
        """The stored request becomes the query's, so a kept answer must speak of its values."""
        entry = dict(self.entries[at])
        sent = entry.pop("sent", exact_fingerprint(base.cassette.request))
        if self._query.values:
            answer = self.decode(at)
            echoes |= echo.echoed(answer, self._query.values)
            if base.values != self._query.values:
                rewritten, new_files = answers.encode(answer)
                entry |= rewritten
                files |= new_files
        self.entries[at] = entry if sent == self._query.exact else entry | {"sent": sent}

    def _section(self, old: Section, echoes: dict[str, str], earlier: Iterable[Query]) -> Section:
        query = self._query
        section: Section = {"fingerprint": query.fingerprint}
        if query.rules:
            section |= {"exact": query.exact, "rules": query.rules.describe()}
        if echoes:
            section["echoes"] = echoes
        if self.settles_tie:
            section["settles_tie"] = True
        section |= {key: value for key, value in old.items() if key not in _RULE_KEYS}
        return conversation.store(section, query.request, self._continued(earlier))

    def _continued(self, earlier: Iterable[Query]) -> tuple[str, Request] | None:
        """The latest request that this one extends, if it is stored just as it was sent."""
        index = self._editor.index
        for query in earlier:
            if conversation.extends(self._query.request, query.request):
                name = self._editor.shelf.path(query.fingerprint).name
                index.reread(name)
                stored = index.intact_request(name) and exact_fingerprint(index.sections[name])
                if stored == query.exact and name != self.path.name:
                    return query.fingerprint, query.request
        return None
