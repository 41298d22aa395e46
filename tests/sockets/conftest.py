import pytest

from tests.cli.conftest import cli  # noqa: F401
from tests.sockets.talking import Talker
from tests.support.socket_fixtures import impatient, provider, secure_provider  # noqa: F401


@pytest.fixture(params=["sync", "async"])
def talk(request, provider):  # noqa: F811
    """Runs the test with each client of the package websockets."""
    return Talker(f"{provider.ws}/v1/realtime?model=gpt-realtime", request.param)


@pytest.fixture
def talker(provider):  # noqa: F811
    return Talker(f"{provider.ws}/v1/realtime?model=gpt-realtime", "async")
