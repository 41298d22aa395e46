"""What `services=["*"]` takes, and what it leaves alone."""

import httpx
import pytest
from aiohttp import test_utils, web
from packaging.version import Version

from llmtape._routing import router
from tests.support.service import Response


@pytest.mark.parametrize(
    "url",
    [
        "https://api.openai.com/v1/traces/ingest",
        "https://api.anthropic.com/v1/oauth/token",
        "https://oauth2.googleapis.com/token",
        "https://login.microsoftonline.com/tenant/oauth2/v2.0/token",
        "https://sts.us-east-1.amazonaws.com/",
    ],
)
def test_telemetry_and_the_clouds_sign_ins_are_taken_only_by_name(url, tape):
    with tape(services=["*"]):  # The router is only asked, and nothing is sent.
        assert not router.would_take("POST", url)
    with tape(services=["*", url]):
        assert router.is_for_service("POST", url)


def test_a_model_call_stays_one_and_its_sdks_sign_in_is_not_taped(
    service, provider, tape, cassettes
):
    import openai

    if Version(openai.__version__) < Version("1.106"):
        pytest.skip("This release takes no function as its key.")
    service.routes["/token"] = {"token": "made-up-key-4711"}

    def sign_in():
        return httpx.post(f"{service.url}/token").json()["token"]

    for mode in "record", None:
        with (
            tape(mode, services=["*"]) as t,
            openai.OpenAI(base_url=f"{provider.url}/v1", api_key=sign_in) as client,
        ):
            client.chat.completions.create(model="m", messages=[{"role": "user", "content": "Hi"}])
        assert (len(t.calls), t.service_calls) == (1, [])
    assert (len(service.requests), len(cassettes())) == (1, 1)


async def test_a_request_that_stays_in_the_process_is_no_service_call(tape):
    async def asgi(scope, receive, send):
        await send({"type": "http.response.start", "status": 204})
        await send({"type": "http.response.body"})

    mock = httpx.MockTransport(lambda _: httpx.Response(204))
    with tape(services=["*"]) as t:
        for transport in mock, httpx.ASGITransport(asgi):
            async with httpx.AsyncClient(transport=transport) as client:
                assert (await client.get("http://app.test/")).status_code == 204
        async with test_utils.TestClient(test_utils.TestServer(web.Application())) as client:
            assert (await client.get("/")).status == 404
    assert t.service_calls == []


def test_an_entry_with_a_mark_lets_out_also_after_a_redirect(service, tape):
    service.routes = {"/a": Response(status=302, headers=[("Location", "/live")]), "/live": "ok"}
    for mode in "record", None:
        with tape(mode, services=["*", "!localhost/live"]):
            assert httpx.get(f"{service.url}/a", follow_redirects=True).text == "ok"
    assert [request.target for request in service.requests] == ["/a", "/live", "/live"]
