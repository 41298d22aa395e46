"""An error about the request is saved. One about the account or the moment is not."""

import pytest

import llmtape
from tests.support import wire
from tests.support.calls import ask, send, text_of
from tests.support.results import done

TEMPORARY = {
    **{str(status): wire.failure(status) for status in (401, 402, 403, 408, 409, 429, 500, 529)},
    "key": wire.failure(400, "API key not valid. Please pass a valid API key."),
    "billing": wire.failure(400, "Your credit balance is too low to access the Anthropic API."),
    "region": wire.failure(400, "User location is not supported for the API use."),
    "connection": wire.hang_up(),
}


async def error_of(client, **options):
    with pytest.raises(Exception) as caught:
        await done(send(client, **options))
    assert not isinstance(caught.value, llmtape.LLMTapeError)
    return caught.value


@pytest.mark.parametrize("status", [400, 404, 422])
async def test_an_error_about_the_request_replays_as_the_sdks_own(
    round_trip, make_client, sdk, status
):
    client = make_client(sdk)
    _, message = await round_trip(lambda: error_of(client), wire.failure(status, "Too long."))
    assert "Too long." in message


@pytest.mark.parametrize("cause", TEMPORARY)
async def test_a_temporary_error_reaches_the_caller_and_takes_no_place_in_the_order(
    clients, provider, recording, replaying, saved, cause
):
    client = clients.openai()
    provider.queue(TEMPORARY[cause])
    with recording():
        await error_of(client)
        assert saved() == {}
        ask(client)
    with replaying():
        assert ask(client) == "Answer 2 to Hi"


@pytest.mark.parametrize("sdk", ["openai", "anthropic"])
def test_only_the_attempt_that_succeeded_is_saved(clients, provider, recording, replaying, sdk):
    provider.queue(wire.failure(429), wire.failure(500))
    with recording():
        assert ask(clients.make(sdk, max_retries=2)) == "Answer 3 to Hi"
    with replaying():
        assert ask(clients.make(sdk)) == "Answer 3 to Hi"


def test_a_success_replaces_a_saved_error(clients, provider, recording, replaying):
    provider.queue(wire.failure(404, "No such model."))
    with recording(), pytest.raises(Exception, match="No such model"):
        ask(clients.openai())
    with recording():
        ask(clients.openai())
    with replaying():
        assert ask(clients.openai()) == "Answer 2 to Hi"


@pytest.mark.parametrize("status", [401, 429, 503])
def test_record_errors_saves_every_attempt(clients, provider, recording, replaying, sdk, status):
    client = clients.make(sdk)
    provider.queue(wire.failure(status, "Not now."))
    for run in (recording, replaying):
        with run(record_errors=True):
            with pytest.raises(Exception, match="Not now"):
                ask(client)
            assert ask(client) == "Answer 2 to Hi"


async def test_recorded_retries_replay_without_sleeping(
    make_client, provider, recording, replaying, sleeps, sdk
):
    retries = {"attempts": 3, "initial_delay": 0.01}
    options = (
        {"http_options": {"retry_options": retries}} if sdk == "gemini" else {"max_retries": 2}
    )
    client = make_client(sdk, **options)
    provider.queue(wire.failure(429), wire.failure(503))
    with recording(record_errors=True):
        await done(send(client))
    assert len(sleeps) == 2
    with replaying():
        assert text_of(await done(send(client))) == "Answer 3 to Hi"
    assert len(sleeps) == 2
