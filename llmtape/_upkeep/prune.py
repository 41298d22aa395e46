"""Removing cassettes."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from llmtape._cassette.filing import editing
from llmtape._cassette.index import TapeIndex
from llmtape._cassette.shelf import Shelf
from llmtape._upkeep.catalog import Progress


def remove(paths: Iterable[Path], progress: Progress = iter) -> None:
    """Remove cassettes with their side files. Conversations that continue them stay whole."""
    by_shelf: dict[Shelf, set[str]] = defaultdict(set)
    for path in paths:
        by_shelf[Shelf.of(path)].add(path.name)
    for shelf, names in by_shelf.items():
        with editing(shelf) as editor:
            in_order = _last_turns_first(names, editor.index)
            for path in progress([shelf.folder / name for name in in_order]):
                editor.remove(path)


def _last_turns_first(names: set[str], index: TapeIndex) -> list[str]:
    """In this order, no request is written into a cassette that is about to go."""
    continuing = {later for name in names for later in index.continuing(name)}
    order = sorted(names - continuing)
    for name in order:  # grows as it goes
        order += [later for later in index.continuing(name) if later in names]
    in_a_circle = sorted(names.difference(order))
    return order[::-1] + in_a_circle
