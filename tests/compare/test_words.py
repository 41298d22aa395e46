import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from llmtape._compare.words import hunks, in_line, pieces
from tests.request.making import seeded

TEXTS = st.lists(st.sampled_from(["a", "b", " ", "\n", "1.5", "'t", "語", "x" * 50, " the" * 40]))


def changed(old, new):
    return [tuple(piece) for piece in pieces(old, new) if piece.is_changed]


@seeded
@given(TEXTS.map("".join), TEXTS.map("".join))
def test_the_hunks_add_up_to_both_texts(old, new):
    found = hunks(pieces(old, new), 20, 10)
    for side, text in enumerate((old, new)):
        assert "".join(out + "".join(p[side] for p in kept) for out, kept in found) == text


@pytest.mark.parametrize("vocabulary", [3, 50, 5000])
@pytest.mark.parametrize("length", [1900, 40_000])
def test_in_a_long_text_only_the_changes_are_marked(vocabulary, length):
    old = [f"w{n}" for n in random.Random(0).choices(range(vocabulary), k=length)]
    new = ["first", *old[:900], "second", *old[901:-3], "third", *old[-2:]]
    marked = changed(" ".join(old), " ".join(new))
    assert [now.split()[0] for _, now in marked] == ["first", "second", "third"]
    assert sum(len(was + now) for was, now in marked) < 50


def test_changes_close_together_are_marked_one_by_one():
    old = [f"w{n}" for n in range(1900)]
    new = [word if n % 4 else "other" for n, word in enumerate(old)]
    assert changed(" ".join(old), " ".join(new)) == [(word, "other") for word in old[::4]]


def test_a_record_that_is_inserted_does_not_shift_the_others():
    rows = [f'{{"id": {n}, "kind": "tea", "sold": true}}' for n in range(200)]
    new = ['{"id": 999, "kind": "tea", "sold": true}', *rows[:-1], "{}"]
    assert len(changed(", ".join(rows), ", ".join(new))) == 2


@pytest.mark.parametrize(
    ("old", "new", "shown"),
    [
        (
            "We can pay 1.50 now",
            "We can't pay -1.50 now",
            "We [-can-]{+can't+} pay [-1.50-]{+-1.50+} now",
        ),
        (
            "x" * 999 + "a" + "y" * 999,
            "x" * 999 + "b" + "y" * 999,
            f"…{'x' * 40}[-a-]{{+b+}}{'y' * 40}…",
        ),
    ],
    ids=["words", "one long word"],
)
def test_a_change_is_shown_whole_and_in_its_context(old, new, shown):
    assert in_line(pieces(old, new)) == shown
