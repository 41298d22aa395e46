"""Every Python example in the README and docs/ runs, and every link there leads somewhere."""

import re
import textwrap
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^ *```(\w+)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)
FILE_NAME = re.compile(r"# ([\w./-]+\.(?:py|ya?ml))\n")
# Their examples need other packages, so tests/compat runs them.
ELSEWHERE = ("compatibility.md", "mcp.md")
RUNNABLE = [
    page for page in PAGES if "```python" in page.read_text() and page.name not in ELSEWHERE
]

# One process for a page's examples, as importing the SDKs takes seconds.
RUNNER = """
    import os, runpy, sys
    for number, example in enumerate(sys.argv[1:]):
        os.environ["LLMTAPE_RUN"] += str(number)
        runpy.run_path(example, run_name="__main__")
"""


@pytest.mark.parametrize("page", RUNNABLE, ids=lambda page: page.name)
def test_the_examples_run(page, project, provider):
    scripts, tests = [], []
    for number, (language, text) in enumerate(BLOCK.findall(page.read_text(encoding="utf-8"))):
        text = textwrap.dedent(text)
        if named := FILE_NAME.match(text):
            project.write(named[1], text)
        if language == "python" and "def test_" in text:
            tests.append(project.write(f"test_example{number}.py", text))
        elif language == "python" and not named:
            scripts.append(project.write(f"example{number}.py", text))
    assert scripts or tests
    env = provider.env | {"LLMTAPE_MODE": "record-missing", "LLMTAPE_RUN": page.name}
    if scripts:
        project.python(project.write("runner.py", RUNNER), *scripts, env=env)
    if tests:
        project.python("-m", "pytest", "-p", "no:randomly", *tests, env=env)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    prose = BLOCK.sub("", page.read_text(encoding="utf-8"))
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
