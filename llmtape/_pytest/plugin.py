"""What pytest loads, in every project and whatever its version."""

import pytest

if getattr(pytest, "version_tuple", (6,)) >= (8,):
    pytest_plugins = [f"{__package__}.hooks"]
else:

    def pytest_runtest_setup(item: "pytest.Item") -> None:
        """Stop the tests that count on the plugin, as they would call out live."""
        marked = {marker.name for marker in item.iter_markers()}
        has_mockllm = item.config.pluginmanager.has_plugin("mockllm")  # then two of them are its
        for name in ["llm_block_network", *([] if has_mockllm else ["llm_record", "llm_replay"])]:
            if name in marked:
                message = f"llmtape's {name} needs pytest 8 or later, not {pytest.__version__}."
                pytest.fail(message, pytrace=False)
