"""The client libraries of services that agents use."""

import httpx
import pytest
import requests

import llmtape
from tests.support.results import done
from tests.support.service import service  # noqa: F401

KEY = "made-up-key-0123456789"


@pytest.fixture
def replayed(service, set_mode, saved):  # noqa: F811
    """Record `app(key)`, and run it again with the service gone and a dummy key."""

    async def replayed(app):
        results = []
        for mode, key in ("record", KEY), (None, "test"):
            set_mode(mode)
            with llmtape.tape("agent", services=["localhost"]) as t:
                results.append(await app(key))
            service.stop()
            assert t.service_calls
            assert t.calls == []
        assert results[0] == results[1]
        assert KEY.encode() not in b"".join(saved().values())
        return results[1]

    return replayed


@pytest.mark.filterwarnings("ignore:Api key is used with an insecure connection")
@pytest.mark.parametrize("kind", ["QdrantClient", "AsyncQdrantClient"])
async def test_qdrant(kind, service, replayed):  # noqa: F811
    qdrant = pytest.importorskip("qdrant_client")
    point = {"id": 1, "version": 0, "score": 0.9, "payload": {"text": "Refunds take a day."}}
    service.routes = {
        "/collections/docs/points": {"result": {"operation_id": 1, "status": "completed"}},
        "/collections/docs/points/query": {"result": {"points": [point]}},
    }

    async def app(key):
        client = getattr(qdrant, kind)(service.url, api_key=key, check_compatibility=False)
        await done(client.upsert("docs", [qdrant.models.PointStruct(id=1, vector=[0.1, 0.2])]))
        found = await done(client.query_points("docs", [0.1, 0.2]))
        await done(client.close())
        return [each.payload for each in found.points]

    assert await replayed(app) == [point["payload"]]


@pytest.mark.parametrize("kind", ["TavilyClient", "AsyncTavilyClient"])
async def test_tavily(kind, service, replayed):  # noqa: F811
    tavily = pytest.importorskip("tavily")
    service.routes["/search"] = {"results": [{"url": "https://a.test", "content": "Rain."}]}

    async def app(key):
        client = getattr(tavily, kind)(api_key=key, api_base_url=service.url)
        found = await done(client.search("Weather in Oslo"))
        await done(client.close())
        return found

    assert await replayed(app) == service.routes["/search"]


def test_what_another_mock_answers_is_no_service_call():
    responses, respx = pytest.importorskip("responses"), pytest.importorskip("respx")
    with llmtape.tape(services=["*"]) as t, responses.RequestsMock() as one, respx.mock() as other:
        one.get("http://shop.test/", body="ok")
        other.get("http://shop.test/").respond(text="ok")
        assert requests.get("http://shop.test/").text == httpx.get("http://shop.test/").text == "ok"
    assert t.service_calls == []
