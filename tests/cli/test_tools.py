"""The commands on a tool's cassettes."""

import dataclasses
import datetime as dt
import enum
import sys

import pytest

import llmtape


@dataclasses.dataclass
class Shipment:
    order: str
    due: dt.date


@llmtape.tool
def track(order, note=""):
    if order == "lost":
        raise KeyError(order)
    return Shipment(order, dt.date(2026, 1, 31))


@llmtape.tape("app")
def app(order, note=""):
    try:
        return track(order, note)
    except KeyError:
        return None


def test_show_prints_the_call_and_the_result(cli, record):
    record(app, "A7", "\x1b[31m")
    out = cli("show", "app").out
    assert "tool:\n  track(order='A7', note='\\x1b[31m')\n" in out
    assert out.endswith("):\n  Shipment(order='A7', due=date('2026-01-31'))\n")
    assert cli("show", "app", "--json").json["answers"][0]["returned"]["order"] == "A7"


def test_show_prints_an_enum(cli, record):
    record(app, "A7", enum.Enum("Speed", "FAST").FAST)
    assert "track(order='A7', note=Speed.FAST)" in cli("show", "app").out


def test_show_prints_an_exception(cli, record):
    record(app, "lost")
    out = cli("show", "app").out
    assert "\nraised (recorded " in out and out.endswith("  KeyError('lost')\n")


def test_list_and_check_take_it_for_free_and_sound(cli, record):
    record(app, "A7")
    [row] = cli("list", "--json").json["cassettes"]
    assert (row["provider"], row["prompt"]) == ("tool", "track(order='A7', note='')")
    assert row["cost"] == 0
    cli("check")


def test_accept_keeps_a_result_only_if_it_is_named(cli, record, cassettes, set_mode):
    record(app, "A7")
    with pytest.raises(llmtape.CassetteNotFoundError):
        app("A7", "urgent")
    [old] = cassettes()
    assert "name its cassette" in cli("accept", "--yes", code=1).out
    cli("accept", "--yes", old.stem)
    set_mode(None)
    assert app("A7", "urgent").order == "A7"


AGENT = """
    import os, sys, httpx2, llmtape

    def send(text):
        body = {"model": "gpt-4o-mini", "messages": [{"role": "user", "content": text}]}
        return httpx2.post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", json=body).text

    @llmtape.tape
    def reviewer(text): return send(text)

    @llmtape.tool
    def expert(question): return send(question) + reviewer(question)

    with llmtape.tape("app"):
        reviewer("direct")
        for question in sys.argv[1:]:
            expert(question)
"""


@pytest.mark.parametrize("flags", [[], ["--all"]])
def test_calls_inside_a_tool_are_paid_for_and_pruned_with_it(project, provider, flags):
    project.write("app.py", AGENT)

    def command(*words, questions):
        program = "--", sys.executable, "app.py", *questions
        return project.python("-m", "llmtape", *words, *program, env=provider.env)

    def texts():
        return [path.read_text() for path in project.root.rglob("*.yaml")]

    recorded = command("run", "--mode", "record", questions=["kept", "dropped"])
    assert "0 replayed, 5 recorded" in recorded.stderr and "spent" in recorded.stderr
    assert len(texts()) == 7
    command("prune", "--yes", *flags, questions=["kept"])
    assert (len(texts()), sum("kept" in text for text in texts())) == (4, 3)


@pytest.mark.parametrize("flags", [[], ["--all"]])
def test_prune_keeps_the_tools_that_run_tools_has_passed_over(project, provider, flags):
    program = "--", sys.executable, "app.py", "why"
    project.write("app.py", AGENT)
    project.python("-m", "llmtape", "run", "--mode", "record", *program, env=provider.env)
    recorded = set(project.root.rglob("*.yaml"))
    project.write("app.py", AGENT.replace('tape("app")', 'tape("app", run_tools=True)'))
    project.python("-m", "llmtape", "prune", "--yes", *flags, *program, env=provider.env)
    assert set(project.root.rglob("*.yaml")) == recorded and len(recorded) == 4
