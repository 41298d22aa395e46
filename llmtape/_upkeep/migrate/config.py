"""Adding what a moved suite needs to the project's config, and leaving the rest as it is."""

from collections.abc import Set
from pathlib import Path
from typing import Any

import tomlkit

from llmtape._errors import ConfigError
from llmtape._tape.settings import project


class ConfigChange:
    def __init__(self, root: Path, endpoints: Set[str]) -> None:
        own, shared = root / ".llmtape.toml", root / "pyproject.toml"
        self.path = shared if shared.exists() and not own.exists() else own
        now = project(str(root)).options
        self.keys: dict[str, Any] = {} if now.get("vcr_marker") else {"vcr_marker": True}
        if added := sorted(endpoints - set(now.get("endpoints", ()))):
            self.keys["endpoints"] = [*now.get("endpoints", ()), *added]

    def lines(self) -> list[str]:
        return tomlkit.dumps(self.keys).splitlines()

    def write(self) -> None:
        try:
            before = self.path.read_bytes() if self.path.exists() else b""
            document = tomlkit.parse(before.decode("utf-8-sig").replace("\r\n", "\n"))
            self._table(document).update(self.keys)
            text = tomlkit.dumps(document).replace("\n", "\r\n" if b"\r\n" in before else "\n")
            self.path.write_bytes(text.encode())
        except OSError as error:
            lines = "\n  ".join(self.lines())
            message = f"Can't write {self.path}: {error.strerror}. It needs:\n  {lines}"
            raise ConfigError(message) from None

    def _table(self, document: Any) -> Any:
        if self.path.name == "pyproject.toml":
            tools = document.setdefault("tool", tomlkit.table(is_super_table=True))
            return tools.setdefault("llmtape", tomlkit.table())
        return document  # A bare key beats one in a table.
