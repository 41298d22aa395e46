"""pyfakefs gives fake files to each module that is imported during a test, and drops it after.

So llmtape loads and reads its config before that, or it would go on with neither.
"""

import pkgutil
import sys
from contextlib import suppress
from functools import cache
from importlib import import_module

import pytest

_FIXTURES = {"fs", "fs_class", "fs_module", "fs_session"}
# The adapters load with their libraries, and a tape needs none of the others.
_LEFT_OUT = ("__main__", "_adapters", "_cli", "_commands")


def before(item: pytest.Item) -> None:
    if _load.cache_info().currsize:
        from llmtape._adapters.shared.patch import wrap_dropped_packages

        wrap_dropped_packages()
    elif "pyfakefs" in sys.modules and _uses_pyfakefs(item):
        _load()


def _uses_pyfakefs(item: pytest.Item) -> bool:
    is_test_case = hasattr(getattr(item, "cls", None), "setUpPyfakefs")
    return is_test_case or not _FIXTURES.isdisjoint(getattr(item, "fixturenames", ()))


@cache
def _load() -> None:
    from llmtape import LLMTapeError
    from llmtape._api.tape import install_adapters
    from llmtape._config.settings import project

    for module in pkgutil.walk_packages(import_module("llmtape").__path__, "llmtape."):
        if module.name.split(".")[1] not in _LEFT_OUT:
            import_module(module.name)
    with suppress(LLMTapeError):  # The first tape will raise it.
        project()
        install_adapters()
