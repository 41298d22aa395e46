"""Follows a page of the manual as its reader would, from top to bottom.

| block | what is done with it |
|---|---|
| starts with a file's name, as `# app.py` | saved. A workflow's own commands are also run. |
| `diff`, starting with `--- app.py` | applied to that file |
| `console` | each `$ command` is run, and must print what follows it. `...` is any text. |
| other `python` | recorded and then replayed, by pytest if it has tests |

A command must fail if its comment says "fails", and else pass. Only a command that names a mode
that may pay, or whose comment says "calls the model", gets a key and may reach the provider.
"""

import os
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import yaml

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)
FILE_NAME = re.compile(r"# ([\w./-]+\.(?:py|ya?ml|toml))\n")
MAY_PAY = re.compile(r"[= ](record|refresh|off)\b|--live|# .*calls the model")

# One process for a page's examples, as importing the SDKs takes seconds.
RUNNER = """
    import os, runpy, sys, uuid
    for mode in sys.argv[1].split(","):
        for example in sys.argv[2:]:
            os.environ.update(LLMTAPE_MODE=mode, LLMTAPE_RUN=uuid.uuid4().hex)
            runpy.run_path(example, run_name="__main__")
"""


def blocks(page):
    """The language and the text of each code block."""
    found = BLOCK.findall(page.read_text(encoding="utf-8"))
    return [(language, textwrap.dedent(text)) for language, text in found]


def shows(shown, printed):
    """Whether a page's excerpt stands for this output. A line of `...` is any number of lines."""
    lines = [
        r"(?:.*\n)*?" if line == "..." else ".*".join(map(re.escape, line.split("..."))) + r"\n"
        for line in shown.splitlines()
    ]
    printed = "".join(f"{line.rstrip()}\n" for line in printed.splitlines())
    return re.fullmatch("".join(lines), printed) is not None


class Reader:
    def __init__(self, project, provider):
        self.project, self.provider = project, provider

    def follow(self, page, shell=True):
        scripts, tests = [], []
        for number, (language, text) in enumerate(blocks(page)):
            if named := FILE_NAME.match(text):
                self.project.write(named[1], text)
                if named[1].startswith(".github/"):
                    self.run_workflow(text)
            elif language == "diff":
                self.edit(text)
            elif language == "console" and shell:
                for step in re.split(r"(?m)^\$ ", text)[1:]:
                    self.run(*re.split(r"(?<!\\)\n", step, maxsplit=1))
            elif language == "python" and "def test_" in text:
                tests.append(self.project.write(f"test_example{number}.py", text))
            elif language == "python":
                scripts.append(self.project.write(f"example{number}.py", text))
        if scripts:
            runner = self.project.write("runner.py", RUNNER)
            self.project.python(runner, "record-missing,replay", *scripts, env=self.provider.env)
        if tests:
            for mode in ("record-missing", "replay"):
                arguments = "-p", "no:randomly", f"--llm-record={mode}", *tests
                self.project.python("-m", "pytest", *arguments, env=self.provider.env)

    def edit(self, diff):
        header, *lines = diff.splitlines(keepends=True)
        path = self.project.root / header.removeprefix("---").strip()
        old = "".join(line[1:] or "\n" for line in lines if line[0] != "+")
        new = "".join(line[1:] or "\n" for line in lines if line[0] != "-")
        text = path.read_text(encoding="utf-8")
        assert text.count(old) == 1, diff
        path.write_text(text.replace(old, new), encoding="utf-8")

    def run_workflow(self, text):
        [job] = yaml.safe_load(text)["jobs"].values()
        commands = [step.get("run", "") for step in job["steps"]]
        ours = [command for command in commands if command.startswith(("llmtape", "pytest"))]
        assert ours
        for command in ours:
            self.run(command)

    def run(self, command, shown=""):
        """With nothing shown, the command may print anything."""
        may_pay, calls = MAY_PAY.search(command), len(self.provider.requests)
        env = {
            name: value
            for name, value in {**os.environ, **self.provider.env}.items()
            if not name.startswith(("PYTEST_", "GIT_", "LLMTAPE_RUN", "LLMTAPE_CASSETTE_DIR"))
            and (may_pay or not name.endswith("_API_KEY"))
        }
        env |= {
            "PATH": os.pathsep.join([str(Path(sys.executable).parent), env["PATH"]]),
            "PYTHONUNBUFFERED": "1",
            "PYTHONUTF8": "1",
            "NO_COLOR": "1",
            # The reader has only this plugin, and the suite's others are slow to load.
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
            "PYTEST_ADDOPTS": "-p llmtape",
            "COLUMNS": "100",
        }
        done = subprocess.run(
            ["bash", "-c", command],
            cwd=self.project.root,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            timeout=180,
        )
        said = f"$ {command}\n{done.stdout}"
        assert bool(done.returncode) == bool(re.search(r"# .*\bfails\b", command)), said
        assert not shown or shows(shown, done.stdout), said
        assert may_pay or len(self.provider.requests) == calls, said
        return done.stdout
