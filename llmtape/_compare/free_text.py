"""The fields that `review_wording` names."""

from collections.abc import Iterable

from llmtape._compare.diff import MISSING, Difference
from llmtape._request.rules import parse_path


class FreeText:
    def __init__(self, entries: Iterable[str]) -> None:
        self.entries = list(entries)
        self._paths = [parse_path(entry) for entry in self.entries]

    def covers(self, change: Difference) -> bool:
        """Not if the field is new, gone or empty. A list may gain or lose a text."""
        values, path = [change.old, change.new], change.path
        if path and isinstance(path[-1], int):
            values = [value for value in values if value is not MISSING]
        return all(isinstance(value, str) and value.strip() for value in values) and any(
            len(entry) <= len(path)
            and all(step in ("*", str(name)) for step, name in zip(entry, path, strict=False))
            for entry in self._paths
        )
