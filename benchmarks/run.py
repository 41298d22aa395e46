"""Print the tables in docs/contributing/performance.md. Every replayed answer is checked."""

import argparse
import os
import platform
import sys
import tempfile
from importlib import import_module, metadata
from pathlib import Path

PARTS = (
    *("recorders", "converse", "suite", "protocols"),
    *("growth", "scale", "server", "review", "sweep", "sockets"),
)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=PARTS)
    parser.add_argument("--quick", action="store_true", help="only check that it all runs")
    arguments = parser.parse_args()
    sys.path.append(str(Path(__file__).parents[1]))  # for the tests' fake provider
    for name in ("LLMTAPE_MODE", "LLMTAPE_CASSETTE_DIR"):
        os.environ.pop(name, None)
    names = ("openai", "boto3", "pytest", "cassetter", "vcrpy", "pytest-recording")
    packages = [f"{name} {metadata.version(name)}" for name in names]
    print(f"Python {platform.python_version()}, {os.cpu_count()} cores, {', '.join(packages)}")
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["LLMTAPE_CACHE_DIR"] = f"{scratch}/cache"
        for part in [arguments.only] if arguments.only else PARTS:
            print()
            import_module(part).report(Path(scratch, part), arguments.quick)


if __name__ == "__main__":
    main()
