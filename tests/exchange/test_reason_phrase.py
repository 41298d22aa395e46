"""A replayed error has the words that followed its status, which clients put in their messages."""

import pytest
import requests
from google.genai import errors

from tests.support import wire
from tests.support.calls import send
from tests.support.provider import KEY
from tests.support.stacks import BODY, PATH


def refusal(reason, status=400):
    return wire.Response(["No"], status, {"content-type": "text/plain"}, reason)


@pytest.mark.parametrize(
    ("status", "reason"), [(400, "Blocked by policy"), (400, ""), (422, "Unprocessable Content")]
)
async def test_geminis_exception_shows_it(
    provider, recording, replaying, make_client, status, reason
):
    client = make_client("gemini")
    provider.queue(refusal(reason, status))
    for run in recording, replaying:
        with run(), pytest.raises(errors.ClientError) as caught:
            await send(client)  # A sync client raises before there is anything to await.
        assert caught.value.status == reason


def test_requests_gets_it_without_the_key(provider, recording, replaying):
    def reason():
        return requests.post(provider.url + PATH, json=BODY, headers={"api-key": KEY}).reason

    provider.queue(refusal(f"Blocked: {KEY}"))
    with recording():
        reason()
    with replaying():
        assert reason() == "Blocked: [REDACTED]"


def test_the_standard_phrase_is_not_stored(provider, recording, cassettes):
    provider.queue(refusal(None))
    with recording():
        requests.post(provider.url + PATH, json=BODY)
    assert "reason_phrase" not in cassettes()[0].read_text("utf-8")
