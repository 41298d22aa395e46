import base64
import json
import random
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from llmtape._http.messages import Answer
from llmtape._request import credentials
from llmtape._request.blobs import shrink
from llmtape._request.redact import Redactor, redact_text
from tests.request.making import (
    CHAT,
    OWN_KEY,
    SHAPED_KEYS,
    json_values,
    same,
    seeded,
    sent,
    stream,
    stream_cuts,
    stream_kinds,
    through_stream,
    whole,
)

GONE = "[REDACTED]"
KEYS = [OWN_KEY, *SHAPED_KEYS]
redactor = Redactor(["Password"], [OWN_KEY, "tiny"])

names = st.sampled_from(["api_key", "X-Api-Key", "PASSWORD", "authorization", "api-key", "text"])
fragments = st.sampled_from(
    [*KEYS, *'"\\\n {[:-é', "sk-", "x", "'api_key': 'v'", "{'a': 1, ", "Ab/+" * 256, "<llmtape:"]
)
plain_texts = names | st.lists(fragments, max_size=3).map("".join)
held_texts = st.builds(
    lambda value, indent: json.dumps(value, indent=indent),
    json_values(plain_texts) | st.dictionaries(names, plain_texts, min_size=1),
    st.sampled_from([None, 1]),
)
tricky_values = json_values(plain_texts | held_texts | held_texts.map(json.dumps))


@pytest.mark.parametrize(
    ("url", "headers", "expected"),
    [
        (CHAT, {"authorization": "Bearer a", "x-api-key": "b", "api-key": "c"}, "abc"),
        (CHAT, {"x-goog-api-key": "a", "openai-organization": "b", "openai-project": "c"}, "abc"),
        (CHAT, {"helicone-auth": "Bearer a", "x-virtual-key": "b", "x-gateway-secret": "c"}, "abc"),
        (CHAT, {"authorization": "Basic bWU6cHc="}, ["bWU6cHc=", "pw"]),
        (CHAT, {"cookie": "dark=1; id=12345678"}, ["12345678"]),
        (CHAT, {"authorization": "AWS4-HMAC-SHA256 Credential=a/x, Signature=b"}, "ab"),
        (CHAT, {"x-amz-security-token": "a"}, "a"),
        ("https://me:a@host/?key=b&pageToken=c", {}, "ab"),
        (CHAT, {"idempotency-key": "a", "x-author": "b", "x-api-key": "", "host": "c"}, ""),
    ],
)
def test_the_clients_credentials_are_found(url, headers, expected):
    assert credentials.sent_in(url, credentials.headers_with_any(headers)) == tuple(expected)


@pytest.mark.parametrize("key", KEYS)
def test_a_key_leaves_text_field_names_and_held_json(key):
    def body(key):
        return {"a": f"use {key}, ok", key: [json.dumps({"b": f"line\n{key}"})]}

    assert sent(body(key), headers={"x-api-key": OWN_KEY}).body == body(GONE)
    assert json.loads(redactor.answer(whole(body(key))).content) == body(GONE)


def test_string_values_of_redact_keys_go_at_any_depth():
    def body(secret):
        held = json.dumps({"inner": json.dumps({"PassWord": secret, "n": 1})})
        return {"API_KEY": secret, "arguments": held, "result": str({"password": secret})}

    assert sent(body('a "b" \\'), keys=("password",)).body == body(GONE)


def test_arguments_cut_short_are_redacted():
    assert redactor.value('{"a": 1, "password": "hunt') == '{"a": 1, "password": "' + GONE


def test_two_keys_as_field_names_keep_both_values():
    assert redactor.value({SHAPED_KEYS[0]: 1, SHAPED_KEYS[1]: 2}) == {GONE: 2, f"{GONE} 2": 1}


@pytest.mark.parametrize(
    "harmless",
    [
        "Send Bearer tokens in the Authorization header.",
        "This is a tiny test.",
        'Write headers = {"Authorization": "Bearer YOUR_KEY"}',
        "a risk-Assessment-2024-for-the-board, and sk-learn-compatible-estimators",
        base64.urlsafe_b64encode(b"\x01" * 30).decode() + SHAPED_KEYS[0],
        "AAAA/ABSK" + "Ab1/" * 30,
        {"properties": {"api_key": {"type": "string"}}, "required": ["api_key"]},
        {"api_key": 5, "password": None},
        {"properties": {"password": {"type": "string", "minLength": 8}}},
        "https://a.test,bob@x.test and https://a.test:8080,bob@x.test",
    ],
)
def test_nothing_else_is_touched(harmless):
    assert redactor.value(harmless) == harmless
    for answer in (whole({"text": harmless}), stream([{"delta": harmless}])):
        assert redactor.answer(answer) == answer


def test_what_the_provider_blanked_out_replays_as_it_came():
    answer = whole({"tools": [{"authorization": "<redacted>"}]})
    assert redactor.answer(answer) == answer
    assert Redactor().places_of_secrets(answer) == []


def test_a_tool_result_with_the_clients_key_matches_under_another_key():
    def call(key, quoted):
        return sent({"result": f"KEY={quoted}"}, headers={"authorization": f"Bearer {key}"})

    dummy, real = "a-dummy-key-for-replay", SHAPED_KEYS[0]
    assert same(call(OWN_KEY, OWN_KEY), call(dummy, dummy))
    assert same(call(real, real), call("test", real))


def test_a_dummy_key_that_is_a_word_leaves_the_url_alone():
    url = "https://host/deployments/test/x?purpose=test"
    assert sent(url=url, headers={"api-key": "test"}) == sent(url=url)


def test_keys_leave_the_path_and_unknown_parameters():
    key = OWN_KEY.replace("/", "-")
    url = f"https://host/{key}/x?k={key}&password2=a"
    found = sent(url=url, headers={"api-key": key}, keys=("password2",))
    assert found.url == f"POST host/{GONE}/x?k={GONE}&password2={GONE}"


def test_a_short_credential_leaves_headers_and_the_original_is_kept():
    headers = {"location": "https://h/x?key=tiny&b=tinyish", "x-echo": "Bearer tiny"}
    answer = Answer(200, dict(headers))
    assert redactor.answer(answer).headers == {
        "location": f"https://h/x?key={GONE}&b=tinyish",
        "x-echo": f"Bearer {GONE}",
    }
    assert answer.headers == headers


@pytest.mark.parametrize("echo", ["plain***********42d8", "sk-proj-****abcd", "****42d8", OWN_KEY])
def test_an_error_loses_its_echo_of_the_key(echo):
    answer = redactor.answer(whole({"message": f"Bad key: {echo}. See ***this***."}, 401))
    assert json.loads(answer.content) == {"message": f"Bad key: {GONE}. See ***this***."}


@pytest.mark.parametrize("form", [b"<p>%b</p>", b"\xff %b", b'{"a":"%b"}\n{"a":2}\n'])
def test_a_body_that_is_no_json_is_redacted(form):
    assert redactor.answer(Answer(content=form % OWN_KEY.encode())).content == form % GONE.encode()


def test_a_message_loses_keys_also_in_urls():
    text = f"{SHAPED_KEYS[0]} at h/?key=tiny&u=plain%2Fcredential-7c1f0b9e42d8, a tiny fault"
    expected = f"{GONE} at h/?key={GONE}&u={GONE}, a tiny fault"
    assert redact_text(text, [OWN_KEY, "tiny"]) == expected


def test_found_secrets_are_placed_but_never_quoted():
    key = SHAPED_KEYS[0]
    value = {"messages": [{"content": key}], key: {"pin": "1234"}, "api_key": GONE}
    assert set(Redactor(["pin"]).places_of_secrets(value)) == {
        "an API key in messages.content",
        "an API key in the text",
        f"an unredacted value in {GONE}.pin",
    }
    assert Redactor().places_of_secrets(stream([{"delta": key[:9]}, {"delta": key[9:]}])) == [
        "an API key in delta"
    ]


@seeded
@given(st.sampled_from(KEYS), stream_kinds, stream_cuts)
def test_a_planted_key_never_survives_however_it_is_chunked(key, kind, cuts):
    def texts(key, password):
        return [f"é😀 {key} end", json.dumps({"a": f"😀\n{key}", "password": password})]

    found = through_stream(redactor.answer, kind, texts(key, 'x"\\y'), cuts)
    assert found == texts(GONE, GONE)


@seeded
@given(tricky_values)
def test_redaction_is_idempotent(value):
    once = redactor.value(value)
    assert redactor.value(once) == once
    assert redactor.places_of_secrets(once) == []
    answer = redactor.answer(stream([{"delta": value}, {"delta": value}]))
    assert redactor.answer(answer) == answer


@seeded
@given(tricky_values, st.booleans(), st.sampled_from(["", "/", "k", "_", "<", "A"]))
def test_skipping_the_walk_never_changes_the_result(value, ascii_only, escaped):
    text = json.dumps({"v": value}, ensure_ascii=ascii_only)
    if escaped:
        text = text.replace(escaped, "\\/" if escaped == "/" else f"\\u{ord(escaped):04x}")
    found = sent(text.encode(), headers={"x-api-key": OWN_KEY}, keys=("password",))
    body = shrink({"v": value})
    assert found.body == redactor.knowing(body).value(body)


@pytest.mark.parametrize(
    "body",
    [
        {"value": "blue"},
        {"choices": [{"message": {"annotations": [{"url": "https://h/page?key=7"}]}}]},
        {"messages": [{"content": '{"password": "a", "headers": {"b": "c"}, "token": "d"}'}]},
        {"tools": [{"input_examples": [{"password": "a"}]}]},
        {"text": {"format": {"schema": {"examples": [{"secret": "a"}]}}}},
        {"labels": {"secret": "a"}, "attributes": {"password": "a"}},
        {"documents": [{"secret": "a"}]},
        {"images": [{"image_url": "https://h/get?key=cat.png"}]},
        {"filters": {"key": "a", "value": "b"}, "resumption": {"token": "a"}},
        {"environment": {"env": {"REGION": "a"}}},
        {"input": "ek_2024_quarterly_report_final in src/auth_tokens/refresh_token_handler.py"},
    ],
)
def test_the_users_own_data_is_not_taken_for_an_sdks_credential(body):
    assert sent(body).body == Redactor().value(body) == body


@pytest.mark.parametrize("name", ["api_key", "apiKey", "API-Key", "client_pin", "clientPin"])
def test_names_match_however_their_words_are_joined(name):
    body = {"input": json.dumps({name: "a"})}
    assert sent(body, keys=("client-pin",)).body == {"input": json.dumps({name: GONE})}


@pytest.mark.parametrize(
    ("value", "keys", "expected"),
    [
        ("approved", (), "approved"),
        ("a" * 15, (), "a" * 15),
        ("a" * 16, (), GONE),
        ("Bearer a", (), GONE),
        ("abc123", (), GONE),
        ("approved", ("Authorization",), GONE),
    ],
)
def test_one_word_under_authorization_stays_only_in_what_is_said(value, keys, expected):
    def body(said, setting):
        texts = [json.dumps({"authorization": said}), str({"authorization": said})]
        settings = {"authorization": setting}
        return {"messages": [{"content": texts}], "tools": [settings], "metadata": settings}

    found = sent(body(value, "word"), keys=keys).body
    assert found == body(expected, GONE)


def test_a_repeated_value_leaves_ids_documents_and_names_of_the_users():
    def body(secret):
        result = {"functionResponse": {"response": {"id": secret, "by": {secret: 1}}}}
        parts = [result, {"source": {"data": f"About {secret}"}}]
        return {"pin": secret, "customer_id": secret, "contents": parts}

    assert sent(body("C12345"), keys=("pin",)).body == body(GONE)
    assert sent(body("C12345"), keys=(re.compile(r"C\d+"),)).body == body(GONE)


def test_a_value_of_five_characters_goes_only_under_its_key():
    assert sent({"pin": "12345", "a": "12345"}, keys=("pin",)).body == {"pin": GONE, "a": "12345"}


def test_a_pattern_leaves_numbers_ids_and_media_of_the_providers():
    digits = Redactor([re.compile(r"\d{4}")])
    body = {"id": "a-1234", "created": 1234, "model": "m@1234", "result": "1234" * 256}
    for answer in (whole(body), Answer(content=b"\xff\x001234")):
        assert digits.answer(answer) == answer
    assert digits.value({"max_tokens": 1234, "args": {"pin": 1234}}) == {
        "max_tokens": 1234,
        "args": {"pin": GONE},
    }


@seeded
@given(stream_kinds, stream_cuts)
def test_a_repeated_value_comes_back_however_it_is_chunked(kind, cuts):
    def texts(old, new):
        return [f"From {old} to {new}", json.dumps({"password": new, "was": old})]

    def stored_and_replayed(answer):
        stored = redactor.knowing([{"password": "first-1"}, {"password": "second-2"}]).answer(
            answer
        )
        assert b"first" not in stored.content and b"second" not in stored.content
        return redactor.knowing([{"password": 'a "b" c'}, {"password": "d\\e fg"}]).restored(stored)

    found = through_stream(stored_and_replayed, kind, texts("first-1", "second-2"), cuts)
    assert found == texts('a "b" c', "d\\e fg")


sdk_names = st.sampled_from(
    ["headers", "tools", "input", "messages", "type", "value", "token", "url", "password", ""]
)
sdk_texts = sdk_names | st.sampled_from(["environment_variable", "https://a:b@c", "a-secret" * 2])


@seeded
@given(st.dictionaries(sdk_names, st.dictionaries(sdk_names, sdk_texts) | json_values(sdk_texts)))
def test_the_quick_look_for_sdk_fields_misses_none(body):
    plain = Redactor()
    assert sent(body).body == plain.knowing(body).value(body)
    stored = plain.knowing(body).answer(whole(body))
    assert plain.places_of_secrets(stored) == []
    assert b"[REDACTED:" not in plain.knowing(body).restored(stored).content


@pytest.mark.parametrize("encode", [base64.b64encode, base64.urlsafe_b64encode])
@pytest.mark.parametrize("by_chance", [b"", b"AIza", b"AKIA7", b"ASIAQ", b"ABSK"])
def test_base64_does_not_pass_the_quick_test_for_keys(encode, by_chance):
    """Or recording a large answer would take several times as long for each byte."""
    text = encode(random.Random(0).randbytes(300_000))
    assert not credentials.may_hold_key(b'["%bx%b%bkeY="]' % (text, by_chance, text))


@pytest.mark.parametrize("key", [*SHAPED_KEYS, "bedrock-api-key-" + "Q7b" * 9])
@pytest.mark.parametrize("mark", [" ", "/", "+", "\n", "\u2028", "%2520", "\\u001b", "\x1b[107m"])
def test_a_key_that_follows_a_long_word_and_an_escape_is_removed(key, mark):
    before = f"{'word-' * 9}{mark}"
    assert json.loads(Redactor().answer(whole([before + key])).content) == [before + GONE]


def test_each_change_of_the_environment_is_seen(monkeypatch):
    first, second = "a-first-value-0123456789", "a-second-value-0123456789"

    def known():
        return credentials.in_environment()[0] & {first, second}

    monkeypatch.setenv("APP_KEY", first)
    monkeypatch.setenv("APP_DATABASE", f"postgres://me:{first}@host/db")
    assert known() == {first}
    monkeypatch.setenv("APP_KEY", second)
    assert known() == {first, second}
    monkeypatch.delenv("APP_DATABASE")
    assert known() == {second}
