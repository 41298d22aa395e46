"""`llmtape review` on cassettes that have all changed, beside `llmtape list` on them."""

import json
import random
import shutil
import statistics
import subprocess

import workloads
from scale import client_for, python, seconds

import llmtape


def record(folder, count, model, template):
    """The model and the wording of each question change, so no fingerprint or message pairs."""

    def respond(body):
        number = body["messages"][0]["content"].rpartition(" ")[2]
        words = workloads.prose(random.Random(number), 30).split()
        words[random.Random(number).randrange(30)] = model
        return workloads.completion(random.Random(), " ".join(words))[1]

    create = client_for(respond).chat.completions.create
    with llmtape.tape("ask", mode="record", cassette_dir=folder):
        for number in range(count):
            question = template.format(workloads.prose(random.Random(-number), 8), number)
            create(model=model, messages=[{"role": "user", "content": question}])


def times(repository, count, rounds):
    folder = repository / "cassettes"
    record(folder, count, "gpt-4o-mini", "Sum up: {} Order {}")
    git = ["git", "-c", "user.name=benchmark", "-c", "user.email=benchmark@example.test"]
    for words in ["init"], ["add", "-A"], ["commit", "-m", "Cassettes"]:
        subprocess.run([*git, *words], cwd=repository, check=True, capture_output=True)
    shutil.rmtree(folder)
    record(folder, count, "gpt-4.1-mini", "Please shorten: {} Order {}")

    def command(*words):
        return python("-m", "llmtape", *words, "--cassette-dir", str(folder))

    calls = json.loads(command("review", "--json"))["calls"]
    assert len(calls) == count
    for call in calls:  # Each is paired with its own.
        assert call["old"]["answer"].replace("4o", "4.1") == call["new"]["answer"]
    turns = [[seconds(command, name) for name in ("list", "review")] for _ in range(rounds)]
    return [statistics.median(each) for each in zip(*turns, strict=True)]


def report(folder, quick):
    print("| changed cassettes | `llmtape list` | `llmtape review` | against `list` |")
    print("|---|---|---|---|")
    for count in (10, 100) if quick else (1_000, 10_000):
        listing, review = times(folder / str(count), count, 1 if quick else 3)
        print(
            f"| {count:,} | {listing:.2f} s | {review:.2f} s | {review / listing:.2f} |", flush=True
        )
