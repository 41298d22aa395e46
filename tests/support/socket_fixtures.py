"""Fixtures for the tests of WebSockets. Here the `provider` is one that serves those."""

import pytest

from llmtape._exchange.sockets import offline
from tests.support.sockets import SocketProvider, write_certificate


@pytest.fixture
def provider():
    server = SocketProvider()
    yield server
    server.stop()


@pytest.fixture
def secure_provider(tmp_path, monkeypatch):
    certificate = write_certificate(tmp_path / "provider.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    server = SocketProvider(certificate)
    yield server
    server.stop()


@pytest.fixture
def impatient(monkeypatch):
    """A `recv` waits a tenth of a second, where it would wait five."""
    monkeypatch.setattr(offline, "PATIENCE", 0.1)
