"""The suite's guard can't see gRPC's connections, so every client here is given a loopback host."""

import contextlib

import pytest

import llmtape
from tests.compat.grpc.server import Server


@pytest.fixture
def server():
    running = Server()
    yield running
    running.stop()


@pytest.fixture(params=[False, True], ids=["sync", "async"])
def is_async(request):
    return request.param


@pytest.fixture
def replaying(server, set_mode):
    """A tape in a new run, in which the server must see nothing."""

    @contextlib.contextmanager
    def replaying(name="chat", **options):
        set_mode(None)
        seen = len(server.got)
        with llmtape.tape(name, **options) as tape:
            yield tape
        assert server.got[seen:] == []

    return replaying


@pytest.fixture
def round_trip(server, recording, replaying):
    """Run `app()` with no tape, recording and replaying. Returns the one result, and the log."""

    async def round_trip(app, *answers, **options):
        server.queue(*answers, *answers)
        direct = await app()
        sent = [got[:2] for got in server.got]
        async with recording(**options):
            assert await app() == direct
        assert [got[:2] for got in server.got] == sent * 2
        with replaying(**options) as tape:
            assert await app() == direct
        return direct, tape.calls

    return round_trip
