"""Fixtures for the whole suite. Every test starts with no key, no settings and no cassette."""

import compileall
import gc
import os
import re
import socket
import sys
import uuid
from pathlib import Path

import certifi
import pytest

import llmtape
from llmtape._config import process
from llmtape._tape.session import open_offline
from llmtape._util import log
from tests.support.clients import SDKS, Clients
from tests.support.loopback_only import sitecustomize as loopback_guard
from tests.support.project import Project
from tests.support.provider import Provider

pytest_plugins = ["pytester", "tests.support.runs"]

WITHOUT_TRIO = Path(__file__).parent / "support" / "without_trio"
OUTSIDE_SETTINGS = re.compile(
    r"(LLMTAPE|OPENAI|AZURE|ANTHROPIC|GOOGLE|GEMINI|AWS|CLOUD_ML|OLLAMA|CO|VOYAGE|XAI|XDG)_.*|.*_PROXY|SSL_CERT_DIR",
    re.IGNORECASE,
)

# Warnings that the SDKs cause by themselves.
SDK_WARNINGS = [
    "Inheritance class AiohttpClientSession",
    "Using `@model_validator` with mode='after' on a classmethod",
]


def pytest_configure(config):
    for start in SDK_WARNINGS:
        config.addinivalue_line("filterwarnings", f"ignore:{start}")
    # Hypothesis looks for what refers to its generator, and can't see what is frozen below.
    config.addinivalue_line("filterwarnings", "ignore:It looks like `register_random` was passed")
    if not hasattr(config, "workerinput"):
        # Child processes write no bytecode, so each would compile an editable install again.
        compileall.compile_dir(Path(llmtape.__file__).parent, quiet=2)


_modules_at_last_freeze = 0


def pytest_runtest_logstart():
    """Hide the SDKs' many objects from the garbage collector, whose full passes they slow down."""
    global _modules_at_last_freeze
    if len(sys.modules) > _modules_at_last_freeze + 200:
        _modules_at_last_freeze = len(sys.modules)
        gc.collect()
        gc.freeze()


@pytest.fixture(scope="session")
def one_certificate(tmp_path_factory):
    """A trust store so small that a client is built in a millisecond."""
    end = "-----END CERTIFICATE-----\n"
    path = tmp_path_factory.mktemp("trust") / "one.pem"
    path.write_text(certifi.contents().partition(end)[0] + end)
    return path


@pytest.fixture(autouse=True)
def isolated(monkeypatch, tmp_path_factory, tmp_path, one_certificate, new_run):
    for name in filter(OUTSIDE_SETTINGS.fullmatch, list(os.environ)):
        monkeypatch.delenv(name)
    # The SDKs also look for credentials in the home folder. To number it, pytest would list
    # the folders of all earlier tests.
    home = tmp_path_factory.mktemp(f"home-{uuid.uuid4().hex[:12]}", numbered=False)
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("LLMTAPE_CACHE_DIR", str(home / "cache"))
    monkeypatch.setenv("LLMTAPE_CASSETTE_DIR", str(tmp_path / "cassettes"))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")  # A test's files change within a second.
    monkeypatch.setenv("SSL_CERT_FILE", str(one_certificate))
    monkeypatch.setenv("PYTHONPATH", str(WITHOUT_TRIO), os.pathsep)
    monkeypatch.setenv("HYPOTHESIS_NO_PLUGINS", "1")  # An older trio has one.
    monkeypatch.setenv("PYTHONPATH", str(Path(loopback_guard.__file__).parent), os.pathsep)
    monkeypatch.setattr(log, "_said", set())  # Some warnings are given only once in a process.
    # This project has a config, but its tests stand for programs that pytest does not run.
    monkeypatch.setattr(process, "state", process.state._replace(untaped_applies="nowhere"))
    open_offline.clear()  # A tape that an earlier test left open would refuse this one's calls.
    new_run()


@pytest.fixture
def cassette_dir(tmp_path):
    """Where this test's cassettes go. It does not exist until one is saved."""
    return tmp_path / "cassettes"


@pytest.fixture
def cassettes(cassette_dir):
    """`cassettes()` lists the cassette files saved so far."""
    return lambda: sorted(cassette_dir.rglob("*.yaml"))


@pytest.fixture
def new_run(monkeypatch):
    """`new_run()` starts a new run, as if the program had been started again."""
    return lambda: monkeypatch.setenv("LLMTAPE_RUN", uuid.uuid4().hex)


@pytest.fixture
def set_mode(monkeypatch, new_run):
    """`set_mode("record")` starts a new run with that LLMTAPE_MODE. None unsets it."""

    def set_mode(mode):
        new_run()
        if mode is None:
            monkeypatch.delenv("LLMTAPE_MODE", raising=False)
        else:
            monkeypatch.setenv("LLMTAPE_MODE", mode)

    return set_mode


@pytest.fixture
def provider():
    server = Provider()
    yield server
    server.stop()


@pytest.fixture
def clients(provider):
    made = Clients(provider.url)
    yield made
    made.close()


@pytest.fixture(params=SDKS)
def sdk(request):
    """Runs the test once for each SDK. Pass it to `clients.make` or `clients.make_async`."""
    return request.param


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "project")


@pytest.fixture
def public_url(provider, monkeypatch):
    """The fake provider's URL under a name that counts as public. No such name exists."""
    real = socket.getaddrinfo

    def getaddrinfo(host, *args, **kwargs):
        is_ours = host in ("provider.test", b"provider.test")
        return real("127.0.0.1" if is_ours else host, *args, **kwargs)

    monkeypatch.setattr(socket, "getaddrinfo", getaddrinfo)
    return provider.url.replace("127.0.0.1", "provider.test")
