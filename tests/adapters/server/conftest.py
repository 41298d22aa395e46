import pytest


@pytest.fixture(autouse=True)
def upstream(isolated, provider, monkeypatch):
    """The server forwards to the fake provider."""
    for name, value in provider.env.items():
        monkeypatch.setenv(name, value)
