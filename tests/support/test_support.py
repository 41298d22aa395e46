"""The other tests rest on these: the fake provider is understood, and the guard refuses."""

import sys

import pytest

from tests.support import wire
from tests.support.calls import ask, ask_async
from tests.support.loopback_only.sitecustomize import BeyondLoopbackError


def test_every_answer_is_distinct(clients, sdk):
    client = clients.make(sdk)
    assert [ask(client), ask(client, stream=True)] == ["Answer 1 to Hi", "Answer 2 to Hi"]


async def test_async_clients_get_distinct_answers(clients, sdk):
    client = clients.make_async(sdk)
    assert await ask_async(client) == "Answer 1 to Hi"
    assert await ask_async(client, stream=True) == "Answer 2 to Hi"


def test_a_queued_response_goes_first(clients, provider, sdk):
    provider.queue(wire.failure(400, "Too long."))
    with pytest.raises(Exception, match="Too long"):
        ask(clients.make(sdk))
    assert ask(clients.make(sdk)) == "Answer 2 to Hi"


def test_a_stopped_provider_refuses_connections(clients, provider):
    provider.stop()
    with pytest.raises(Exception, match="Connection error"):
        ask(clients.openai())


# These only announce a look-up or a connection, so a broken guard would send nothing.
@pytest.mark.parametrize(
    "announcement",
    [("socket.getaddrinfo", "host.invalid", 443), ("socket.connect", None, ("192.0.2.1", 443))],
)
def test_the_guard_refuses_other_hosts_here_and_in_child_processes(project, announcement):
    with pytest.raises(BeyondLoopbackError):
        sys.audit(*announcement)
    child = project.run(f"import sys; sys.audit(*{announcement})", check=False)
    assert "BeyondLoopbackError" in child.stderr
