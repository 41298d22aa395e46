"""No check runs the fuzzer, so this notices when its targets fall behind the code."""

import runpy
import sys
from pathlib import Path
from unittest import mock


def test_each_fuzz_target_takes_its_seeds(monkeypatch):
    monkeypatch.setitem(sys.modules, "atheris", mock.MagicMock())
    seeds = runpy.run_path(str(Path(__file__).parents[1] / "fuzz/run.py"))["seeds"]()
    assert [target.__name__ for target in seeds] == ["events", "frames", "yaml", "packed"]
    for target, samples in seeds.items():
        assert samples
        for sample in samples:
            target(sample)
