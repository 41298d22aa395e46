"""Which cassettes may be in use although a run did not use them."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import pytest

from llmtape._cassette.names import safe_name
from llmtape._cassette.shelf import Shelf
from llmtape._errors import ConfigError
from llmtape._pytest import marks, naming
from llmtape._tape import places
from llmtape._tape.config import project
from llmtape._tape.deck import Deck
from llmtape._tape.settings import Settings
from llmtape._upkeep.catalog import Catalog
from llmtape._upkeep.stored import readable
from llmtape._upkeep.summary import Summary
from llmtape._upkeep.unused import unused

_Notes = dict[str, list[Any]]


def note_tape(deck: Deck, notes: _Notes) -> None:
    notes["folders"].append(str(deck.settings.cassette_dir))
    if not deck.name:
        notes["own tapes"].append(_key(deck.shelf))
    notes["spared tapes"] += map(_key, cut_short(deck))


def cut_short(deck: Deck) -> set[Shelf]:
    """After a request that got no answer, as at a rate limit, later turns only seem unused."""
    unanswered = {shelf for (shelf, _), position in deck._positions.items() if not position.used}
    return {deck.shelf, *unanswered} if unanswered and deck.mode != "replay" else set()


def note_skipped(item: pytest.Item, notes: _Notes) -> None:
    case = naming.origin_of(item)
    notes["skipped"].append(case.function_name)
    with suppress(ConfigError):  # A skipped test's markers may be wrong.
        options = marks.choose(item, {}).options
        settings = Settings(options)
        own = places.own_shelf(settings.cassette_dir, options.get("name"), case)
        starts = settings.cassette_dir, settings.root
        also = [s for entry in settings.also for s in places.other_shelves(entry, own, starts)]
        notes["spared tapes"] += map(_key, [own, *also])


def sort_out(
    run: Summary, catalog: Catalog, notes: _Notes, is_shared: bool
) -> tuple[set[Path], set[Path]]:
    """The unused cassettes, and those of them that can go. A shared folder serves other suites."""
    own, spared, skipped = (set(notes[kind]) for kind in ("own tapes", "spared tapes", "skipped"))
    collected = {safe_name(name, case_matters=False) for name in notes["files"]}
    root = project().root
    # Those of the tapes that were entered, or whose function is gone.
    proven = unused(run, catalog, root, everything=False)
    candidates = unused(run, catalog, root, everything=True)
    ignored = tuple(f"{name}." for name in notes["ignored"])  # by a conftest.py
    some_were_ignored = any(f"{path.parent.name}.".startswith(ignored) for path in candidates)
    all_callers_ran = not (skipped or is_shared or some_were_ignored)

    def can_go(path: Path) -> bool:
        shelf = Shelf.of(path)
        if _key(shelf) in spared:
            return False
        if path in proven and (all_callers_ran or _key(shelf) in own):
            return True
        stored = readable(path)
        function = stored.function if stored else ""
        if function in skipped or not function.rpartition(".")[2].startswith("test"):
            return False
        if path in proven and shelf not in run.entered:  # The test is gone.
            return True
        # Its file ran, but without this case, or the test needs no tape any more.
        return path.parent.name in collected and catalog.folder.is_relative_to(root.resolve())

    return set(candidates), set(filter(can_go, candidates))


def _key(shelf: Shelf) -> str:
    return str(shelf.folder.resolve() / shelf.stem)
