"""What another mock answers stays its own, whichever of the two is entered first."""

import contextlib
from unittest import mock

import httpx
import pytest
import requests
import responses
import respx
import urllib3
import vcr
import wrapt

import llmtape
from tests.support.stacks import BODY, PATH, STACKS, text_of


@pytest.fixture(params=[1, -1], ids=["mock first", "tape first"])
def beside(request):
    @contextlib.contextmanager
    def beside(other):
        with contextlib.ExitStack() as stack:
            for each in [other, llmtape.tape(script=[])][:: request.param]:
                stack.enter_context(each)
            yield

    return beside


@pytest.mark.parametrize("stack", STACKS)
async def test_vcrpy_records_and_replays(beside, stack, public_url, provider, tmp_path):
    for _ in "record", "replay":
        with beside(vcr.use_cassette(tmp_path / "vcr.yaml")):
            assert "Answer 1" in await text_of(stack(), public_url + PATH)
    assert len(provider.requests) == 1


@pytest.mark.parametrize("path", [PATH, "/v2/rerank"])
def test_respx_answers_a_plain_client(beside, public_url, path):
    router = respx.mock()
    router.post(public_url + path).respond(text="theirs")
    with beside(router):
        assert httpx.post(public_url + path, json={}).text == "theirs"


def test_responses_answers_and_what_it_passes_on_is_taped(public_url, provider):
    with responses.RequestsMock() as theirs, llmtape.tape(script=["Ours"]):
        theirs.post(f"{public_url}/mocked{PATH}", body="Theirs")
        theirs.add_passthru(public_url + PATH)
        assert requests.post(f"{public_url}/mocked{PATH}", json=BODY).text == "Theirs"
        assert "Ours" in requests.post(public_url + PATH, json=BODY).text
    assert provider.requests == []


def test_a_mock_in_the_place_of_urlopen_answers(beside, public_url):
    answer = urllib3.HTTPResponse(b"theirs", status=200)
    with beside(
        mock.patch.object(urllib3.HTTPConnectionPool, "urlopen", autospec=True, return_value=answer)
    ):
        assert urllib3.PoolManager().request("POST", public_url + PATH).data == b"theirs"


@pytest.mark.parametrize("uses_wrapt", [False, True])
def test_a_tracer_is_no_mock(public_url, provider, monkeypatch, uses_wrapt):
    def traced(*args, **kwargs):
        return plain(*args, **kwargs)

    plain = urllib3.HTTPConnectionPool.urlopen
    if uses_wrapt:
        traced = wrapt.FunctionWrapper(plain, lambda call, _, args, kwargs: call(*args, **kwargs))
    monkeypatch.setattr(urllib3.HTTPConnectionPool, "urlopen", traced)
    with llmtape.tape(script=["Ours"]):
        assert "Ours" in requests.post(public_url + PATH, json=BODY).text
    assert provider.requests == []
