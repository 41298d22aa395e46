import pytest


@pytest.fixture(params=["Chat", "Responses", "Messages", "Gemini"], ids=str.lower)
def api(request):
    # This file loads before the SDKs' own warnings are filtered.
    from tests.script import apis

    return getattr(apis, request.param)


@pytest.fixture(params=[False, True], ids=["whole", "streamed"])
def streamed(request):
    return request.param


@pytest.fixture(params=[False, True], ids=["sync", "async"])
def is_async(request):
    return request.param


@pytest.fixture
def talk(api, clients, streamed, is_async, provider):
    """A conversation, once for each API and style. It must never reach the provider."""
    yield api(clients, streamed, is_async)
    assert not provider.requests


@pytest.fixture
def sync_talk(api, clients, streamed):
    return api(clients, streamed, False)
