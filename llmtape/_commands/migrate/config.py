"""Adding what a moved suite needs to the project's config, and leaving the rest as it is."""

import sys
from pathlib import Path
from typing import Any

import tomlkit

from llmtape._config.settings import project
from llmtape._errors import ConfigError

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib


class ConfigChange:
    def __init__(self, root: Path, marker: object, **lists: set[str]) -> None:
        own, shared = root / ".llmtape.toml", root / "pyproject.toml"
        self.path = shared if shared.exists() and not own.exists() else own
        now = project(str(root)).options
        self.keys: dict[str, Any] = (
            {} if now.get("vcr_marker") == marker else {"vcr_marker": marker}
        )
        for key, entries in lists.items():
            if added := sorted(entries - set(now.get(key, ()))):
                self.keys[key] = [*now.get(key, ()), *added]

    def lines(self) -> list[str]:
        return tomlkit.dumps(self.keys).splitlines()

    def write(self) -> None:
        try:
            before = self.path.read_bytes() if self.path.exists() else b""
            text = self._edited(before.decode("utf-8-sig").replace("\r\n", "\n"))
            self.path.write_bytes(
                text.replace("\n", "\r\n" if b"\r\n" in before else "\n").encode()
            )
        except (OSError, ValueError) as error:
            why = error.strerror if isinstance(error, OSError) else "its layout can't be kept"
            lines = "\n  ".join(self.lines())
            raise ConfigError(
                f"Can't write {self.path}: {why}. The cassettes are written. Put this in "
                f"llmtape's config, and migrate again:\n  {lines}"
            ) from None

    def _edited(self, text: str) -> str:
        """Raises ValueError. Among dotted keys, tomlkit's new table may swallow other keys."""
        document, wanted = tomlkit.parse(text), tomllib.loads(text, parse_float=str)
        for key, value in self.keys.items():
            self._table(wanted, key)[key] = value
            table = self._table(document, key)
            if isinstance(value, list) and key in table:  # Its comments stay.
                table[key].extend(value[len(table[key]) :])
            else:
                table[key] = value
        if tomllib.loads(edited := tomlkit.dumps(document), parse_float=str) != wanted:
            raise ValueError
        return edited

    def _table(self, document: Any, key: str) -> Any:
        """The one that has the key now. A copy in another would hide the user's later edits."""
        if self.path.name == "pyproject.toml":
            document.setdefault("tool", {}).setdefault("llmtape", {})
            return document["tool"]["llmtape"]  # tomlkit may have stored a copy of the dict.
        tables = document, document.get("llmtape", {}), document.get("tool", {}).get("llmtape", {})
        return next((table for table in tables if key in table), document)
