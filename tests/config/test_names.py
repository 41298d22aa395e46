"""Where a cassette goes, and what passes from one tape to those inside it."""

import contextlib
import functools
import re

import pytest

import llmtape
from tests.support.calls import ask
from tests.support.results import done

MODULE = "test_names"


@pytest.fixture
def names(cassettes, cassette_dir, set_mode):
    """Starts recording. `names()` lists the cassettes, less the hash that each must end with."""
    set_mode("record")
    return lambda: [
        re.fullmatch(r"(.*)_[0-9a-f]{12}\.yaml", path.relative_to(cassette_dir).as_posix())[1]
        for path in cassettes()
    ]


@llmtape.tape
def classify(client):
    return ask(client)


class Agent:
    @llmtape.tape
    def run(self, client):
        return ask(client)


def checkout(client):
    with llmtape.tape():
        return ask(client)


async def async_checkout(client):
    async with llmtape.tape():
        return ask(client)


def factory():
    @llmtape.tape
    def inner(client):
        return ask(client)

    return inner


@pytest.mark.parametrize(
    ("function", "name"),
    [
        (classify, "classify"),
        (Agent().run, "Agent.run"),
        (checkout, "checkout"),
        (async_checkout, "async_checkout"),
        (factory(), "factory.inner"),
    ],
)
async def test_a_cassette_is_named_after_its_module_and_function(clients, names, function, name):
    await done(function(clients.openai()))
    assert names() == [f"{MODULE}/{name}"]


@pytest.mark.parametrize("name", ["checkout", "shop/checkout", "v1.2"])
def test_a_given_name_is_used_as_it_is(clients, names, name):
    llmtape.tape(name=name)(ask)(clients.openai())
    assert names() == [name]


@pytest.mark.parametrize(
    "name", ['a<b>c:"d"|e?f*', "back\\slash", "CON/nul", "dot./space /x", "é" * 300, "a\nb", "[ab]"]
)
def test_any_name_gives_a_path_that_windows_takes(clients, names, replaying, name):
    llmtape.tape(name)(ask)(clients.openai())
    [path] = names()
    assert not re.search(r'[<>:"|?*\\\n]|[. ]/|^con/', path, re.IGNORECASE)
    assert len(path.encode()) < 200
    with replaying(name):
        assert ask(clients.openai()) == "Answer 1 to Hi"


@pytest.mark.parametrize("pair", [("a?", "a*"), ("x" * 300 + "a", "x" * 300 + "b")], ids=len)
def test_names_that_had_to_be_changed_stay_apart(clients, names, pair):
    for name in pair:
        llmtape.tape(name)(ask)(clients.openai())
    assert len(set(names())) == 2


def test_a_name_cannot_lead_out_of_the_cassette_folder(clients, set_mode, tmp_path, cassette_dir):
    set_mode("record")
    for name in ("../outside", str(tmp_path / "outside")):
        with contextlib.suppress(llmtape.ConfigError):
            llmtape.tape(name)(ask)(clients.openai())
    assert set(tmp_path.iterdir()) <= {cassette_dir}


def test_the_innermost_tape_names_the_cassette(clients, names, offline):
    with llmtape.tape("outer"):
        classify(clients.openai())
        ask(clients.openai())
    assert names() == ["outer", f"{MODULE}/classify"]
    with offline():
        assert classify(clients.openai()) == "Answer 1 to Hi"


def test_cassette_dir_does_not_pass_down(clients, set_mode, monkeypatch, tmp_path):
    monkeypatch.delenv("LLMTAPE_CASSETTE_DIR")
    set_mode("record")
    with llmtape.tape("inner", cassette_dir=tmp_path):
        ask(clients.openai())
    assert len(list(tmp_path.glob("inner_*.yaml"))) == 1
    set_mode(None)
    outer = llmtape.tape("outer", cassette_dir=tmp_path)
    with pytest.raises(llmtape.CassetteNotFoundError), outer, llmtape.tape("inner"):
        ask(clients.openai())


def test_the_environments_cassette_dir_beats_the_codes(clients, names, tmp_path):
    llmtape.tape("chat", cassette_dir=tmp_path / "from_code")(ask)(clients.openai())
    assert names() == ["chat"]


def test_other_options_pass_down_and_the_innermost_wins(clients, recording, replaying):
    def twice(**options):
        with llmtape.tape("chat", **options):
            return [ask(clients.openai()), ask(clients.openai())]

    with recording():
        ask(clients.openai())
    with replaying("outer", repeat=True):
        assert twice() == ["Answer 1 to Hi"] * 2
    with pytest.raises(llmtape.CassetteNotFoundError), replaying("outer", repeat=True):
        twice(repeat=False)


def test_a_wrapper_names_its_block(clients, set_mode, cassettes):
    @functools.wraps(ask)
    def wrapper(client):
        with llmtape.tape():
            return ask(client)

    set_mode("record")
    wrapper(clients.openai())
    assert cassettes()[0].name.startswith("test_a_wrapper_names_its_block.wrapper_")


def test_names_that_differ_only_in_case_stay_apart_on_any_disk(clients, recording, cassettes):
    for name in ("ask", "Ask", "ASK", "Shop/ask", "shop/ask"):
        with recording(name):
            ask(clients.openai())
    assert len({str(path).lower() for path in cassettes()}) == 5
