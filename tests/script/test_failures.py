import time

import anthropic
import openai
import pytest
from google.genai import errors

import llmtape
from llmtape import error, reply
from tests.script.apis import STATUS_ERRORS, status_of
from tests.support.calls import ask, send
from tests.support.clients import http_library

CLASSES = {
    "rate_limit": ("RateLimitError", "ClientError", 429),
    "auth": ("AuthenticationError", "ClientError", 401),
    "server": ("InternalServerError", "ServerError", 500),
    "invalid_request": ("BadRequestError", "ClientError", 400),
    "context_length": ("BadRequestError", "ClientError", 400),
    "not_found": ("NotFoundError", "ClientError", 404),
    "overloaded": ("InternalServerError", "ServerError", 503),
}


def transport_error(sdk, kind):
    if sdk == "gemini":
        library = http_library(sdk)
        return library.TimeoutException if kind == "timeout" else library.NetworkError
    module = openai if sdk == "openai" else anthropic
    return module.APITimeoutError if kind == "timeout" else module.APIConnectionError


def retrying(clients, sdk):
    if sdk == "gemini":
        return clients.gemini(http_options={"retry_options": {"attempts": 3}})
    return clients.make(sdk, max_retries=2)


@pytest.mark.parametrize("kind", CLASSES)
async def test_each_error_kind_raises_the_sdks_own_class(sync_talk, kind):
    name, gemini_name, status = CLASSES[kind]
    if (sync_talk.sdk, kind) == ("anthropic", "overloaded"):
        name, status = "OverloadedError", 529
    with llmtape.tape(script=[error(kind)]) as t, pytest.raises(STATUS_ERRORS) as raised:
        await sync_talk.ask()
    assert raised.type.__name__ == (gemini_name if sync_talk.sdk == "gemini" else name)
    assert (status_of(raised.value), t.last_call.outcome) == (status, kind)


@pytest.mark.parametrize("kind", ["timeout", "connection"])
async def test_a_transport_failure_raises_the_sdks_own_class(talk, kind):
    with llmtape.tape(script=[error(kind)]) as t, pytest.raises(transport_error(talk.sdk, kind)):
        await talk.ask()
    assert t.last_call.outcome == kind


def test_errors_carry_what_apps_look_for(clients):
    with llmtape.tape(
        script=[error("context_length"), error("rate_limit", retry_after=7, times=2)]
    ):
        with pytest.raises(openai.BadRequestError) as too_long:
            ask(clients.openai())
        with pytest.raises(anthropic.RateLimitError) as limited:
            ask(clients.anthropic())
        with pytest.raises(errors.ClientError) as exhausted:
            ask(clients.gemini())
    assert too_long.value.code == "context_length_exceeded"
    assert limited.value.response.headers["retry-after"] == "7"
    assert exhausted.value.details["error"]["details"][0]["retryDelay"] == "7s"


@pytest.mark.parametrize("kind", ["rate_limit", "timeout"])
def test_an_error_reaches_the_app_whatever_max_retries_is(clients, sdk, kind):
    client = retrying(clients, sdk)
    with llmtape.tape(script=[error(kind), "Fine."]) as t:
        with pytest.raises((*STATUS_ERRORS, transport_error(sdk, kind))):
            ask(client)
        assert ask(client) == "Fine."
    assert [call.outcome for call in t.calls] == [kind, "success"]


def test_with_retry_the_sdk_takes_the_next_reply_without_sleeping(clients, sdk, monkeypatch):
    slept = []
    monkeypatch.setattr(time, "sleep", slept.append)
    with llmtape.tape(script=[error("server", times=2, retry=True, retry_after=30), "Fine."]) as t:
        assert ask(retrying(clients, sdk)) == "Fine."
    assert [call.outcome for call in t.calls] == ["server", "server", "success"]
    assert not any(slept)


async def test_an_exception_reaches_the_app_as_it_is(talk):
    boom = KeyError("boom")
    with llmtape.tape(script=[boom]) as t, pytest.raises(KeyError) as raised:
        await talk.ask()
    assert (raised.value, t.last_call.outcome) == (boom, "exception")


@pytest.mark.parametrize("entry", [ZeroDivisionError, lambda call: 1 / 0])
def test_an_exception_class_or_a_failing_function_raises_in_the_app(clients, sdk, entry):
    with llmtape.tape(script=[entry]), pytest.raises(ZeroDivisionError):
        ask(retrying(clients, sdk))


@pytest.mark.parametrize(("after", "pieces"), [(0, []), (2, ["a", " b"]), (9, ["a", " b", " c"])])
async def test_cut_after_drops_the_connection_after_that_many_chunks(
    api, clients, is_async, after, pieces
):
    talk = api(clients, True, is_async)
    dropped = (http_library(talk.sdk).TransportError, transport_error(talk.sdk, "connection"))
    with llmtape.tape(script=[reply("a b c", cut_after=after)]) as t, pytest.raises(dropped):
        await talk.ask()
    assert talk.pieces() == pieces
    assert (t.last_call.text, t.last_call.outcome) == ("".join(pieces), "connection")


def test_cut_after_fails_a_call_that_is_not_streamed(clients, sdk):
    script = [reply("a b c", cut_after=1)]
    with llmtape.tape(script=script), pytest.raises(transport_error(sdk, "connection")):
        ask(clients.make(sdk))


def test_a_delay_is_slept_unless_it_is_past_the_timeout(clients, sdk, monkeypatch):
    slept = []
    monkeypatch.setattr(time, "sleep", slept.append)
    options = {"http_options": {"timeout": 20_000}} if sdk == "gemini" else {"timeout": 20}
    client = clients.make(sdk, **options)
    with llmtape.tape(script=[reply("Slow.", delay=19), reply("Late.", delay=21)]):
        assert ask(client) == "Slow."
        with pytest.raises(transport_error(sdk, "timeout")):
            send(client)
    assert [seconds for seconds in slept if seconds] == [19]
