"""The recorded answers that a changed request could keep. Under `accept -- CMD` it gets them."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any

from llmtape._cassette import answers, continued, side_files
from llmtape._cassette.folder.cleaning import clean_answers
from llmtape._cassette.folder.names import CASSETTE_NAME, file_name
from llmtape._cassette.folder.tape_files import MatchingCassette, MatchKey, TapeFiles, holding
from llmtape._cassette.folder.view import readable
from llmtape._compare import diff, renames
from llmtape._compare.pairing import Pair, pair
from llmtape._errors import CassetteError
from llmtape._exchange.lookup import Hit, Lookup
from llmtape._request import echo
from llmtape._request.request import spelled
from llmtape._run.miss import Kind, Miss, Offer
from llmtape._run.shell_hints import running_test

_MOST_OFFERS = 5


def borrow(lookup: Lookup, is_bent: bool) -> Hit | None:
    """`is_bent` after an override or a fault: no recorded answer is for where that leads."""
    if lookup.used_up or lookup.tied:
        return None
    own = [*lookup.cassettes.tapes, *map(TapeFiles.of, lookup.cassettes.loans)]
    pairs = nearest_of_any_case(lookup, own)
    if not pairs or pairs[0].said:
        elsewhere = nearest(lookup, [*map(TapeFiles.of, under_other_names(lookup))])
        elsewhere = elsewhere or nearest(lookup, list(_former_tapes(lookup)))
        pairs = elsewhere if elsewhere and not elsewhere[0].said else pairs
    if not pairs or pairs[0].unfit or (is_bent and pairs[0].said):
        return None
    miss = as_miss(lookup, "borrowed", pairs, offers(lookup, pairs))
    if hit := miss.offers and lend(lookup, miss):
        lookup.cassettes.run.journal.note("borrowed", miss=miss.to_json())
    return hit or None


def nearest(
    lookup: Lookup,
    tapes: list[TapeFiles],
    may_have: Callable[[Path, float], bool] = lambda path, distance: True,
    order: Callable[[Path], Any] | None = None,
) -> list[Pair]:
    """Of the cassettes that no other request has a better claim to, as far as is known yet."""
    cassettes, key = lookup.cassettes, lookup.key

    def is_free(path: Path, distance: float) -> bool:
        # Lent again and again within one entry, an answer could keep an agent going for ever.
        loan = cassettes.loans.get(path)
        is_ours = not loan or loan.fingerprint == key.fingerprint
        is_nearer = loan and distance < loan.offers[0].distance
        is_used = str(path) in cassettes.run.journal.given
        return bool(is_ours or is_nearer) and not is_used and may_have(path, distance)

    def likeliest(path: Path) -> tuple[bool, float]:
        alike = SequenceMatcher(None, TapeFiles.of(path).stem, cassettes.files.stem).quick_ratio()
        return not cassettes.run.is_marked("named", path.resolve()), -alike

    loans = list(cassettes.loans.values())
    renamed = {old: new for loan in loans for old, new in loan.offers[0].renames.items()}
    return pair(key, dict.fromkeys(tapes), renamed, is_free, order or likeliest)


def nearest_of_any_case(lookup: Lookup, tapes: list[TapeFiles]) -> list[Pair]:
    """A numbered case may have had another number. Its own tape still wins a tie."""
    pairs = nearest(lookup, tapes)
    if not (pairs and not pairs[0].said and lookup.cassettes.owner.is_numbered):
        return pairs
    own, test = lookup.cassettes.files, lookup.cassettes.owner.qualname.partition("[")[0]
    start = own.stem.rpartition("-")[0][: len(test) + 1]  # A long name is cut before its hash.
    of_all = nearest(lookup, tapes + [f for f in own.neighbours() if f.stem.startswith(start)])
    nearer = [each for each in of_all if each.distance < pairs[0].distance]
    return [each for each in nearer if _is_of_case(lookup, each)] or pairs


def _is_of_case(lookup: Lookup, pair: Pair) -> bool:
    owner = lookup.cassettes.owner
    return owner.is_numbered and pair.stored.function == owner.function_name


def under_other_names(lookup: Lookup) -> list[Path]:
    """The cassettes of this very request in tapes that are not read."""
    key, cassettes = lookup.key, lookup.cassettes
    endings = file_name("", key.fingerprint), file_name("", key.exact)
    paths = _cassettes_named(lookup, lambda name: name.endswith(endings))
    found = sorted(path for path in paths if TapeFiles.of(path) not in cassettes.tapes)
    if not found and cassettes.is_empty():
        # A rule that was added after recording does not show in the file names.
        for files in cassettes.files.neighbours():
            with files.indexed() as index:
                names = index.matching(key.fingerprint, key.rules, key.hints)
            found += [files.folder / name for name in names]
    return found


def _former_tapes(lookup: Lookup) -> Iterator[TapeFiles]:
    """Those that this one may have been before it was renamed or moved, and edited too."""
    files = lookup.cassettes.files
    if first := next(map(readable, files.paths()), None):  # An interrupted `accept` may have begun.
        yield from map(TapeFiles.of, filter(Path.exists, first.carried_from))
    else:
        yield from files.neighbours()
        moved = _cassettes_named(lookup, lambda name: name.rpartition("_")[0] == files.stem)
        yield from map(TapeFiles.of, moved)


def _cassettes_named(lookup: Lookup, is_wanted: Callable[[str], bool]) -> Iterator[Path]:
    for folder, _, names in os.walk(lookup.cassettes.settings.cassette_dir):
        yield from (Path(folder, n) for n in names if is_wanted(n) and CASSETTE_NAME.fullmatch(n))


def offers(lookup: Lookup, pairs: list[Pair]) -> list[Offer]:
    """None if the name that the copy needs is taken, as by a cassette of a rule that is gone."""
    found = (_offer(lookup, each) for each in pairs[:_MOST_OFFERS] if not lookup.path.exists())
    return list(filter(None, found))


def _offer(lookup: Lookup, pair: Pair) -> Offer | None:
    """Made here, as only this process knows all the tape's rules and secrets."""
    key, stored, provider = lookup.key, pair.stored, lookup.sent.provider
    if why := lookup.cassettes.why_not_stored(lookup.sent, key.request):
        pair.unfit = why
        return None
    values = _successors(pair.before, key)
    entries: list[dict[str, Any]] = []
    echoes: dict[str, str] = {}
    try:
        cleaned, files = clean_answers(stored, lookup.redactor)
        for entry in cleaned[: len(holding(stored.cassette, key.rules))]:
            old = answers.decode(entry, stored.path)
            if echo.echoed(old, pair.before.values, provider).keys() - values.keys():
                pair.unfit = "Its answer repeats one of its masked values, which has no place now."
                return None
            new = echo.swap(old, pair.before.values, values, provider=provider)
            new = new if key.request.is_tool else renames.in_answer(new, pair.renames)
            entries.append(entry if new == old else answers.rewritten(entry, new)[0])
            echoes |= echo.echoed(new, key.values, provider)
    except CassetteError as error:
        pair.unfit = str(error)
        return None
    if not entries or any(name not in files for e in entries for name in side_files.named_by(e)):
        return None
    changes = [[line] for line in pair.renamed_tools]
    changes += (
        diff.describe([each]) for each in diff.differences(pair.before.after_rules, key.after_rules)
    )
    safe = [list(map(lookup.redactor.text, lines)) for lines in changes]
    section = key.section({}, echoes)
    is_of_case = _is_of_case(lookup, pair)
    return Offer(
        stored.path, pair.distance, pair.said, safe, pair.renames, section, entries, is_of_case
    )


def _successors(old: MatchKey, new: MatchKey) -> dict[str, str]:
    """For each placeholder of the old request, the value that has taken its place.

    An edit may move masked values, and so change their numbers. The word before each tells them
    apart, and a mask's only value needs none.
    """
    found: dict[str, str] = {}
    if not old.values:
        return found
    for by_word in True, False:
        before, now = _by_clue(old, by_word), _by_clue(new, by_word)
        for clue, placeholders in before.items():
            if len(placeholders) == len(now[clue]) and (by_word or len(placeholders) == 1):
                values = (new.values[each] for each in now[clue])
                found = dict(zip(placeholders, values, strict=True)) | found
    return found


def _by_clue(key: MatchKey, by_word: bool) -> dict[tuple[str, ...], list[str]]:
    text, placeholders = spelled(key.request).lower(), defaultdict(list)
    for placeholder, value in key.values.items():
        at = max(0, text.find(value.lower()))
        word = re.findall(r"[a-z]+", text[max(0, at - 80) : at])[-1:] if by_word else []
        placeholders[(placeholder.partition(":")[2], *word)].append(placeholder)
    return placeholders


def as_miss(lookup: Lookup, kind: Kind, pairs: list[Pair], offers: list[Offer]) -> Miss:
    cassettes, key = lookup.cassettes, lookup.key
    lent = reversed(list(cassettes.loans.values()))
    before = next((loan for loan in lent if continued.extends(key.request, loan.request)), None)
    miss = Miss(
        kind,
        cassettes.owner.function_name,
        lookup.sent.provider,
        cassettes.tapes,
        key.request,
        key.fingerprint,
        lookup.redactor.text(running_test()),
        pairs[0].stored.path if pairs else None,
        offers,
        before.fingerprint if before else None,
    )
    if pairs:
        old, new = pairs[0].before.after_rules, key.after_rules
        lines = pairs[0].renamed_tools + diff.describe(diff.differences(old, new))
        miss.change = list(map(lookup.redactor.text, lines))
        miss.masks = diff.suggest_masks(old, new)
    return miss


def lend(lookup: Lookup, miss: Miss) -> Hit | None:
    """Answer as the copy of the first offer would."""
    key, offer = lookup.key, miss.offers[0]
    if not (source := readable(offer.source)):
        return None
    copy = replace(source.cassette, request=offer.section, responses=offer.entries)
    found = MatchingCassette(copy, offer.entries, key.exact, {}, {}, key.fingerprint)
    hit = lookup.play_next(found, {})
    lookup.cursor.unplayed = None  # The next answer is borrowed too, and must not pass for a hit.
    if hit:
        lookup.cassettes.loans[offer.source] = miss
    return hit and hit._replace(is_borrowed=True)
