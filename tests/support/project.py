"""A small project in a folder of its own, run in a new process."""

import os
import subprocess
import sys
import textwrap


class Project:
    """For what is settled at import, such as the root and its config. An SDK takes seconds."""

    def __init__(self, root):
        self.root = root
        (root / ".git").mkdir(parents=True)

    def write(self, name, text):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text), encoding="utf-8")
        return path

    def python(self, *args, env=None, cwd=".", check=True, typed=""):
        """Run Python as a user would: a run of its own, with no llmtape settings but `env`."""
        unset = ("LLMTAPE_MODE", "LLMTAPE_CASSETTE_DIR", "LLMTAPE_RUN", "PYTEST_CURRENT_TEST")
        inherited = {name: value for name, value in os.environ.items() if name not in unset}
        done = subprocess.run(
            [sys.executable, *map(str, args)],
            cwd=self.root / cwd,
            env={**inherited, "PYTHONUTF8": "1", **(env or {})},
            input=typed,
            capture_output=True,
            encoding="utf-8",
            timeout=180,
        )
        assert not (check and done.returncode), done.stdout + done.stderr
        return done

    def run(self, source, **options):
        """Save `source` as app.py and run it."""
        return self.python(self.write("app.py", source), **options)
