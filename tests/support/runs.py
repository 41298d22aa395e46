"""A recording run and a replaying run, in few words."""

import asyncio
import contextlib
from queue import Queue
from threading import Thread

import pytest

import llmtape
from llmtape._config import process
from tests.support.results import settled


@pytest.fixture
def offline(provider, set_mode):
    """A new run in the default mode, in which the provider must see nothing."""

    @contextlib.contextmanager
    def offline():
        set_mode(None)
        seen = len(provider.requests)
        try:
            yield
        finally:
            assert provider.requests[seen:] == []

    return offline


@pytest.fixture
def recording(set_mode):
    def recording(name="chat", **options):
        set_mode("record")
        return llmtape.tape(name, **options)

    return recording


@pytest.fixture
def replaying(offline):
    @contextlib.contextmanager
    def replaying(name="chat", **options):
        with offline(), llmtape.tape(name, **options) as tape:
            yield tape

    return replaying


@pytest.fixture
def miss(replaying, monkeypatch, tmp_path):
    """Replay `call(*args, **kwargs)`, which must miss, and return the message in lower case."""

    def miss(call, *args, **kwargs):
        # The test's own name and parameters would supply the very words that it looks for.
        monkeypatch.setenv("PYTEST_CURRENT_TEST", "test_app.py::test_app (call)")
        with pytest.raises(llmtape.CassetteNotFoundError) as caught, replaying():
            call(*args, **kwargs)
        return str(caught.value).replace(tmp_path.name, "").lower()

    return miss


@pytest.fixture
def borrow(new_run):
    """`borrow(program)` runs it in this process as `accept -- CMD` would. `accept` then saves."""

    def borrow(program, *arguments, **options):
        new_run()
        with pytest.MonkeyPatch.context() as patch, contextlib.ExitStack() as undo:
            # That guard would stay for good, and the suite has its own.
            patch.setattr("llmtape._adapters.guard.network.stay_on_this_machine", lambda: None)
            undo.callback(new_run)
            undo.callback(process.change(offline_for=process.ACCEPT))
            return program(*arguments, **options)

    return borrow


@pytest.fixture
def round_trip(provider, recording, replaying):
    """Run `call()` with no tape, then recording, then replaying. All three must agree."""

    async def round_trip(call, *responses):
        provider.queue(*responses)
        direct = await settled(call())
        sent = [(request.method, request.path) for request in provider.requests]
        assert sent
        provider.requests.clear()  # so that the answers are numbered from 1 again
        provider.queue(*responses)
        with recording():
            assert await settled(call()) == direct
        assert [(request.method, request.path) for request in provider.requests] == sent
        with replaying():
            assert await settled(call()) == direct
        return direct

    return round_trip


@pytest.fixture(params=["sync", "async"])
def make_client(request, clients):
    """Runs the test with a sync client and with an async one."""
    return clients.make if request.param == "sync" else clients.make_async


@pytest.fixture
def saved(cassette_dir):
    """`saved()` maps each file in the cassette folder to its bytes."""
    return lambda: {path: path.read_bytes() for path in cassette_dir.rglob("*") if path.is_file()}


@pytest.fixture
def logged(caplog):
    """`logged()` lists llmtape's warnings so far."""
    return lambda: [
        record.getMessage()
        for record in caplog.records
        if record.name.startswith("llmtape") and record.levelname == "WARNING"
    ]


@pytest.fixture
def sleeps(monkeypatch):
    """The seconds of each sleep, sync or async, none of which takes any time."""
    sleeps = []
    yield_to_loop = asyncio.sleep

    def sleep(seconds):
        if seconds > 0:
            sleeps.append(seconds)

    async def async_sleep(seconds):
        sleep(seconds)
        await yield_to_loop(0)

    monkeypatch.setattr("time.sleep", sleep)
    monkeypatch.setattr("asyncio.sleep", async_sleep)
    monkeypatch.setattr("anyio.sleep", async_sleep)
    return sleeps


@pytest.fixture
def older_thread():
    """`older_thread(job)` runs it in a thread that was started before any tape."""
    jobs, results = Queue(), Queue()

    def work():
        for job in iter(jobs.get, None):
            try:
                results.put(job())
            except Exception as error:
                results.put(error)

    thread = Thread(target=work)
    thread.start()
    yield lambda job: jobs.put(job) or results.get()
    jobs.put(None)
    thread.join()
