"""The project root and its config files."""

from __future__ import annotations

import sys
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

from llmtape._errors import ConfigError
from llmtape._tape import process
from llmtape._tape.options import FILE_KEYS, Options, checked

if TYPE_CHECKING:
    from pathlib import Path

_ROOT_MARKERS = ("pyproject.toml", ".llmtape.toml", ".git")


class Project(NamedTuple):
    root: Path
    options: Options


def project() -> Project:
    return _load(process.state.start_dir)


@cache
def _load(start_dir: str) -> Project:
    from pathlib import Path  # slow to import, and `off` mode may never need it

    start = Path(start_dir)
    folders = (start, *start.parents)
    root = next((f for f in folders if any((f / name).exists() for name in _ROOT_MARKERS)), start)
    shared, own = root / "pyproject.toml", root / ".llmtape.toml"
    in_shared = _table(_table(_read(shared), "tool", shared), "llmtape", shared)
    options = checked(in_shared, FILE_KEYS, str(shared))
    return Project(root, options | checked(_own_keys(own), FILE_KEYS, str(own)))


def _own_keys(path: Path) -> dict[str, Any]:
    """Keys stand bare, under [llmtape] as in llmtape 0.1, or as copied from pyproject.toml."""
    document = _read(path)
    tables = _table(_table(document, "tool", path), "llmtape", path)
    tables |= _table(document, "llmtape", path)
    return tables | {k: v for k, v in document.items() if k not in ("tool", "llmtape")}


def _table(parent: dict[str, Any], key: str, path: Path) -> dict[str, Any]:
    table = parent.get(key, {})
    if not isinstance(table, dict):
        raise ConfigError(f"{path}: {key} must be a table, not {table!r}.")
    return table


def _read(path: Path) -> dict[str, Any]:
    if not path.is_file():
        return {}
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib
    try:
        document: dict[str, Any] = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise ConfigError(f"{path} is not UTF-8. Save it with that encoding.") from None
    except (OSError, RecursionError, tomllib.TOMLDecodeError) as error:
        raise ConfigError(f"{path}: {error}") from None
    return document
