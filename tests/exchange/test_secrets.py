"""No credential reaches a file or a message, and nothing else is touched."""

import json
import logging
import os
import re
from operator import attrgetter
from pathlib import Path

import pytest
import yaml
from click.testing import CliRunner

import llmtape
from llmtape._cli.main import main
from llmtape._config import process
from llmtape._request.request import StoredRequest, fingerprint
from tests.support import answers, wire
from tests.support.calls import ask, send, text_of
from tests.support.results import done, every

KEY = "MARKER-key-0123456789abcdef"
SHAPED = "sk-proj-MARKER0123456789abcdefghijABCDEFGHIJ0123456789"


@pytest.fixture
def leaks(tmp_path, caplog):
    """`leaks()` lists the files and log lines that hold a marker."""

    def leaks():
        folders = (tmp_path, Path(os.environ["LLMTAPE_CACHE_DIR"]))
        files = [path for folder in folders for path in folder.rglob("*") if path.is_file()]
        assert any(path.suffix == ".yaml" for path in files)
        in_files = [path for path in files if b"MARKER" in path.read_bytes() + bytes(path)]
        return in_files + [line for line in caplog.messages if "MARKER" in line]

    caplog.set_level(logging.DEBUG, "llmtape")
    return leaks


def tool_result(content):
    return {"messages": [{"role": "tool", "tool_call_id": "call_1", "content": content}]}


def test_the_key_stays_out_even_where_it_is_echoed(clients, provider, recording, miss, leaks, sdk):
    client = clients.make(sdk, api_key=KEY)
    with recording():
        ask(client, f"My key is {KEY}")
    assert KEY in str(provider.requests[0].headers)
    assert KEY.encode() in provider.requests[0].body
    assert "marker" not in miss(ask, client, f"Your key is {KEY}")
    assert leaks() == []


def test_the_query_cookies_and_organization_stay_out(clients, provider, recording, miss, leaks):
    client = clients.openai(
        organization="MARKER-org",
        project="MARKER-project",
        default_query={"key": "MARKER-query", "api_key": "MARKER-other"},
        default_headers={"cookie": "id=MARKER-cookie", "x-gateway-token": "MARKER-gateway"},
    )
    private = ("set-cookie", "openai-organization", "anthropic-organization-id", "x-unheard-of")
    provider.queue(wire.whole(answers.chat("Hello"), headers=dict.fromkeys(private, "a=MARKER")))
    with recording():
        ask(client)
    assert "marker" not in miss(ask, client, "Bye")
    assert leaks() == []


def test_a_key_quoted_in_a_saved_401_stays_out(clients, provider, recording, leaks, sdk):
    provider.queue(wire.failure(401, f"Incorrect API key provided: {KEY}."))
    with recording(record_errors=True), pytest.raises(Exception, match="Incorrect API key"):
        ask(clients.make(sdk, api_key=KEY))
    assert leaks() == []


@pytest.mark.parametrize("content", [KEY, f"export OTHER={SHAPED}", json.dumps({"env": SHAPED})])
def test_a_key_in_a_tool_result_stays_out(clients, recording, replaying, miss, leaks, content):
    client = clients.openai(api_key=KEY)
    with recording():
        ask(client, **tool_result(content))
    with replaying():
        assert ask(client, **tool_result(content)).startswith("Answer 1 to ")
    assert "marker" not in miss(ask, client, **tool_result(f"{content} and more"))
    assert leaks() == []


@pytest.mark.parametrize("secret", [KEY, SHAPED])
@pytest.mark.parametrize("size", [1, 11, 20])
def test_a_key_split_across_chunks_stays_out(
    clients, provider, recording, replaying, leaks, secret, size
):
    text = f"Use {secret} today"
    pieces = [text[start : start + size] for start in range(0, len(text), size)]
    provider.queue(wire.stream(*(answers.chat_chunk(content=p) for p in pieces), answers.DONE))
    client = clients.openai(api_key=KEY)
    with recording():
        ask(client, stream=True)
    with replaying():
        replayed = ask(client, stream=True)
    assert replayed.startswith("Use ") and replayed.endswith(" today")
    assert "MARK" not in replayed and "6789" not in replayed
    assert leaks() == []


def test_redact_keys_add_to_the_usual_ones_and_to_the_outer_tapes(
    clients, recording, replaying, leaks
):
    def send_secrets(suffix):
        names = ("Password", "pin", "API_KEY", "authorization")
        with llmtape.tape("inner", redact=["PIN"]):
            return ask(clients.openai(), metadata=dict.fromkeys(names, f"MARKER-{suffix}"))

    with recording(redact=["password"]):
        send_secrets("one")
    with replaying(redact=["password"]):
        assert send_secrets("two") == "Answer 1 to Hi"
    assert leaks() == []


@pytest.mark.parametrize(
    "prompt",
    ["Explain Bearer tokens", "This is a test", "A task-oriented risk-management-framework-review"],
)
def test_text_that_only_looks_like_a_secret_is_kept(clients, recording, replaying, prompt):
    for run in (recording, replaying):
        with run():
            assert ask(clients.openai(api_key="test"), prompt) == f"Answer 1 to {prompt}"


def test_a_tool_parameter_named_api_key_keeps_its_schema(clients, recording, cassettes):
    schema = {"type": "object", "properties": {"api_key": {"description": "The tenant's key"}}}
    with recording():
        ask(clients.anthropic(), tools=[{"name": "sign_in", "input_schema": schema}])
    assert b"The tenant's key" in cassettes()[0].read_bytes()


def test_an_mcp_servers_token_stays_out(clients, recording, leaks):
    server = {
        "type": "url",
        "name": "x",
        "url": "https://x.invalid",
        "authorization_token": "MARKER",
    }
    with recording():
        ask(clients.anthropic(), extra_body={"mcp_servers": [server]})
    assert leaks() == []


@pytest.fixture
def check():
    """`check()` lists what `llmtape check` finds."""

    def check():
        result = CliRunner().invoke(main, ["check", "--json"])
        assert "MARKER" not in result.output
        return [problem["detail"] for problem in json.loads(result.stdout)["problems"]]

    return check


def said(*texts):
    return [{"role": "user", "content": text} for text in texts]


def mcp(**fields):
    return {"type": "mcp", "server_label": "shop", "server_url": "https://shop.invalid", **fields}


def respond(client, *tools, **options):
    options = {"model": "gpt-test", "input": "Hi", **options}
    return client.responses.create(tools=list(tools), **options)


def feature(holder, path):
    try:
        return attrgetter(path)(holder)
    except AttributeError:
        pytest.skip(f"this release of the SDK has no {path}")


def retrieval(secret):
    api = {"auth_config": {"api_key_config": {"api_key_string": secret}}}
    return {"tools": [{"retrieval": {"external_api": api}}]}


def azure_search(**authentication):
    source = {"type": "azure_search", "parameters": {"authentication": authentication}}
    return {"data_sources": [source]}


def gemini_body(**body):
    return {"http_options": {"extra_body": body}}


CREDENTIAL_FIELDS = {
    "mcp headers": lambda c, s: respond(c.openai(), mcp(headers={"X-Shop": s})),
    "mcp authorization": lambda c, s: respond(c.openai(), mcp(authorization=s)),
    "mcp query": lambda c, s: respond(c.openai(), mcp(server_url=f"https://x.invalid?api_key={s}")),
    "mcp user": lambda c, s: respond(c.openai(), mcp(server_url=f"https://me:{s}@x.invalid")),
    "loaded mcp tool": lambda c, s: respond(
        c.openai(),
        input=[{"type": "tool_search_output", "tools": [mcp(headers={"X-Shop": s})]}, *said("Hi")],
    ),
    "azure key": lambda c, s: ask(c.openai(), extra_body=azure_search(type="api_key", key=s)),
    "azure connection": lambda c, s: ask(c.openai(), extra_body=azure_search(connection_string=s)),
    "anthropic mcp query": lambda c, s: ask(
        c.anthropic(), extra_body={"mcp_servers": [{"url": f"https://x.invalid?token={s}"}]}
    ),
    "gemini apiKey": lambda c, s: ask(
        c.gemini(), config=gemini_body(tools=[{"parallelAiSearch": {"apiKey": s}}])
    ),
    "vertex external api": lambda c, s: ask(c.gemini(vertexai=True), config=retrieval(s)),
    "anthropic vault token": lambda c, s: feature(c.anthropic(), "beta.vaults.credentials").create(
        "vault", auth={"type": "static_bearer", "token": s, "mcp_server_url": "https://x.invalid"}
    ),
    "anthropic vault oauth": lambda c, s: feature(c.anthropic(), "beta.vaults.credentials").create(
        "vault", auth={"type": "mcp_oauth", "access_token": s, "refresh": {"refresh_token": s}}
    ),
    "gemini bearer": lambda c, s: feature(c.gemini(), "credentials").create(
        id="shop", type="bearer_token", token=s
    ),
    "gemini variable": lambda c, s: feature(c.gemini(), "credentials").create(
        id="shop", type="environment_variable", injection_location="header", value=s
    ),
}


@pytest.mark.filterwarnings("ignore:.*experimental")
@pytest.mark.parametrize("name", CREDENTIAL_FIELDS)
def test_an_sdks_credential_field_stays_out_and_does_not_count(
    clients, provider, recording, replaying, leaks, check, name
):
    if "vault" in name or name in ("gemini bearer", "gemini variable"):
        provider.queue(wire.whole({"id": "shop"}))
    with recording():
        CREDENTIAL_FIELDS[name](clients, "MARKER-1")
    assert b"MARKER-1" in provider.requests[0].body
    with replaying() as tape:
        CREDENTIAL_FIELDS[name](clients, "dummy")
    assert tape.call_count == 1
    assert leaks() == check() == []


@pytest.mark.parametrize("stream", [False, True])
def test_a_credential_that_the_answer_lists_among_its_tools_stays_out(
    clients, provider, recording, leaks, check, stream
):
    tool = mcp(headers={"X-Shop": "MARKER-1"}, server_url="https://x.invalid?key=MARKER-2")
    item = {"type": "tool_search_output", "tools": [tool]}
    body = answers.response("Hello") | {"tools": [tool], "output": [item]}
    events = [
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": body},
    ]
    provider.queue(wire.stream(*events) if stream else wire.whole(body))
    with recording():
        list(respond(clients.openai(), tool, stream=stream))
    assert leaks() == check() == []


def test_a_client_secret_in_an_answer_stays_out(clients, provider, recording, leaks):
    provider.queue(wire.whole({"value": "ek_MARKER0123456789abcdef0123456789"}))
    provider.queue(wire.whole({"client_secret": {"value": "MARKER"}}))
    with recording():
        for path in ("client_secrets", "sessions"):
            clients.openai().post(f"/realtime/{path}", cast_to=object, body={})
    assert leaks() == []


@pytest.mark.parametrize(
    "item",
    [
        {"type": "web_search_call", "action": {"type": "open_page", "url": "https://a.b?key=c"}},
        {"type": "local_shell_call", "action": {"type": "exec", "env": {"SORT_KEY": "name"}}},
    ],
)
def test_what_the_model_wrote_can_be_sent_back_in_replay(
    clients, provider, recording, replaying, item
):
    provider.queue(wire.whole(answers.response("") | {"output": [item]}))
    for run in (recording, replaying):
        with run():
            (wrote,) = respond(clients.openai()).to_dict(warnings=False)["output"]
            respond(clients.openai(), input=[wrote])
        assert wrote == item


def test_the_signed_link_to_a_new_image_replays(clients, provider, recording, replaying):
    link = "https://images.invalid/1.png?se=2025&sig=abc"
    provider.queue(wire.whole({"created": 1, "data": [{"url": link}]}))
    for run in (recording, replaying):
        with run():
            assert clients.openai().images.generate(prompt="A cat").data[0].url == link


@pytest.mark.parametrize(
    "before", ["\x1b[31m", "\x1b[1;38;5;196m", "\x1b[m", "\\x1b[0m", "Bearer+"]
)
def test_a_key_stays_out_whatever_comes_before_it(clients, sdk, recording, leaks, before):
    with recording():
        ask(clients.make(sdk), f"{before}{SHAPED}")
        ask(clients.make(sdk), json.dumps({"log": f"{before}{SHAPED}"}), stream=True)
    assert leaks() == []


@pytest.mark.parametrize("key", [KEY, SHAPED, "MARKER.12"], ids=["own", "shaped", "short"])
@pytest.mark.parametrize("as_mask", [str, re.escape, re.compile])
def test_a_key_given_as_a_mask_stays_out(clients, recording, replaying, leaks, key, as_mask):
    client = clients.openai(api_key=key)
    with recording(mask=[as_mask(key), "uuid"]):
        ask(client)
    with replaying(mask=[as_mask(key), "uuid"]):
        assert ask(client) == "Answer 1 to Hi"
    with pytest.raises(llmtape.CassetteNotFoundError), replaying(mask=[as_mask(key)]):
        ask(client, "Bye")
    assert leaks() == []


@pytest.mark.parametrize(
    ("arguments", "shown"),
    [
        ("--api-key MARKER -v", "--api-key '[REDACTED]' -v"),
        ("--openai_api_key=MARKER", "'--openai_api_key=[REDACTED]'"),
        ("--token MARKER --max-tokens 5", "--token '[REDACTED]' --max-tokens 5"),
        ("--db pg://me:MARKER@host/db", "--db 'pg://me:[REDACTED]@host/db'"),
        (f"-k {KEY}", "-k '[REDACTED]'"),
    ],
)
def test_a_miss_does_not_quote_a_key_from_the_command_line(
    clients, recording, replaying, monkeypatch, leaks, arguments, shown
):
    client = clients.openai(api_key=KEY)
    with recording():
        ask(client)
    monkeypatch.delenv("PYTEST_CURRENT_TEST")
    monkeypatch.setattr(process, "state", process.state._replace(pytest_words=None))
    monkeypatch.setattr("sys.orig_argv", ["python", "app.py", *arguments.split()])
    with pytest.raises(llmtape.CassetteNotFoundError) as caught, replaying():
        ask(client, "Bye")
    assert f"app.py {shown}".replace("'", "") in str(caught.value).replace("'", "")
    assert leaks() == []


EMAILS = [re.compile(r"\S+@example\.com")]


def account(password):
    return json.dumps({"user": "ada", "password": password, "note": f"Try {password} first"})


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("rules", "prompt"), [(["password"], account), (EMAILS, "Write to {}@example.com now".format)]
)
async def test_a_repeated_value_stays_out_and_replays_as_this_runs(
    make_client, sdk, recording, replaying, leaks, rules, prompt, stream
):
    for run, secret in ((recording, "MARKER-1"), (replaying, "other-22")):
        with run(redact=rules):
            answer = send(make_client(sdk), prompt(secret), stream=stream)
            chunks = await every(answer) if stream else [await done(answer)]
        assert "".join(map(text_of, chunks)) == f"Answer 1 to {prompt(secret)}"
    assert leaks() == []


@pytest.mark.parametrize(
    ("replayed", "shown"), [('a "new" one', 'a "new" one'), ("x", "[REDACTED]")]
)
def test_the_turn_after_a_repeated_value_matches(
    clients, provider, recording, replaying, leaks, check, replayed, shown
):
    def converse(password):
        messages = said(json.dumps({"password": password}))
        first = ask(clients.openai(), messages=messages)
        return first, ask(clients.openai(), messages=messages + said(first, "Thanks"))

    provider.queue(wire.whole(answers.chat("It is MARKER-1.")))
    with recording(redact=["password"]):
        converse("MARKER-1")
    with replaying(redact=["password"]):
        assert converse(replayed) == (f"It is {shown}.", "Answer 2 to Thanks")
    assert leaks() == check() == []


def test_an_address_that_the_model_made_up_does_not_shift_the_others(
    clients, provider, recording, replaying, leaks
):
    def converse(one, other):
        first = ask(clients.openai(), "Who is in charge?")
        return ask(clients.openai(), messages=said(first, f"Add {one} and {other}"))

    provider.queue(wire.whole(answers.chat("Ask MARKER0@example.com")))
    provider.queue(wire.whole(answers.chat("<MARKER2@example.com>, **MARKER1@example.com**")))
    with recording(redact=EMAILS):
        converse("MARKER1@example.com", "MARKER2@example.com")
    with replaying(redact=EMAILS):
        found = converse("ann@example.com", "bob@example.com")
    assert found == "<bob@example.com>, **ann@example.com**"
    assert leaks() == []


def test_a_password_that_is_also_a_fields_name_matches(clients, recording, replaying):
    for run, password in ((recording, "hunter22"), (replaying, "password")):
        with run(redact=["password"]):
            prompt = json.dumps({"password": password})
            assert ask(clients.openai(), prompt) == f"Answer 1 to {prompt}"


def test_a_pattern_leaves_the_model_the_settings_and_images_alone(
    clients, sdk, recording, replaying
):
    client, rules = clients.make(sdk), [re.compile(r"\d{4}|[0-9a-f]{32}")]
    with recording(redact=rules):
        ask(client, "A" * 2000, model="m-2024")
    for prompt, model in (("A" * 2000, "m-2025"), ("B" * 2000, "m-2024")):
        with pytest.raises(llmtape.CassetteNotFoundError), replaying(redact=rules):
            ask(client, prompt, model=model)


def test_a_pattern_in_the_config_file_is_applied_and_checked(project, provider, leaks):
    source = """
        import sys, llmtape, openai
        with llmtape.tape(sys.argv[1]):
            openai.OpenAI().responses.create(model="m", input=f"Mail {sys.argv[2]}@example.com")
    """
    project.write("app.py", source)
    recording = {**provider.env, "LLMTAPE_MODE": "record"}
    project.python("app.py", "before", "pat", env=recording)
    project.write(".llmtape.toml", r"""redact = ["pin", {pattern = '\S+@example\.com'}]""")
    project.python("app.py", "after", "MARKER", env=recording)
    assert leaks() == []
    report = project.python("-m", "llmtape", "check", "--json", check=False).stdout
    assert {each["name"].partition("_")[0] for each in json.loads(report)["problems"]} == {"before"}
    assert "pat@" not in report


@pytest.mark.parametrize("entry", [r"\S+@example\.org", "[0-9]{16}", "user.password", ""])
def test_a_pattern_or_a_path_given_as_a_name_is_refused(recording, entry):
    with pytest.raises(llmtape.ConfigError, match=r"last name alone.*re\.compile"):
        recording(redact=[entry])


def test_kept_headers_replay_but_never_a_credential(
    clients, provider, recording, replaying, leaks, check
):
    private = dict.fromkeys(["set-cookie", "x-api-key", "openai-organization"], "MARKER")
    headers = {"x-ratelimit-remaining-tokens": "99", "x-seen": f"Bearer {KEY}", **private}
    provider.queue(wire.whole(answers.chat("Hello"), headers=headers))
    create = clients.openai(api_key=KEY).chat.completions.with_raw_response.create
    with recording(keep_headers=["*"]):
        create(model="m", messages=[])
    with replaying():
        replayed = create(model="m", messages=[])
    assert replayed.headers["x-ratelimit-remaining-tokens"] == "99"
    assert replayed.parse().choices[0].message.content == "Hello"
    assert leaks() == check() == []


def test_check_finds_no_secret_in_a_header_that_counts(clients, recording, check):
    with recording(match=["header.x-route"]):
        ask(clients.openai(), extra_headers={"x-route": "eu"})
    assert check() == []


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("depth", [600, 5000, 200_000])
@pytest.mark.parametrize("brackets", [("[", "]"), ('{"a":', "}")])
def test_a_deep_answer_with_a_key_is_redacted_or_refused(
    clients, provider, recording, saved, stream, depth, brackets
):
    text = f'{{"a":{brackets[0] * depth}"{SHAPED}"{brackets[1] * depth}}}'
    kind = "text/event-stream" if stream else "application/json"
    provider.queue(
        wire.raw(f"data: {text}\n\n{answers.DONE}" if stream else text, content_type=kind)
    )
    create = clients.openai().chat.completions.with_streaming_response.create
    try:
        # Such a body is no chat answer, and would not be saved otherwise.
        with (
            recording(record_errors=True),
            create(model="m", messages=[], stream=stream) as response,
        ):
            response.read()
    except llmtape.CassetteError as error:
        assert "limit of 200 levels" in str(error)
    else:
        assert saved()
    assert not any(b"MARKER" in content for content in saved().values())


@pytest.mark.parametrize(
    ("fields", "place"),
    [
        ({"tools": [mcp(headers={"X-Shop": "MARKER"})]}, "tools.headers.X-Shop"),
        ({"tools": [mcp(server_url="https://x.invalid?api_key=MARKER")]}, "tools.server_url"),
        ({"tools": [{"exaAiSearch": {"apiKey": "MARKER"}}]}, "tools.exaAiSearch.apiKey"),
        ({"auth": {"token": "MARKER"}}, "auth.token"),
        (azure_search(key="MARKER"), "authentication.key"),
        ({"type": "environment_variable", "value": "MARKER"}, "value"),
        ({"user": f"\x1b[31m{SHAPED}"}, "user"),
        ({"user": "ek_MARKER0123456789abcdef0123456789"}, "user"),
    ],
    ids=range(8),
)
def test_a_version_2_file_with_a_secret_replays_is_reported_and_is_never_quoted(
    clients, cassette_dir, replaying, miss, check, fields, place
):
    body = {"model": "gpt-test", "messages": said("Hi"), **fields}
    request = StoredRequest("POST localhost/v1/chat/completions", (), body)
    digest = fingerprint(request)
    cassette = {
        "cassette_version": 2,
        "provider": "openai",
        "request": {"fingerprint": digest, "url": request.url, "normalized": body},
        "responses": [{"body": answers.chat("Hello")}],
        "metadata": {"function_name": "chat"},
    }
    cassette_dir.mkdir()
    (cassette_dir / f"chat_{digest[7:19]}.yaml").write_text(
        yaml.safe_dump(cassette, sort_keys=False)
    )
    with replaying():
        assert ask(clients.openai(), extra_body=fields) == "Hello"
    (found,) = check()
    assert found.endswith(place)
    assert "marker" not in miss(ask, clients.openai(), "Bye")
    assert not any(b"MARKER" in path.read_bytes() for path in Path.home().rglob("*.jsonl"))
