"""What a sweep costs, beside as many plain replays."""

import gc
import statistics
import sys
import time
from functools import partial

import workloads
from growth import client_with

import llmtape

# The SDK tries these again, so each run has all its turns and one more attempt.
SURVIVED = ["rate_limit", "timeout", "cut"]


def ratio(run, expected, faults):
    started = time.process_time()
    rows = llmtape.sweep(run, faults)
    middle = time.process_time()
    assert all(run() == expected for _ in rows)
    assert {row.outcome for row in rows if row.fault in SURVIVED} == {"recovered"}
    return len(rows), (middle - started) / (time.process_time() - middle)


def blocks_at_each_run(run):
    def measured():
        gc.collect()
        blocks.append(sys.getallocatedblocks())
        return run()

    blocks = []
    llmtape.sweep(measured)
    return blocks


def report(folder, quick):
    turns, rounds = (2, 1) if quick else (10, 9)
    talk = workloads.conversation(0, turns)
    with llmtape.tape("swept", cassette_dir=folder, mode="record"):
        talk.call(client_with(body for _, body in talk.responses))
    run = llmtape.tape("swept", cassette_dir=folder)(partial(talk.call, client_with([])))
    llmtape.sweep(run)  # pays for imports
    print(f"| a sweep of {turns} turns | runs | against as many replays |\n|---|---|---|")
    for title, faults in ("all faults", None), ("faults that the SDK retries", SURVIVED):
        counts, ratios = zip(
            *(ratio(run, talk.expected, faults) for _ in range(rounds)), strict=True
        )
        print(f"| {title} | {counts[0]} | {statistics.median(ratios):.2f}× |", flush=True)
    blocks = blocks_at_each_run(run)
    print(f"\nMemory blocks at the last run against the tenth: {blocks[-1] / blocks[9]:.3f}×.")
