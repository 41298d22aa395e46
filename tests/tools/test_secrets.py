"""No secret of a tool's is stored, and its redaction causes no miss."""

import dataclasses
import datetime as dt
import re

import pytest

import llmtape
from tests.support.calls import ask

SECRET = "hunter2hunter2"
KEY = "sk-" + "A1b2" * 8


@dataclasses.dataclass
class Login:
    user: str
    api_key: object


@pytest.fixture
def stored(tmp_path, tmp_path_factory):
    """All that lies in the cassette folder."""
    return lambda: "".join(p.read_text("utf-8") for p in tmp_path.rglob("*") if p.is_file())


@pytest.mark.parametrize(
    "value",
    [
        f"Use {KEY}.",
        KEY.encode(),
        {"api_key": SECRET},
        {1: 2, "api_key": SECRET.encode()},
        (Login("ann", SECRET),),
        {"pin": SECRET},
    ],
    ids=repr,
)
@pytest.mark.parametrize("place", ["argument", "result", "error"])
def test_a_secret_is_not_stored(record_and_replay, stored, value, place):
    @llmtape.tool
    def use(given):
        if place == "error":
            raise ValueError(value)
        return value if place == "result" else None

    def program():
        try:
            return use(value if place == "argument" else None)
        except ValueError as error:
            return error

    record_and_replay(program, redact=["pin"])
    assert "[REDACTED" in stored()
    assert not re.search(f"{SECRET}|{KEY}", stored())


def test_a_redacted_date_comes_back_as_text_with_a_warning(record_and_replay, stored, caplog):
    load = llmtape.tool(lambda: {"birthday": dt.date(1990, 1, 31)})
    _, replayed = record_and_replay(load, redact=["birthday"])
    assert replayed == {"birthday": "[REDACTED]"}
    assert "1990" not in stored()
    assert "Replay will give [REDACTED]" in caplog.text


def test_an_arguments_secret_comes_back_where_the_result_repeats_it(set_mode, stored):
    sign_in = llmtape.tool(lambda api_key: f"Signed in with {api_key}")
    for mode, key in ("record", SECRET), (None, "another-secret"):
        set_mode(mode)
        with llmtape.tape("app"):
            assert sign_in(key) == f"Signed in with {key}"
    assert SECRET not in stored()


def test_a_results_secret_stays_out_of_the_calls_that_follow(record_and_replay, stored, clients):
    sign_in = llmtape.tool(lambda: Login("ann", SECRET), name="sign_in")
    fetch = llmtape.tool(lambda ticket: "3 orders", name="fetch")

    def program():
        ticket = sign_in().api_key
        return fetch(ticket), ask(clients.openai(), f"The ticket is {ticket}")

    _, replayed = record_and_replay(program)
    assert replayed == ("3 orders", "Answer 1 to The ticket is [REDACTED]")
    assert SECRET not in stored()


@pytest.mark.parametrize(
    "url", [f"postgres://ann:{SECRET}@db.test/shop", f"https://shop.test/a?page=2&token={SECRET}"]
)
def test_credentials_in_a_url_are_not_stored(record_and_replay, stored, clients, url):
    @llmtape.tool
    def fails():
        raise ValueError(f"Not found for url '{url}'\nSee the manual")

    def program():
        llmtape.tool(lambda address: 1, name="connect")(url)
        try:
            fails()
        except ValueError as error:
            return ask(clients.openai(), str(error))

    _, replayed = record_and_replay(program)
    assert replayed.endswith(f"'{url.replace(SECRET, '[REDACTED]')}'\nSee the manual")
    assert SECRET not in stored()


def test_a_pattern_that_would_break_a_result_fails_the_recording(set_mode):
    set_mode("record")
    tape = llmtape.tape(redact=[re.compile("Log[a-z]+")])
    with pytest.raises(llmtape.CassetteError, match="`redact` would change"), tape:
        llmtape.tool(lambda: Login("ann", None))()


def test_an_attribute_error_does_not_store_its_object(record_and_replay, stored):
    def program():
        with pytest.raises(AttributeError) as raised:
            llmtape.tool(lambda: Login(SECRET, None).usr)()
        return str(raised.value)

    assert record_and_replay(program) == ["'Login' object has no attribute 'usr'"] * 2
    assert SECRET not in stored()
