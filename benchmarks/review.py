"""`llmtape review` on cassettes that have all changed, beside `llmtape list` on them."""

import json
import random
import shutil
import statistics
import subprocess

import workloads
from scale import client_for, python, seconds

import llmtape


def record(folder, count, length, model, template):
    """The model and the wording of each question change, so no fingerprint or message pairs."""

    def respond(body):
        number = body["messages"][0]["content"].rpartition(" ")[2]
        words = workloads.prose(random.Random(number), length).split()
        for at in range(random.Random(number).randrange(30), length, 100):
            words[at] = model
        return workloads.completion(random.Random(), " ".join(words))[1]

    create = client_for(respond).chat.completions.create
    with llmtape.tape("ask", mode="record", cassette_dir=folder):
        for number in range(count):
            question = template.format(workloads.prose(random.Random(-number), 8), number)
            create(model=model, messages=[{"role": "user", "content": question}])


def times(repository, count, length, rounds):
    folder = repository / "cassettes"
    record(folder, count, length, "gpt-4o-mini", "Sum up: {} Order {}")
    git = ["git", "-c", "user.name=benchmark", "-c", "user.email=benchmark@example.test"]
    for words in ["init"], ["add", "-A"], ["commit", "-m", "Cassettes"]:
        subprocess.run([*git, *words], cwd=repository, check=True, capture_output=True)
    shutil.rmtree(folder)
    record(folder, count, length, "gpt-4.1-mini", "Please shorten: {} Order {}")

    def command(*words):
        return python("-m", "llmtape", *words, "--cassette-dir", str(folder))

    calls = json.loads(command("review", "--json"))["calls"]
    assert len(calls) == count
    for call in calls:  # Each is paired with its own.
        assert call["old"]["answer"].replace("4o", "4.1") == call["new"]["answer"]
    commands = ["list"], ["review"], ["review", "--html", str(repository / "page.html")]
    turns = [[seconds(command, *words) for words in commands] for _ in range(rounds)]
    return [statistics.median(each) for each in zip(*turns, strict=True)]


def report(folder, quick):
    print("| changed cassettes | words in an answer | `list` | `review` | `review --html` |")
    print("|---|---|---|---|---|")
    sizes = (1_000, 30), (10_000, 30), (100, 3_000), (100, 30_000)
    for count, length in [(10, 30), (10, 300)] if quick else sizes:
        rounds = 1 if quick or count > 1000 else 3
        found = times(folder / f"{count}x{length}", count, length, rounds)
        cells = " | ".join(f"{each:.2f} s" for each in found)
        print(f"| {count:,} | {length:,} | {cells} |", flush=True)
