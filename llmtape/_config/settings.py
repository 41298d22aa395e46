"""A tape's options, from the environment, code and the config files, in that order."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable, Iterator
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

from llmtape._config import process
from llmtape._config.options import ADDED_UP, FILE_KEYS, MODES, Options, checked, dollars
from llmtape._errors import ConfigError

if TYPE_CHECKING:
    from pathlib import Path

_INNERMOST_WINS = ("normalize", "repeat", "record_errors", "pace", "untaped", "run_tools", "mcp")
_ROOT_MARKERS = ("pyproject.toml", ".llmtape.toml", ".git")


def mode_from_environment() -> str | None:
    if process.state.offline_for:
        return "replay"
    mode = process.state.mode or process.variable("LLMTAPE_MODE").strip()
    if mode == process.TRIAL_MODE:
        if process.state.trial_dir:
            return "record"
        raise ConfigError(
            f"This process runs under `llmtape review --live`, but did not get {process.TRIAL_DIR}."
            " Pass all LLMTAPE_* variables on to it."
        )
    if mode and mode.lower() not in MODES:
        raise ConfigError(f"LLMTAPE_MODE must be one of {', '.join(MODES)}, not {mode!r}.")
    return mode.lower() or None


def default_mode() -> str:
    """The mode of a tape that names none and has none around it."""
    return mode_from_environment() or project().options.get("mode") or Settings.mode


class Settings:
    mode: str = "replay"
    ignore: tuple[str, ...] = ()
    mask: tuple[str | re.Pattern[str], ...] = ()
    match: tuple[str, ...] = ()
    redact: tuple[str | re.Pattern[str], ...] = ()
    keep_headers: tuple[str, ...] = ()
    endpoints: tuple[str, ...] = ()
    services: tuple[str, ...] = ()
    untaped: str = "refuse"
    also: tuple[str | os.PathLike[str], ...] = ()
    normalize: Callable[[dict[str, Any]], dict[str, Any]] | None = None
    repeat: bool = False
    record_errors: bool = False
    run_tools: bool = False
    mcp: bool = False
    pace: float = 0
    max_age_days: float = 30
    budget: float | None = None
    review_wording: tuple[str, ...] = ()

    def __init__(self, own: Options, outer: Settings | None = None) -> None:
        self.root, in_files = project()
        values = vars(self)
        values |= in_files
        if outer:
            values |= {key: getattr(outer, key) for key in ADDED_UP + _INNERMOST_WINS}
        for key, value in own.items():
            values[key] = getattr(self, key) + value if key in ADDED_UP else value

        self._mode_in_code: str | None = (outer and outer._mode_in_code) or own.get("mode")
        self.replay_only: bool = own.get("mode") == "replay" or bool(outer and outer.replay_only)
        mode = mode_from_environment() or self._mode_in_code or self.mode
        self.mode = "replay" if self.replay_only and mode != "off" else mode

        if budget := process.variable(process.BUDGET).strip() or process.state.budget:
            try:
                self.budget = dollars(budget)
            except ValueError as error:
                raise ConfigError(f"{process.BUDGET} {error}.") from None

        folder = process.variable("LLMTAPE_CASSETTE_DIR") or values.get("cassette_dir")
        self.cassette_dir = _folder(self.root, os.fspath(folder or ".cassettes"))

    def passed_down(self) -> Options:
        """What a tape inside takes over, as far as a config file could say it."""
        keys = *ADDED_UP, *_INNERMOST_WINS, *(() if self.budget is None else ["budget"])
        return {key: getattr(self, key) for key in keys if key in FILE_KEYS}

    def pin(self) -> None:
        self.replay_only, self.mode = True, "replay"


@lru_cache(maxsize=64)
def _folder(root: Path, folder: str) -> Path:
    return root / os.path.normpath(root / os.path.expanduser(folder))


class Project(NamedTuple):
    root: Path
    options: Options


def project(start_dir: str | None = None) -> Project:
    start_dir, rules = start_dir or process.state.start_dir, process.state.rules
    return _with_rules(start_dir, rules) if rules else _load(start_dir)


@lru_cache(maxsize=64)
def _with_rules(start_dir: str, rules: str) -> Project:
    """Those of the tape that started this program count as an enclosing tape's would."""
    import json

    root, in_files = _load(start_dir)
    try:
        given = checked(dict(json.loads(rules)), FILE_KEYS, process.RULES)
    except (TypeError, ValueError) as error:
        raise ConfigError(f"{process.RULES} is llmtape's own. Unset it. ({error})") from None
    for key in given.keys() & in_files.keys() & set(ADDED_UP):
        given[key] = tuple(dict.fromkeys(in_files[key] + given[key]))
    return Project(root, in_files | given)


def project_root(start_dir: str) -> Path:
    from pathlib import Path  # slow to import, and `off` mode may never need it

    start = Path(start_dir)
    folders = (start, *start.parents)
    return next((f for f in folders if any((f / name).exists() for name in _ROOT_MARKERS)), start)


@cache
def _load(start_dir: str) -> Project:
    root = project_root(start_dir)
    options, folder = _options_in(root), root
    # What a repository keeps out of its cassettes holds for each package in it.
    while not (folder / ".git").exists() and folder != folder.parent:
        folder = folder.parent
        if above := _options_in(folder).get("redact"):
            options["redact"] = above + options.get("redact", ())
    return Project(root, options)


def _options_in(folder: Path) -> Options:
    shared, own = folder / "pyproject.toml", folder / ".llmtape.toml"
    if not own.exists() and (undotted := folder / "llmtape.toml").is_file():
        raise ConfigError(f"{undotted} is not read. Rename it to {own.name}.")
    in_shared = _table(_table(_read(shared), "tool", shared), "llmtape", shared)
    return checked(in_shared, FILE_KEYS, str(shared)) | checked(_own_keys(own), FILE_KEYS, str(own))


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
        text = path.read_text(encoding="utf-8-sig")
        document: dict[str, Any] = tomllib.loads(text)
    except UnicodeDecodeError:
        raise ConfigError(f"{path} is not UTF-8. Save it with that encoding.") from None
    except tomllib.TOMLDecodeError as error:
        hint = ". The file has no-break spaces, and TOML needs plain ones." * ("\xa0" in text)
        raise ConfigError(f"{path}: {error}{hint}") from None
    except (OSError, RecursionError) as error:
        raise ConfigError(f"{path}: {error}") from None
    for name in _tables_meant_for_us(document):
        if name != "tool.llmtape" and (name, path.name) != ("llmtape", ".llmtape.toml"):
            raise ConfigError(f"{path}: [{name}] is not read. Write [tool.llmtape].")
    return document


def _tables_meant_for_us(parent: dict[str, Any], prefix: str = "") -> Iterator[str]:
    """Further down, only its keys tell a table of options from one about llmtape, the package."""
    for name, table in parent.items():
        if isinstance(table, dict):
            has_options = prefix in ("", "tool.") or not FILE_KEYS.keys().isdisjoint(table)
            if has_options and re.fullmatch(r"(?i)l+m+[ _-]?t[ape]{2,4}s?", name):
                yield prefix + name
            yield from _tables_meant_for_us(table, f"{prefix}{name}.")
