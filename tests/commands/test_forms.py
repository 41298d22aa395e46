"""Prompts and answers stay text in each form of the review."""

import pytest
from markdown_it import MarkdownIt

from tests.commands.world import use

NASTY = "```\n| a | b |\n@everyone #12 <script>alert(1)</script> </details> \x1b[31m ````` \u202e"
KEY = "sk-" + "A1b2" * 8


@pytest.fixture
def nasty(world):
    plans = {f"q {NASTY}": ["One"], "b": [use("refund"), "Two"], "c": ['{"a": 1}']}
    plans["d"] = [f"Rather {NASTY}"]
    world.record(plans, tape="@team|`x`")
    world.commit()
    plans = {f"q {NASTY}": [NASTY], "b": [NASTY], "c": ['{"@all `": 1}'], NASTY[::-1]: ["New"]}
    plans["d"] = [f"Quite {NASTY}"]
    world.record(plans, tape="@team|`x`", system=NASTY, model="`@m|`")
    return world


def test_in_markdown_all_of_it_is_in_code_blocks(nasty):
    tokens = MarkdownIt("commonmark").enable("table").parse(nasty.review("--markdown").out)
    code = "".join(token.content for token in tokens if token.type == "fence")
    rest = "".join(token.content for token in tokens if token.type != "fence")
    assert "| a | b |" in code and "@everyone" in code and "`````" in code
    assert not any(mark in rest for mark in ("@", "|", "`", "script", "#12"))
    assert rest.count("<details>") == rest.count("</details>") == 2


@pytest.mark.parametrize("flags", [[], ["--markdown"], ["--json"]])
def test_no_control_character_is_printed(nasty, flags):
    out = nasty.review(*flags).out
    assert "[31m" in out and "\x1b" not in out and "\u202e" not in out


def test_json_has_the_text_as_it_is(nasty):
    assert NASTY in [
        call["new"]["answer"] for call in nasty.review("--json").json["calls"] if call["new"]
    ]


def test_the_page_escapes_it(nasty, tmp_path):
    nasty.review("--html", tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text("utf-8")
    assert page.count("<script") == 1 and "&lt;script&gt;" in page and "\u202e" not in page


def test_markdown_fits_in_a_comment(world):
    world.record({f"q{n}": ["a " * 200] for n in range(60)})
    world.commit()
    world.record({f"q{n}": [f"b{n}x " * 200] for n in range(60)})
    out = world.review("--markdown").out
    assert len(out) < 20_000 and "more lines" in out and "60 reworded" in out


def test_a_key_in_an_old_revision_is_not_shown(world, cassettes, tmp_path):
    world.record({"a": ["Use PLACE."]})
    cassettes()[0].write_text(cassettes()[0].read_text().replace("PLACE", KEY))
    world.commit()
    world.record({"a": ["Use none."]})
    shown = [world.review(*flags).out for flags in ([], ["--json"], ["--html", tmp_path / "page"])]
    assert all("REDACTED" in text for text in shown)
    assert "A1b2" not in "".join([*shown, (tmp_path / "page").read_text("utf-8")])


@pytest.mark.parametrize(
    "words",
    [["--json", "--markdown"], ["a", "b"], ["--live"], ["--html", "no/such/folder/page.html"]],
)
def test_a_wrong_use_is_refused(world, words):
    assert "Error: " in world.review(*words, code=2).err
