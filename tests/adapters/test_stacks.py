"""What holds for requests, aiohttp, urllib and http.client alike."""

import gzip
import json
import socket
import subprocess
import sys

import pytest

import llmtape
from llmtape._adapters.guard import network
from tests.support import wire
from tests.support.provider import KEY
from tests.support.stacks import BODY, PATH, STACKS, Proxy, compact, text_of

STREAMED = BODY | {"stream": True}


@pytest.fixture(params=STACKS)
def stack(request):
    return request.param()


@pytest.fixture
def url(public_url):
    return public_url + PATH


@pytest.fixture
def tape(set_mode, provider, monkeypatch):
    """`tape("replay")` is a tape in a new run. From then on, no name can be looked up."""

    def tape(mode, **options):
        set_mode(mode)
        if mode == "replay":
            provider.stop()
            monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: pytest.fail("a look-up"))
        return llmtape.tape("chat", **options)

    return tape


def piece(text):
    return {"choices": [{"index": 0, "delta": {"content": text}}]}


def story():
    return wire.stream(piece("Once"), piece(" upon"), "data: [DONE]\n\n")


@pytest.mark.parametrize("body", [BODY, STREAMED], ids=["whole", "streamed"])
async def test_a_call_is_recorded_and_replayed(stack, tape, url, body, cassettes):
    async with tape("record"):
        live = await text_of(stack, url, json=body, headers={"Authorization": f"Bearer {KEY}"})
    async with tape("replay") as t:
        assert await text_of(stack, url, json=body) == live
    assert [(call.source, call.text) for call in t.calls] == [("replayed", "Answer 1 to Hi")]
    assert KEY not in cassettes()[0].read_text()


@pytest.mark.parametrize("body", [BODY, STREAMED], ids=["whole", "streamed"])
async def test_one_cassette_serves_every_client(stack, tape, url, body, cassettes):
    httpx = pytest.importorskip("httpx")
    url += "?tag=a%20b"
    async with tape("record"):
        live = await text_of(stack, url, json=body)
    for other in STACKS:
        async with tape("replay"):
            assert await text_of(other(), url, json=body) == live
    with tape("replay"):
        assert compact(httpx.post(url, json=body).iter_lines()) == live
    assert len(cassettes()) == 1


async def test_a_chunk_reaches_the_app_before_the_next_is_sent(stack, tape, url, provider):
    provider.queue(response := story())
    gate = wire.held(response, after=1)
    async with tape("record") as t, stack.open(url, json=STREAMED) as lines:
        assert "Once" in await anext(lines)
        gate.set()
        assert "data: [DONE]" in [line async for line in lines]
    assert t.last_call.text == "Once upon"


@pytest.mark.parametrize("lines_read", [0, 1])
async def test_a_stream_that_the_app_leaves_is_saved_whole(stack, tape, url, provider, lines_read):
    provider.queue(response := story())
    gate = wire.held(response, after=1)
    async with tape("record"), stack.open(url, json=STREAMED) as lines:
        for _ in range(lines_read):
            await anext(lines)
        gate.set()
    async with tape("replay"):
        assert "[DONE]" in await text_of(stack, url, json=STREAMED)


@pytest.mark.parametrize("kind", ["application/json", "text/event-stream"])
async def test_gzip_is_stored_as_text(stack, tape, url, provider, cassettes, kind):
    text = '{"word": "plain"}' if "json" in kind else 'data: {"word": "plain"}\n\ndata: [DONE]\n\n'
    packed = gzip.compress(text.encode())
    headers = {"content-encoding": "gzip"}
    provider.queue(wire.raw(packed[:15], packed[15:], content_type=kind, headers=headers))
    for mode in "record", "replay":
        async with tape(mode):
            assert '"plain"' in await text_of(stack, url)
    assert "plain" in cassettes()[0].read_text()


async def test_a_body_from_a_generator_or_a_file_is_sent_and_matched(
    stack, tape, url, provider, tmp_path
):
    content = json.dumps(BODY).encode()
    async with tape("record"):
        live = await text_of(stack, url, data=stack.in_pieces(content[:9], content[9:]))
    assert provider.requests[0].body == content
    (path := tmp_path / "body.json").write_bytes(content)
    with path.open("rb") as file:
        async with tape("replay"):
            assert await text_of(stack, url, data=file) == live


@pytest.mark.parametrize("body", [BODY, STREAMED], ids=["whole", "streamed"])
async def test_https(stack, tape, url, trust, body):
    url = url.replace("http:", "https:")
    async with tape("record"):
        live = await text_of(stack, url, json=body, trust=trust)
    async with tape("replay") as t:
        assert await text_of(stack, url, json=body) == live
    assert t.last_call.text == "Answer 1 to Hi"


@pytest.mark.parametrize("seen", ["POST", "CONNECT"])
async def test_a_proxy_is_used_only_to_record(stack, tape, url, provider, request, seen):
    trust = request.getfixturevalue("trust") if seen == "CONNECT" else None
    url = url.replace("http:", "https:") if trust else url
    with Proxy(provider.server_address[1]) as proxy:
        async with tape("record"):
            live = await text_of(stack, url, proxy=proxy.url, trust=trust)
        for through in proxy.url, None:
            async with tape("replay"):
                assert await text_of(stack, url, proxy=through) == live
    assert proxy.seen == [seen]


async def test_a_redirect_is_followed_in_replay_too(stack, tape, url, provider):
    provider.queue(wire.raw(status=307, headers={"location": f"/moved{PATH}"}), wire.whole([1]))
    for mode in "record", "replay":
        async with tape(mode) as t:
            assert await text_of(stack, url) == "[1]"
        assert t.call_count == 2


async def test_a_header_in_latin_1_is_stored(stack, tape, url, provider, cassettes):
    provider.queue(wire.whole([1], headers={"x-request-id": "Tromsø"}))
    for mode in "record", "replay":
        async with tape(mode):
            assert await text_of(stack, url) == "[1]"
    assert "Tromsø" in cassettes()[0].read_text(encoding="utf-8")


async def test_an_error_keeps_its_status(stack, tape, url, provider):
    provider.queue(wire.failure(400, "Too long."))
    for mode in "record", "replay":
        async with tape(mode):
            assert "Too long." in await text_of(stack, url)
        assert stack.status == 400


@pytest.mark.parametrize("fault", ["failed", "timed_out", "cut", "cut in JSON"])
async def test_a_recorded_fault_is_the_librarys_own_error(stack, tape, url, provider, fault):
    late = wire.raw("{}")
    response = {
        "failed": wire.hang_up(),
        "timed_out": lambda _: gate.wait(5) and late,
        "cut": wire.stream(piece("Once"), wire.DROP),
        "cut in JSON": wire.raw('{"a', wire.DROP, content_type="application/json"),
    }
    gate, kinds = wire.held(late, after=0), []
    provider.queue(response[fault])
    for mode in "record", "replay":
        async with tape(mode, record_errors=True):
            with pytest.raises(getattr(stack, fault.split()[0])) as caught:
                await text_of(stack, url, timeout=0.05 if fault == "timed_out" else 5)
        gate.set()
        kinds.append(caught.type)
    assert kinds[0] is kinds[1]


async def test_the_events_before_a_cut_are_replayed(stack, tape, url, provider):
    provider.queue(wire.stream(piece("Once"), wire.DROP))
    async with tape("record", record_errors=True):
        with pytest.raises(stack.cut):
            await text_of(stack, url)
    async with tape("replay"), stack.open(url, json=BODY) as lines:
        assert "Once" in await anext(lines)
        with pytest.raises(stack.cut):
            [line async for line in lines]


async def test_a_refused_connection_is_not_saved(stack, tape, url, provider, cassettes):
    provider.stop()
    async with tape("record"):
        with pytest.raises(stack.failed):
            await text_of(stack, url)
    assert cassettes() == []


async def test_a_script_answers_and_fails(stack, tape, url):
    script = ["One", "Two", *map(llmtape.error, ("rate_limit", "timeout", "connection"))]
    async with tape("replay", script=script):
        assert "One" in await text_of(stack, url)
        assert "[DONE]" in await text_of(stack, url, json=STREAMED)
        await text_of(stack, url)
        assert stack.status == 429
        for error in stack.timed_out, stack.failed:
            with pytest.raises(error):
                await text_of(stack, url)


async def test_a_miss_reaches_the_app_as_it_is(stack, tape, url):
    async with tape("replay") as t:
        with pytest.raises(llmtape.CassetteNotFoundError):
            await text_of(stack, url)
        assert len(t.misses) == 1
        t.misses.clear()


async def test_other_traffic_goes_out_with_its_body_unread(stack, public_url, provider):
    provider.queue(wire.raw("ok"))
    async with llmtape.tape(script=[]) as t:
        body = stack.in_pieces(b"a", b"b")
        assert await text_of(stack, f"{public_url}/orders", data=body) == "ok"
    (seen,) = provider.requests
    assert (t.calls, seen.body, seen.headers["transfer-encoding"]) == ([], b"ab", "chunked")


async def test_the_network_guard_lets_a_recording_pass(stack, tape, url):
    async with tape("record"):
        with network.guard([]):
            assert "Answer 1" in await text_of(stack, url)


MOVED = """
import asyncio, aiohttp, llmtape, urllib3

{change}
URL = "http://localhost:{port}/v1/chat/completions"

async def through_aiohttp():
    async with aiohttp.ClientSession() as session:
        await session.post(URL, json={{}})

with llmtape.tape(script=[]):
    print("entered")
pools = urllib3.PoolManager()
for send in lambda: pools.urlopen("POST", URL), lambda: asyncio.run(through_aiohttp()):
    try:
        with llmtape.tape(script=["Hi"], endpoints=["localhost"]):
            send()
    except llmtape.TapeUnsupportedError as error:
        print(error)
"""


@pytest.mark.parametrize(
    "names",
    [
        ("urllib3.HTTPConnectionPool._make_request", "aiohttp.StreamReader._wait"),
        ("urllib3.HTTPConnectionPool.urlopen", "aiohttp.BaseConnector.connect"),
    ],
)
def test_a_release_whose_hook_has_moved_is_refused(provider, names):
    change = f"del {', '.join(names)}"
    if names[0].endswith("urlopen"):  # which it would otherwise inherit
        change += ", urllib3.HTTPConnectionPool.__mro__[2].urlopen"
    code = MOVED.format(change=change, port=provider.server_address[1])
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    entered, *errors = result.stdout.splitlines()
    assert (entered, result.stderr, provider.requests) == ("entered", "", [])
    for name, error in zip(names, errors, strict=True):
        assert f"{name.partition('.')[2]} is missing, so this call was refused" in error


@pytest.mark.parametrize("status", [303, 307])
async def test_a_redirect_to_an_unknown_path_is_taped_too(status, stack, url, tape, provider):
    moved = wire.raw(status=status, headers={"location": "/result/1?wait=1"})
    provider.queue(moved, wire.whole({"text": "Hello"}))
    for mode in ("record", "replay"):
        with tape(mode):
            assert await text_of(stack, url) == '{"text":"Hello"}'


@pytest.mark.parametrize("header", [f"Own-Auth-Key {KEY}", f'Own Token="{KEY}"'])
async def test_a_key_in_any_scheme_is_removed(header, stack, url, tape, provider, cassettes):
    provider.queue(wire.whole({"error": f"{KEY} may not use this model"}, status=400))
    with tape("record"):
        await text_of(stack, url, headers={"Authorization": header})
    assert "[REDACTED] may not use" in cassettes()[0].read_text()


async def test_redact_names_a_key_in_the_query(stack, url, tape, provider, cassettes):
    provider.queue(wire.whole({"error": f"{KEY} is wrong"}, status=400))
    for mode, key in ("record", KEY), ("replay", "another"):
        with tape(mode, redact=["code"]):
            assert "is wrong" in await text_of(stack, f"{url}?code={key}")
    assert KEY not in cassettes()[0].read_text()
