import json

import pytest

from tests.request.making import same, sent


def openai_chat(calls, results):
    asked = {"role": "assistant", "tool_calls": [{"id": id} for id in calls]}
    return {"messages": [asked, *({"role": "tool", "tool_call_id": id} for id in results)]}


def responses(calls, results):
    asked = [{"type": "function_call", "call_id": id} for id in calls]
    return {"input": asked + [{"type": "function_call_output", "call_id": id} for id in results]}


def anthropic(calls, results):
    asked = [{"type": "tool_use", "id": id} for id in calls]
    told = [{"type": "tool_result", "tool_use_id": id} for id in results]
    return {
        "messages": [{"role": "assistant", "content": asked}, {"role": "user", "content": told}]
    }


def gemini(calls, results):
    asked = [{"functionCall": {"id": id}} for id in calls]
    told = [{"function_response": {"id": id}} for id in results]
    return {"contents": [{"parts": asked}, {"parts": told}]}


def interactions(calls, results):
    asked = [{"type": "function_call", "id": id} for id in calls]
    return {"input": asked + [{"type": "function_result", "call_id": id} for id in results]}


@pytest.fixture(params=[openai_chat, responses, anthropic, gemini, interactions])
def body(request):
    return request.param


def test_ids_are_numbered_by_first_appearance(body):
    assert sent(body("za", "az")).body == body(["call_1", "call_2"], ["call_2", "call_1"])


def test_swapped_results_are_a_miss(body):
    assert not same(sent(body("ab", "ab")), sent(body("ab", "ba")))


def test_a_result_for_a_call_that_the_server_holds_keeps_its_id(body):
    assert sent(body("", "ba")).body == body("", "ba")


def test_a_new_name_never_equals_a_kept_one(body):
    assert not same(sent(body("a", ["a", "call_1"])), sent(body("a", ["call_1", "a"])))


def test_ids_in_arguments_and_results_are_left_alone():
    data = {"type": "tool_use", "id": "a", "tool_use_id": "a", "role": "x", "tool_call_id": "a"}
    blocks = [
        {"type": "tool_use", "id": "a", "input": data},
        {"type": "tool_result", "tool_use_id": "a", "content": [data]},
    ]
    call, result = sent({"messages": [{"role": "user", "content": blocks}]}).body["messages"][0][
        "content"
    ]
    assert (call["id"], call["input"], result["content"]) == ("call_1", data, [data])


@pytest.mark.parametrize("odd", [None, "text", 1, [None, 1, []], {"id": []}, [{"id": {}}]])
def test_a_malformed_conversation_is_passed_on_for_the_provider_to_refuse(odd):
    item = {"role": "x", "tool_calls": odd, "content": odd, "parts": odd}
    body = {"messages": [item, odd], "input": odd, "contents": [item, odd]}
    assert sent(json.dumps(body).encode()).body == body
