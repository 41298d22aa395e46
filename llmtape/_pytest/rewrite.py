"""What the mode `rewrite` does once a test has passed."""

from .._tape.deck import Deck
from .._upkeep.prune import remove


def drop_unused(deck: Deck) -> None:
    if deck.mode != "record" or deck.name:  # Other tests may share a name.
        return
    # One that was asked for stays, even if its new answer was a rate limit and so not saved.
    asked_for = {shelf.path(fingerprint) for shelf, fingerprint in deck._positions}
    remove(
        path
        for path in deck.shelf.paths()
        if path not in asked_for and not deck.run.is_marked("recorded", path, 0)
    )
