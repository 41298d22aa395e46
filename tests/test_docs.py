"""Every example in the README and docs/ works as shown, and every link there leads somewhere."""

import itertools
import os
import re
import runpy
import subprocess
import sys
from urllib.request import urlopen

import openai
import pytest
from click.testing import CliRunner

from llmtape._cli.main import main
from llmtape._config.options import FILE_KEYS, MODES
from tests.support import answers
from tests.support.manual import BLOCK, FILE_NAME, ROOT, Reader, blocks, shows
from tests.support.sockets import SocketProvider
from tests.support.wire import failure, whole

DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(DOCS.rglob("*.md"))]
STAND_IN = DOCS / "stand_in.py"
# Their examples need other packages, so tests/compat runs them.
ELSEWHERE = ("frameworks.md", "grpc.md", "mcp.md")
# Their shell commands install packages or models, or need a suite that uses another recorder.
SETTING_UP = ("README.md", "tutorial.md", "examples.md", "performance.md", "migrating.md")
# Their reader has finished the tutorial.
AFTER_THE_TUTORIAL = ("ci.md", "change-a-prompt.md", "command-line.md")


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def languages(page):
    return {language for language, _ in blocks(page)}


def answer_as_the_stand_in(provider, times=100):
    answer = runpy.run_path(str(STAND_IN))["answer"]
    provider.queue(
        *itertools.repeat(lambda request: whole(answer(request.path, request.body)), times)
    )


def save_the_files_of(page, reader):
    for language, text in blocks(DOCS / page):
        if named := FILE_NAME.match(text):
            reader.project.write(named[1], text)
        elif language == "diff":
            reader.edit(text)


def finish_the_tutorial(reader):
    save_the_files_of("tutorial.md", reader)
    reader.run("git add . && git commit -m Write && LLMTAPE_MODE=record python app.py")
    reader.run("git add .cassettes && git commit -m Record")


def record_the_agent(reader):
    answer_as_the_stand_in(reader.provider, times=5)  # three turns, a look-up and a refund
    save_the_files_of("agents.md", reader)
    reader.run("pytest -k test_lost --llm-record=record-missing")


def edit_on_two_branches(reader):
    app = reader.project.root / "app.py"
    edits = [("polite", "Never refund.", "Never refund. Be polite."), ("ours", "4o-mini", "4o")]
    for branch, old, new in edits:
        reader.run(f"git checkout -b {branch} main")
        replaced = " ".join(path.stem for path in app.parent.glob(".cassettes/app/*"))
        app.write_text(app.read_text().replace(old, new))
        reader.run(f"llmtape accept --yes -- python app.py && llmtape delete --yes {replaced}")
        reader.run("git add .cassettes app.py && git commit -m Edit")


@pytest.mark.parametrize(
    "page",
    [p for p in PAGES if languages(p) & {"python", "console"} and p.name not in ELSEWHERE],
    ids=name_of,
)
def test_the_page_can_be_followed(page, project, provider, request, monkeypatch):
    if page.name == "voice.md":
        request.addfinalizer((provider := SocketProvider()).stop)
    reader = Reader(project, provider)
    shell = "console" in languages(page) and page.name != "migrating.md"
    if shell:
        if os.name == "nt":
            pytest.skip("The manual's commands are for a POSIX shell.")
        reader.run("git init -b main && git config user.name T && git config user.email t@t.test")
    if page.name == "README.md":
        provider.queue(whole(answers.response("Positive")))
    if page.name in ("tutorial.md", "agents.md", *AFTER_THE_TUTORIAL):
        answer_as_the_stand_in(provider)
    if page.name in AFTER_THE_TUTORIAL:
        finish_the_tutorial(reader)
    if page.name in ("agents.md", "errors.md"):
        monkeypatch.setenv("SHOP_URL", provider.url)
    if page.name == "errors.md":
        record_the_agent(reader)
        provider.queue(failure(401, "The key was revoked."))
    if page.name == "ci.md":
        edit_on_two_branches(reader)
    reader.follow(page, shell)


def test_the_stand_in_serves_the_sdk_and_says_that_it_makes_answers_up():
    command = [sys.executable, STAND_IN]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            env = dict(word.split("=") for word in server.stdout.readline().split()[1:])
            with openai.OpenAI(base_url=env["OPENAI_BASE_URL"], api_key=env["OPENAI_API_KEY"]) as c:
                messages = [{"role": "user", "content": "It is broken."}]
                answer = c.chat.completions.create(model="gpt-4o-mini", messages=messages)
                response = c.responses.create(model="gpt-4o-mini", input="Hi")
                with pytest.raises(openai.AuthenticationError):
                    c.copy(api_key="revoked").responses.create(model="gpt-4o-mini", input="Hi")
            with urlopen(f"{env['SHOP_URL']}/orders/A7") as order:
                assert order.read() == b'{"status": "lost"}'
        finally:
            server.terminate()
    assert answer.model == "stand-in"
    assert response.output_text == "A made-up answer to: Hi"
    assert answer.choices[0].message.content == '{"action": "refund", "made_up": true}'


@pytest.mark.parametrize(
    ("shown", "holds"),
    [
        ("a b\nc", True),
        ("a ...\n...", True),
        ("...\nc\n...", True),
        ("a b", False),
        ("a...", False),
    ],
)
def test_shown_output_leaves_out_only_what_it_marks(shown, holds):
    assert shows(shown, "a b\nc\n") == holds


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_no_example_is_in_a_language_that_is_never_run(page):
    allowed = {"python", "console", "diff", "toml", "yaml", "text"}
    assert languages(page) <= allowed | ({"sh"} if page.name in SETTING_UP else set())


def test_the_config_examples_are_valid(project):
    examples = [text for page in PAGES for language, text in blocks(page) if language == "toml"]
    examples = [text for text in examples if "[tool.llmtape]" in text]
    assert examples
    enter = "import llmtape\nwith llmtape.tape(): pass"
    for text in examples:
        project.write("pyproject.toml", text)
        project.python("-c", enter)


def test_the_reference_names_every_config_key_mode_and_command():
    options = (DOCS / "options.md").read_text(encoding="utf-8")
    assert [name for name in (*FILE_KEYS, *MODES) if f"`{name}`" not in options] == []
    listed = CliRunner().invoke(main, ["--help"]).output.partition("Commands:")[2]
    commands = re.findall(r"(?m)^  (\w+)", listed)
    page = (DOCS / "command-line.md").read_text(encoding="utf-8")
    assert commands
    assert [name for name in commands if f"| [`{name}" not in page] == []


def links(page):
    prose = BLOCK.sub("", page.read_text(encoding="utf-8"))
    found = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose)
    return [((page.parent / file).resolve() if file else page, anchor) for file, anchor in found]


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", BLOCK.sub("", page.read_text(encoding="utf-8")))
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_the_links_lead_somewhere(page):
    broken = [
        f"{target.name}#{anchor}"
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert broken == []


def test_the_readme_and_the_contributors_index_lead_to_every_page():
    readme, *others = PAGES
    index = DOCS / "contributing/README.md"
    for page in others:
        start = index if page.parent == index.parent and page != index else readme
        assert page.resolve() in {target for target, _ in links(start)}


def test_the_readmes_sweep_is_the_one_that_the_guide_runs():
    [shown] = [text for language, text in blocks(PAGES[0]) if language == "text"]
    assert shown in (DOCS / "errors.md").read_text(encoding="utf-8")
