"""A service's credentials stay off the disk, and its calls match all the same."""

import json
import re

import httpx
import pytest
import requests

import llmtape
from tests.support.service import Response, Service

TOKEN, PASSWORD = "made-up-T0ken/4711+xyz==", "made-up-pa55"
FORM = {"content-type": "application/x-www-form-urlencoded"}
GRANTS = {
    "json": json.dumps({"access_token": TOKEN}),
    "bare": json.dumps({"token": TOKEN}),
    "nested": json.dumps({"result": {"data": [{"accessToken": TOKEN}]}}),
    "held": json.dumps({"body": json.dumps({"token": TOKEN})}),
    "xml": f"<Result><a:SessionToken>{TOKEN}</a:SessionToken></Result>",
    "form": f"access_token={TOKEN}&scope=all",
}


def token_in(text):
    return re.search(r'(?i)token(?:\\?": ?\\?"|>|=)([^"\\<&]+)', text)[1]


async def test_a_sign_in_replays_with_every_client(send, service, twice, on_disk):
    service.routes = {"/oauth/token": {"access_token": TOKEN}, "/me": {"name": "Ada"}}

    async def app():
        form = f"user=ada&password={PASSWORD}&client_secret=made-up-2".encode()
        token = (await send("POST", "/oauth/token", form, FORM)).json()["access_token"]
        return (await send("GET", "/me", None, {"authorization": f"Bearer {token}"})).json()

    assert await twice(app) == ({"name": "Ada"},) * 2
    assert service.requests[-1].headers["authorization"] == f"Bearer {TOKEN}"
    assert "made-up" not in on_disk()


@pytest.mark.parametrize("grant", GRANTS)
async def test_later_requests_that_carry_the_token_match(grant, service, twice, on_disk):
    service.routes = {"/login": GRANTS[grant], "/use": lambda request: request.body or "ok"}

    async def app():
        with httpx.Client(base_url=service.url) as client:
            login = client.post("/login", json={"input": {"user": "ada", "password": PASSWORD}})
            token = token_in(login.text)
            client.get("/use", params={"ticket": token})
            client.post("/use", data={"ticket": token})
            client.post("/use", content=f"<Call><Ticket>{token}</Ticket></Call>")
            return client.post("/use", json={"ticket": token}).json() == {"ticket": token}

    assert await twice(app) == (True, True)
    assert "made-up" not in on_disk()


def test_a_password_may_be_another_in_replay(service, tape, on_disk):
    service.routes["/"] = "ok"
    for mode, password in ("record", PASSWORD), (None, "test"):
        with tape(mode):
            httpx.post(service.url, data={"user[password]": password})
            httpx.post(service.url, content=f"<w:Password Type='text'>{password}</w:Password>")
            httpx.get(service.url, params={"api_key": password}, auth=("ada", password))
    assert "made-up" not in on_disk()


async def test_a_session_keeps_its_cookies(service, twice, on_disk):
    cookies = [("Set-Cookie", "sid=made-up-session-4711"), ("Set-Cookie", "csrf=made-up-csrf-4711")]
    service.routes = {"/login": Response("", 200, cookies), "/pay": "paid"}

    async def app():
        with requests.Session() as session:
            session.post(f"{service.url}/login")
            paid = session.post(f"{service.url}/pay", data={"check": session.cookies["csrf"]})
            return sorted(session.cookies.keys()), paid.text

    assert await twice(app) == ((["csrf", "sid"], "paid"),) * 2
    assert "made-up" not in on_disk()


async def test_a_prompt_that_quotes_an_answer_matches(service, provider, twice, on_disk):
    links = ["https://a.test/?key=rain", "https://a.test/?id=1&X-Amz-Signature=made-up-4711"]
    service.routes["/search"] = {"links": links, "token": TOKEN, "hasPassword": "true"}

    async def app():
        found = httpx.get(f"{service.url}/search").json()
        ask = {"model": "m", "messages": [{"role": "user", "content": f"Sum up: {found}"}]}
        return httpx.post(f"{provider.url}/v1/chat/completions", json=ask).status_code

    assert await twice(app) == (200, 200)
    assert "made-up" not in on_disk()


def signed_in(service):
    service.routes["/login"] = {"token": TOKEN}

    @llmtape.tape(services=["localhost"])
    def fetch(path):
        service.routes[path] = lambda request: {"ok": TOKEN in request.headers["authorization"]}
        token = httpx.post(f"{service.url}/login").json()["token"]
        return httpx.get(service.url + path, headers={"authorization": f"Bearer {token}"}).json()

    return fetch


def test_each_entry_of_a_recording_run_gets_a_real_token(service, set_mode):
    fetch = signed_in(service)
    for mode in "record", None:
        set_mode(mode)
        assert [fetch("/a"), fetch("/b")] == [{"ok": True}] * 2


def test_a_replayed_token_is_not_sent_to_the_service(service, set_mode):
    fetch = signed_in(service)
    set_mode("record")
    fetch("/a")
    set_mode("record-missing")
    with pytest.raises(llmtape.CassetteError, match="signs in again"):
        fetch("/b")
    assert [request.target for request in service.requests] == ["/login", "/a"]


@pytest.mark.parametrize("method", ["GET", "POST"])
@pytest.mark.parametrize(
    "carry",
    [
        lambda key: {"headers": {"authorization": f"Bearer {key}"}},
        lambda key: {"headers": {"cookie": f"sid={key}"}},
        lambda key: {"params": {"api_key": key}},
        lambda key: {"json": {"token": key}},
    ],
    ids=["header", "cookie", "query", "body"],
)
def test_another_credential_with_another_answer_stops_recording(
    method, carry, service, set_mode, cassettes
):
    names = iter(["Ada", "Bob"])
    service.routes["/"] = lambda _: {"name": next(names)}

    @llmtape.tape(services=["localhost"])
    def me(key):
        httpx.request(method, service.url, **carry(key))

    set_mode("record")
    me("made-up-key-1")
    with pytest.raises(llmtape.ConfigError, match="another credential"):
        me("made-up-key-2")
    assert cassettes() == []


@pytest.mark.parametrize(("ignore", "sent"), [([], 2), (["header.x-api-key"], 1)])
def test_only_another_credential_is_sent_again(ignore, sent, service, set_mode):
    service.routes["/"] = "same"

    @llmtape.tape(services=["localhost"], ignore=ignore)
    def ask(number):
        return httpx.post(service.url, headers={"x-api-key": f"made-up-key-{number}"}).text

    set_mode("record")
    assert [ask(1), ask(1), ask(2)] == ["same"] * 3
    assert len(service.requests) == sent


def test_another_port_with_another_answer_stops_recording(service, set_mode):
    other = Service()
    service.routes["/"], other.routes["/"] = "one", "two"
    ask = llmtape.tape("ask", services=["localhost"])(lambda url: httpx.get(url).text)
    set_mode("record")
    try:
        ask(service.url)
        with pytest.raises(llmtape.ConfigError, match="another local port"):
            ask(other.url)
    finally:
        other.stop()


@pytest.mark.parametrize("mode", ["record", "record-missing"])
@pytest.mark.parametrize("name", ["key", "token", "appid"])
def test_a_parameter_that_says_what_to_look_up_counts(service, tape, mode, name):
    def look_up(key):
        return httpx.get(f"{service.url}/config", params={name: key}).json()["size"]

    service.routes["/config"] = lambda request: {"size": len(request.target)}
    keys = ["theme", "language"] + ["user:42", "reports/2025/first-quarter.pdf"] * (name == "key")
    with tape(mode):
        recorded = list(map(look_up, keys))
    with tape():
        assert list(map(look_up, keys[::-1])) == recorded[::-1]
    with pytest.raises(llmtape.CassetteNotFoundError, match="other"), tape():
        look_up("other")


@pytest.mark.parametrize("name", ["key", "appid", "APPID", "app_id", "app_key"])
@pytest.mark.parametrize("key", ["MadeUp0123456789abcdef", "8f14e45f-ceea-467f-a0e6-0123456789ab"])
def test_a_key_in_that_parameter_stays_out_and_takes_a_dummy(service, tape, on_disk, key, name):
    service.routes["/weather"] = {"rain": True}
    for mode, sent in ("record", key), (None, "Other0123456789abcdef"), (None, "test"):
        with tape(mode):
            assert httpx.get(f"{service.url}/weather?{name}={sent}").json() == {"rain": True}
    assert key not in on_disk()


@pytest.mark.parametrize("field", ["key", None])
def test_a_token_that_only_its_use_shows_to_be_one_leaves_the_sign_in(
    service, set_mode, on_disk, field
):
    @llmtape.tape("shop", services=["localhost"])
    def orders(page):
        answer = httpx.post(f"{service.url}/login")
        headers = {"authorization": f"Bearer {answer.json()[field] if field else answer.text}"}
        return httpx.get(f"{service.url}/orders?page={page}", headers=headers).json()

    token = "MadeUp0123456789abcdef"
    service.routes["/login"] = {field: token} if field else token
    service.routes["/orders"] = lambda request: [token in request.headers["authorization"]]
    for mode in "record", None:
        set_mode(mode)
        assert [orders(1), orders(2)] == [[True], [True]]
    assert token not in on_disk()


def test_more_places_where_services_put_a_secret(service, tape, on_disk):
    names = "api_secret", "webhook_secret", "private_token", "bot_token"
    location = ("location", "/back#access_token=MadeUp0123-fragment")
    service.routes["/a"] = Response({name: f"MadeUp0123-{name}" for name in names}, 200, [location])
    with tape("record"):
        httpx.get(f"{service.url}/a?private_token=MadeUp0123-query")
    assert "MadeUp" not in on_disk()


@pytest.mark.parametrize("method", ["GET", "POST"])
def test_a_password_inside_a_graphql_query_stays_out(service, tape, on_disk, method):
    service.routes["/graphql"] = {"data": {"signIn": True}}

    def sign_in(user, password):
        query = {"query": f'mutation {{ signIn(user: "{user}", password: "{password}") }}'}
        where = "params" if method == "GET" else "json"
        return httpx.request(method, f"{service.url}/graphql", **{where: query}).status_code

    for mode, password in ("record", PASSWORD), (None, "another-pa55"):
        with tape(mode):
            assert sign_in("ada", password) == 200
    with pytest.raises(llmtape.CassetteNotFoundError, match="bob"), tape():
        sign_in("bob", PASSWORD)
    assert "made-up" not in on_disk()
