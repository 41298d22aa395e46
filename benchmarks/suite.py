"""A suite of small taped tests under pytest, from the start of its process to the exit."""

import json
import os
import random
import re
import resource
import shutil
import statistics
import subprocess
import sys
import time
from importlib.metadata import entry_points

import workloads

from tests.support import wire
from tests.support.provider import KEY, Provider

TESTS_IN_A_FILE = 50
APP = """\
import openai

client = openai.OpenAI(api_key={key!r}, base_url={url!r}, max_retries=0, {options})


def ask(question):
    messages = [{{"role": "user", "content": question}}]
    return client.chat.completions.create(model={model!r}, messages=messages)
"""
FROM_MEMORY = """\
import json, httpx2

with open("answers.json") as file:
    answers = iter(json.load(file))
headers = {"content-type": "application/json"}
respond = lambda request: httpx2.Response(200, headers=headers, text=next(answers))
"""
TEST = """

{marker}
def test_{number}():
    assert ask({question!r}).choices[0].message.content == {answer!r}
"""
FLOOR, OLD = "no recorder", "llmtape, with cassettes of version 3"
# The plugin, the marker, and the flag that records.
RECORDERS = {
    FLOOR: (None, "", None),
    "llmtape": ("llmtape", "@pytest.mark.llm_record", "--llm-record=record"),
    OLD: ("llmtape", "@pytest.mark.llm_record", None),
    "cassetter": (
        "cassetter",
        '@pytest.mark.vcr(match_on=["method", "uri", "json_body"])',
        "--record-mode=all",
    ),
    "pytest-recording": ("recording", "@pytest.mark.vcr", "--record-mode=all"),
}


def write_project(folder, name, url, calls):
    folder.mkdir(parents=True)
    (folder / "pyproject.toml").write_text("[tool.pytest.ini_options]\n")
    options = "http_client=httpx2.Client(transport=httpx2.MockTransport(respond))" * (name == FLOOR)
    app = APP.format(key=KEY, url=url, options=options, model=workloads.MODEL)
    (folder / "app.py").write_text(FROM_MEMORY * (name == FLOOR) + app)
    (folder / "answers.json").write_text(json.dumps([body.decode() for _, _, body in calls]))
    tests = [
        TEST.format(marker=RECORDERS[name][1], number=number, question=question, answer=answer)
        for number, (question, answer, _) in enumerate(calls)
    ]
    for at in range(0, len(tests), TESTS_IN_A_FILE):
        text = "".join(["import pytest\nfrom app import ask\n", *tests[at : at + TESTS_IN_A_FILE]])
        (folder / f"test_from_{at:04}.py").write_text(text)


def run_pytest(folder, name, count, *flags):
    """Its seconds on the clock and on the processor. No other plugin is loaded."""
    others = {each.name for each in entry_points(group="pytest11")} - {RECORDERS[name][0]}
    command = [sys.executable, "-m", "pytest", "-q", *(f"-pno:{each}" for each in others), *flags]
    # Otherwise a checkout of llmtape would be compiled anew in each run.
    env = {key: value for key, value in os.environ.items() if key != "PYTHONDONTWRITEBYTECODE"}
    started = time.perf_counter(), childrens_seconds()
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
    ended = time.perf_counter(), childrens_seconds()
    assert done.returncode == 0 and f"{count} passed" in done.stdout, done.stdout + done.stderr
    return [end - start for start, end in zip(started, ended, strict=True)]


def childrens_seconds():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def copy_as_version3(cassettes, target):
    """For such a call, the release that wrote version 3 left out only these two notes."""
    shutil.copytree(cassettes, target)
    for path in target.rglob("*.yaml"):
        first, rest = path.read_text().split("\n", 1)
        assert first == "cassette_version: 4"
        rest = re.sub(r"    digest: \w+\n|, program: pytest", "", rest)
        path.write_text(f"cassette_version: 3\n{rest}")


def prepare(folders, count):
    provider, calls = Provider(), []
    for number in range(count):
        dice = random.Random(number)
        question, answer = f"{number}: {workloads.prose(dice, 12)}", workloads.prose(dice, 10)
        calls.append((question, answer, workloads.completion(dice, answer)[1]))
    for name, (_, _, flag) in RECORDERS.items():
        write_project(folders[name], name, provider.url + "/v1", calls)
        if name == OLD:
            copy_as_version3(folders["llmtape"] / ".cassettes", folders[OLD] / ".cassettes")
        if flag:
            provider.queue(*(wire.raw(body, content_type="application/json") for *_, body in calls))
            run_pytest(folders[name], name, count, flag)
    provider.stop()


def report(folder, quick):
    count, rounds = (3, 1) if quick else (1000, 5)
    folders = {name: folder / str(number) for number, name in enumerate(RECORDERS)}
    prepare(folders, count)
    for name in () if quick else (FLOOR, OLD):
        run_pytest(folders[name], name, count)  # compiles the tests, as recording did the others'
    times, dice = {name: [] for name in RECORDERS}, random.Random(0)
    for _ in range(rounds):
        for name in dice.sample(list(RECORDERS), len(RECORDERS)):
            times[name].append(run_pytest(folders[name], name, count))
    print(f"| {count:,} tests with | start to exit | processor time | against no recorder |")
    print("|---|---|---|---|")
    for name, taken in times.items():
        clock, processor = map(statistics.median, zip(*taken, strict=True))
        ratios = sorted(ours[1] / floor[1] for ours, floor in zip(taken, times[FLOOR], strict=True))
        spread = f"{statistics.median(ratios):.2f} ({ratios[0]:.2f} to {ratios[-1]:.2f})"
        print(f"| {name} | {clock:.2f} s | {processor:.2f} s | {spread * (name != FLOOR)} |")
