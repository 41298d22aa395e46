"""A service call is plain HTTP, with every client."""

import itertools
import json
import uuid

import httpx
import pytest
import requests

import llmtape
from tests.support.service import Response

FORM = {"content-type": "application/x-www-form-urlencoded"}
JSON = {"content-type": "application/json"}
HTML = (("Content-Type", "text/html"),)


async def test_a_call_replays_and_is_logged_apart_from_the_models(send, service, tape):
    service.routes["/orders"] = Response({"id": "A1"}, 201)
    for mode, source in ("record", "recorded"), (None, "replayed"):
        with tape(mode) as t:
            assert (await send("POST", "/orders", b'{"n": 1}', JSON)).json() == {"id": "A1"}
        service.stop()
        [call] = t.service_calls
        assert (call.method, call.url, call.source) == ("POST", f"{service.url}/orders", source)
        assert (call.request, call.status, call.response) == ({"n": 1}, 201, {"id": "A1"})
        assert (t.calls, t.cost) == ([], 0)


async def test_every_status_but_429_and_5xx_is_kept_for_good(send, service, tape, logged):
    service.routes = {
        "/page": Response("<html>Hello</html>", 200, HTML),
        "/empty": Response(),
        "/none": Response(status=204),
        "/error": {"error": {"code": 429}},
        **{f"/{n}": Response("<p>No</p>", n, HTML) for n in (400, 401, 403, 404, 408, 409)},
    }
    results = []
    for mode in "record", "record-missing", None:
        with tape(mode):
            got = [await send("POST", path, b"x") for path in service.routes]
        results.append([(each.status, each.body) for each in got])
    assert results[0] == results[1] == results[2]
    assert len(service.requests) == len(service.routes)
    assert logged() == []


@pytest.mark.parametrize("status", [200, 404])
@pytest.mark.parametrize(
    "text", ['{"a":1}', '{"a": 1}', '{"a":1}\n', '{\n  "a": 1.50\n}', r'["caf\u00e9","a\/b"]']
)
def test_json_replays_byte_for_byte(text, status, service, tape):
    service.routes["/"] = Response(text, status, tuple(JSON.items()))
    for mode in "record", None:
        with tape(mode) as t:
            assert httpx.get(service.url).text == text
        assert t.service_calls[0].response == json.loads(text)


@pytest.mark.parametrize("status", [200, 201, 404])
@pytest.mark.parametrize(
    "spelled", ['{"id":"%s","password":"%s"}', '{"id": "%s", "password": "%s"}']
)
def test_raw_json_in_a_prompt_matches_with_a_secret_and_a_masked_id(
    status, spelled, service, provider, tape, on_disk
):
    def order(request):
        text = spelled % (request.target[-36:], "made-up-pass")
        return Response(text, status, tuple(JSON.items()))

    service.routes["/"] = order
    for mode in "record", None:
        with tape(mode, mask=["uuid"], redact=["password"]):
            new_id = str(uuid.uuid4())
            text = httpx.get(service.url, params={"id": new_id}).text
            httpx.post(f"{provider.url}/v1/responses", json={"model": "m", "input": text})
    assert text == spelled % (new_id, "[REDACTED]")
    assert "made-up-pass" not in on_disk()


@pytest.mark.parametrize("status", [429, 500, 503])
def test_a_temporary_error_is_not_saved(status, service, tape, cassettes):
    service.routes["/"] = Response(status=status)
    with tape("record"):
        assert httpx.get(service.url).status_code == status
    assert cassettes() == []


@pytest.mark.parametrize(
    ("first", "second", "kept"),
    [(200, 401, 200), (201, 403, 201), (200, 404, 404), (404, 401, 401)],
)
def test_only_a_401_or_403_never_replaces_a_2xx(first, second, kept, service, tape):
    for status in first, second:
        service.routes["/"] = Response(status=status)
        with tape("record"):
            httpx.get(service.url)
    with tape():
        assert httpx.get(service.url).status_code == kept


async def test_headers_are_kept_and_cookies_lose_their_values(send, service, twice, on_disk):
    headers = [
        ("X-Total-Count", "7"),
        ("Set-Cookie", "sid=made-up-session; Expires=Fri, 01 Jan 2100 00:00:00 GMT; Path=/"),
        ("Set-Cookie", "old=; Expires=Thu, 01 Jan 1970 00:00:00 GMT"),
        ("Set-Cookie", "pin=q7z"),
        ("X-Auth-Token", "made-up-header-7"),
    ]
    service.routes["/"] = Response("hello", 200, headers)
    live, replayed = await twice(lambda: send("GET", "/"))
    assert live.headers["set-cookie"] == [value for _, value in headers[1:4]]
    assert replayed.headers == {
        "content-length": ["5"],
        "set-cookie": ["sid=[REDACTED]; Path=/", headers[2][1], "pin=[REDACTED]"],
        "x-auth-token": ["[REDACTED]"],
        "x-total-count": ["7"],
    }
    assert "made-up" not in on_disk()
    assert "q7z" not in on_disk()


async def test_head_keeps_its_length(send, service, twice):
    service.routes["/file"] = Response(b"x" * 1234, 200, [("Content-Type", "application/pdf")])
    for got in await twice(lambda: send("HEAD", "/file")):
        assert (got.headers["content-length"], got.body) == (["1234"], b"")


async def test_paging_redirects_and_conditional_requests_replay(send, service, twice):
    def page(request):
        if "page_token" in request.target:
            return [2]
        return Response([1], 200, [("Link", '</items?page_token=c2Vjb25kLXBhZ2U7>; rel="next"')])

    def cached(request):
        is_same = request.headers["if-none-match"] == '"v1"'
        return Response(status=304) if is_same else Response("new", 200, [("ETag", '"v1"')])

    moved = Response(status=302, headers=[("Location", "/items")])
    service.routes = {"/old": moved, "/items": page, "/doc": cached}

    async def app():
        first, doc = await send("GET", "/old"), await send("GET", "/doc")
        second = await send("GET", first.headers["link"][0][1:].partition(">")[0])
        again = await send("GET", "/doc", None, {"if-none-match": doc.headers["etag"][0]})
        return first.json(), second.json(), doc.body, again.status

    assert await twice(app) == (([1], [2], b"new", 304),) * 2


async def test_a_form_counts_by_its_fields_and_text_is_readable(send, service, tape, on_disk):
    service.routes["/"] = "ok"
    with tape("record"):
        await send("POST", "/", b"a=1&city=New+York", FORM)
        await send("POST", "/", b"SELECT name FROM users", {"content-type": "text/plain"})
    with tape():
        assert (await send("POST", "/", b"city=New%20York&a=1", FORM)).body == b"ok"
    assert "city: New York" in on_disk()
    assert "SELECT name FROM users" in on_disk()


@pytest.mark.parametrize(
    ("one", "other"),
    [
        *(
            ({}, {"headers": {name: "x"}})
            for name in ("accept", "if-match", "if-modified-since", "x-amz-target", "soapaction")
        ),
        ({"json": {"a": "1"}}, {"data": {"a": "1"}}),
        ({"json": {"prompt_cache_key": "a"}}, {"json": {"prompt_cache_key": "b"}}),
        ({"json": {"fields": [{"value": "a"}]}}, {"json": {"fields": [{"value": "b"}]}}),
        ({"json": {"token": "rain"}}, {"json": {"token": "snow"}}),
        ({"json": {}}, {"json": {"stream": False}}),
        ({"url": "/v1/x"}, {"url": "/v1beta/x"}),
        ({"url": "/projects/a/locations/b/x"}, {"url": "/projects/c/locations/b/x"}),
        ({}, {"params": {"beta": "true"}}),
        ({"params": {"via": ["a", "b"]}}, {"params": {"via": ["b", "a"]}}),
    ],
    ids=json.dumps,
)
def test_these_requests_differ(one, other, service, tape):
    service.routes[one.get("url", "/")] = "ok"
    with httpx.Client(base_url=service.url) as client:
        with tape("record"):
            client.post(**{"url": "/"} | one)
        with tape():
            client.post(**{"url": "/"} | one)
        with pytest.raises(llmtape.CassetteNotFoundError), tape():
            client.post(**{"url": "/"} | other)


async def test_one_clients_cassette_serves_another(send, service, tape):
    service.routes["/"] = "ok"
    with tape("record"):
        httpx.get(service.url)  # It accepts */*, and some clients send no such header.
    with tape():
        assert (await send("GET", "/")).body == b"ok"


def test_a_plain_poll_moves_on_and_replays_its_end(service, set_mode):
    states = iter(["queued", "running", "done"])
    service.routes["/job"] = lambda _: {"state": next(states)}

    @llmtape.tape(services=["localhost"])
    def state():
        return requests.get(f"{service.url}/job").json()["state"]

    set_mode("record-missing")
    assert [state(), state(), state()] == ["queued", "running", "done"]
    set_mode(None)
    assert state() == "done"


async def test_a_stream_of_events_replays(send, service, twice):
    events = [b'data: {"error":"none"}\n\n', b"data: bye\n\n"]
    service.routes["/"] = Response(iter(events), 200, [("Content-Type", "text/event-stream")])
    assert [got.body for got in await twice(lambda: send("GET", "/"))] == [b"".join(events)] * 2


def test_run_tools_sends_it_and_stores_nothing(service, tape, cassettes):
    service.routes["/"] = "ok"
    with tape(run_tools=True) as t:
        assert httpx.get(service.url).text == "ok"
    assert [call.source for call in t.service_calls] == ["live"]
    assert cassettes() == []


@pytest.mark.parametrize("media_type", ["application/json", "video/mp4"])
@pytest.mark.parametrize("is_endless", [True, False])
async def test_too_large_an_answer_is_refused(
    media_type, is_endless, send, service, tape, cassettes, monkeypatch
):
    monkeypatch.setattr("llmtape._exchange.recording.MAX_BYTES", 10_000)
    body = itertools.repeat(b"x" * 4096) if is_endless else b"x" * 10_001
    service.routes["/"] = Response(body, 200, [("Content-Type", media_type)])
    with pytest.raises(llmtape.CassetteError, match="over the size limit"), tape("record"):
        await send("GET", "/")
    assert cassettes() == []


async def test_cassettes_from_endpoints_still_replay(send, service, tape, saved):
    service.routes = {"/v1beta/find": {"hits": 1}, "/gone": Response({"no": 1}, 404)}

    async def app():
        found = await send("POST", "/v1beta/find", b"q=a", FORM | {"accept": "application/json"})
        return found.json(), (await send("POST", "/gone", b"{}", JSON)).status

    with tape("record", services=[], endpoints=["localhost"]):
        await app()
    service.stop()
    before = saved()
    for mode in None, "record-missing":
        with tape(mode) as t:
            assert await app() == ({"hits": 1}, 404)
        assert (len(t.service_calls), t.calls) == (2, [])
    assert saved() == before
