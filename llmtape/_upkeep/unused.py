"""Which cassettes a run shows to be of no more use."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from llmtape._cassette.shelf import Shelf
from llmtape._upkeep.catalog import Catalog, real
from llmtape._upkeep.sources import Sources
from llmtape._upkeep.stored import ancestors, readable
from llmtape._upkeep.summary import Summary


def unused(run: Summary, catalog: Catalog, root: Path, everything: bool) -> dict[Path, str]:
    """Each with its reason. `everything` takes in the tapes that the run did not enter."""
    used = set(map(real, run.used))
    entered = {Shelf(shelf.folder.resolve(), shelf.stem) for shelf in run.entered}
    # A miss ends a conversation early, so such a tape's later turns only seem unused.
    cut_short = {
        Shelf(Path(folder).resolve(), stem)
        for miss in run.misses
        for folder, stem in [(miss["folder"], miss["stem"]), *miss["also"]]
    }
    found = {
        path: "not used"
        for shelf in sorted(entered - cut_short)
        for path in shelf.paths()
        if path not in used
    }
    if not any(shelf.folder.is_relative_to(catalog.folder) for shelf in entered):
        return found  # The run says nothing about this folder.

    others: dict[Shelf, list[Path]] = defaultdict(list)
    for path in catalog.paths:
        if (shelf := Shelf.of(path)) not in entered and shelf not in cut_short:
            others[shelf].append(path)
    is_gone = cache(Sources(root).is_gone)
    for shelf, paths in others.items():
        if everything:
            found |= {path: "not used" for path in paths if path not in used}
        # A folder outside the project may serve code that can't be seen from here.
        elif used.isdisjoint(paths) and catalog.folder.is_relative_to(root.resolve()):
            functions: dict[Path, str] = {}
            for path in paths:
                functions[path] = _function(path)
                if not is_gone(shelf, functions[path]):
                    break
            else:
                found |= {path: f"{function} is gone" for path, function in functions.items()}
    return found


def shared_with_left_out_tests(run: Summary, paths: Iterable[Path]) -> set[Path]:
    """Those of the unused cassettes that a skipped or filtered test may ask for."""
    if not run.left_out:
        return set()
    shared = set()
    for shelf, function in run.functions.items():
        name = function.rpartition(".")[2]
        if not (name.startswith("test") and name in shelf.stem) or name in run.left_out:
            shared.add(Shelf(shelf.folder.resolve(), shelf.stem))
    replaced = ancestors(filter(None, map(readable, map(real, run.used))))
    return {path for path in paths if Shelf.of(path) in shared and path not in replaced}


def _function(path: Path) -> str:
    """Empty where it is unknown. llmtape 0.1 did not name a function exactly."""
    stored = readable(path)
    return stored.function if stored and stored.cassette.version > 1 else ""
