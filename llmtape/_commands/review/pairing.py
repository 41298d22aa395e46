"""Which of a tape's old turns each new one takes the place of."""

import json
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Set
from itertools import islice, product
from pathlib import Path

from llmtape._commands.review.turns import Turn
from llmtape._compare.words import WORD

_NEAR_ENOUGH = 0.3  # the share of two questions' words that they have in common
_MOST_RIVALS = 12  # old questions that are weighed for a new one, so that time grows in proportion
_MOST_STEPS = 500  # unpaired old questions that are searched for each answer, for the same reason
_Pair = tuple[Turn, Turn]


class TurnPairing:
    def __init__(self, old: list[Turn], new: list[Turn], used: Set[Path]) -> None:
        """`used` are the last run's cassettes. Of two that it used, neither replaces the other."""
        self.old_for: dict[Turn, Turn] = {}
        self.new_for: dict[Turn, Turn] = {}
        by_file = {(turn.path.name, turn.position): turn for turn in old}
        self.twins = {t: by_file[t.path.name, t.position] for t in new if t.is_kept}
        self._used = {*(t for t in new if t.path in used)}
        self._used |= {self.twins[turn] for turn in self._used if turn.is_kept}
        # The latest come first, and a file that is gone before one that may still be in use.
        self._old = sorted(_latest_first(old), key=lambda turn: (turn.is_kept, turn in self._used))
        self._new = _latest_first([turn for turn in new if not turn.is_kept])
        self._by(lambda turn: (turn.fingerprint, turn.position))
        for key in _whole_setup, _messages:
            self._by(key)
        self._by_nearness()
        if self._by_quoted_answers():
            self._by_nearness()  # for their later turns

    def counterpart(self, new: Turn | None) -> Turn | None:
        return new and (self.old_for.get(new) or self.twins.get(new))

    def _by(self, key: Callable[[Turn], Hashable]) -> None:
        waiting: dict[Hashable, deque[Turn]] = defaultdict(deque)
        for turn in (turn for turn in self._old if turn not in self.new_for):
            waiting[key(turn)].append(turn)
            waiting[key(turn), turn.parent].append(turn)
        groups = defaultdict(list)
        for turn in sorted(self._unpaired(), key=lambda turn: turn.number):
            groups[key(turn), turn.parent].append(turn)
        for (shared, new_parent), new in groups.items():
            siblings = waiting[shared, self.counterpart(new_parent)]
            if len(new) > 1:
                self._pair_all(self._nearest(list(siblings), new, least=0))
            for turn, alike in product(new, (siblings, waiting[shared])):
                while alike and alike[0] in self.new_for:
                    alike.popleft()
                self._pair_all((old, turn) for old in islice(alike, _MOST_RIVALS))

    def _by_nearness(self) -> None:
        """First turns, and then the turns that follow those that are paired."""
        siblings = defaultdict(list)
        for turn in self._old:
            siblings[turn.parent, turn.kind, turn.position].append(turn)
        groups = defaultdict(list)
        for turn in sorted(self._unpaired(), key=lambda turn: turn.number):
            groups[turn.parent, turn.kind, turn.position].append(turn)
        for (parent, kind, position), new in groups.items():
            if parent and not self.counterpart(parent):
                continue
            every = siblings[self.counterpart(parent), kind, position]
            is_only = len(every) == len(new) == 1
            self._pair_all([(every[0], new[0])] if is_only else self._nearest(every, new))

    def _by_quoted_answers(self) -> bool:
        """A step of a chain quotes an earlier answer, so its question changes with that."""
        new = {(t.question, t.kind, t.position): t for t in self._unpaired() if not t.parent}
        old = {t: t.question for t in self._old if new and not (t.parent or t in self.new_for)}
        pairs = list(self.new_for.items()) if 0 < len(old) <= _MOST_STEPS else []
        before = len(pairs)
        for earlier, later in pairs:  # grows as it goes
            was, now = earlier.said.text.strip(), later.said.text.strip()
            for turn in [t for t, text in old.items() if was in text] if was and was != now else ():
                if step := new.get((old[turn].replace(was, now), turn.kind, turn.position)):
                    pairs += self._pair_all([(turn, step)])
        return len(pairs) > before

    def _nearest(
        self, old: list[Turn], new: list[Turn], least: float = _NEAR_ENOUGH
    ) -> Iterator[_Pair]:
        """Best first. A word that many questions have, as from a template, weighs little."""
        texts = {turn: turn.question for turn in (*old, *new)}
        if len({texts[turn] for turn in new}) < len(new):
            # One question goes to several agents or models, or comes with several pictures.
            texts = {t: json.dumps([t.model, t.request.body], ensure_ascii=False) for t in texts}
        words = {turn: set(WORD.findall(text.lower())) for turn, text in texts.items()}
        counts = [Counter(word for turn in side for word in words[turn]) for side in (old, new)]
        weights = {word: 1 / count for word, count in (counts[0] | counts[1]).items()}
        having = defaultdict(list)
        for turn in (turn for turn in old if turn not in self.new_for):
            for word in words[turn]:
                having[word].append(turn)

        def nearness(pair: _Pair) -> float:
            a, b = words[pair[0]], words[pair[1]]
            return sum(map(weights.__getitem__, a & b)) / sum(map(weights.__getitem__, a | b))

        scores: dict[_Pair, float] = {}
        for turn in new:
            rivals: dict[Turn, None] = {}
            for word in sorted(words[turn] & having.keys(), key=lambda w: (len(having[w]), w)):
                if len(rivals) >= _MOST_RIVALS or (rivals and len(having[word]) > _MOST_RIVALS):
                    break
                rivals |= dict.fromkeys(having[word][:_MOST_RIVALS])
            scores |= {(rival, turn): round(nearness((rival, turn)), 6) for rival in rivals}
        near = (pair for pair, score in scores.items() if score >= least)
        yield from sorted(near, key=lambda pair: (-scores[pair], pair[0].is_kept))

    def _unpaired(self) -> list[Turn]:
        return [turn for turn in self._new if turn not in self.old_for]

    def _pair_all(self, pairs: Iterable[_Pair]) -> list[_Pair]:
        """Returns those that were free to pair."""
        paired = []
        for old, new in pairs:
            is_taken = old in self.new_for or new in self.old_for
            if not (is_taken or (old in self._used and new in self._used)):
                self.old_for[new], self.new_for[old] = old, new
                paired.append((old, new))
        return paired


def _latest_first(turns: list[Turn]) -> list[Turn]:
    def age(turn: Turn) -> tuple[str, bool]:
        return str(turn.metadata.get("recorded_at", "")), "carried_over" in turn.metadata

    return sorted(turns, key=age, reverse=True)


def _messages(turn: Turn) -> Hashable:
    return turn.prefixes[-1], turn.position


def _whole_setup(turn: Turn) -> Hashable:
    """One message may go to several agents, each with its own system prompt."""
    return _messages(turn), turn.system
