"""The project's old cassettes, and why some of them were not moved."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from gzip import GzipFile
from pathlib import Path

from llmtape._commands.migrate.findings import Finding, Old

_START = re.compile(rb'(?m)^(?:\xef\xbb\xbf)?interactions:\s*[-[#]|"interactions": *\[\s*\{\s*"re')
UNUSED = "No selected test needs these."
_IN_DOUBT = "No test has opened these, but one that was skipped or stopped early may need them: {}"
_OPENED = (
    "Tests open these themselves. In place of vcrpy's use_cassette, give each test "
    '@pytest.mark.vcr("THE WHOLE PATH"), and migrate again.'
)
Left = dict[str, list[tuple[Path, str]]]  # by the reason: each file, and the test that needs it


def old_cassettes(root: Path) -> Iterator[Path]:
    for folder, inner, names in os.walk(root):
        inner[:] = [] if "pyvenv.cfg" in names else set(inner) - {".git", "node_modules"}
        for path in filter(Path.is_file, (Path(folder, name) for name in names)):
            opener = GzipFile if path.suffix == ".gz" else open
            with suppress(Exception), opener(path, "rb") as file:  # Then it is some other file.
                if path.suffix not in (".md", ".py") and _START.search(file.read(300)):
                    yield path.resolve()


def by_reason(old: Old, by_test: dict[str, Finding], others: dict[str, Finding]) -> Left:
    """`others` are the tests that use no plugin for vcrpy."""
    moved, everyone = by_test.values(), (others | by_test).values()
    left: Left = defaultdict(list)
    unread = set(old).difference(*(each.read for each in moved))
    tried = {path for each in moved if each.outcome != "skipped" for path in each.read}
    left[_OPENED] = sorted((path, test) for path, tests in old.items() for test in tests)
    for each in (each for each in moved if each.outcome != "passed"):
        # A test that never started has not said which files are its own.
        name = re.sub(r"[<>?%*:|\"'/\\]", "-", ".".join(each.test.split("::")[1:]))
        own = each.read - tried if each.read else {p for p in unread if p.stem == name}
        why = "Their tests were skipped, or failed without them. " + each.error.partition("\n")[0]
        left[why] += [(path, each.test) for path in sorted(own)]
    unread -= {path for files in left.values() for path, _ in files}
    unsure = [each.test for each in everyone if each.outcome != "passed" and not each.read]
    why = _IN_DOUBT.format(", ".join(unsure[:3]) + ", ..." * bool(unsure[3:])) if unsure else UNUSED
    left[why] = [(path, "") for path in sorted(unread)]
    return {why: files for why, files in left.items() if files}
