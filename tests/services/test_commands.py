"""No command takes a service call for a model's."""

import json
import sys

import pytest

from tests.support.service import Response

PYTHON = sys.executable, "app.py"
APP = """
    import os, httpx, llmtape

    with llmtape.tape("shop", services=["localhost/orders"], endpoints=["localhost/guess"],
                      run_tools="RUN_TOOLS" in os.environ):
        httpx.post("{model}/v1/chat/completions", json=dict(model="gpt-4o-mini", messages=[]))
        httpx.post("{service}/orders" + os.environ.get("QUERY", "?id=1"),
                   headers=dict(soapaction=os.environ.get("TARGET", "Get")),
                   json=dict(model="T", fields=[dict(value=os.environ.get("VALUE", "red"))]))
        httpx.post("{service}/guess", json=dict(q=1))
"""


@pytest.fixture
def cli(project, provider, service):
    """Runs a command in a project that has been recorded."""
    answer = {"fields": [{"value": "red"}], "usage": {"total_tokens": 9000}}
    service.routes["/orders"] = Response(answer, 200, [("Set-Cookie", "sid=made-up-1")])
    service.routes["/guess"] = {"a": 1}
    project.write("app.py", APP.format(model=provider.url, service=service.url))

    def cli(*words, **env):
        return project.python("-m", "llmtape", *words, env=env, check=False)

    cli.recorded = cli("run", "--mode", "record", "--", *PYTHON)
    assert cli.recorded.returncode == 0, cli.recorded.stderr
    return cli


def test_it_is_no_call_and_has_no_cost(cli):
    assert "2 recorded" in cli.recorded.stderr
    rows = json.loads(cli("list", "--json").stdout)["cassettes"]
    [row] = [row for row in rows if row["provider"] == "service"]
    assert (row["model"], row["tokens"], row["cost"]) == (None, 0, 0)
    shown = cli("show", row["name"]).stdout
    assert "answer (status 200" in shown
    assert "tokens in" not in shown
    assert "REDACTED" not in shown


def test_check_finds_nothing_and_fixes_nothing(cli, project):
    before = {path: path.read_bytes() for path in project.root.rglob("*.yaml")}
    assert cli("check").returncode == 0
    cli("check", "--fix")
    assert {path: path.read_bytes() for path in project.root.rglob("*.yaml")} == before


def test_prune_keeps_it_under_run_tools(cli, project):
    assert cli("prune", "--yes", "--", *PYTHON, RUN_TOOLS="1").returncode == 0
    assert len(list(project.root.rglob("*.yaml"))) == 3


@pytest.mark.parametrize("change", [{"QUERY": "?id=2"}, {"VALUE": "blue"}, {"TARGET": "Delete"}])
def test_accept_does_not_guess_that_the_answer_fits_another_request(change, cli, project):
    assert cli("run", "--", *PYTHON, **change).returncode != 0
    cli("accept", "--yes")
    assert cli("run", "--", *PYTHON, **change).returncode != 0


def test_a_live_review_sends_only_the_models_call(cli, service, provider):
    service.stop()
    done = cli("review", "--live", "--", *PYTHON)
    assert done.returncode == 0, done.stderr
    assert len(provider.requests) == 2
    named = done.stdout.partition("Not checked:\n")[2].partition("\n\n")[0]
    assert (
        named == "  shop: 1 call replayed, as llmtape doesn't know the API of POST localhost/guess"
    )
    missed = cli("review", "--live", "--", *PYTHON, QUERY="?id=2")
    assert "makes a request that has no recording" in missed.stdout


def test_check_removes_a_newly_named_field_from_json_that_is_stored_as_text(cli, project):
    project.write("pyproject.toml", '[tool.llmtape]\nredact = ["usage"]')
    assert cli("check").returncode == 1
    cli("check", "--fix")
    assert cli("check").returncode == 0
    on_disk = "".join(path.read_text() for path in project.root.rglob("*.yaml"))
    assert '{"fields": [{"value": "red"}], "usage": ' in on_disk
    assert "9000}" not in on_disk
