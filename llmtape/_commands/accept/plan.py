"""Once a run has ended: which of its requests keep the answers that they were offered."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from pathlib import Path

from llmtape._cassette.folder.tape_files import TapeFiles
from llmtape._cassette.folder.view import ancestors
from llmtape._commands.accept.copies import Copy
from llmtape._compare.pairing import read_all
from llmtape._run.miss import Miss, Offer

_NO_OFFER = {
    "used up": "It was sent more often than it has answers. Record it, or set repeat=True.",
    "overridden": "An override has led to it, so no recorded answer is for it. Record it.",
    "went on": "The connection differs after its opening. Record it in the mode `record`.",
    "tied": "Several cassettes match it. Delete all but one.",
}
_TAKEN = "Another request has used its nearest cassette, or is at least as near to it. Record it."
_AFTER_DECLINED = "It goes on from a turn that was not accepted."
_Rank = tuple[bool, bool, bool, float]


def distinct(misses: Iterable[Miss]) -> list[Miss]:
    """One for each request of each tape: the first that has an offer, if any has."""
    by_path: dict[Path, Miss] = {}
    for miss in misses:
        if miss.path not in by_path or (miss.offers and not by_path[miss.path].offers):
            by_path[miss.path] = miss
    return list(by_path.values())


def is_answered(miss: Miss) -> bool:
    """By a cassette that has come since the run."""
    return bool(miss.offers or miss.kind == "empty") and miss.path.exists()


class Plan:
    def __init__(
        self,
        misses: Iterable[Miss],
        used: set[Path],
        entered: dict[TapeFiles, set[str]],
        named: Collection[Path] | None = None,
    ) -> None:
        """`named` are the cassettes to which the user has limited it."""
        self._entered, self._named = entered, named
        self.copies: dict[Path, Copy] = {}  # by their new paths
        self.doubtful: dict[Path, Copy] = {}  # What was said has changed, so the user must look.
        self.declined: dict[Miss, str] = {}
        self.choices: dict[Miss, list[Offer]] = {}  # of which the user may name one

        misses = distinct(misses)
        self._borrowed = {miss.path for miss in misses if not is_answered(miss)}
        tapes = {TapeFiles.of(offer.source) for miss in misses for offer in miss.offers}
        self._used = used | ancestors(read_all(p for p in used if TapeFiles.of(p) in tapes))
        self._claims: dict[Path, list[tuple[_Rank, str]]] = defaultdict(list)
        for miss in misses:
            for offer in miss.offers:
                self._claims[offer.source].append((_rank(miss, offer), miss.fingerprint))
        for miss in misses:  # A turn comes after the one that it follows.
            if miss.path in self._borrowed:
                self._decide(miss)
        self._drop_shared()

    def _decide(self, miss: Miss) -> None:
        named, before = self._named, miss.follows and miss.files.path(miss.follows)
        earlier = before and (self.copies.get(before) or self.doubtful.get(before))
        offers = [offer for offer in miss.offers if self._is_its_own(miss, offer)]
        offers = [offer for offer in offers if offer.source in (named or ())] or offers
        is_named = any(offer.source in (named or ()) for offer in miss.offers)
        if named is not None and not (is_named or earlier):
            if not miss.offers and miss.nearest in named:
                self.declined[miss] = _why_no_offer(miss)
        elif not offers:
            self.declined[miss] = _TAKEN if miss.offers else _why_no_offer(miss)
        elif len(offers) > 1 or (miss.kind == "borrowed" and offers[0] is not miss.offers[0]):
            self.declined[miss] = "Several cassettes fit it equally well. Name one:"
            self.choices[miss] = offers
        elif before in self._borrowed and not earlier and not is_named:
            self.declined[miss] = _AFTER_DECLINED
        else:
            # A later turn repeats the changed message, which needs no second look.
            agreed = earlier.offer.said if earlier and before in self.copies else []
            is_plain = set(offers[0].said) <= set(agreed) and before not in self.doubtful
            copy = Copy(miss, offers[0], self._entered.get(miss.files, set()))
            (self.copies if is_named or is_plain else self.doubtful)[miss.path] = copy

    def _is_its_own(self, miss: Miss, offer: Offer) -> bool:
        source, rank = TapeFiles.of(offer.source), _rank(miss, offer)
        # A tape that the run entered was not renamed. It may only have handed a request over.
        if _is_foreign(miss, offer) and source in self._entered and offer.changes:
            return False
        claims = self._claims[offer.source]
        has_rival = any(
            theirs < rank or (theirs == rank and fingerprint != miss.fingerprint)
            for theirs, fingerprint in claims
        )
        return offer.source.exists() and offer.source not in self._used and not has_rival

    def _drop_shared(self) -> None:
        """A tape that reads another through `also` needs no copy of what that one gets."""
        for copies in self.copies, self.doubtful:
            for path, (miss, offer, *_) in list(copies.items()):
                shared = TapeFiles.of(offer.source).path(miss.fingerprint)
                if shared != path and shared in copies and TapeFiles.of(shared) in miss.tapes:
                    del copies[path]


def _rank(miss: Miss, offer: Offer) -> _Rank:
    return bool(offer.changes), bool(offer.said), _is_foreign(miss, offer), offer.distance


def _is_foreign(miss: Miss, offer: Offer) -> bool:
    return TapeFiles.of(offer.source) not in miss.tapes and not offer.is_of_case


def _why_no_offer(miss: Miss) -> str:
    return _NO_OFFER.get(miss.kind) or miss.message
