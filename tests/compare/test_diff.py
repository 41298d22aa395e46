import pytest
from hypothesis import given
from hypothesis import strategies as st

from llmtape._compare.diff import MISSING, Difference, describe, differences, nearest, suggest_masks
from llmtape._request.request import StoredRequest
from llmtape._request.rules import Rules
from tests.request.making import chat, json_values, same, seeded

PROSE = " ".join(f"word{number}" for number in range(20_000))


def lines(old, new):
    return describe(differences(chat(old), chat(new)))


def test_each_changed_field_is_named_with_both_values():
    old, new = chat("a", n=1, seed=True, user="u"), chat("b", n=1.0, seed=1, stop=["x"])
    assert describe(differences(old, new)) == [
        "messages.0.content:",
        '  - "a"',
        '  + "b"',
        "seed: true -> 1",
        'user: removed "u"',
        'stop: added ["x"]',
    ]


def test_the_url_and_a_field_named_url_are_two_differences():
    old, new = StoredRequest("GET a/", (), {"url": 1}), StoredRequest("GET b/", ("x",), {"url": 2})
    assert [(found.path, found.new) for found in differences(old, new)] == [
        (("url",), "GET b/"),
        (("betas",), ("x",)),
        (("url",), 2),
    ]


def test_an_inserted_or_removed_item_is_one_difference():
    short, long = chat(items=["a", "c"]), chat(items=["a", "b", "c"])
    assert differences(short, long) == [Difference(("items", 1), MISSING, "b")]
    assert differences(long, short) == [Difference(("items", 1), "b", MISSING)]


def test_a_changed_item_beside_an_inserted_one_finds_its_partner():
    old, new = chat(items=["the quick brown fox"]), chat(items=["hello", "the quick red fox"])
    assert [found.old for found in differences(old, new)] == [MISSING, "the quick brown fox"]


def test_long_lists_are_compared_item_by_item():
    old = list(range(20_000))
    new = [-number if number % 2 else number for number in old]
    assert [found.old for found in differences(chat(v=old), chat(v=new))] == old[1::2]
    assert differences(chat(v=old), chat(v=[-1, *old])) == [Difference(("v", 0), MISSING, -1)]


def test_a_described_path_can_be_ignored():
    old, new = chat(tags=[{"a.b": 1}]), chat(tags=[{"a.b": 2}])
    rules = Rules([describe(differences(old, new))[0].partition(":")[0]])
    assert rules.apply(old) == rules.apply(new)


@pytest.mark.parametrize(
    "filler", [PROSE, PROSE.replace(" ", ""), "= " * 50_000], ids=["prose", "no spaces", "repeats"]
)
def test_changes_far_apart_in_a_long_text_each_show_in_context(filler):
    found = lines(*(f"{filler} be {a} now {filler} say {b}" for a, b in (("terse", "no"), "XY")))
    expected = ["be terse now", "be X now", "say no", "say Y"]
    assert all(words in line for words, line in zip(expected, found[1:], strict=True))
    assert max(map(len, found)) < 120


def test_a_long_insertion_does_not_hide_a_later_change():
    found = lines(f"Hi. {PROSE[:900]} yes", f"Hi. {'more ' * 100}{PROSE[:900]} no")
    assert [line[-4:] for line in found[3:]] == ['yes"', ' no"']


@pytest.mark.parametrize(
    ("old", "new", "shown"),
    [
        ("a b", "a  b", '"a ·b"'),
        ("a", "a ", '"a·"'),
        ("a\n", "a\r\n", r'"a\r\n"'),
        ("a b", "a\xa0b", r'"a\xa0b"'),
        ("caf\xe9", "cafe\u0301", r'"cafe\u0301"'),
        ("a", "\x1b[31m\u202e\ud800", r'"\x1b[31m\u202e\ud800"'),
    ],
)
def test_invisible_changes_are_made_visible(old, new, shown):
    assert lines(old, new)[2] == f"  + {shown}"


def test_the_description_is_bounded():
    old = chat(*[PROSE] * 30, **{"\x1b" * 5000: PROSE})
    assert len("".join(describe(differences(old, chat(*[PROSE[::-1]] * 30))))) < 5000
    assert len("".join(describe(differences(old, chat(*[PROSE] * 30))))) < 1200


@pytest.mark.parametrize("system", ["You are terse.", f"You are terse. {PROSE}", f"{PROSE} terse"])
def test_one_changed_word_is_nearer_than_another_question(system):
    target = chat(system.replace("terse", "brief"), "What is the capital of France?")
    candidates = {
        "other route": StoredRequest("POST host/v1/embeddings", (), target.body),
        "other question": chat(system.replace("terse", "brief"), "What is two plus two?"),
        "longer": chat(*(m["content"] for m in target.body["messages"]), "Paris", "Why?"),
        "one word": chat(system, "What is the capital of France?"),
    }
    ranked = [name for name, _ in nearest(target, candidates.items())]
    assert ranked == ["one word", "other question", "longer", "other route"]


def test_many_small_changes_are_found_among_many_unrelated_requests():
    def turns(text):
        return chat(*(f"{text} {turn}" for turn in range(30)))

    candidates = [(number, turns(f"quite another topic, number {number}")) for number in range(300)]
    ranked = nearest(turns("it is Monday"), [*candidates, ("near", turns("it is Sunday"))])
    assert (ranked[0][0], len(ranked)) == ("near", 301)
    assert ranked == sorted(ranked, key=lambda entry: entry[1])


def test_masks_are_suggested_only_if_they_mend_the_miss():
    both = "At 2024-01-0{0} 10:00, find 0000000{0}-1111-4111-8111-111111111111"
    assert suggest_masks(chat(both.format(1)), chat(both.format(2))) == ["uuid", "datetime"]
    assert suggest_masks(chat("on 2024-01-01"), chat("on 2024-01-02")) == ["date"]
    assert suggest_masks(chat("2024-01-01 10:00"), chat("2024-01-02 11:00")) == ["datetime"]
    assert suggest_masks(chat("on 2024-01-01"), chat("by 2024-01-02")) == []
    assert suggest_masks(chat("a"), chat("a")) == []


@seeded
@given(*[json_values(st.text("ab ", max_size=3))] * 2)
def test_requests_have_differences_exactly_when_they_do_not_match(a, b):
    old, new = chat(value=[a, b]), chat(value=[b, a])
    assert bool(describe(differences(old, new))) != same(old, new)
