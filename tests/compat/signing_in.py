"""What must hold for every client that signs in to a cloud, with stubs for the credentials."""

import contextlib
import datetime
import os
from pathlib import Path

import google.auth
import google.auth.credentials
import pytest

import llmtape
from tests.compat.model import RAIN, response_for
from tests.support import wire
from tests.support.calls import send, text_of
from tests.support.clients import _close_gemini
from tests.support.results import done, every

TOKEN = "stub-token-0123456789abcdef"
AWS_ID, AWS_SECRET = "STUBACCESSKEYID12345", "stub-aws-secret-0123456789"
SECRETS = (TOKEN, AWS_ID, AWS_SECRET)


class GoogleCredentials(google.auth.credentials.Credentials):
    def __init__(self, account):
        super().__init__()
        self._account = account

    def refresh(self, request):
        self.token = self._account.token()
        self.expiry = datetime.datetime.max


class Account:
    """Where a client goes, and what it signs in with. A guest has no credentials at all."""

    def __init__(self, name, *, aws_region, google_region, is_guest):
        self.name, self.aws_region, self.google_region = name, aws_region, google_region
        self.is_guest = is_guest
        self.fetches = 0
        self.key = None if is_guest else TOKEN

    def token(self):
        self.fetches += 1
        assert not self.is_guest, "a token was fetched"
        return TOKEN

    def token_function(self, is_async):
        async def token():
            return self.token()

        return token if is_async else self.token

    def google_default(self, *args, **kwargs):
        self.token()
        return GoogleCredentials(self), self.name

    def sign_in(self, monkeypatch):
        """Become what the default credential chains of Google and AWS find."""
        monkeypatch.setattr(google.auth, "default", self.google_default)
        monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        for name, value in [
            ("AWS_ACCESS_KEY_ID", AWS_ID),
            ("AWS_SECRET_ACCESS_KEY", AWS_SECRET),
            ("AWS_SESSION_TOKEN", TOKEN),
        ]:
            if self.is_guest:
                monkeypatch.delenv(name, raising=False)
            else:
                monkeypatch.setenv(name, value)


def owner():
    return Account("first", aws_region="us-east-1", google_region="us-east5", is_guest=False)


def guest():
    return Account("second", aws_region="eu-west-3", google_region="europe-west1", is_guest=True)


def kind(sdk, name, is_async):
    return getattr(sdk, f"Async{name}" if is_async else name)


class SignsIn:
    """Tests for a `build` fixture: a function from an `Account` and `is_async` to a client."""

    @pytest.fixture(params=[False, True], ids=["sync", "async"])
    def client_of(self, request, build, real_hosts, monkeypatch, provider):
        provider.queue(*[_token_or_answer] * 2)

        def client_of(account):
            account.sign_in(monkeypatch)
            return closing(build(account, request.param))

        return client_of

    @pytest.fixture
    def ask_as(self, client_of):
        async def ask_as(account, streamed=False):
            async with client_of(account) as client:
                return await _ask(client, streamed)

        return ask_as

    async def test_another_account_replays_and_scripts_with_no_credentials(
        self, ask_as, provider, set_mode, cassette_dir, streamed
    ):
        set_mode("record")
        with llmtape.tape("app") as tape:
            assert await ask_as(owner(), streamed) == RAIN
        assert [call.text for call in tape.calls] == [RAIN]
        assert TOKEN in str(provider.requests[-1].headers)
        provider.stop()

        set_mode(None)
        for options in ({}, {"script": [RAIN]}):
            with llmtape.tape("app", **options):
                assert await ask_as(account := guest(), streamed) == RAIN
            assert account.fetches == 0

        cache_dir = Path(os.environ["LLMTAPE_CACHE_DIR"])
        files = [*cassette_dir.rglob("*"), *cache_dir.rglob("*")]
        stored = b"".join(path.read_bytes() for path in files if path.is_file())
        assert [secret for secret in SECRETS if secret.encode() in stored] == []

    async def test_a_miss_comes_with_no_token_fetched(self, ask_as, provider):
        with pytest.raises(llmtape.CassetteNotFoundError), llmtape.tape("app"):
            await ask_as(account := guest())
        assert (account.fetches, provider.requests) == (0, [])

    async def test_a_client_that_was_scripted_signs_in_later(self, client_of, provider):
        async with client_of(owner()) as client:
            with llmtape.tape(script=["Scripted"]):
                assert await _ask(client) == "Scripted"
            assert await _ask(client) == RAIN
        assert TOKEN in str(provider.requests[-1].headers)
        assert "llmtape" not in str(provider.requests)


async def _ask(client, streamed=False):
    answer = send(client, stream=streamed)
    return "".join(map(text_of, await every(answer) if streamed else [await done(answer)]))


def _token_or_answer(request):
    if request.path.endswith("/oauth/token"):
        return wire.whole({"access_token": TOKEN, "token_type": "Bearer", "expires_in": 3600})
    return response_for(RAIN)(request)


@contextlib.asynccontextmanager
async def closing(client):
    try:
        yield client
    finally:
        await (_close_gemini(client) if hasattr(client, "_api_client") else done(client.close()))
