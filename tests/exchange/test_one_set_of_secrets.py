"""A secret that a tape has met stays out of all it writes, and replay doesn't need it."""

import base64
import json
import os
import random
import uuid
from pathlib import Path
from urllib.parse import quote, quote_plus

import boto3
import httpx2
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import llmtape
from tests.support import answers, bedrock, wire
from tests.support.calls import ask
from tests.support.properties import up_to

REAL, DUMMY = "MARKER0123456789abcdef0123456789", "a-dummy-that-is-long-enough"
GONE = "[REDACTED]"


@pytest.fixture
def written(tmp_path):
    """`written()` is the name and the content of each cassette, side file and journal."""

    def written():
        folders = (tmp_path, Path(os.environ["LLMTAPE_CACHE_DIR"]))
        files = [path for folder in folders for path in folder.rglob("*") if path.is_file()]
        assert any(path.suffix == ".yaml" for path in files)
        return "".join(f"{path.name}\n{path.read_text('latin-1')}" for path in files)

    return written


def says(text):
    return wire.whole(answers.chat(text))


@pytest.mark.parametrize("dummy", [DUMMY, "test", "x"])
@pytest.mark.parametrize("name", ["AWS_SECRET_ACCESS_KEY", "gh_token", "APP_SECRET", "PGPASSWORD"])
def test_a_variable_stays_out_and_replays_with_a_dummy(
    clients, recording, replaying, monkeypatch, written, name, dummy
):
    for run, value in (recording, REAL), (replaying, dummy):
        with run():
            monkeypatch.setenv(name, value)  # as `load_dotenv` does, after the tape has begun
            first = ask(clients.openai(), f"A test of env: {name}={value}")
            assert ask(clients.openai(), f"You said: {first}").startswith("Answer 2")
    assert first.endswith(DUMMY if dummy == DUMMY else GONE)
    assert "MARKER" not in written()


def test_a_dummy_stands_only_for_a_secret(clients, recording, miss, monkeypatch):
    monkeypatch.setenv("A_KEY", "yes")
    monkeypatch.setenv("B_KEY", "no")
    with recording():
        ask(clients.openai(api_key=REAL), f"yes {REAL}")
    for prompt in "no yes", "yes maybe", "yes ":
        assert "give this run a dummy" in miss(ask, clients.openai(), prompt)


def test_a_word_that_is_the_dummy_key_is_still_recorded(clients, set_mode):
    app = llmtape.tape("chat")(lambda token: ask(clients.openai(api_key="test"), f"Valid? {token}"))
    set_mode("record-missing")
    recorded = [app("sk-" + "A1b2" * 8), app("test")]
    set_mode(None)
    assert app("test") == recorded[1] == "Answer 2 to Valid? test"


@pytest.mark.parametrize(
    ("name", "value"),
    [("SORT_KEY", "created_at_descending"), ("NEXT_PAGE_TOKEN", "p" * 20), ("API_KEY", "banana")],
)
def test_an_ordinary_variable_is_kept(clients, recording, replaying, monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    for run in recording, replaying:
        with run():
            assert ask(clients.openai(), f"By {value}") == f"Answer 1 to By {value}"
        monkeypatch.delenv(name, raising=False)


def test_a_model_in_a_variable_still_counts(clients, recording, miss, monkeypatch):
    monkeypatch.setenv("MODEL_KEY", "gpt-test-2025-01-01")
    with recording():
        ask(clients.openai(), model="gpt-test-2025-01-01")
    monkeypatch.setenv("MODEL_KEY", "gpt-test-2026-01-01")
    assert "the request changed" in miss(ask, clients.openai(), model="gpt-test-2026-01-01")


@pytest.mark.parametrize("dummy", ["postgres", "other-22"])
@pytest.mark.parametrize("real", ["MARKER1", "MARKER", "MARKER@1#MARKER", "MARKER%2F1"])
def test_a_urls_password_stays_out_and_replays_as_this_runs(
    clients, recording, replaying, written, real, dummy
):
    for run, password in (recording, real), (replaying, dummy):
        prompt = f"Is postgres up? DB=postgres://app:{password}@db/shop"
        with run():
            assert ask(clients.openai(), prompt) == f"Answer 1 to {prompt}"
    assert "MARKER" not in written()


@pytest.mark.parametrize("url", ["postgres://app:{}@db", "https://a.test/x?access_token={}&n=1"])
def test_a_url_in_a_tools_result_loses_its_secret_for_good(
    clients, recording, replaying, written, url
):
    address = llmtape.tool(lambda: url.format("MARKER-1"), name="address")
    for run in recording, replaying:
        with run():
            found = address()
            ask(clients.openai(), f"{found} has {'MARKER-1' if 'MARKER' in found else GONE}")
    assert found == url.format(GONE)
    assert "MARKER" not in written()


@pytest.mark.parametrize("password", ["password", "${DB_PASSWORD}", "<password>", "s3cret99"])
def test_a_url_that_the_model_made_up_replays(clients, provider, recording, replaying, password):
    provider.queue(says(url := f"postgres://user:{password}@localhost"))
    for run in recording, replaying:
        with run():
            question = "Write a URL with the password s3cret99"
            assert ask(clients.openai(), question) == url
            ask(clients.openai(), f"{question}. You said {url}")


def test_a_row_of_a_table_is_no_url_with_credentials(recording, miss):
    read = llmtape.tool(lambda row: row, name="read")
    with recording():
        read("https://a.test,bob@x.test")
    assert "eve" in miss(read, "https://b.test,eve@x.test")


@pytest.mark.parametrize("key", [REAL, "MARKER-12"])
def test_a_clients_key_stays_out_of_tools_and_other_clients(
    clients, recording, replaying, written, key
):
    settings = llmtape.tool(lambda: f"key: {key}", name="settings")
    for run, given_key in (recording, key), (replaying, "test"):
        with run():
            ask(clients.openai(api_key=given_key))
            ask(clients.anthropic(), settings())
    assert "MARKER" not in written()


def test_a_project_is_an_ordinary_value_to_a_tool(clients, recording, replaying):
    project = "my-company-production"
    look_up = llmtape.tool(lambda name: f"{name} is up", name="look_up")
    for run, sent in (recording, project), (replaying, None):
        with run():
            ask(clients.openai(project=sent))
            assert look_up(project) == f"{project} is up"


@pytest.mark.parametrize("dummy", [DUMMY, "other-22", "x"])
def test_a_value_that_one_request_named_leaves_the_next(
    clients, recording, replaying, written, dummy
):
    for run, key in (recording, "MARKER-1"), (replaying, dummy):
        with run():
            with llmtape.tape("inner"):
                ask(clients.openai(), json.dumps({"api_key": key}))
            ask(clients.openai(), f"Is {key} valid?", stream=True)
    assert "MARKER" not in written()


def test_a_word_under_api_key_stays_in_later_calls(clients, provider, recording, replaying):
    provider.queue(says("Fine"), says("For example"))
    for run in recording, replaying:
        with run():
            ask(clients.openai(), json.dumps({"api_key": "example"}))
            assert ask(clients.openai(), "Go on") == "For example"


@pytest.mark.parametrize("mode", ["replay", "record-missing"])
@pytest.mark.parametrize("order", [1, -1])
def test_the_order_of_tests_does_not_matter(clients, provider, set_mode, order, mode):
    quote_it = llmtape.tape("quote")(lambda: ask(clients.openai(), "Is abc-123 valid?"))

    @llmtape.tape("whole")
    def name_it_first():
        ask(clients.openai(), json.dumps({"api_key": "abc-123"}))
        return quote_it()

    set_mode("record-missing")
    recorded = {test: test() for test in [quote_it, name_it_first][::order]}
    paid = len(provider.requests)
    set_mode(mode)
    for test in reversed(recorded):
        assert test()[:8] == recorded[test][:8]
    assert len(provider.requests) == paid


@pytest.mark.parametrize("mode", ["replay", "record-missing", "once", "refresh"])
@pytest.mark.parametrize("rules", [{}, {"mask": ["uuid"]}])
def test_a_secret_that_is_new_since_recording_costs_nothing(
    clients, provider, set_mode, monkeypatch, saved, mode, rules
):
    def app(**options):
        with llmtape.tape("chat", **rules, **options):
            ask(clients.openai(), f"{REAL} {uuid.uuid4() if rules else ''}")
            ask(clients.openai(), json.dumps({"pin": 1234}), extra_query={"pin": "77"})

    set_mode("record")
    app()
    before = saved()
    set_mode(mode)
    monkeypatch.setenv("SHOP_TOKEN", REAL)
    app(redact=["pin"])
    assert (len(provider.requests), saved()) == (2, before)


def test_a_miss_quotes_no_secret_of_an_earlier_call(clients, recording, miss, written):
    def app(word):
        ask(clients.openai(api_key=REAL))
        ask(clients.anthropic(), f"{word} {REAL}")

    with recording():
        app("One")
    assert "marker" not in miss(app, "Two")
    assert "MARKER" not in written()


@pytest.mark.parametrize("name", ["access_token", "token", "sig"])
def test_a_redirects_token_stays_out(clients, provider, recording, replaying, written, name):
    target = f"{provider.url}/v1/chat/completions?{name}=MARKER-1"
    provider.queue(wire.raw("Go on with MARKER-1", status=307, headers={"location": target}))
    for run in recording, replaying:
        with run():
            assert ask(clients.openai()) == "Answer 2 to Hi"
    assert "MARKER" not in written()


@pytest.mark.parametrize("dummy", ["A" * 54 + "==", "test"])
def test_an_azure_functions_key_stays_out(clients, recording, replaying, written, dummy):
    for run, code in (recording, f"{REAL}_x/+=="), (replaying, dummy):
        with run():
            ask(clients.openai(default_query={"code": code}), f"It is {code}")
    assert "MARKER" not in written()


def test_a_short_code_counts(clients, recording, miss):
    with recording():
        ask(clients.openai(default_query={"code": "US"}))
    assert "code" in miss(ask, clients.openai(default_query={"code": "DE"}))


@pytest.mark.parametrize("spell", [lambda fields: fields, json.dumps, str], ids=["", "json", "str"])
@pytest.mark.parametrize(
    "value", [47110815, 4711.0815, [47110815, "4711-x]"], [0.5, 4711.5], {"a": {"b": "4711"}}]
)
def test_redact_takes_numbers_lists_and_objects(
    clients, recording, replaying, miss, written, spell, value
):
    def app(pin, other=1):
        ask(clients.openai(), extra_body={"extra": spell({"pin": pin, "other": other})})

    load = llmtape.tool(lambda: spell({"pin": value, "other": 1}), name="load")
    for run in recording, replaying:
        with run(redact=["pin"]):
            app(value)
            loaded = load()
    assert GONE in str(loaded) and "other" in str(loaded)
    assert spell is not json.dumps or json.loads(loaded) == {"pin": GONE, "other": 1}
    assert "47110815" not in written()
    with pytest.raises(llmtape.CassetteNotFoundError), replaying(redact=["pin"]):
        app(value, other=2)


def test_a_name_with_a_dot_is_given_with_a_backslash(clients, recording, written):
    with recording(redact=[r"user\.pin"]):
        ask(clients.openai(), extra_query={"user.pin": "MARKER"})
    assert "MARKER" not in written()


def test_an_arns_account_stays_out_and_that_of_a_model_does_not_count(
    provider, recording, replaying, written
):
    keys = {"aws_access_key_id": "stub", "aws_secret_access_key": "stub"}
    client = boto3.client("bedrock-runtime", "us-east-1", endpoint_url=provider.url, **keys)
    profile = "arn:aws:bedrock:us-east-1:{}:application-inference-profile/p1"

    def converse(model, text):
        said = client.converse(
            modelId=model, messages=[{"role": "user", "content": [{"text": text}]}]
        )
        return said["output"]["message"]["content"][0]["text"]

    real = "471108154711"
    provider.queue(
        *map(bedrock.converse, [f"arn:aws:iam::{real}:root", profile.format(real), "Hi"])
    )
    for run, account in (recording, real), (replaying, "0" * 12):
        with run():
            role = f"arn:aws:iam::{real}:root"
            assert converse(profile.format(account), role) == role
            assert converse(converse("m", "Which profile?"), "Hello") == "Hi"
    client.close()
    assert real not in written()


@pytest.mark.parametrize(
    "shape", ["+AKIA" + "Q7" * 8 + "/", "/AKIA" + "Q7" * 8 + "/", "+AIza" + "B7x" * 11 + "ab/"]
)
@pytest.mark.parametrize("size", [60, 60_000])
def test_base64_that_holds_a_keys_shape_replays(
    clients, provider, recording, replaying, shape, size
):
    noise = base64.b64encode(random.Random(1).randbytes(size)).decode()
    data = noise[:40] + shape + noise[40 + len(shape) :] + noise
    provider.queue(wire.whole({"created": 1, "data": [{"b64_json": data}]}))
    for run in recording, replaying:
        with run():
            assert clients.openai().images.generate(prompt="A cat").data[0].b64_json == data


@pytest.mark.parametrize(
    "text", ["q=" + "please+use+this+key+" * 4, "https://a.test/" + "a" * 50 + "/"]
)
def test_a_key_in_a_form_or_a_path_is_no_base64(clients, recording, written, text):
    with recording():
        ask(clients.openai(), text + "AKIAMARKER0123456789")
    assert "MARKER" not in written()


class App:
    """Ways to show a tape a secret, and places where it may turn up afterwards."""

    def __init__(self, provider, monkeypatch, client):
        self.provider, self.monkeypatch, self.client = provider, monkeypatch, client
        self.calls = 0

    def post(self, *responses, text="Hi", query="", headers=None):
        self.provider.queue(*responses)
        self.calls += 1
        body = {"model": f"m{self.calls}", "messages": [{"role": "user", "content": text}]}
        url = f"{self.provider.url}/v1/chat/completions?{query}"
        self.client.post(url, json=body, headers=headers)

    def tool(self, result, argument=None):
        self.calls += 1
        llmtape.tool(lambda given: result, name=f"tool{self.calls}")(argument)

    def in_pieces(self, text):
        chunks = (answers.chat_chunk(content=text[at : at + 9]) for at in range(0, len(text), 9))
        self.post(wire.stream(*chunks, answers.chat_chunk("stop"), answers.DONE))


SHOWN = {
    "header": lambda app, s: app.post(headers={"api-key": s}),
    "query": lambda app, s: app.post(query=f"key={quote(s, safe='')}"),
    "variable": lambda app, s: app.monkeypatch.setenv("SHOP_TOKEN", s),
    "field": lambda app, s: app.post(text=json.dumps({"api_key": s})),
    "redact": lambda app, s: app.post(text=str({"pin": [s]})),
    "url": lambda app, s: app.post(text=f"db://me:{quote(s, safe='')}@host"),
    "result": lambda app, s: app.tool({"api_key": s}),
    "answer": lambda app, s: app.post(wire.whole(answers.chat("") | {"client_secret": s})),
}
TURNS_UP = {
    "prompt": lambda app, text: app.post(text=text),
    "held JSON": lambda app, text: app.post(text=json.dumps({text: [text]})),
    "query": lambda app, text: app.post(query=f"q={quote(text, safe='')}"),
    "answer": lambda app, text: app.post(says(text)),
    "stream": App.in_pieces,
    "error": lambda app, text: app.post(wire.failure(400, text)),
    "header": lambda app, text: app.post(wire.whole({}, headers={"x-request-id": text})),
    "side file": lambda app, text: app.post(wire.raw(b"\xff\0" + text.encode())),
    "argument": lambda app, text: app.tool(None, {"a": (text,)}),
    "result": lambda app, text: app.tool([text.encode()]),
}


@settings(
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=up_to(300),
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(
    secret=st.text("abXY09-_/+=.@", min_size=10, max_size=30).map("MARKER{}7".format),
    shown=st.sampled_from(sorted(SHOWN)),
    places=st.lists(st.sampled_from(sorted(TURNS_UP)), min_size=2, max_size=5),
    around=st.sampled_from(["{}", "It is {}.", "x{}x", "KEY='{}'"]),
)
def test_a_secret_that_the_tape_has_seen_is_in_no_file(
    provider, recording, written, secret, shown, places, around
):
    tape = recording(uuid.uuid4().hex[:8], redact=["pin"], record_errors=True)
    with pytest.MonkeyPatch.context() as monkeypatch, httpx2.Client() as client, tape:
        app = App(provider, monkeypatch, client)
        SHOWN[shown](app, secret)
        for place in places:
            TURNS_UP[place](app, around.format(secret))
    assert "MARKER" not in written()


@pytest.mark.parametrize(
    ("account", "is_example"),
    [("123456789012", True), ("111122223333", True), ("471108154711", False)],
)
def test_the_example_accounts_of_aws_are_no_secret(
    provider, recording, replaying, written, account, is_example
):
    keys = {"aws_access_key_id": "stub", "aws_secret_access_key": "stub"}
    client = boto3.client("bedrock-runtime", "us-east-1", endpoint_url=provider.url, **keys)
    role, router = f"arn:aws:iam::{account}:role/app", f"arn:aws:bedrock:x:{account}:profile/p"
    message = {"role": "assistant", "content": [{"text": role}]}
    answer = {"output": {"message": message}, "stopReason": "end_turn"}
    answer["trace"] = {"promptRouter": {"invokedModelId": router}}
    provider.queue(wire.raw(json.dumps(answer).encode(), content_type="application/json"))
    question = {"role": "user", "content": [{"text": "Write a policy."}]}
    with recording():
        client.converse(modelId="m", messages=[question])
    with replaying():
        replayed = client.converse(modelId="m", messages=[question])
    client.close()
    assert (replayed["output"] == answer["output"]) is is_example
    assert (replayed["trace"] == answer["trace"]) is is_example
    assert (account in written()) is is_example


@pytest.mark.parametrize("before", ["", "a", "u:", "KEY="])
@pytest.mark.parametrize("after", ["", "\n", " and more"])
def test_a_known_secret_leaves_base64(
    clients, recording, replaying, monkeypatch, written, before, after
):
    monkeypatch.setenv("APP_SECRET", REAL)
    encoded = base64.b64encode(f"{before}{REAL}{after}".encode()).decode()
    read = llmtape.tool(lambda: encoded, name="read")
    for run in recording, replaying:
        with run():
            said = ask(clients.openai(), f"Decode {encoded}").removeprefix("Answer 1 to Decode ")
            found = read()
            assert ask(clients.openai(), f"Found {found}").startswith("Answer 2")
    for replayed in said, found:
        assert base64.b64decode(replayed, validate=True).decode() == f"{before}{GONE}{after}"
    on_disk = written()
    middle = encoded[len(before) * 2 + 1 : len(before + REAL) * 4 // 3]
    assert not any(middle[at : at + 6] in on_disk for at in range(len(middle) - 5))


def test_the_rest_of_base64_that_holds_a_secret_still_counts(clients, recording, miss):
    one, other = (base64.b64encode(f"{REAL} limit={n}".encode()).decode() for n in (10, 20))
    with recording():
        ask(clients.openai(api_key=REAL), one)
    assert "the request changed" in miss(ask, clients.openai(api_key=REAL), other)


@pytest.mark.parametrize(
    ("encode", "decode"),
    [
        (lambda data: base64.encodebytes(data).decode(), base64.b64decode),
        (lambda data: base64.urlsafe_b64encode(data).decode(), base64.urlsafe_b64decode),
        (bytes, bytes),
    ],
)
def test_the_data_around_an_encoded_secret_replays(
    recording, replaying, monkeypatch, encode, decode
):
    monkeypatch.setenv("APP_SECRET", REAL)
    data = b"k: " + REAL.encode() + bytes(range(256)) + b"end"
    read = llmtape.tool(lambda: encode(data), name="read")
    for run in recording, replaying:
        with run():
            found = decode(read())
    assert found == data.replace(REAL.encode(), GONE.encode())


def test_base64_of_a_secret_replays_with_a_long_dummy(clients, recording, replaying, monkeypatch):
    for run, value in (recording, REAL), (replaying, DUMMY):
        monkeypatch.setenv("APP_SECRET", value)
        with run():
            header = base64.b64encode(f"ada:{value}".encode()).decode()
            assert ask(clients.openai(), f"Why a 401 for Basic {header}?").startswith("Answer 1")


def test_requests_that_differ_only_in_an_encoded_secret_stop_recording(
    clients, set_mode, monkeypatch
):
    monkeypatch.setenv("A_KEY", REAL)
    monkeypatch.setenv("B_KEY", DUMMY)
    app = llmtape.tape("app")(lambda key: ask(clients.openai(), base64.b64encode(key).decode()))
    set_mode("record")
    app(REAL.encode())
    with pytest.raises(llmtape.ConfigError, match="differ only in a secret"):
        app(DUMMY.encode())


@pytest.mark.parametrize(
    "spell",
    [
        lambda value: str({"pem": value}),
        lambda value: "Review: " + json.dumps({"pem": value}),
        lambda value: f"Log: {[json.dumps(value)]}",
        quote,
        quote_plus,
    ],
)
def test_a_secret_with_escapes_stays_out(
    clients, recording, replaying, monkeypatch, written, spell
):
    for run, word in (recording, "MARKER"), (replaying, "dummy"):
        monkeypatch.setenv("PRIVATE_KEY", value := f'-- BEGIN --\n{word}/0+1"é\\\n{word}==')
        with run():
            assert ask(clients.openai(), spell(value)) == f"Answer 1 to {spell(value)}"
    assert "MARKER" not in written()


@pytest.mark.parametrize(
    ("path", "secret", "dummy"),
    [
        ("/services/T1/B1/{}", REAL, "test"),
        ("/services/T1/B1/{}", REAL, "0" * 24),
        ("/workflows/T1/A1/44/{}", REAL, "test"),
        ("/api/webhooks/12/{}?wait=true", REAL, "test"),
        ("/api/v10/webhooks/12/{}", REAL, "test"),
        ("/trigger/done/with/key/{}", REAL, "test"),
        ("/hooks/{}", "k3j9x8w7q1m5n4b6v2c8z7y6tr", "a1b2c3d4e5f6g7h8i9j0k"),
        ("/IncomingWebhook/12/{}", "V2xQpLmzRtvBncKdHs_wYe-Tu", "a1b2c3d4e5f6g7h8i9j0k"),
        ("/webhook/{}/", str(uuid.UUID(int=7)), str(uuid.UUID(int=8))),
    ],
)
def test_a_webhooks_url_loses_its_secret(
    provider, recording, replaying, monkeypatch, written, path, secret, dummy
):
    provider.queue(wire.raw("ok"))
    for run, value in (recording, secret), (replaying, dummy):
        monkeypatch.setenv("ALERT_WEBHOOK_URL", url := provider.url + path.format(value))
        with run(services=["localhost"]):
            assert httpx2.post(url, json={"text": "Done."}).text == "ok"
    assert secret not in written()


@pytest.mark.parametrize("route", ["v2-payment-notifications", "sendSlackNotificationV2"])
def test_a_webhooks_route_in_words_is_kept(clients, recording, monkeypatch, written, route):
    monkeypatch.setenv("WEBHOOK_URL", f"https://app.test/hooks/{route}")
    with recording():
        ask(clients.openai(), f"Describe {route}.")
    assert GONE not in written()


def test_an_account_that_the_prompt_shows_replays_in_an_arn(
    clients, provider, recording, replaying
):
    provider.queue(says(arn := "arn:aws:iam::471108154711:root"))
    for run in recording, replaying:
        with run():
            assert ask(clients.openai(), "Trust the account 471108154711.") == arn
            ask(clients.openai(), f"Explain {arn}")


@pytest.mark.parametrize("field", ["access_token", "refreshToken", "client_secret"])
def test_the_fields_of_oauth_leave_tools_and_prompts(clients, recording, replaying, written, field):
    sign_in = llmtape.tool(lambda given: {field: "MARKER-new-1"}, name="sign_in")
    for run, value in (recording, REAL), (replaying, DUMMY):
        with run():
            result = sign_in({field: value})
            assert ask(clients.openai(), json.dumps(result)).startswith("Answer 1")
    assert result == {field: GONE}
    assert "MARKER" not in written()


@pytest.mark.parametrize("field", ["access_token", "refreshToken", "client_secret"])
def test_a_word_in_a_field_of_oauth_tells_two_prompts_apart(clients, recording, miss, field):
    with recording():
        ask(clients.openai(), json.dumps({field: "expired"}))
    assert "valid" in miss(ask, clients.openai(), json.dumps({field: "valid"}))


@pytest.mark.parametrize("field", ["access_token", "api_key"])
@pytest.mark.parametrize("value", ["YOUR_OWN_ONE", "tok_demo_12345"])
def test_an_example_or_a_value_from_the_prompt_replays_in_an_answers_field(
    clients, provider, recording, replaying, field, value
):
    answer = json.dumps({field: value, "help": f"Send {value}."})
    provider.queue(wire.whole(answers.chat(answer)))
    for run in recording, replaying:
        with run():
            assert ask(clients.openai(), "Mine is tok_demo_12345.") == answer
            ask(clients.openai(), answer)


@pytest.mark.parametrize("value", ["string", "not set", "YOUR_ACCESS_TOKEN_HERE"])
def test_ordinary_text_replays_in_an_answers_field_of_oauth(
    clients, provider, recording, replaying, value
):
    answer = json.dumps({"access_token": value, "token_type": value})
    provider.queue(wire.whole(answers.chat(answer)))
    for run in recording, replaying:
        with run():
            assert ask(clients.openai()) == answer
            ask(clients.openai(), answer)


@pytest.mark.parametrize("field", ["api_key", "client_secret"])
@pytest.mark.parametrize("value", ['{"id": "1", "value": "MARKER"}', f"{{{uuid.UUID(int=7)}}}"])
def test_a_credential_in_braces_is_no_template(recording, replaying, field, value):
    look_up = llmtape.tool(lambda: {field: value}, name="look_up")
    for run in recording, replaying:
        with run():
            result = look_up()
    assert result == {field: GONE}
