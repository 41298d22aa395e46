"""The project's old cassettes, and why some of them were not moved."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from gzip import GzipFile
from pathlib import Path

from llmtape._commands.migrate.findings import Finding

_START = re.compile(rb'(?m)^(?:\xef\xbb\xbf)?interactions:|"interactions": *\[\s*\{\s*"request"')
UNUSED = "No test that ran has opened these. If one that did not run needs them, migrate it too."
_OPENED = (
    "Tests open these through vcrpy itself. In place of use_cassette, give each test "
    '@pytest.mark.vcr("THE WHOLE PATH"), and migrate again.'
)


def old_cassettes(root: Path) -> Iterator[Path]:
    for folder, inner, names in os.walk(root):
        is_venv = "pyvenv.cfg" in names
        inner[:] = [n for n in inner if not (is_venv or n.startswith(".") or n == "node_modules")]
        for path in filter(Path.is_file, (Path(folder, name) for name in names)):
            if path.suffix in ("", ".yaml", ".yml", ".json", ".gz"):
                opener = GzipFile if path.suffix == ".gz" else open
                with suppress(Exception), opener(path, "rb") as file:  # Then it is some other file.
                    if _START.search(file.read(300)):
                        yield path.resolve()


def by_reason(unread: set[Path], tests: Iterable[Finding]) -> dict[str, list[tuple[Path, str]]]:
    """Each file with the test that needs it, if one does."""
    found: dict[str, list[tuple[Path, str]]] = defaultdict(list)
    for each in tests:
        found[_OPENED] += [(path, each.test) for path in sorted(each.opened - each.read)]
        if each.outcome != "passed" and not each.read:  # It has not said which files are its own.
            file, *names = each.test.split("::")
            name = re.sub(r"[<>?%*:|\"'/\\]", "-", ".".join(names))
            own = (p for p in unread if p.name.startswith(f"{name}.") or not names)
            own = (p for p in own if names or p.parent.name == Path(file).stem)
            why = f"Their tests did not start. Migrate again where they do. {each.error}"
            found[why] += [(path, each.test) for path in sorted(own)]
    needed = {path for files in found.values() for path, _ in files}
    found[UNUSED] = [(path, "") for path in sorted(unread - needed)]
    return {why: files for why, files in found.items() if files}
