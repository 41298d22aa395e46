"""What `review` takes for behaviour, and what for a rewording."""

import base64
import json

import httpx2
import pytest

import llmtape
from llmtape._config import process, settings
from tests.commands.world import REFUND, use
from tests.support import answers, wire

LONG = "We have looked at your order today, and {} within the week."
SAID, SAID_ANEW = "Your refund is on its way.", "We have sent your refund."


def kinds(world):
    return {label: found for label, turn, found in world.found() if turn == 1}


@pytest.fixture
def configure(tmp_path, request):
    request.addfinalizer(process.change(start_dir=str(tmp_path)))

    def configure(entries):
        (tmp_path / ".llmtape.toml").write_text(f"review_wording = {json.dumps(entries)}")
        settings._load.cache_clear()

    return configure


def test_a_short_answer_that_changes_is_behaviour(world):
    behaviour = [
        ("yes", "no"),
        ("Positive", "Negative."),
        ("3.1", "3.10"),
        ("C", "C++"),
        ("The review is not positive", "The review is quite positive"),
        ("Yes", LONG.format("yes, it comes")),
        ("はい、そうです", "いいえ、違います"),
    ]
    wording = [("Yes.", "yes"), ("New  York", " new york!\n"), ("はい。", "はい")]
    wording.append(
        ("ご注文の商品は本日倉庫から発送されました", "ご注文の品物は本日倉庫から発送されました")
    )
    pairs = behaviour + wording
    world.change({str(n): ([old], [new]) for n, (old, new) in enumerate(pairs)})
    assert kinds(world) == {
        str(n): "answer" if pair in behaviour else "wording" for n, pair in enumerate(pairs)
    }
    assert '"0": gives another answer\n    - yes\n    + no\n' in world.review("--check", code=1).out


def test_a_word_that_the_token_limit_ends_is_still_an_answer(world):
    old, new = ({"content": word, "finish": "length"} for word in ("yes", "no"))
    world.change({"a": ([old], [new])})
    assert world.found() == [("", 1, "answer")]


def test_another_number_or_negation_comes_first_and_is_in_view(world):
    noise = "".join(f"Item {'x' * n} is {{0}} and that is all there is to it. " for n in range(60))
    plans = {
        "a": ("it comes", "it arrives"),
        "b": ("we can not pay 20", "we can't give 20"),
        "c": ("we pay 20.50", "we pay 20.05"),
        "d": ("we can pay", "we can\u2019t pay"),
        "e": ("two come", "three come"),
    }
    plans = {q: [[LONG.format(text)] for text in pair] for q, pair in plans.items()}
    plans["f"] = [noise.format("red") + "We never pay."], [noise.format("blue") + "We pay."]
    world.change(plans)
    lines = world.review("--check").out.splitlines()
    assert [line.strip().partition(":")[0] for line in lines[1:7]] == [
        'support "c" (20.50 -> 20.05)',
        'support "d" (adds can\u2019t)',
        'support "e" (two -> three)',
        'support "f" (drops never)',
        'support "a"',
        'support "b"',
    ]
    entries = world.page().all(".entry")
    assert [each.texts("summary bdi")[0] for each in entries] == list("cdefab")
    assert entries[3].texts(".preview")[0].startswith("Number or negation never in")


def test_a_sentence_in_a_field_is_behaviour_until_it_is_named_as_free_text(world, configure):
    def turns(said):
        return [use("refund", order=7, note=said), json.dumps({"items": [{"why": said}]})]

    world.change({"a": (turns(SAID), turns(SAID_ANEW))})
    entries = ["items.*.why", "refund.note"]
    out = world.review("--check", code=1).out
    assert f"review_wording = {json.dumps(entries)}" in out
    assert f"review_wording = {json.dumps(entries)}" in world.page().words
    configure(entries[1:])
    assert world.review("--json").json["review_wording"] == entries[::-1]
    configure(entries)
    out = world.review("--check").out
    assert "argument `refund.note` is reworded: " in out and "review_wording" not in out
    assert world.found() == [("", 1, "wording"), ("", 2, "wording")]


def test_free_text_hides_nothing_else(world, configure):
    configure(["refund.note"])
    old = [use("refund", order=7, note=SAID), "Done."]
    new = {
        "beside": use("refund", order=8, note=SAID_ANEW),
        "empty": use("refund", order=7, note=""),
        "gone": use("refund", order=7),
        "number": use("refund", order=7, note=5),
        "tool": use("escalate", order=7, note=SAID),
    }
    world.change({question: (old, [turn, "Done."]) for question, turn in new.items()})
    assert kinds(world) == dict.fromkeys(new, "argument") | {
        "beside": "argument+wording",
        "tool": "tool",
    }


def test_no_entry_is_suggested_for_a_label_or_beside_another_change(world):
    world.change(
        {
            "a": (['{"label": "good"}'], ['{"label": "bad"}']),
            "b": ([json.dumps({"n": 1, "why": SAID})], [json.dumps({"n": 2, "why": SAID_ANEW})]),
        }
    )
    assert world.review("--json").json["review_wording"] == []


def test_a_taped_tools_free_text_is_a_rewording_too(world, configure):
    configure(["notify.text"])
    for said in SAID, SAID_ANEW:
        world.commit()
        world.set_mode("record")
        with llmtape.tape("app"):
            llmtape.tool(lambda text: True, name="notify")(said)
    assert world.found() == [("", 1, "wording")]


@pytest.mark.parametrize("entries", ["a.b", ["a..b"], ["a[0].b"], ["a. b"], [""], [1]])
def test_a_wrong_entry_is_an_error_that_names_the_key(world, configure, entries):
    world.change({"a": (["One"], ["Two"])})
    configure(entries)
    assert ".llmtape.toml: review_wording " in world.review(code=1).err


def test_a_tool_and_its_argument_are_both_told(world):
    def parallel(*turns):
        return {"tool_calls": [call for turn in turns for call in turn["tool_calls"]]}

    other = use("refund", order="B1", amount=20)
    plans = {
        "one": (REFUND, use("escalate", order="B1")),
        "two": (parallel(REFUND, use("track")), parallel(use("escalate"), other)),
        "flag": (use("refund", full=1), use("refund", full=True)),
        "twice": (REFUND, parallel(REFUND, REFUND)),
    }
    world.change({q: [[turn, "Done."] for turn in pair] for q, pair in plans.items()})
    expected = {"one": "tool+argument", "two": "argument+tool", "flag": "argument", "twice": "tool"}
    assert kinds(world) == expected
    tags = {e.texts("bdi")[0]: e.attributes["data-kind"] for e in world.page().all(".entry")}
    assert tags == {question: found.replace("+", " ") for question, found in expected.items()}


def posted(world, path, old, new, **request):
    for response in old, new:
        world.commit()
        world.set_mode("record")
        world.provider.queue(wire.whole(response) if isinstance(response, dict) else response)
        with llmtape.tape("app"):
            httpx2.post(world.provider.url + path, json={"model": "m", **request})
    [call] = world.review("--json").json["calls"]
    return [(change["kind"], change["text"]) for change in call["changes"]]


def chat(*texts, finish="stop"):
    choices = [answers.chat(text)["choices"][0] | {"index": n} for n, text in enumerate(texts)]
    choices[-1]["finish_reason"] = finish
    return answers.chat("") | {"choices": choices}


def chat_stream(*texts):
    pieces = [
        {"index": n, "delta": {"content": t[at : at + 1]}}
        for at in range(3)
        for n, t in enumerate(texts)
    ]
    pieces += [{"index": n, "delta": {}, "finish_reason": "stop"} for n in range(len(texts))]
    return wire.stream(*(answers.chat_chunk() | {"choices": [p]} for p in pieces), answers.DONE)


def candidates(*texts):
    each = [answers.generated(t)["candidates"][0] | {"index": n} for n, t in enumerate(texts)]
    return answers.generated("") | {"candidates": each}


CHAT, GEMINI = "/v1/chat/completions", "/v1beta/models/m:generateContent"


@pytest.mark.parametrize(
    ("path", "make"), [(CHAT, chat), (CHAT, chat_stream), (GEMINI, candidates)]
)
def test_further_choices_are_compared(world, path, make):
    found = posted(world, path, make("yes", "yes"), make("yes", "no"))
    assert found == [("answer", "choice 2 gives another answer")]
    assert world.page().texts(".side ins") == ["no"]


def test_a_choice_that_is_missing_or_cut_off_is_behaviour(world):
    found = posted(world, CHAT, chat("a", "b", "c"), chat("a", "b", finish="length"))
    assert found == [("answer", "gives 2 choices, not 3"), ("cut-off", "choice 2 is cut off")]


def searched(query):
    action = {"type": "search", "query": query, "sources": [{"url": f"https://a.test/{query}"}]}
    item = {"type": "web_search_call", "id": f"ws_{query}", "status": "completed", "action": action}
    body = answers.response("Done.")
    return body | {"output": [item, *body["output"]]}


def searched_by_claude(query):
    block = {"type": "server_tool_use", "id": f"srv_{query}", "name": "web_search", "input": {}}
    delta = {"type": "input_json_delta", "partial_json": json.dumps({"query": query})}
    return wire.stream(*answers.events_around(answers.block_events(0, block, [delta])))


def grounded(query):
    grounding = {"webSearchQueries": [query]}
    return answers.candidate({"text": "Done."}, finishReason="STOP", groundingMetadata=grounding)


def ran(code):
    part = {"executableCode": {"language": "PYTHON", "code": code}}
    return answers.candidate(part, {"text": "Done."}, finishReason="STOP")


def old_style(query):
    return answers.chat(None, function_call={"name": "f", "arguments": json.dumps({"q": query})})


@pytest.mark.parametrize(
    ("path", "make", "field"),
    [
        ("/v1/responses", searched, "web_search.query"),
        ("/v1/messages", searched_by_claude, "web_search.query"),
        (GEMINI, grounded, "google_search.queries.0"),
        (GEMINI, ran, "code_execution.code"),
        (CHAT, old_style, "f.q"),
    ],
)
def test_built_in_tools_are_compared(world, path, make, field):
    found = posted(world, path, make("tea"), make("pot"))
    assert found == [("argument", f'argument `{field}` changed from "tea" to "pot"')]


def test_an_answer_that_no_longer_searches_is_behaviour(world):
    found = posted(world, "/v1/responses", searched("tea"), answers.response("Done."))
    assert found == [("tool", "no longer calls a tool")]


def test_another_picture_beside_the_same_text_is_named(world):
    def drawn(byte):
        data = base64.b64encode(b"\x89PNG" + byte * 40_000).decode()
        return answers.candidate(
            {"text": "Here."}, {"inlineData": {"data": data}}, finishReason="STOP"
        )

    found = posted(world, GEMINI, drawn(b"a"), drawn(b"b"))
    assert found == [("other", "gives other pictures or sound")]


def test_a_services_other_result_is_behaviour_and_can_be_read(world):
    for body in {"count": 1}, {"count": 2}:
        world.commit()
        world.set_mode("record")
        world.provider.queue(wire.whole(body))
        with llmtape.tape("app", services=["localhost/orders"]):
            httpx2.get(f"{world.provider.url}/orders")
    assert "+ {'status': 200, 'body': {'count': 2}}" in world.review("--check", code=1).out
