"""A replaying tape sends no model call, for any client, host and kind of worker."""

import multiprocessing
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import llmtape
from tests.support import senders
from tests.support.properties import up_to
from tests.support.senders import send

METHODS = multiprocessing.get_all_start_methods()
TAPES = {
    "replay": {},
    "pinned": {"mode": "replay"},
    "script": {"script": []},
    "no pickle": {"normalize": lambda body: body},
}
POOLS = [f"{method} {kind}" for method in METHODS for kind in ("pool", "executor")]
WORKERS = ["here", "thread pool", "older thread", "process", "subprocess", *POOLS]


@pytest.fixture
def workers(monkeypatch):
    """Each takes a call. The pools are older than any tape, and serve one tape after another."""
    monkeypatch.chdir(Path(__file__).parents[2])

    def in_process(*call):
        child = multiprocessing.Process(target=senders.exit_with_it, args=call)
        child.start()
        child.join()
        return child.exitcode == 7

    def in_subprocess(*call):
        return subprocess.call([sys.executable, "-m", senders.__name__, *call]) == 7

    def submit(pool, *call):
        return pool.submit(send, *call).result()

    def starmap(pool, *call):
        return pool.starmap(send, [call])[0]

    with ExitStack() as stack:
        made = {"here": send, "process": in_process, "subprocess": in_subprocess}
        for method in METHODS:
            context = multiprocessing.get_context(method)
            made[f"{method} pool"] = partial(starmap, stack.enter_context(context.Pool(1)))
            executor = stack.enter_context(ProcessPoolExecutor(1, context))
            made[f"{method} executor"] = partial(submit, executor)
        made["thread pool"] = partial(submit, stack.enter_context(ThreadPoolExecutor(1)))
        yield made


@pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
@settings(
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=up_to(300),
    suppress_health_check=list(HealthCheck),
)
@given(
    client=st.sampled_from(list(senders.CLIENTS)),
    host=st.sampled_from(senders.HOSTS),
    path=st.sampled_from(["/v1/chat/completions", "/v1/messages", "/listed/generate"]),
    kind=st.sampled_from(WORKERS),
    tape=st.sampled_from(list(TAPES)),
)
def test_a_replaying_tape_sends_no_model_call(
    provider, workers, older_thread, client, host, path, kind, tape
):
    call = client, provider.url.replace("127.0.0.1", host), path
    with llmtape.tape(endpoints=[f"{host}/listed"], **TAPES[tape]):
        if kind == "older thread":
            was_stopped = older_thread(partial(send, *call))
        else:
            was_stopped = workers[kind](*call)
    assert (was_stopped, provider.requests) == (True, [])
