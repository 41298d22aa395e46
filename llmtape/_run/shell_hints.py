"""The commands that messages suggest, ready to be pasted into the user's shell."""

import os
import re
import shlex
import sys
from collections.abc import Iterator, Sequence

from llmtape._config import process
from llmtape._config.settings import Settings
from llmtape._request import sdk_fields
from llmtape._request.redact import REDACTED, Redactor, redactor_for

_ON_WINDOWS = os.name == "nt"
_SECRET_OPTION = re.compile(
    r"^[\w.-]*(?:key|token|secret|pass(?:word|wd)?|credentials?|auth|jwt|cookie)$", re.IGNORECASE
)


def command_line(
    words: Sequence[str], mode: str | None = None, tape: Settings | None = None
) -> str:
    words = list(_without_secrets(words, redactor_for((tape or Settings({})).redact)))
    if not _ON_WINDOWS:
        return (f"LLMTAPE_MODE={mode} " if mode else "") + shlex.join(words)
    # PowerShell can't set a variable for one command, and one that stayed set could cost money.
    start = ["llmtape", "run", "--mode", mode] if mode else []
    return " ".join(map(_for_powershell, [*start, *words]))


def _without_secrets(words: Sequence[str], redactor: Redactor) -> Iterator[str]:
    """Also without the values of options such as --api-key."""
    follows_secret_option = False
    for word in words:
        name, equals, _ = word.partition("=")
        is_secret = bool(_SECRET_OPTION.search(name)) or redactor.is_named(name)
        if follows_secret_option and not word.startswith("-"):
            word = REDACTED
        elif is_secret and equals:
            word = f"{name}={REDACTED}"
        follows_secret_option = is_secret and word.startswith("-") and not equals
        for start, end in reversed(sdk_fields.in_url(word)):
            word = word[:start] + REDACTED + word[end:]
        yield redactor.text(word)


def _for_powershell(word: str) -> str:
    # It splits a word such as -a.b in two, and takes curly quotes for straight ones.
    if re.fullmatch(r"-\w+|(?:--|(?!-))[\w./\\:=+-]+", word, re.ASCII):
        return word
    return "'" + re.sub("(['\u2018-\u201b])", r"\1\1", word) + "'"


def running_test() -> str:
    return os.environ.get("PYTEST_CURRENT_TEST", "").rpartition(" (")[0]


def rerun_command(mode: str, tape: Settings) -> str:
    """This program again, in another mode."""
    if words := process.state.command:
        return command_line(["llmtape", words[0], "--mode", mode, *words[1:]], None, tape)
    if test := running_test():
        if process.state.pytest_command and (command := process.state.pytest_command(test, mode)):
            return command
        return command_line(["pytest", test], mode)  # in a process that a test has started
    return command_line(process.state.pytest_words or this_program(), mode, tape)


def this_program() -> list[str]:
    arguments = sys.orig_argv[1:]
    is_unknown = not arguments or "-c" in arguments[:2] or "ipykernel" in sys.modules
    return ["python", *(["your_program.py"] if is_unknown else arguments)]


def accept_command(tape: Settings | None = None) -> str:
    """With all the tests: run alone, one could take a cassette that another needs."""
    state = process.state
    words = ["llmtape", *state.command] if state.command else state.pytest_words or this_program()
    if running_test() and not state.pytest_words:  # in a process that a test has started
        words = ["pytest", running_test()]
    return command_line(["llmtape", "accept", "--", *words], None, tape)


def llmtape_command(command: str, cassette_dir: object = None, name: str = "") -> str:
    words = ["llmtape", command, *(["--cassette-dir", str(cassette_dir)] if cassette_dir else [])]
    if name:
        words += ["--", name] if name.startswith("-") else [name]
    return command_line(words)
