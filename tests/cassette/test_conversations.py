"""Each turn of a conversation is stored once."""

import pytest

from tests.support.calls import ask


def converse(client, sdk, turns, start=0):
    """Take the turns from `start` on. The history is the one that a first run makes."""
    history, replies = [], []
    for turn in range(turns):
        history.append(("user", f"Question {turn}."))
        if turn >= start:
            replies.append(ask(client, **as_options(sdk, history)))
        history.append(("assistant", f"Reply {turn}."))
    return replies


def as_options(sdk, history):
    if sdk == "gemini":
        roles = {"user": "user", "assistant": "model"}
        return {"contents": [{"role": roles[r], "parts": [{"text": text}]} for r, text in history]}
    return {"messages": [{"role": role, "content": text} for role, text in history]}


@pytest.fixture
def turn_file(saved):
    return lambda turn: next(
        path for path, text in saved().items() if f"to Question {turn}.".encode() in text
    )


def test_30_turns_store_each_message_once(clients, recording, replaying, saved, sdk):
    client = clients.make(sdk)
    with recording():
        recorded = converse(client, sdk, 30)
    stored = b"".join(saved().values()).decode()
    assert [stored.count(f"Reply {turn}.") for turn in range(29)] == [1] * 29
    with replaying():
        assert converse(client, sdk, 30) == recorded


def test_a_hit_needs_no_earlier_file(clients, recording, replaying, turn_file):
    with recording():
        converse(clients.openai(), "openai", 3)
    turn_file(0).unlink(), turn_file(1).unlink()
    with replaying():
        assert converse(clients.openai(), "openai", 3, start=2) == ["Answer 3 to Question 2."]


def test_a_change_in_an_earlier_message_misses_and_is_shown(clients, recording, miss):
    with recording():
        converse(clients.openai(), "openai", 2)
    history = [("user", "Riddle 0."), ("assistant", "Reply 0."), ("user", "Question 1.")]
    message = miss(ask, clients.openai(), **as_options("openai", history))
    assert "the request changed" in message
    assert "riddle" in message


def test_a_miss_reports_a_removed_earlier_file(clients, recording, miss, turn_file):
    with recording():
        converse(clients.openai(), "openai", 2)
    removed = turn_file(0)
    removed.unlink()
    history = [("user", "Question 0."), ("assistant", "Reply 0."), ("user", "Riddle 1.")]
    assert removed.stem[-12:] in miss(ask, clients.openai(), **as_options("openai", history))


def test_a_field_that_changes_between_turns_still_counts(clients, recording, replaying, miss):
    client = clients.openai()
    history = [("user", "One"), ("assistant", "Reply"), ("user", "Two")]
    second = as_options("openai", history)
    for run in (recording, replaying):
        with run():
            ask(client, "One", seed=1, user="first")
            assert ask(client, seed=2, **second) == "Answer 2 to Two"
    assert "seed" in miss(ask, client, seed=1, **second)
    assert "first" in miss(ask, client, seed=2, user="first", **second)
