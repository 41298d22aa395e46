"""`llmtape.serve`: the same cassettes, scripts and log, for a client that is not in the process."""

import base64
import gzip
import http.client
import io
import json
import socket
import threading
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, nullcontext

import anthropic
import openai
import pytest
import requests
import yaml
from google.genai import errors as gemini_errors

import llmtape
from tests.adapters.server.talking import CHAT, chat, post, question, sending
from tests.support import answers, wire
from tests.support.calls import ask
from tests.support.provider import KEY
from tests.support.stacks import Proxy

VARIABLES = {
    "openai": "OPENAI_BASE_URL",
    "anthropic": "ANTHROPIC_BASE_URL",
    "gemini": "GOOGLE_GEMINI_BASE_URL",
}


@pytest.fixture
def through(clients):
    """A real SDK's client, pointed at the server."""

    def through(server, sdk, **options):
        url = server.env[VARIABLES[sdk]]
        if sdk == "gemini":
            return clients.gemini(http_options={"base_url": url})
        return clients.make(sdk, base_url=url, **options)

    return through


@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
def test_a_call_is_taped_once_and_as_if_it_were_made_here(
    sdk, stream, through, clients, provider, set_mode, cassettes
):
    set_mode("record")
    with llmtape.tape("served") as tape, llmtape.serve() as server:
        said = ask(through(server, sdk), stream=stream)
    assert [(call.provider, call.source, call.text) for call in tape.calls] == [
        (sdk, "recorded", said)
    ]
    with llmtape.tape("direct"):
        ask(clients.make(sdk), stream=stream)
    direct, served = (yaml.safe_load(path.read_bytes()) for path in cassettes())
    assert served["request"] == direct["request"]
    assert KEY in str(provider.requests[0].headers) and KEY not in str(served)

    provider.stop()
    set_mode(None)
    with llmtape.tape("served") as tape, llmtape.serve() as server:
        assert ask(through(server, sdk), stream=stream) == said
    assert tape.call_count == 1
    with llmtape.tape("served"):
        assert ask(clients.make(sdk), stream=stream) == said


@pytest.mark.parametrize("library", ["requests", "urllib"])
def test_no_other_client_here_tapes_it_or_warns(library, set_mode, caplog):
    headers = {"content-type": "application/json"}
    for mode in "record", "replay":
        set_mode(mode)
        with llmtape.tape("app", untaped="refuse") as tape, llmtape.serve() as server:
            if library == "requests":
                requests.post(server.url + CHAT, json=question()).raise_for_status()
            else:
                body = json.dumps(question()).encode()
                urllib.request.urlopen(
                    urllib.request.Request(server.url + CHAT, body, headers)
                ).close()
        assert tape.call_count == 1
    assert not caplog.text


def test_a_taped_child_leaves_its_call_to_the_server(project, provider, set_mode, cassettes):
    program = """
        import llmtape, openai
        with llmtape.tape("child"):
            print(openai.OpenAI().responses.create(model="m", input="Hi").output_text)
        """
    for mode in "record", "replay":
        set_mode(mode)
        with llmtape.tape("parent") as tape, llmtape.serve() as server:
            done = project.run(program, env=server.env | {"LLMTAPE_MODE": mode})
        assert (done.stdout, done.stderr, tape.call_count) == ("Answer 1 to Hi\n", "", 1)
    assert (len(provider.requests), len(cassettes())) == (1, 1)
    assert not list(project.root.rglob("*.yaml"))


def test_a_script_answers():
    with llmtape.tape(script=["One", "Two"]) as tape, llmtape.serve() as server:
        assert [chat(server.url), chat(server.url, "Again")] == ["One", "Two"]
    assert tape.last_call["messages"][0]["content"] == "Again"


@pytest.mark.parametrize(
    ("kind", "raised"),
    [
        ("rate_limit", "RateLimitError"),
        ("connection", "APIConnectionError"),
        ("timeout", "InternalServerError"),
    ],
)
def test_a_scripted_error_outlasts_the_clients_retries(project, kind, raised):
    program = """
        import openai
        client = openai.OpenAI(max_retries=1)
        try:
            client.responses.create(model="m", input="Hi")
        except openai.APIError as error:
            print(type(error).__name__, client.responses.create(model="m", input="Hi").output_text)
        """
    with llmtape.tape(script=[llmtape.error(kind), "Next"]), llmtape.serve() as server:
        assert project.run(program, env=server.env).stdout == f"{raised} Next\n"


def test_a_miss_is_a_400_that_the_sdk_shows_and_fails_the_tape(sdk, through, provider):
    shown = openai.BadRequestError, anthropic.BadRequestError, gemini_errors.ClientError
    miss = pytest.raises(llmtape.CassetteNotFoundError)
    with miss, llmtape.tape("app") as tape, llmtape.serve() as server:
        with pytest.raises(shown, match="No answer for app") as raised:
            ask(through(server, sdk))
        assert getattr(raised.value, "code" if sdk == "gemini" else "status_code") == 400
    assert (len(tape.misses), provider.requests) == (1, [])


def test_dummy_keys_hide_the_real_ones_only_when_nothing_can_go_out(set_mode, monkeypatch):
    monkeypatch.setenv("GOOGLE_API_KEY", KEY)
    with llmtape.tape("app"), llmtape.serve() as replaying:
        pass
    set_mode("record-missing")
    with llmtape.tape("app"), llmtape.serve() as recording:
        pass
    assert sorted(recording.env) == sorted(VARIABLES.values())
    keys = {name.partition("_")[0]: key for name, key in replaying.env.items() if "KEY" in name}
    assert sorted(keys) == ["ANTHROPIC", "GEMINI", "GOOGLE", "OPENAI"] and KEY not in keys.values()


def test_it_adds_no_key_and_never_forwards_its_dummy(provider):
    with llmtape.serve() as server:
        with llmtape.tape("app", mode="record") as tape:
            chat(server.url, authorization=None)
            dummy = f"Bearer {server.env['OPENAI_API_KEY']}"
            assert "API key is missing" in chat(server.url, "Other", authorization=dummy)
            tape.misses.clear()
        [request] = provider.requests
    assert "authorization" not in request.headers


def test_upstreams_are_read_once(provider, set_mode, monkeypatch):
    set_mode("record")
    with llmtape.tape("app"), llmtape.serve() as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        assert chat(server.url) == "Answer 1 to Hi"


def test_without_a_base_url_the_providers_host_counts(monkeypatch, clients, set_mode, provider):
    real = openai.DefaultHttpxClient(base_url=provider.url)
    transport = type(real._transport)

    class Redirected(transport):
        def handle_request(self, request):
            request.url = real.base_url.copy_with(raw_path=request.url.raw_path)
            return super().handle_request(request)

    set_mode("record")
    with real, llmtape.tape("app"):
        client = openai.DefaultHttpxClient(transport=Redirected())
        ask(clients.openai(base_url="https://api.openai.com/v1", http_client=client))
    set_mode(None)
    monkeypatch.delenv("OPENAI_BASE_URL")
    with llmtape.tape("app"), llmtape.serve() as server:
        assert chat(server.url) == "Answer 1 to Hi"


def test_anthropics_path_may_lack_its_version():
    body = question(max_tokens=9)
    with llmtape.tape(script=["One", "Two"]), llmtape.serve() as server:
        said = [post(server.url, body, f"/llmtape/anthropic{v}/messages") for v in ("/v1", "")]
    assert [body["content"][0]["text"] for _, body in said] == ["One", "Two"]


def test_a_request_goes_to_the_innermost_open_tape_and_with_none_nowhere(provider, set_mode):
    set_mode("record")
    with llmtape.serve() as server:
        assert "No tape is open" in chat(server.url)
        with llmtape.tape(script=["outer"]):
            with llmtape.tape(script=["inner"]):
                assert chat(server.url) == "inner"
            assert chat(server.url) == "outer"
        assert post(server.url, question())[0] == 400
    assert provider.requests == []


def test_a_tape_that_could_not_be_entered_is_not_open(tmp_path):
    with llmtape.serve() as server:
        # The traceback keeps the half-made tape alive.
        with pytest.raises(llmtape.ScriptError) as kept, llmtape.tape(script=tmp_path / "no.yaml"):
            pass
        with llmtape.tape(script=["Mine"]):
            assert chat(server.url) == "Mine"
    assert "no.yaml" in str(kept.value)


def test_a_tape_that_was_open_elsewhere_before_the_server_gets_no_request():
    @llmtape.tape(script=["Not yours"])
    def unfinished():
        yield

    with closing(unfinished()) as generator:
        next(generator)
        with llmtape.serve() as server:
            assert "No tape is open" in chat(server.url)
            with llmtape.tape(script=["Mine"]):
                assert chat(server.url) == "Mine"


def test_tapes_side_by_side_each_keep_their_own_server():
    both = threading.Barrier(2, timeout=30)

    def run(name):
        with llmtape.tape(script=[name]), llmtape.serve() as own:
            both.wait()
            said = chat(own.url), chat(shared.url)
            both.wait()
        return said

    with llmtape.serve() as shared, ThreadPoolExecutor(2) as pool:
        results = list(pool.map(run, "ab"))
    assert [own for own, _ in results] == ["a", "b"]
    assert all("No tape is open" in refused for _, refused in results)


def test_a_call_from_a_tools_child_belongs_to_the_tool(set_mode):
    set_mode("record")
    with llmtape.tape("app") as tape, llmtape.serve() as server:
        llmtape.tool(lambda: chat(server.url, "Inside"))()
        chat(server.url, "Outside")
    assert [call.text for call in tape.calls] == ["Answer 2 to Outside"]


def test_off_mode_forwards_and_stores_nothing(set_mode, cassettes):
    set_mode("off")
    with llmtape.tape("app"), llmtape.serve() as server:
        assert chat(server.url) == "Answer 1 to Hi"
    assert not cassettes()


@pytest.mark.parametrize("mode", ["off", "record"])
def test_nothing_follows_the_head_of_an_answer_with_no_content(mode, provider, set_mode):
    """A client reads no body after a 204, so it would take any bytes for its next answer."""
    provider.queue(wire.raw(status=204))
    set_mode(mode)
    request = b"DELETE /llmtape/openai/v1/files/a HTTP/1.1\r\nhost: localhost\r\nconnection: close"
    with llmtape.tape("app"), llmtape.serve() as server:
        port = int(server.url.rpartition(":")[2])
        with socket.create_connection(("127.0.0.1", port), timeout=30) as connection:
            connection.sendall(request + b"\r\n\r\n")
            received = b"".join(iter(lambda: connection.recv(4096), b""))
    head, _, rest = received.partition(b"\r\n\r\n")
    assert (head.split()[1], rest) == (b"204", b"")


def test_chunks_arrive_as_they_are_sent_and_a_hang_up_loses_nothing(provider, set_mode):
    response = wire.stream(*answers.chat_events("One two three"))
    release = wire.held(response, after=2)
    provider.queue(response)
    set_mode("record")
    with llmtape.tape("app"), llmtape.serve() as server:
        with sending(server.url, question(stream=True)) as live:
            while b"One" not in live.readline():
                pass
        release.set()
    set_mode(None)
    with llmtape.tape("app") as tape, llmtape.serve() as server:
        with sending(server.url, question(stream=True)) as replayed:
            assert replayed.read().endswith(b"[DONE]\n\n")
        assert tape.last_call.text == "One two three"


def test_a_hang_up_before_a_whole_answer_loses_nothing(provider, set_mode, cassettes):
    arrived, release = threading.Event(), threading.Event()
    provider.queue(lambda _: (arrived.set(), release.wait(30), wire.whole(answers.chat("Late")))[2])
    body = json.dumps(question())
    set_mode("record")
    with llmtape.tape("app"), llmtape.serve() as server:
        client = http.client.HTTPConnection(server.url.removeprefix("http://"))
        client.request("POST", CHAT, body, {"content-type": "application/json"})
        assert arrived.wait(30)
        client.close()
        threading.Timer(0.2, release.set).start()
    assert "Late" in cassettes()[0].read_text()


def test_a_stream_that_breaks_upstream_breaks_for_the_client(provider, set_mode, cassettes):
    provider.queue(wire.stream(*answers.chat_events("One two")[:2], wire.DROP))
    set_mode("record")
    with (
        llmtape.tape("app"),
        llmtape.serve() as server,
        sending(server.url, question(stream=True)) as live,
        pytest.raises(http.client.IncompleteRead),
    ):
        live.read()
    assert not cassettes()


def test_an_interruption_does_not_wait_for_a_stream(provider, set_mode, cassette_dir):
    response = wire.stream(*answers.chat_events("One two"))
    release = wire.held(response, after=1)
    provider.queue(response)
    set_mode("record")
    with pytest.raises(KeyboardInterrupt), llmtape.tape("app"), llmtape.serve() as server:
        with sending(server.url, question(stream=True)) as live:
            live.readline()
        raise KeyboardInterrupt
    release.set()
    assert not cassette_dir.exists()


def test_a_providers_error_is_passed_on_and_an_absent_provider_drops_the_call(provider, set_mode):
    provider.queue(wire.failure(429, "Slow down."))
    set_mode("record")
    with llmtape.tape("app"), llmtape.serve() as server:
        assert post(server.url, question())[0] == 429
        provider.stop()
        with pytest.raises(ConnectionError):
            chat(server.url)


def test_a_body_may_come_in_chunks():
    body = json.dumps(question("In pieces")).encode()
    chunks = b"".join(b"%x\r\n%b\r\n" % (len(part), part) for part in (body[:9], body[9:], b""))
    with llmtape.tape(script=[lambda call: call["messages"][0]["content"]]), llmtape.serve() as it:
        _, answer = post(it.url, chunks, content_length=None, transfer_encoding="chunked")
    assert answer["choices"][0]["message"]["content"] == "In pieces"


CHUNKED = {"content_length": None, "transfer_encoding": "chunked"}


@pytest.mark.parametrize(
    ("body", "options", "status", "message"),
    [
        (b'{"model": ', {}, 400, "not valid JSON"),
        (b"\xff", {"content_type": "text/plain"}, 400, "not valid JSON"),
        (b"", {}, 400, "not valid JSON"),
        (b"{}", {"path": "/v1/chat/completions"}, 404, "/llmtape/openai/v1"),
        (b"{}", {"path": "/llmtape/openai/v1/%2e%2e/admin"}, 404, "no such route"),
        (b"{}", {"path": f"http://other.test{CHAT}"}, 404, "no such route"),
        (b"", {"method": "OPTIONS"}, 405, "no OPTIONS requests"),
        (b"", {"method": "HEAD"}, 405, "no HEAD requests"),
        (b"{}", {"host": "other.test"}, 403, "Host"),
        (b"{}", {"host": "localhost.other.test:80"}, 403, "Host"),
        (b"{}", {"host": None}, 403, "Host"),
        (b"{}", {"origin": "https://other.test"}, 403, "Origin"),
        (b"{}", {"origin": "null"}, 403, "Origin"),
        (b"{", {"content_length": 2**28 + 1}, 413, "256 MB"),
        (b"", {"content_length": 2**40, "expect": "100-continue"}, 413, "256 MB"),
        (b"10000001\r\n", CHUNKED, 413, "256 MB"),
        (b"many\r\n", CHUNKED, 400, "malformed"),
        (b"{}", {"content_length": -1}, 400, "must be a number"),
    ],
)
def test_a_bad_request_gets_a_clear_refusal_and_the_server_goes_on(
    provider, set_mode, body, options, status, message
):
    set_mode("record")
    with llmtape.tape("app"), llmtape.serve() as server:
        given, answer = post(server.url, body, **options)
        assert given == status and message in answer["error"]["message"]
        assert chat(server.url, origin="http://localhost:3000") == "Answer 1 to Hi"


def test_a_websocket_is_refused_and_fails_the_tape():
    refused = pytest.raises(llmtape.TapeUnsupportedError, match="WebSocket")
    with refused, llmtape.tape(), llmtape.serve() as server:
        path = "/llmtape/openai/v1/realtime"
        assert post(server.url, b"", path, "GET", upgrade="websocket")[0] == 400


def test_a_port_that_is_in_use_is_a_clear_error_and_is_free_afterwards():
    with llmtape.serve() as first:
        port = int(first.url.rpartition(":")[2])
        idle = socket.create_connection(("127.0.0.1", port))
        with pytest.raises(llmtape.ConfigError, match=f"Can't listen on port {port}"):
            llmtape.serve(port=port).__enter__()
    with idle, llmtape.serve(port=port) as second:
        assert second.url == first.url


def test_a_base_url_that_is_no_web_address_is_refused(monkeypatch):
    monkeypatch.setenv("ANTHROPIC_BASE_URL", "file:///etc")
    with pytest.raises(llmtape.ConfigError, match="ANTHROPIC_BASE_URL"):
        llmtape.serve().__enter__()


def test_many_clients_each_get_their_own_answer(provider, set_mode):
    said = []
    for mode in "record", None:
        set_mode(mode)
        with llmtape.tape("app"), llmtape.serve() as server, ThreadPoolExecutor(16) as pool:
            said.append(list(pool.map(lambda n: chat(server.url, f"q{n}"), range(32))))
    assert said[0] == said[1]
    assert [text.rpartition(" ")[2] for text in said[1]] == [f"q{n}" for n in range(32)]


def test_geminis_upload_is_refused_since_the_file_would_pass_by(through, provider, set_mode):
    set_mode("record")
    refused = pytest.raises(llmtape.TapeUnsupportedError, match="Gemini's file uploads")
    with refused, llmtape.tape("app"), llmtape.serve() as server:
        client = through(server, "gemini")
        with pytest.raises(gemini_errors.ClientError, match="run --tape"):
            client.files.upload(file=io.BytesIO(b"notes"), config={"mime_type": "text/plain"})
    assert provider.requests == []


def test_a_redirect_is_refused_since_the_client_would_follow_it_live(provider, set_mode):
    moved = {"location": f"{provider.url}/v2/chat/completions"}
    provider.queue(wire.raw(status=307, headers=moved))
    for mode in "record", "replay":
        set_mode(mode)
        refused = pytest.raises(llmtape.TapeUnsupportedError, match="redirect")
        with refused, llmtape.tape("app"), llmtape.serve() as server:
            assert post(server.url, question())[0] == 400
    assert len(provider.requests) == 1


def test_a_base_url_may_be_that_of_another_server_only_while_that_runs(monkeypatch):
    with llmtape.tape(script=["One"]), llmtape.serve() as first:
        monkeypatch.setenv("OPENAI_BASE_URL", first.env["OPENAI_BASE_URL"])
        with llmtape.serve() as second:
            assert chat(second.url) == "One"
    stopped = pytest.raises(llmtape.ConfigError, match=r"OPENAI_BASE_URL .* has stopped")
    with stopped, llmtape.serve(port=int(first.url.rpartition(":")[2])):
        pass


def hang_up_after(server, arrived):
    client = http.client.HTTPConnection(server.url.removeprefix("http://"))
    client.request("POST", CHAT, json.dumps(question()), {"content-type": "application/json"})
    assert arrived.wait(30)
    client.close()


def test_stopping_does_not_wait_out_a_scripted_delay():
    arrived, start = threading.Event(), time.monotonic()
    script = [lambda _: arrived.set() or llmtape.reply("Late", delay=40)]
    with llmtape.tape(script=script), llmtape.serve() as server:
        hang_up_after(server, arrived)
    assert time.monotonic() - start < 30


def test_stopping_waits_for_a_slow_recording(provider, set_mode, cassettes):
    arrived = threading.Event()
    provider.queue(lambda _: (arrived.set(), time.sleep(3), wire.whole(answers.chat("Late")))[2])
    set_mode("record")
    with llmtape.tape("app"), llmtape.serve() as server:
        hang_up_after(server, arrived)
    assert "Late" in cassettes()[0].read_text()


def test_a_child_reaches_the_server_past_its_proxy(project, provider, monkeypatch):
    program = """
        import openai
        print(openai.OpenAI().responses.create(model="m", input="Hi").output_text)
        """
    monkeypatch.setenv("http_proxy", provider.url)
    monkeypatch.setenv("no_proxy", "intranet.test")
    with llmtape.tape(script=["Direct"]), llmtape.serve() as server:
        assert project.run(program, env=server.env).stdout == "Direct\n"
    assert server.env["NO_PROXY"] == "intranet.test,127.0.0.1"


@pytest.mark.parametrize("is_trusted", [True, False])
def test_the_providers_certificate_is_checked(
    provider, public_url, trust, set_mode, monkeypatch, is_trusted
):
    monkeypatch.setenv("OPENAI_BASE_URL", public_url.replace("http:", "https:") + "/v1")
    if is_trusted:
        monkeypatch.setenv("SSL_CERT_FILE", str(trust))
    set_mode("record")
    outcome = nullcontext() if is_trusted else pytest.raises(ConnectionError)
    with llmtape.tape("app"), llmtape.serve() as server, outcome:
        assert chat(server.url) == "Answer 1 to Hi"
    assert len(provider.requests) == is_trusted


@pytest.mark.parametrize(
    ("scheme", "no_proxy", "seen"),
    [("http", "", ["POST"]), ("https", "", ["CONNECT"]), ("http", "provider.test", [])],
)
def test_it_records_through_the_proxy_of_its_environment(
    provider, public_url, set_mode, monkeypatch, request, scheme, no_proxy, seen
):
    if scheme == "https":
        monkeypatch.setenv("SSL_CERT_FILE", str(request.getfixturevalue("trust")))
    monkeypatch.setenv("OPENAI_BASE_URL", public_url.replace("http:", f"{scheme}:") + "/v1")
    monkeypatch.setenv("no_proxy", no_proxy)
    set_mode("record")
    with Proxy(provider.server_address[1]) as proxy:
        monkeypatch.setenv(f"{scheme}_proxy", proxy.url.replace("http://", "me:p%40ss@"))
        with llmtape.tape("app"), llmtape.serve() as server:
            assert chat(server.url) == "Answer 1 to Hi"
    assert proxy.seen == seen
    password = f"Basic {base64.b64encode(b'me:p@ss').decode()}" if seen == ["POST"] else None
    assert provider.requests[0].headers.get("proxy-authorization") == password


def test_an_answer_that_is_compressed_unasked_is_stored_as_text(provider, set_mode, cassettes):
    packed = gzip.compress(json.dumps(answers.chat("Plain")).encode())
    headers = {"content-encoding": "gzip"}
    provider.queue(wire.raw(packed, content_type="application/json", headers=headers))
    set_mode("record")
    with llmtape.tape("app"), llmtape.serve() as server:
        assert chat(server.url) == "Plain"
    assert "Plain" in cassettes()[0].read_text()


def test_an_http_1_0_client_gets_a_stream_with_no_chunks(set_mode):
    body = json.dumps(question(stream=True))
    lines = [f"POST {CHAT} HTTP/1.0", "Host: localhost", "Connection: keep-alive"]
    lines += [f"Authorization: Bearer {KEY}", f"Content-Length: {len(body)}", "", body]
    for mode in "record", "replay":
        set_mode(mode)
        with llmtape.tape("old"), llmtape.serve() as server:
            address = "127.0.0.1", int(server.url.rpartition(":")[2])
            with socket.create_connection(address, 30) as client, client.makefile("rb") as file:
                client.sendall("\r\n".join(lines).encode())
                head, _, events = file.read().partition(b"\r\n\r\n")
        assert b"chunked" not in head
        assert events.startswith(b"data: {") and events.endswith(b"data: [DONE]\n\n")


def test_an_error_keeps_its_reason_phrase(provider, set_mode):
    provider.queue(wire.Response(["No"], 400, reason="Blocked by policy"))
    for mode in "record", "replay":
        set_mode(mode)
        with llmtape.tape("a"), llmtape.serve() as server, sending(server.url, question()) as got:
            assert got.reason == "Blocked by policy"
