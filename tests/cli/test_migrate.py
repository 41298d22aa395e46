"""`llmtape migrate`, on small suites whose old cassettes are written here by hand."""

import gzip
import json
import re
import signal
import sys
import textwrap
from importlib.util import find_spec
from typing import NamedTuple

import pytest
import yaml
from click.testing import CliRunner

from llmtape import ConfigError
from llmtape._cli import migrate as command
from llmtape._commands.migrate.config import ConfigChange
from llmtape._commands.migrate.findings import Finding
from tests.support import answers

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

CHAT = "https://api.openai.com/v1/chat/completions"
# Plain httpx starts far sooner than an SDK. tests/compat/pytest has those, with the real vcrpy.
PRELUDE = f"""
import httpx
import pytest

pytestmark = pytest.mark.vcr
CHAT = {CHAT!r}


def ask(prompt="Hi", url=CHAT, **more):
    body = dict(model="m", messages=[dict(role="user", content=prompt)], **more)
    return httpx.post(url, json=body).json()["choices"][0]["message"]["content"]

"""
NO_PLUGINS = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_PLUGINS": "llmtape._pytest.plugin"}


def http(url, said, body=None, code=200):
    request = {"method": "POST" if body else "GET", "uri": url, "headers": {}}
    response = {
        "status": {"code": code},
        "headers": {"Content-Type": ["application/json"]},
        "body": {"string": json.dumps(said)},
    }
    return {"request": request | {"body": body and json.dumps(body)}, "response": response}


def chat(prompt, text, url=CHAT, **more):
    body = {"model": "m", "messages": [{"role": "user", "content": prompt}], **more}
    return http(url, answers.chat(text), body)


class OldSuite(NamedTuple):
    project: object

    def tests(self, source, name="test_a.py"):
        self.project.write(name, PRELUDE + textwrap.dedent(source))

    def cassette(self, name, *interactions, folder="cassettes/test_a"):
        text = yaml.dump({"version": 1, "interactions": list(interactions)})
        return self.project.write(f"{folder}/{name}.yaml", text)

    def install(self, name, version, entry=""):
        """Only its metadata, which `python -m` finds in the working directory."""
        folder = f"{name}-{version}.dist-info"
        self.project.write(f"{folder}/METADATA", f"Name: {name}\nVersion: {version}")
        self.project.write(f"{folder}/entry_points.txt", f"[pytest11]\n{entry}")

    def migrate(self, *args, code=0, typed=""):
        done = self.project.python(
            "-m", "llmtape", "migrate", *args, env=NO_PLUGINS, check=False, typed=typed
        )
        assert done.returncode == code, done.stdout + done.stderr
        return done.stdout + done.stderr

    def pytest(self, *args):
        return self.project.python("-m", "pytest", *args, env=NO_PLUGINS, check=False).stdout

    def files(self):
        paths = (p for p in self.project.root.rglob("*") if p.is_file() and p.suffix != ".pyc")
        return {p.relative_to(self.project.root).as_posix(): p.read_bytes() for p in paths}


@pytest.fixture
def old(project):
    return OldSuite(project)


def reason(report, test):
    return report.partition(f"Fails: test_a.py::{test}\n")[2].partition("\n\n")[0]


def test_each_test_keeps_its_own_answers_and_a_second_run_changes_nothing(old):
    old.tests(
        """
        def test_yes(): assert ask() == "Yes"
        def test_no(): assert [ask(), ask()] == ["No", "Never"]
        @pytest.mark.parametrize("model", ["org/model"])
        def test_slash(model): assert ask() == "Slash"
        class TestIt:
            def test_method(self): assert ask() == "Method"
        @pytest.mark.default_cassette("other.yaml")
        def test_named(): assert ask() == "Named"
        @pytest.mark.vcr("extra.yaml")
        def test_extra(): assert [ask("own"), ask()] == ["Own", "Extra"]
        def test_denied(): assert httpx.post(CHAT, json={"model": "m"}).status_code == 401
        @pytest.mark.vcr(match_on=["method", "path"])
        def test_host(): assert ask(url="https://other.example/v1/chat/completions") == "Host"
        @pytest.mark.vcr(allow_playback_repeats=True)
        def test_repeats(): assert ask() == ask() == "Again"
        def test_models(): assert httpx.get("https://api.openai.com/v1/models").json() == {"n": 1}
        def test_local(): assert ask(url="http://localhost:9/v1/chat/completions") == "Local"
        @pytest.mark.xfail
        def test_expected(): assert ask() == "Right"
        """
    )
    old.project.write("test_b.py", "def test_unmarked(): assert False")
    old.install("pytest_recording", "1", "recording = pytest_recording.plugin")
    old.project.write(".llmtape.toml", 'also = ["pool"]')
    pooled = old.cassette("test_yes", chat("Hi", "Yes"))
    old.project.python("-m", "llmtape", "import", pooled, "--name", "pool")
    old.cassette("test_no", chat("Hi", "No"), chat("Hi", "Never"))
    old.cassette("test_slash[org-model]", chat("Hi", "Slash"))
    plain = old.cassette("TestIt.test_method", chat("Hi", "Method"))
    plain.with_suffix(".yaml.gz").write_bytes(gzip.compress(plain.read_bytes()))
    plain.unlink()
    old.cassette("other", chat("Hi", "Named"))
    old.cassette("test_extra", chat("own", "Own"))
    old.cassette("extra", chat("Hi", "Extra"))
    old.cassette("test_denied", http(CHAT, {"error": {"message": "No"}}, {"model": "m"}, 401))
    old.cassette("test_expected", chat("Hi", "Wrong"))
    old.cassette("test_host", chat("Hi", "Host"))
    old.cassette("test_repeats", chat("Hi", "Again"))
    old.cassette("test_models", http("https://api.openai.com/v1/models", {"n": 1}))
    old.cassette("test_local", chat("Hi", "Local", "http://localhost:9/v1/chat/completions"))
    before = old.files()

    assert "12 of 12 tests should pass" in old.migrate("--dry-run")
    assert old.files() == before
    report = old.migrate()
    assert "12 of 12 tests pass" in report and "have changed" not in report
    assert "pip uninstall pytest-recording" in report and "13 moved, and 0 not moved" in report
    after = old.files()
    assert {name for name in before if before[name] != after[name]} == {".llmtape.toml"}
    config = tomllib.loads(after[".llmtape.toml"].decode())
    assert config == {"also": ["pool"], "vcr_marker": True}
    assert "Nothing to change." in old.migrate()
    assert old.files() == after
    assert "11 passed, 1 xfailed" in old.pytest(
        "test_a.py", "--record-mode=none", "--strict-markers"
    )


def test_changed_requests_are_paired_within_their_test_in_one_round(old):
    old.tests(
        """
        import uuid
        @pytest.mark.llm_record(mask=["uuid"])
        def test_echo():
            order = str(uuid.uuid4())
            assert ask(order, max_tokens=99) == f"Sent {order}"
        def test_talk():
            first = ask("One", max_tokens=99)
            assert ask(f"After {first}", max_tokens=99) == "Second"
        def test_swapped():
            assert ask("Tell me of dogs", max_tokens=99) == "Woof"
            assert ask("Tell me of cats", max_tokens=99) == "Meow"
        @pytest.mark.parametrize("api_key", ["hunter2"])
        def test_equals(api_key):
            assert [ask(max_tokens=99), ask(max_tokens=99)] == ["First", "Second"]
        def test_now_equal(): assert [ask(), ask(), ask()] == ["1", "2", "3"]
        def test_no_body_was_stored(): assert ask() == "Blind"
        def test_exact_comes_first():
            assert [ask("Tell me of dogs"), ask("Tell me of dogs, please")] == ["Meow", "Woof"]
        """
    )
    old.cassette("test_talk", chat("One", "First", max_tokens=50), chat("After First", "Second"))
    old.cassette("test_swapped", chat("Tell me of cats", "Meow"), chat("Tell me of dogs", "Woof"))
    order = "11111111-2222-4333-8444-555555555555"
    old.cassette("test_echo", chat(order, f"Sent {order}"))
    blind = chat("Hi", "Blind")
    blind["request"]["body"] = None
    old.cassette("test_no_body_was_stored", blind)
    old.cassette("test_now_equal", *(chat("Hi", n, user=n) for n in "123"))
    old.cassette("test_equals[hunter2]", chat("Hi", "First"), chat("Hi", "Second"))
    old.cassette(
        "test_exact_comes_first",
        chat("Name a cat", "Meow"),
        chat("Tell me of dogs, please", "Woof"),
    )
    before = old.files()
    assert "Nothing was changed" in old.migrate(code=1)  # Nobody answers the question.
    assert old.files() == before

    report = old.migrate(typed="n\n", code=1)
    assert "max_tokens: 50 -> 99" in report and "Name a cat" in report
    assert "was not carried over" in reason(report, "test_talk")
    report = old.migrate("--yes")
    assert "12 answers carried over" in report and "7 of 7 tests pass" in report
    after = old.files()
    assert b'carried_over: "../../cassettes/test_a/test_talk.yaml"' in b"".join(after.values())
    assert "hunter2" not in str({n: data for n, data in after.items() if n.startswith(".cass")})
    assert "Nothing to change." in old.migrate("--yes")
    assert old.files() == after


def test_the_report_explains_each_test_that_fails(old):
    old.tests(
        """
        import contextlib, os, socket, subprocess, sys, threading, uuid
        go, threads, caught = threading.Event(), [], []
        def test_fine(): assert ask() == "Fine"
        def test_fewer():
            with contextlib.suppress(Exception): socket.gethostbyname("telemetry.example")
            ask("Changed")
        def test_own_error(): ask("Changed"), int("the cause")
        @pytest.mark.skip("no database")
        def test_skipped(): ask()
        def test_more(): ask("Changed"), ask("New")
        def test_damaged(): ask()
        @pytest.mark.xfail
        def test_choices(): ask(n=2)
        @pytest.mark.vcr(allow_playback_repeats=True)
        def test_repeats(): ask("One"), ask("Two")
        def test_unrecorded(): httpx.get("https://weather.example/today")
        def test_thread():
            def later():
                try: go.wait(), ask("Late")
                except Exception as error: caught.append(error)
            threads.append(threading.Thread(target=later)), threads[0].start()
        def test_after_thread():
            os.environ.pop("PYTEST_CURRENT_TEST"), go.set(), threads[0].join()
            os.environ["PYTEST_CURRENT_TEST"] = ""
            raise caught[0]
        def test_random(): ask(f"Order {uuid.uuid4()}")
        def test_no_key():
            with pytest.raises(KeyError): pass
        def test_child():
            code = "import socket; socket.gethostbyname('weather.example')"
            done = subprocess.run([sys.executable, "-c", code], capture_output=True)
            assert b"migrate stays off the network" in done.stderr
        def test_crash(): os._exit(0)
        """
    )
    old.project.write("test_broken.py", "import not_installed")
    old.cassette("test_fine", chat("Hi", "Fine"))
    old.cassette("test_fewer", chat("One", "1"), chat("Two", "2"))
    old.cassette("test_more", chat("One", "1"))
    old.cassette("test_damaged").write_text("interactions: [")
    old.cassette("test_choices", chat("Hi", "1"))
    old.cassette("test_repeats", chat("One", "1"))
    old.cassette("test_skipped", chat("Hi", "1"))
    old.cassette("test_own_error", chat("One", "1"), chat("Two", "2"))
    old.cassette("test_random", chat("Order 1", "Sent"))

    report = old.migrate("--yes", "--", "-k", "test", code=1)
    assert "3 of 15 tests pass" in report
    assert "no database\n  cassettes/test_a/test_skipped.yaml  test_a.py::test_skipped" in report
    assert "1 moved, and 8 not moved" in report and "open these themselves" not in report
    assert "Keep cassettes/test_a/test_more.yaml" in reason(report, "test_more")
    assert "=record-missing pytest -k test" in reason(report, "test_after_thread")
    assert "crashed" in reason(report, "test_crash")
    assert "the cause" in reason(report, "test_own_error")
    assert "1 fewer than its old cassette" in reason(report, "test_fewer")
    assert "no answer left" in reason(report, "test_more")
    assert "test_damaged.yaml, line" in report and "can't be read" in reason(report, "test_damaged")
    assert "`n` has changed" in reason(report, "test_choices")
    assert "allow_playback_repeats gave" in reason(report, "test_repeats")
    assert "tried to reach weather.example" in reason(report, "test_unrecorded")
    assert "from one run to the next" in reason(report, "test_random")
    assert "llm_untaped" in reason(report, "test_no_key")
    assert "No module named 'not_installed'" in report
    carried = [name for name, data in old.files().items() if b"carried_over" in data]
    assert [name.rpartition("_")[0] for name in carried] == [".cassettes/test_a/test_random"]

    # A request that changes each time is not carried over again.
    before = old.files()
    assert "a request has changed again" in old.migrate("--yes", "--", "-k", "random", code=1)
    assert old.files() == before


def test_other_traffic_moves_into_services_and_none_goes_out(old, provider):
    orders, chats = f"{provider.url}/orders", f"{provider.url}/v1/chat/completions"
    old.tests(
        f"""
        def order(n): return httpx.post({orders!r}, json=dict(n=n)).json()["id"]
        def test_local(): assert (order(1), ask()) == (7, "Sold")
        def test_changed(): assert order(2) == 8
        def test_remote(): assert httpx.get("https://weather.example/a%2Fb").json() == [21]
        def test_damaged(): order(3)
        def test_by_address():
            for n, a in (2, "x"), (1, "y"):
                assert httpx.post(f"{orders}?id={{n}}", json=dict(a=a, b=a, c=a)).json() == n
        def test_redirect(vcr):
            assert httpx.get("{orders}/old", follow_redirects=True).json() == "new"
            assert vcr.play_count == 2
        @pytest.mark.vcr(ignore_hosts=["localhost", "127.*"])
        def test_not_ignored(): assert (order(1), ask(url="{chats}")) == (9, "Taped")
        @pytest.mark.vcr(filter_headers=["Prefer", "Accept"], filter_query_parameters=["key"])
        class TestFiltered:
            def test_header(self): httpx.get("{orders}", headers=dict(prefer="Quill"))
            def test_query(self): httpx.get("{orders}?key=Quill")
        """
    )
    old.cassette("test_local", http(orders, {"id": 7}, {"n": 1}), chat("Hi", "Sold"))
    old.cassette("test_changed", http(orders, {"id": 8}, {"n": 1}))
    old.cassette("test_remote", http("https://weather.example/a%2Fb", [21]))
    of_tornado = http(orders, {"id": 7}, {"n": 3})
    of_tornado["response"]["headers"] = [["Content-Type", ["application/json"]]]
    old.cassette("test_damaged", of_tornado)
    by_id = (http(f"{orders}?id={n}", n, dict.fromkeys("abc", a)) for n, a in enumerate("xy", 1))
    old.cassette("test_by_address", *by_id)
    redirect = http(f"{orders}/old", None, code=302)
    redirect["response"] |= {"headers": {"Location": ["new"]}, "body": {}}  # as for aiohttp
    old.cassette("test_redirect", redirect, http(f"{orders}/new", "new"))
    taped = http(orders, {"id": 9}, {"n": 1}), chat("Hi", "Taped", chats)
    old.cassette("test_not_ignored", *taped)
    for name in "header", "query":
        old.cassette(f"TestFiltered.test_{name}", http(orders, []))
    report = old.migrate("--yes", code=1)
    assert "6 of 9 tests pass" in report and "llmtape accept" not in report
    assert "tornado" in reason(report, "test_damaged")
    assert "filter_headers hides" in reason(report, "TestFiltered::test_header")
    assert "filter_query_parameters hides" in reason(report, "TestFiltered::test_query")
    assert not [name for name, data in old.files().items() if b"Quill" in data and ".yaml" in name]
    config = tomllib.loads(old.files()[".llmtape.toml"].decode())
    assert config == {"vcr_marker": True, "services": ["127.0.0.1", "weather.example"]}
    assert provider.requests == []


def test_a_suite_on_pytest_vcr_moves_with_its_fixtures(old):
    old.install("pytest_vcr", "1", "vcr = pytest_vcr")
    if find_spec("pytest_recording"):  # With both installed, only the config can tell.
        old.project.write(".llmtape.toml", 'vcr_marker = "pytest-vcr"')
    old.tests(
        """
        pytestmark = []
        @pytest.fixture(scope="module", autouse=True)
        def pretty(vcr): vcr.register_serializer("yaml", object())
        @pytest.mark.vcr
        @pytest.mark.parametrize("model", ["org/model"])
        def test_marked(model): assert ask() == "Marked"
        def test_fixture(vcr_cassette): assert (ask(), vcr_cassette.play_count) == ("Fixture", 1)
        @pytest.mark.parametrize("limit", [1, 2])
        def test_blocks(vcr, limit):
            for name in "one.yaml", "sub/two", "one":
                with vcr.use_cassette(name): assert ask(max_tokens=limit) in name
        """
    )
    old.cassette("test_marked[org/model]", chat("Hi", "Marked"), folder="cassettes")
    old.cassette("test_fixture", chat("Hi", "Fixture"), folder="cassettes")
    old.cassette("one", chat("Hi", "one", max_tokens=1), folder="cassettes")
    old.cassette("sub/two", chat("Hi", "two"), folder="cassettes")
    report = old.migrate("--yes")
    assert "4 of 4 tests pass" in report and "4 moved, and 0 not moved" in report
    assert "pip uninstall pytest-vcr" in report and "-p no:vcr" in report
    assert "4 passed" in old.pytest("--vcr-record=none")


def test_each_old_cassette_that_stays_is_named_and_one_that_a_test_needs_fails_the_command(old):
    old.tests("def test_a(): ask()")
    old.cassette("test_a", chat("Hi", "Old"))
    old.project.write(
        "test_b.py",
        """
        import subprocess, sys
        open("tapes/imported.yaml").close()
        def test_itself(): open(".tapes/own.vcr"), open("went on", "w")
        def test_child(): subprocess.run([sys.executable, "-c", "open('tapes/child.yaml')"])
        """,
    )
    for name in "imported", "child", "stale":
        file = old.cassette(name, chat("Hi", "Old"), folder="tapes")
    old.project.write(".tapes/own.vcr", file.read_text())
    report = old.migrate(code=1)
    needed, _, unused = report.partition("@pytest.mark.vcr(")[2].partition(
        "one that was skipped or stopped early"
    )
    assert ".tapes/own.vcr  test_b.py::test_itself" in needed and "went on" not in old.files()
    assert "tapes/child.yaml  test_b.py::test_child" in needed and "tapes/stale.yaml" in unused
    assert "tapes/imported.yaml" in needed and "test_b.py::test_itself" in unused
    report = old.migrate("--", "test_a.py")
    assert "No selected test needs these" in report and "1 moved, and 4 not moved" in report


def test_tests_with_no_cassette_are_tried_too_and_a_refused_call_is_no_failure(old, provider):
    old.project.write(".llmtape.toml", 'vcr_marker = "pytest-vcr"')
    old.install("pytest_vcr", "1", "vcr = pytest_vcr")
    old.tests(
        f"""
        import socket
        pytestmark = []
        def local(): ask(url="{provider.url}/v1/chat/completions")
        def test_block(vcr):
            with vcr.use_cassette("old"): ask()
        def test_only_the_fixture(vcr): local()
        def test_local(): local()
        def test_remote(): socket.gethostbyname("weather.example")
        def test_plain(): pass
        def test_wrapped(): assert not hasattr(socket.getaddrinfo, "__wrapped__"), "wrapped"
        """
    )
    old.cassette("old", chat("Hi", "Old"), folder="cassettes")
    report = old.migrate()
    assert "1 of 1 test " in report and "Fails:" not in report and provider.requests == []
    unchecked, failing = (
        report.partition(title)[2].partition("\n\n")[0] for title in ("Not checked.", "Also fail")
    )
    assert set(re.findall(r"::test_(\w+)", unchecked)) == {"local", "only_the_fixture", "remote"}
    assert failing.splitlines()[1:] == ["  test_a.py::test_wrapped  AssertionError: wrapped"]
    assert "1 failed, 4 passed" in old.pytest("-k", "not remote")


def test_pytest_7_is_named_as_the_cause(old):
    old.install("pytest", "7.4.4")
    assert "needs pytest 8 or later" in old.migrate(code=1)


def test_ctrl_c_waits_until_all_is_written(project, monkeypatch):
    steps = []
    found = {"test": Finding("test", project.root, True)}
    monkeypatch.setattr(command.left_behind, "old_cassettes", lambda root: [])
    monkeypatch.setattr(command, "_run", lambda *_: steps.append("ran") or found)
    monkeypatch.setattr(
        command, "_write", lambda *_: (signal.raise_signal(signal.SIGINT), steps.append("wrote"))
    )
    assert "Aborted" in CliRunner().invoke(command.migrate).output
    assert steps == ["ran", "wrote"]


def test_settings_that_record_send_nothing_and_the_config_keeps_its_form(old, provider):
    url = f"{provider.url}/v1/chat/completions"
    old.tests(
        f"""
        def test_a(): assert ask(url={url!r}, pin="7421-secret") == "Old"
        def test_new(): ask(url={url!r})
        """
    )
    old.project.write(
        "conftest.py",
        """
        import pytest
        @pytest.fixture(scope="module")
        def vcr_cassette_dir(): return "elsewhere"
        @pytest.fixture
        def vcr_config():
            return dict(record_mode="all", filter_post_data_parameters=["pin"])
        """,
    )
    start = (
        b'# Ours\r\n[tool.pytest.ini_options]\r\naddopts = "-x --record-mode=rewrite"  # why\r\n'
        b'required_plugins = ["pytest-recording"]\r\n'
    )
    (old.project.root / "pyproject.toml").write_bytes(start)
    old.cassette("test_a", chat("Hi", "Old", url), folder="elsewhere")

    report = old.migrate("--yes", code=1)
    assert "1 of 2 tests pass" in report and provider.requests == []
    assert "can make live calls" in report
    files = old.files()
    assert files["pyproject.toml"].startswith(
        start + b"\r\n[tool.llmtape]\r\nvcr_marker = true\r\n"
    )
    assert b"7421" not in b"".join(data for name, data in files.items() if name.endswith(".yaml"))


@pytest.mark.parametrize(
    ("name", "table"), [("pyproject.toml", "tool.llmtape"), (".llmtape.toml", "llmtape")]
)
def test_a_key_of_the_config_is_changed_where_it_stands(tmp_path, name, table):
    text = f'[{table}]\nvcr_marker = false\nendpoints = [\n    "a.example",  # why\n]\n'
    (tmp_path / name).write_text(text)
    ConfigChange(tmp_path, True, endpoints={"b.example"}).write()
    wanted = text.replace("false", "true").replace("why\n", 'why\n    "b.example",\n')
    assert (tmp_path / name).read_text() == wanted


@pytest.mark.parametrize("text", ["tool.ruff.fix = true\nproject.name = 'a'\n", "tool = {a = {}}"])
def test_a_config_of_any_layout_keeps_its_other_keys(tmp_path, text):
    path, wanted = tmp_path / "pyproject.toml", tomllib.loads(text)
    path.write_text(text)
    try:
        ConfigChange(tmp_path, True).write()
        wanted["tool"]["llmtape"] = {"vcr_marker": True}
    except ConfigError as error:  # Which layouts tomlkit can extend depends on its version.
        assert "vcr_marker = true" in str(error)
    assert tomllib.loads(path.read_text()) == wanted


@pytest.mark.parametrize("text", ["", "[tool.a]\nb = 1\n[project]\n[[tool.c.d]]\ne = 1.0"])
def test_a_new_table_is_added_beside_other_tools(tmp_path, text):
    path = tmp_path / "pyproject.toml"
    path.write_text(text)
    ConfigChange(tmp_path, True).write()
    written = path.read_text()
    assert tomllib.loads(written)["tool"]["llmtape"] == {"vcr_marker": True}
    assert written.replace("[tool.llmtape]\nvcr_marker = true", "").split() == text.split()


@pytest.mark.parametrize(
    ("name", "source", "message"),
    [
        ("test_a.py", "def test_a(): pass", "No test is marked @pytest.mark.vcr"),
        ("conftest.py", "raise ValueError('broken')", "pytest stopped with exit code 4"),
        ("test_a.py", "import not_installed", "No test could be started"),
    ],
)
def test_a_suite_that_cannot_move_is_left_as_it_is(old, name, source, message):
    old.project.write(name, source)
    before = old.files()
    assert message in old.migrate("--yes", code=1)
    assert old.files() == before


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_after_ctrl_c_the_fixtures_are_torn_down_and_nothing_is_written(old):
    old.tests(
        """
        import os, signal, time
        @pytest.fixture
        def server():
            yield
            time.sleep(1)
            open("stopped", "w").close()
        def test_a(): ask()
        def test_b(server):
            os.kill(os.getppid(), signal.SIGINT)
            raise KeyboardInterrupt
        """
    )
    old.cassette("test_a", chat("Hi", "Old"))
    before = old.files()
    old.migrate("--yes", code=1)
    assert old.files() == before | {"stopped": b""}


def test_import_files_a_test_with_a_slash_under_its_own_name(old):
    old.project.write(".llmtape.toml", "vcr_marker = true")
    old.tests(
        """
        @pytest.mark.parametrize("model", ["org/model"])
        def test_a(model): assert ask() == "Slash"
        """
    )
    file = old.cassette("any", chat("Hi", "Slash"))
    old.project.python("-m", "llmtape", "import", file, "--name", "test_a/test_a[org/model]")
    assert "1 passed" in old.pytest()
