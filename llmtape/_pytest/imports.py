"""Clients built at import time need no key, in a project that uses llmtape.

That takes wrappers in the SDK before the project's code has named a tape. Other projects must
get none, so the project is looked at, and only once it imports an SDK or an HTTP client.
"""

import os
import re
import sys
from collections.abc import Iterator
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from traceback import walk_stack
from typing import Any

import pytest

from llmtape._config import process
from llmtape._config.adapter_table import CLIENTS

# Together these keep the look to a few milliseconds.
_MOST_FILES, _MOST_FOLDERS, _MOST_BYTES = 60, 20, 8192
_SETTINGS_FILES = ("pyproject.toml", "setup.cfg", "tox.ini", "pytest.ini", "pytest.toml")
# `mock_openai` is a common name for any mock, so only our methods on it count.
_IN_CODE = (
    rb"llm(?:tape(?:(?<=import llmtape)|(?<=from llmtape)|_config)|_record|_replay)",
    rb"mock_\w+\.(?:add_response|set_default_response|set_strict_mode|simulate_error|last_call)",
)
_IN_SETTINGS = (rb"llm(?:tape|_cassette_dir|_strict|_stats)",)


class _OwnModules:
    """pytest rewrites the asserts in a plugin's whole package, which a new venv has to wait for."""

    def find_spec(self, name: str, path: Any = None, target: object = None) -> ModuleSpec | None:
        return PathFinder.find_spec(name, path) if name.startswith("llmtape.") else None


def spare_own_modules(config: pytest.Config) -> None:
    _put_first(config, _OwnModules())


def _put_first(config: pytest.Config, finder: Any) -> None:
    def remove() -> None:
        sys.meta_path[:] = [each for each in sys.meta_path if each is not finder]

    sys.meta_path.insert(0, finder)
    config.add_cleanup(remove)


def allow_missing_keys(config: pytest.Config, is_used: bool) -> None:
    allowed = "allowed" if process.state.missing_keys == "allowed" else "allowed during imports"
    config.add_cleanup(process.change(missing_keys=allowed))
    watch = _SdkWatch(Path(process.state.start_dir), is_used)
    # A client such as urllib is no sign, so a project that is known to use llmtape doesn't wait.
    if (CLIENTS.isdisjoint(sys.modules) and not is_used) or not watch.wrap_if_used():
        _put_first(config, watch)


class _SdkWatch:
    def __init__(self, root: Path, is_used: bool) -> None:
        self._is_used, self._has_signs = is_used, cache(lambda: _uses_llmtape(root))
        self._waiting = set(CLIENTS)  # The file that imports each may be the only sign.

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name in self._waiting:
            self._waiting.remove(name)
            if self.wrap_if_used():
                return find_spec(name)  # again, now that the wrappers' own finder is in place
        return None

    def wrap_if_used(self) -> bool:
        if not (self._is_used or _is_imported_for_llmtape() or self._has_signs()):
            return False
        self._waiting.clear()
        from llmtape._adapters.shared.patch import install

        install()
        return True


def _uses_llmtape(root: Path) -> bool:
    if os.environ.get("LLMTAPE_MODE") or os.environ.get("LLMTAPE_CASSETTE_DIR"):
        return True
    if any((root / name).exists() for name in (".cassettes", ".llmtape.toml")):
        return True
    return any(map(_shows_use, islice(_files(root), _MOST_FILES)))


def _is_imported_for_llmtape() -> bool:
    frames = (frame.f_code for frame, _ in walk_stack(None))
    return any(_shows_use(code.co_filename) for code in frames if code.co_name == "<module>")


def _files(root: Path) -> Iterator[str]:
    """Settings and code, with the folders of tests first."""
    for folder, folders, names in islice(os.walk(root), _MOST_FOLDERS):
        if "pyvenv.cfg" in names:
            folders.clear()
            continue
        wanted = (name for name in folders if name[0] not in "._" and name != "node_modules")
        folders[:] = sorted(wanted, key=lambda name: (not name.startswith("test"), name))
        for name in sorted(names):
            if name.endswith(".py") or name in _SETTINGS_FILES or name.startswith("requirements"):
                yield os.path.join(folder, name)


def _shows_use(file: str) -> bool:
    try:
        with open(file, "rb", buffering=0) as opened:
            start = opened.read(_MOST_BYTES)
    except OSError:
        return False
    signs = _IN_CODE if file.endswith(".py") else _IN_SETTINGS
    return any(re.search(sign, start) for sign in signs)
