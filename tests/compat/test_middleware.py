"""anthropic's middleware can send again while a stream is read, after the tape has exited."""

import pytest
from anthropic.lib.middleware import BetaFallbackState, BetaRefusalFallbackMiddleware

import llmtape
from tests.support import answers, wire
from tests.support.results import done, every

MESSAGE = {"model": "first", "max_tokens": 99, "messages": [{"role": "user", "content": "Hi"}]}


def refusal():
    events = answers.events_around([], "refusal")
    events[-2]["delta"]["stop_details"] = {"type": "refusal", "fallback_credit_token": "credit"}
    return wire.stream(*events)


@pytest.fixture(params=["anthropic", "async_anthropic"])
def fall_back(request, clients):
    """Open a stream in a tape and read it outside. Returns its text and the tape's log."""
    middleware = BetaRefusalFallbackMiddleware([{"model": "second"}])
    client = getattr(clients, request.param)(middleware=[middleware])

    async def fall_back():
        with BetaFallbackState():
            async with llmtape.tape("chat") as tape:
                stream = await done(client.beta.messages.create(**MESSAGE, stream=True))
            assert tape.call_count == 1
            events = await every(stream)
        deltas = [event.delta for event in events if event.type == "content_block_delta"]
        return "".join(delta.text for delta in deltas), tape

    return fall_back


async def test_the_second_request_is_recorded_and_replayed(fall_back, provider, set_mode):
    provider.queue(refusal())
    for mode in ("record", "replay"):
        set_mode(mode)
        text, tape = await fall_back()
        assert text == "Answer 2 to Hi"
        assert [call.model for call in tape.calls] == ["first", "second"]
        provider.stop()


async def test_a_second_request_that_misses_is_not_sent(fall_back, provider, set_mode, cassettes):
    provider.queue(refusal())
    set_mode("record")
    await fall_back()
    [second] = [path for path in cassettes() if "model: second" in path.read_text()]
    second.unlink()
    set_mode(None)
    # The middleware logs any error, and gives the refusal.
    text, tape = await fall_back()
    assert (text, len(tape.misses), len(provider.requests)) == ("", 1, 2)
