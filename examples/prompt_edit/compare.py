"""Commits the cassettes from before the edit to a scratch repository, and reviews the later ones.

Its arguments go to `llmtape review`, as in: compare.py --html review.html
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).parent
GIT = ["git", "-c", "user.name=example", "-c", "user.email=example@example.test"]

with tempfile.TemporaryDirectory() as repository:
    folder = Path(repository, ".cassettes")
    shutil.copytree(HERE / "before", folder)
    for words in ["init"], ["add", "-A"], ["commit", "--no-gpg-sign", "-m", "Before the edit"]:
        subprocess.run([*GIT, *words], cwd=repository, check=True, capture_output=True)
    shutil.copytree(HERE / "after", folder, dirs_exist_ok=True)
    review = [sys.executable, "-m", "llmtape", "review", "--cassette-dir", str(folder)]
    sys.exit(subprocess.run([*review, *sys.argv[1:]]).returncode)
