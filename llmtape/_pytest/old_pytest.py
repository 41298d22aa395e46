"""Before pytest 8, the plugin only stops the tests that count on it: they would call out live.

PYTEST_DONT_REWRITE
"""

import pytest

_MARKERS = {"llm_record", "llm_replay", "llm_block_network"}


def pytest_runtest_setup(item: "pytest.Item") -> None:
    marked = _MARKERS.intersection(marker.name for marker in item.iter_markers())
    if item.config.pluginmanager.has_plugin("mockllm"):
        marked &= {"llm_block_network"}  # The others are its own.
    if marked:
        message = f"llmtape's {min(marked)} needs pytest 8 or later, not {pytest.__version__}."
        pytest.fail(message, pytrace=False)
