"""Small differences that change an answer, and made-up ones that don't."""

import gzip
import json
import re

import pytest
import requests

import llmtape
from tests.support import answers, routes, wire
from tests.support.calls import ask, send
from tests.support.clients import Clients
from tests.support.provider import Provider
from tests.support.results import done


@pytest.mark.parametrize("stream", [False, True])
def test_a_decision_under_authorization_counts_and_replays(
    clients, sdk, recording, replaying, stream
):
    client = clients.make(sdk)
    prompts = [json.dumps({"authorization": word}) for word in ("approved", "declined")]
    with recording():
        said = [ask(client, prompt, stream=stream) for prompt in prompts]
    with replaying():
        assert [ask(client, prompt, stream=stream) for prompt in prompts[::-1]] == said[::-1]


@pytest.mark.parametrize(
    ("sdk", "stream", "answer"),
    [
        ("openai", False, answers.chat),
        ("openai", True, answers.chat_events),
        ("anthropic", False, answers.message),
        ("anthropic", True, answers.message_events),
        ("gemini", False, answers.generated),
        ("gemini", True, answers.generated_events),
    ],
)
def test_an_answer_that_is_such_a_decision_replays(
    clients, provider, recording, replaying, sdk, stream, answer
):
    text = '{"authorization": "approved"}'
    provider.queue(wire.stream(*answer(text)) if stream else wire.whole(answer(text)))
    for run in (recording, replaying):
        with run():
            assert ask(clients.make(sdk), stream=stream) == text


def schema(*names):
    inner = {"type": "object", "properties": {name: {"type": "string"} for name in names}}
    return {"type": "object", "properties": {"result": inner}}


def tool(schema):
    return {"type": "function", "function": {"name": "grade", "parameters": schema}}


def gemini_tool(schema):
    declaration = {"name": "grade", "parameters_json_schema": schema}
    forced = {"function_calling_config": {"mode": "ANY"}}
    return {"tools": [{"function_declarations": [declaration]}], "tool_config": forced}


def posted(path, body):
    return lambda c, s: c.openai().post(path, cast_to=object, body=body(s))


WITH_SCHEMA = {
    "chat": lambda c, s: ask(
        c.openai(), response_format={"type": "json_schema", "json_schema": {"schema": s}}
    ),
    "chat tool": lambda c, s: ask(c.openai(), tools=[tool(s)], tool_choice="required"),
    "responses": lambda c, s: c.openai().responses.create(
        model="m", input="Hi", text={"format": {"type": "json_schema", "schema": s}}
    ),
    "anthropic": lambda c, s: ask(
        c.anthropic(), extra_body={"output_config": {"format": {"schema": s}}}
    ),
    "anthropic tool": lambda c, s: ask(
        c.anthropic(),
        tools=[{"name": "grade", "input_schema": s}],
        tool_choice={"type": "tool", "name": "grade"},
    ),
    "anthropic batch": lambda c, s: c.anthropic().messages.batches.create(
        requests=[{"custom_id": "a", "params": {"output_config": {"format": {"schema": s}}}}]
    ),
    "gemini": lambda c, s: ask(c.gemini(), config={"response_json_schema": s}),
    "gemini tool": lambda c, s: ask(c.gemini(), config=gemini_tool(s)),
    "interactions": posted("/interactions", lambda s: {"response_format": s}),
    "list of formats": posted("/interactions", lambda s: {"response_format": [{"schema": s}]}),
}


@pytest.mark.parametrize("name", WITH_SCHEMA)
def test_the_order_of_the_answers_properties_counts(
    clients, provider, recording, replaying, miss, name
):
    call, first = WITH_SCHEMA[name], schema("reasoning", "answer")
    if "batch" in name:
        provider.queue(wire.whole({"id": "batch"}))
    with recording():
        call(clients, first)
    with replaying(mask=["uuid"], ignore=["user"]):  # under which the stored request is read
        call(clients, dict(reversed(first.items())))
    message = miss(call, clients, schema("answer", "reasoning"))
    assert 'the order changed: ["reasoning", "answer"] -> ["answer", "reasoning"]' in message


def test_the_order_in_a_tool_that_need_not_be_called_does_not_count(clients, recording, replaying):
    for run, names in ((recording, "ab"), (replaying, "ba")):
        with run():
            assert ask(clients.openai(), tools=[tool(schema(*names))]) == "Answer 1 to Hi"


def with_headers(clients, sdk, headers):
    if sdk == "gemini":
        return clients.gemini(http_options={"headers": headers})
    return clients.make(sdk, default_headers=headers)


@pytest.mark.parametrize(
    ("sdk", "header"),
    [
        ("anthropic", "X-Amzn-Bedrock-GuardrailIdentifier"),
        ("anthropic", "X-Amzn-Bedrock-GuardrailVersion"),
        ("openai", "x-policy-id"),
        ("gemini", "X-Vertex-AI-LLM-Request-Type"),
    ],
)
def test_a_providers_header_that_changes_the_answer_counts(
    clients, recording, replaying, miss, sdk, header
):
    with recording():
        ask(with_headers(clients, sdk, {header: "one", "x-trace": "a"}))
    with replaying():
        assert ask(with_headers(clients, sdk, {header: "one"})) == "Answer 1 to Hi"
    with replaying(ignore=[f"header.{header.lower()}"]):
        assert ask(clients.make(sdk)) == "Answer 1 to Hi"
    for headers in ({header: "two"}, {}):
        assert f"header.{header.lower()}" in miss(ask, with_headers(clients, sdk, headers))


def test_match_makes_a_header_count(clients, sdk, recording, replaying):
    routed = [with_headers(clients, sdk, h) for h in ({"X-Route": "eu"}, {"X-Route": "us"}, {})]
    with recording(match=["header.X-Route"]):
        said = [ask(client) for client in routed]
    with replaying(match="header.x-route"):
        assert [ask(client) for client in routed[::-1]] == said[::-1]
    missing = pytest.raises(llmtape.CassetteNotFoundError, match=r"header\.x-route")
    with missing, replaying(match=["header.x-route"]):
        ask(with_headers(clients, sdk, {"X-Route": "asia"}))


@pytest.fixture
def second_client():
    server = Provider()
    made = Clients(server.url)
    server.queue(wire.whole(answers.chat("From the second")))
    yield made.openai()
    made.close()
    server.stop()


def test_match_makes_a_local_port_count(clients, second_client, recording, replaying, logged):
    with recording(match=["port"]):
        ask(clients.openai())
        ask(second_client)
    with replaying(match=["port"]):
        assert [ask(second_client), ask(clients.openai())] == ["From the second", "Answer 1 to Hi"]
    assert logged() == []


@pytest.mark.parametrize("entry", ["port", "header.x-route"])
def test_a_cassette_from_before_match_does_not_serve(clients, recording, replaying, entry):
    with recording():
        ask(clients.openai(), extra_headers={"x-route": "eu"})
    with pytest.raises(llmtape.CassetteNotFoundError), replaying(match=[entry]):
        ask(clients.openai())


BAD_OPTIONS = [
    ("match", ["header.Authorization"], "credential"),
    ("match", ["header.x-api-key"], "credential"),
    ("match", ["header.cookie"], "credential"),
    ("match", ["host"], "'host'"),
    ("match", ["header."], "'header.'"),
    ("match", ["header.x-*"], "'header.x-*'"),
    ("match", [1], "[1]"),
    ("match", True, "True"),
    ("keep_headers", ["Set-Cookie"], "credential"),
    ("keep_headers", ["a: b"], "'a: b'"),
    ("redact", [{"pattern": "("}], "'('"),
    ("redact", [{"pattern": "a{99999999999999999999}"}], "no regular expression"),
    ("redact", [{"regex": "a"}], "'regex'"),
    ("redact", [re.compile(b"a")], "b'a'"),
]


@pytest.mark.parametrize(("key", "value", "named"), BAD_OPTIONS)
def test_a_bad_value_in_code_is_named(key, value, named):
    with pytest.raises(llmtape.ConfigError) as caught, llmtape.tape(**{key: value}):
        pass
    assert key in str(caught.value)
    assert named in str(caught.value)


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ('match = ["header.authorization"]', "credential"),
        ('match = "port"', "a list"),
        ('redact = [{pattern = "("}]', "no regular expression"),
    ],
)
def test_a_bad_value_in_a_config_file_is_named(project, line, named):
    project.write(".llmtape.toml", line)
    failed = project.run("import llmtape\nwith llmtape.tape(): pass", check=False)
    assert re.search(rf"ConfigError: .*\.llmtape\.toml: {line.split()[0]} .*{named}", failed.stderr)


def test_a_marker_takes_match_and_names_a_bad_value(project, provider):
    source = """
        import openai, pytest

        @pytest.mark.llm_record(match=["header.x-route"])
        def test_good():
            openai.OpenAI(default_headers={"x-route": "eu"}).responses.create(model="m", input="Hi")

        @pytest.mark.llm_record(match=["prot"])
        def test_bad():
            pass
    """
    project.write("test_a.py", source)
    shown = project.python("-m", "pytest", "--llm-record", env=provider.env, check=False).stdout
    assert "1 passed" in shown
    assert re.search("llm_record: match takes .* not 'prot'", shown)
    (cassette,) = project.root.rglob("*.yaml")
    assert "x-route: eu" in cassette.read_text()


def test_keep_headers_stores_those_that_it_names(clients, provider, recording, replaying, sdk):
    def headers():
        client = clients.make(sdk)
        if sdk == "gemini":
            return send(client).sdk_http_response.headers
        return send(client.with_raw_response).headers

    def answer(request):
        response = routes.answer(request)
        response.headers |= {"X-RateLimit-Remaining-Tokens": "99", "x-other": "1"}
        return response

    provider.queue(answer)
    with recording(keep_headers=["X-RateLimit-*"]):
        headers()
    with replaying():
        replayed = headers()
    assert replayed["x-ratelimit-remaining-tokens"] == "99"
    assert "x-other" not in replayed


async def test_a_batch_of_files_replays_whichever_upload_ends_first(
    make_client, provider, recording, replaying
):
    def upload(request):
        return wire.whole({"id": "file-a" if b"first" in request.body else "file-b"})

    async def upload_all(*contents):
        batches = make_client("openai").vector_stores.file_batches
        files = [("notes.txt", content) for content in contents]
        batch = await done(batches.upload_and_poll("store", files=files, max_concurrency=1))
        return batch.status

    counts = {"in_progress": 0}
    batch = wire.whole({"id": "batch", "status": "completed", "file_counts": counts})
    provider.queue(upload, upload, batch, batch)
    with recording():
        await upload_all(b"first", b"second")
    with replaying():
        assert await upload_all(b"second", b"first") == "completed"


@pytest.mark.parametrize("source", ["gs://bucket/in.jsonl", "bq://shop.data.in"])
async def test_a_vertex_batch_replays_under_the_name_that_the_sdk_makes_up(
    make_client, provider, recording, replaying, source
):
    from google.oauth2.credentials import Credentials

    place = {"project": "p", "location": "us", "credentials": Credentials("token")}
    client = make_client("gemini", vertexai=True, api_key=None, **place)
    provider.queue(wire.whole({"name": "jobs/1"}))
    for run in (recording, replaying):
        with run():
            assert (await done(client.batches.create(model="m", src=source))).name == "jobs/1"
    with pytest.raises(llmtape.CassetteNotFoundError, match="mine"), replaying():
        await done(client.batches.create(model="m", src=source, config={"display_name": "mine"}))


@pytest.mark.parametrize("header", ["x-portkey-provider", "Helicone-Target-Url", "x-litellm-tags"])
def test_a_gateways_routing_header_counts(clients, recording, miss, header):
    with recording():
        ask(clients.openai(), extra_headers={header: "first"})
    assert f"header.{header.lower()}" in miss(ask, clients.openai(), extra_headers={header: "next"})


@pytest.mark.parametrize("api", ["chat", "responses"])
def test_the_spelling_of_a_tool_calls_arguments_does_not_count(
    clients, recording, replaying, miss, api
):
    def turn(arguments):
        function = {"name": "find", "arguments": arguments}
        if api == "responses":
            items = [{"type": "function_call", "call_id": "a", **function}]
            return clients.openai().responses.create(model="gpt-test", input=items).id
        called = {"role": "assistant", "tool_calls": [{"id": "a", "function": function}]}
        return ask(clients.openai(), messages=[called, {"role": "user", "content": "Go on"}])

    with recording():
        recorded = turn('{"id":"Å 1"}')
    with replaying():
        assert turn('{"id": "\\u00c5 1"}') == recorded
    assert "arguments" in miss(turn, '{"id":"Å1"}')


def post_packed(url, prompt, **options):
    body = {"model": "gpt-test", "messages": [{"role": "user", "content": prompt}]}
    content = gzip.compress(json.dumps(body).encode(), **options)
    headers = {"content-type": "application/json", "content-encoding": "gzip"}
    return requests.post(f"{url}/chat/completions", content, headers=headers).json()


@pytest.mark.parametrize("through_server", [False, True])
def test_a_compressed_body_counts_by_its_text(
    provider, recording, replaying, monkeypatch, through_server
):
    def call(prompt, **options):
        if not through_server:
            return post_packed(f"{provider.url}/v1", prompt, **options)
        with llmtape.serve() as server:
            return post_packed(server.env["OPENAI_BASE_URL"], prompt, **options)

    monkeypatch.setenv("OPENAI_BASE_URL", f"{provider.url}/v1")
    provider.queue(wire.whole(answers.chat("Hello")))
    with recording() as t:
        recorded = call("Hi", mtime=1)
    assert b'"Hi"' in gzip.decompress(provider.requests[0].body)
    assert t.last_call.model == "gpt-test"
    with replaying():
        assert call("Hi", mtime=2, compresslevel=1) == recorded
    with pytest.raises(llmtape.CassetteNotFoundError, match="Bye"), replaying():
        call("Bye")
