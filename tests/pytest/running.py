"""Real pytest runs in a small project whose SDKs talk to the fake provider."""

import os
import sys
import textwrap
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).parents[2]

INI = """
[pytest]
asyncio_mode = auto
asyncio_default_fixture_loop_scope = function
filterwarnings =
    error
    ignore:Inheritance class AiohttpClientSession
    ignore:Using `@model_validator` with mode='after' on a classmethod
"""
# What every file that `Suite.write` makes may use.
PRELUDE = """
import pytest

import llmtape


def ask(prompt="Hi"):
    import openai

    with openai.OpenAI(max_retries=0) as client:
        messages = [{"role": "user", "content": prompt}]
        answer = client.chat.completions.create(model="gpt-4o-mini", messages=messages)
    return answer.choices[0].message.content

"""
# The same for a new process whose subject is not the SDK, which takes a second to import.
WITHOUT_SDK = """
import os

import httpx2
import pytest

import llmtape


def ask(prompt="Hi"):
    body = {"model": "gpt-4o-mini", "messages": [{"role": "user", "content": prompt}]}
    answer = httpx2.post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", json=body)
    return answer.json()["choices"][0]["message"]["content"]

"""


def _prompt(request):
    is_chat = request.path.endswith("/chat/completions")
    return request.json["messages"][-1]["content"] if is_chat else request.path


class Suite:
    def __init__(self, pytester, provider, monkeypatch, imported):
        self.pytester, self.provider, self.root = pytester, provider, pytester.path
        self.imported = imported
        self.without = ["randomly", "mockllm", "recording", "cassetter", "langsmith_plugin"]
        self.without += ["hypothesispytest", "fakefs"]  # These are only slow to load.
        self.prelude = PRELUDE
        self._monkeypatch = monkeypatch
        monkeypatch.delenv("LLMTAPE_CASSETTE_DIR")
        monkeypatch.setenv("PYTHONPATH", str(REPOSITORY), os.pathsep)
        monkeypatch.setattr(sys, "dont_write_bytecode", True)  # Files change within a second.
        for name, value in provider.env.items():
            monkeypatch.setenv(name, value)
        self.ini()

    def ini(self, *lines):
        self.write("pytest.ini", INI + "\n".join(lines), prelude="")

    def write(self, name, source, prelude=None):
        prelude = self.prelude if prelude is None else prelude
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(prelude + textwrap.dedent(source), encoding="utf-8")
        return path

    def use_no_sdk(self):
        """In the files written from now on, `ask` posts with httpx."""
        self.prelude = WITHOUT_SDK

    def drop_keys(self):
        for name in self.provider.env:
            if name.endswith("_KEY"):
                self._monkeypatch.delenv(name)

    def run(self, *args, fresh=False, **outcomes):
        """Run pytest, in a new process if `fresh`. `result.sent` lists the prompts sent."""
        args = [*args, *(f"-pno:{name}" for name in self.without)]
        before = len(self.provider.requests)
        if fresh:
            result = self.pytester.runpytest_subprocess(*args, timeout=300)
        else:
            result = self.pytester.runpytest_inprocess(*args, plugins=[self])
            sys.modules.update(self.imported)
        requests = self.provider.requests[before:]
        result.sent = list(map(_prompt, requests))
        result.text = f"{result.stdout.str()}\n{result.stderr.str()}"
        if outcomes:
            result.assert_outcomes(**outcomes)
        return result

    def run_whole(self, file, *args):
        """Run a file of tests, all of which must pass without a key and with no call going out."""
        self.drop_keys()
        self.write(f"test_{file.name}", file.read_text(encoding="utf-8"), prelude="")
        result = self.run(*args)
        assert result.ret == pytest.ExitCode.OK
        assert result.parseoutcomes().keys() == {"passed"}
        assert self.provider.requests == []

    def cassettes(self, folder=".cassettes"):
        """Each as folder/name, without its fingerprint."""
        start = self.root / folder
        paths = (path.relative_to(start).as_posix() for path in start.rglob("*.yaml"))
        return sorted(path.rpartition("_")[0] for path in paths)

    def pytest_unconfigure(self):
        """pytester would drop the SDKs, and each takes seconds to import again."""
        for name, module in sys.modules.copy().items():
            namespace = getattr(module, "__dict__", {})
            if str(self.root) not in f"{namespace.get('__file__')} {namespace.get('__path__')}":
                self.imported[name] = module


@pytest.fixture
def kept_modules():
    modules = {}
    yield modules
    sys.modules.update(modules)


@pytest.fixture
def suite(kept_modules, pytester, provider, monkeypatch):
    """In this order, the modules are put back after pytester has dropped them."""
    return Suite(pytester, provider, monkeypatch, kept_modules)
