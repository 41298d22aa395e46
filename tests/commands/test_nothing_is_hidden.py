"""Any change to an answer shows in each form of the review, or the form says that it was cut."""

import json
import random
import re

import pytest

from tests.commands.world import use
from tests.support.properties import up_to

WORDS = [
    *["the", "a", "tea", "pot", "is", "not", "3", "sold", "we", "will"],
    "\n",
    "語",
    "`",
    "<b>",
    "é",
    "&amp;",
]
BATCH = 10
REST = "The rest is in llmtape review --html FILE, and in --json."


def text(dice, length):
    return ["".join(dice.choices(WORDS, k=dice.choice([1, 1, 1, 3]))) for _ in range(length)]


def edited(dice, words, marks):
    """Each mark replaces some words, or goes between two, at the start, the end or anywhere."""
    words, size = list(words), len(words)
    places = dice.sample([0, size, *dice.choices(range(size), k=len(marks))], len(marks))
    for mark, at in zip(marks, sorted(places, reverse=True), strict=True):
        added = text(dice, dice.choice([0, 0, 0, 5, 400])) if marks[1:] else []
        kept = [word for word in words[at : at + 1] if "MARK" in word or dice.random() < 0.5]
        words[at : at + 1] = [*added, mark, *kept]
    return words


def as_turns(shape, words, glue):
    whole = glue.join(words)
    if shape == "text":
        return [f"Well: {whole}"]
    if shape == "beside a call":
        return [use("refund") | {"content": whole}, "Done."]
    if shape == "beside another call":
        return [use("refund", order="MARK" in whole) | {"content": whole}, "Done."]
    if shape == "argument":
        return [use("refund", order={"notes": [whole]}), "Done."]
    if shape == "field":
        return [json.dumps({"a": 1, "b": [{"c": whole}]})]
    return [json.dumps(words[:300] + [word for word in words[300:] if "MARK" in word])]


def example(dice, number):
    shapes = "text", "beside a call", "beside another call", "argument", "field", "list"
    shape, glue = shapes[number % len(shapes)], dice.choice([" ", " ", " ", ""])
    old = text(dice, dice.choice([1, 4, 30, 300, 1900, 9000]))
    marks = [f"MARK{number}x{n}x" for n in range(dice.choice([1, 1, 2, 40]))]
    return marks, as_turns(shape, old, glue), as_turns(shape, edited(dice, old, marks), glue)


@pytest.mark.parametrize("seed", range(up_to(300) // BATCH))
def test_each_change_shows_in_each_form(world, seed):
    dice = random.Random(seed)
    examples = {f"q{n}": example(dice, n) for n in range(BATCH)}
    world.change({question: turns for question, (_, *turns) in examples.items()})
    plain, markdown = world.review().out, world.review("--markdown").out
    calls, entries = world.review("--json").json["calls"], world.page().all(".entry")
    assert len(markdown) < 65_536

    for question, (marks, _, _) in examples.items():
        [call] = [each for each in calls if (each["label"], each["turn"]) == (question, 1)]
        told = "".join(change["new"] for change in call["changes"])
        assert all(mark in told and mark in call["new"]["answer"] for mark in marks)

        [entry] = [each for each in entries if each.texts("summary bdi")[0] == question]
        new_side = "".join(entry.texts(".side"))
        assert all(mark in new_side for mark in marks)  # and so not in a fold
        assert entry.all(".side ins")

        for form in plain, markdown:
            own = "".join(re.findall(rf'(?m)^ *support "{question}".*\n(?: *[-+~] .*\n)*', form))
            if all(mark in re.sub(r"\[-.*?-\]|\{\+|\+\}", "", own) for mark in marks):
                continue
            is_left_out = form is markdown and "more lines. " + REST in form
            assert is_left_out or ("…(cut)" in own and REST in form), question
            assert is_left_out or marks[1:], "A lone word must show."


def test_a_word_after_the_20_000th_character_and_a_long_prompts_question_show(world):
    prose = " ".join(f"w{n}" for n in range(6000))
    world.change({f"{prose} Is it sold?": ([f"{prose} sold {prose}"], [f"{prose} kept {prose}"])})
    assert "w5999 [-sold-]{+kept+} w0" in world.review().out
    [entry] = world.page().all(".entry")
    assert (entry.texts(".side del"), entry.texts(".side ins")) == (["sold"], ["kept"])
    assert entry.texts("summary bdi")[0].endswith("w5999 Is it sold?")
    assert len("".join(entry.texts(".side"))) < 1000
    assert entry.words.count(" w3000 ") == 3  # once in the prompt and twice in the answer, folded
