"""What the mode `rewrite` does once a test has passed."""

from llmtape._pytest.spared import cut_short
from llmtape._tape.deck import Deck
from llmtape._upkeep.prune import remove


def drop_unused(deck: Deck) -> None:
    # Other tests may share a name.
    if deck.mode != "record" or deck.name or cut_short(deck):
        return
    # One that was asked for stays, even if a pinned tape inside the test only replayed it.
    asked_for = {shelf.path(fingerprint) for shelf, fingerprint in deck._positions}
    remove(
        path
        for path in deck.shelf.paths()
        if path not in asked_for and not deck.run.is_marked("recorded", path, 0)
    )
