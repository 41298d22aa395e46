"""The whole request is matched: what changes the answer misses, and what can't still hits."""

import re

import pytest

from tests.support.calls import ask


def chat(system="Be brief.", user="Hi"):
    return {"messages": [{"role": "system", "content": system}, {"role": "user", "content": user}]}


def system_prompt(sdk, text):
    return {
        "openai": chat(text),
        "anthropic": {"system": text},
        "gemini": {"config": {"system_instruction": text}},
    }[sdk]


def temperature(sdk, value):
    body = {"temperature": value}
    return {"config": body} if sdk == "gemini" else {"extra_body": body}


def tool(sdk, description):
    city = {"type": "string", "description": description}
    schema = {"type": "object", "properties": {"city": city}}
    function = {"name": "weather", "parameters": schema}
    return {
        "openai": {"tools": [{"type": "function", "function": function}]},
        "anthropic": {"tools": [{"name": "weather", "input_schema": schema}]},
        "gemini": {"config": {"tools": [{"function_declarations": [function]}]}},
    }[sdk]


def model(sdk, name):
    return {"model": name}


@pytest.mark.parametrize(
    ("options", "before", "after", "field"),
    [
        (system_prompt, "Be very brief.", "Be very thorough.", "system|messages"),
        (model, "small-one", "large-one", "model"),
        (temperature, 0.25, 0.75, "temperature"),
        (tool, "A town", "A capital", r"tools.*city\.description"),
    ],
)
def test_a_changed_field_is_a_miss_that_names_it(
    clients, recording, miss, sdk, options, before, after, field
):
    client = clients.make(sdk)
    with recording():
        ask(client, **options(sdk, before))
    message = miss(ask, client, **options(sdk, after))
    assert "the request changed" in message
    assert re.search(field, message)
    assert str(before).split()[-1] in message
    assert str(after).split()[-1] in message


def test_a_changed_responses_input_is_a_miss_that_names_it(clients, recording, miss):
    create = clients.openai().responses.create
    with recording():
        create(model="gpt-test", input="Name a fruit")
    message = miss(create, model="gpt-test", input="Name a vegetable")
    assert all(word in message for word in ("the request changed", "input", "fruit", "vegetable"))


def test_system_prompts_replayed_in_reverse_get_their_own_answers(
    clients, recording, replaying, sdk
):
    client = clients.make(sdk)
    prompts = [system_prompt(sdk, text) for text in ("Be kind.", "Be brief.", "Be exact.")]
    with recording():
        for prompt in prompts:
            ask(client, **prompt)
    with replaying():
        replayed = [ask(client, **prompt) for prompt in reversed(prompts)]
    assert replayed == ["Answer 3 to Hi", "Answer 2 to Hi", "Answer 1 to Hi"]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({}, {"stream": True}),
        ({}, {"extra_body": {"unheard_of": 1}}),
        ({}, {"extra_query": {"api-version": "2"}}),
        ({}, {"extra_headers": {"OpenAI-Beta": "one"}}),
        ({"extra_body": {"flag": 1}}, {"extra_body": {"flag": True}}),
        ({"extra_body": {"flag": 1}}, {"extra_body": {"flag": "1"}}),
        ({"stop": ["a", "b"]}, {"stop": ["b", "a"]}),
        (chat(user="Hi"), chat(user="Hi ")),
        (chat(user="Hi"), chat(user="hi")),
    ],
    ids=str,
)
def test_any_other_difference_misses(clients, recording, miss, before, after):
    client = clients.openai()
    with recording():
        ask(client, **before)
    assert "the request changed" in miss(ask, client, **after)


def test_another_base_path_misses(clients, provider, recording, miss):
    with recording():
        ask(clients.openai())
    assert "/other/" in miss(ask, clients.openai(base_url=f"{provider.url}/other"))


def tool_turn(call_id):
    call = {"id": call_id, "type": "function", "function": {"name": "clock", "arguments": "{}"}}
    result = {"role": "tool", "tool_call_id": call_id, "content": "Hi"}
    return {"messages": [{"role": "assistant", "tool_calls": [call]}, result]}


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({"temperature": 1}, {"temperature": 1.0}),
        ({}, {"extra_body": {"stream": False}}),
        ({}, {"timeout": 5}),
        ({"metadata": {"a": "1", "b": "2"}}, {"metadata": {"b": "2", "a": "1"}}),
        ({"extra_query": {"a": 1, "b": 2}}, {"extra_query": {"b": 2, "a": 1}}),
        ({"prompt_cache_key": "one"}, {"prompt_cache_key": "two"}),
        ({}, {"extra_headers": {"traceparent": "00-1-2-01", "user-agent": "other"}}),
        (tool_turn("call_abc"), tool_turn("made_up_123")),
    ],
    ids=lambda options: ",".join(options),
)
def test_a_difference_that_cannot_change_the_answer_hits(
    clients, recording, replaying, before, after
):
    with recording():
        ask(clients.openai(), **before)
    with replaying():
        assert ask(clients.openai(api_key="someone-elses-key"), **after) == "Answer 1 to Hi"


def test_betas_count_but_their_order_does_not(clients, recording, replaying, miss):
    def with_betas(betas):
        return ask(clients.anthropic(), extra_headers={"anthropic-beta": betas})

    with recording():
        with_betas("one,two")
    with replaying():
        assert with_betas("two,one") == "Answer 1 to Hi"
    assert "three" in miss(with_betas, "one,three")


def test_the_cassette_holds_what_was_sent_not_what_was_appended_later(
    clients, recording, replaying, cassettes
):
    client = clients.openai()
    messages = [{"role": "user", "content": "Hi"}]
    with recording():
        stream = client.chat.completions.create(model="gpt-test", messages=messages, stream=True)
        messages[0]["content"] = "Edited later"
        messages.append({"role": "user", "content": "Appended later"})
        list(stream)
    assert b"later" not in cassettes()[0].read_bytes()
    with replaying():
        assert ask(client, stream=True) == "Answer 1 to Hi"
