"""What cassettes call a server, and which of its settings are secrets.

Any argument, and any part of a URL's path, may be a secret or differ between machines. So the name
is only the program or the host. Two servers that this can't tell apart must be named by hand.
"""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from hashlib import sha256
from itertools import filterfalse, pairwise
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit
from weakref import WeakKeyDictionary

from llmtape._errors import ConfigError
from llmtape._request import credentials, sdk_fields
from llmtape._request.masks import Masker
from llmtape._request.normalize import local_port
from llmtape._tape.session import Session

_NAME_VARIABLE = "LLMTAPE_SERVER"
# Programs that start the server, with the words and options that they take before its name.
_LAUNCHER = re.compile(r"(python|pypy|py|uvx?|pipx|poetry|node|p?npx|bunx?|docker)[\d.]*[tw]?")
_SKIPPED = re.compile(r"run|tool|python3?|-[imquy]|--(?:yes|quiet|rm|init)|--[\w-]+=.*")
_WITH_VALUE = re.compile(r"--(?:from|with|directory|project|python|env|env-file|volume)")
_SCRIPT = re.compile(r"[\w.-]+\.(?:py|[cm]?js|ts)")
_PROGRAM = re.compile(r"(\w[\w.-]*)(?:(?:@|:|==)[\w.^~-]+)?")  # and its version
_RANDOM = re.compile(r"(?=[A-Za-z]*\d)(?=\d*[A-Za-z])[A-Za-z\d]{20,}")
_OF_THE_MACHINE = re.compile(r"^[/~\\]|^[A-Za-z]:[/\\]|:///|localhost|127\.0\.0\.1")
_SHORTEST_SECRET = 8  # A shorter one would be found in answers by chance.

_Seen = WeakKeyDictionary[Any, dict[object, object]]
_by_tape: _Seen = WeakKeyDictionary()  # by the outermost tape: the settings behind each name
_by_run: _Seen = WeakKeyDictionary()


class McpServer(NamedTuple):
    name: str
    is_named_by_hand: bool
    settings: object  # all that could make it answer differently. Never stored.
    secrets: frozenset[str]
    options: tuple[str, ...] = ()  # of its command line, which count but may hide a secret
    is_http: bool = False

    def digest(self, masks: tuple[str, ...]) -> str:
        return sha256(repr(Masker(masks).body(list(self.options))).encode()).hexdigest()[:8]

    def check_is_alone(self, session: Session) -> None:
        """Raises if another server has used this name in the tape."""
        assert session.cassettes
        seen = [_by_tape.setdefault(session.chain()[-1], {})]
        if not (session.offline or self.is_named_by_hand):
            # Otherwise a later entry into the tape would be given this one's recordings.
            seen.append(_by_run.setdefault(session.cassettes.run, {}))
        key = session.cassettes.files, self.name
        if any(each.setdefault(key, self.settings) != self.settings for each in seen):
            raise ConfigError(
                f"Two MCP servers in one tape are both called {self.name}, so replay could mix up "
                "their answers. They differ only in what is not stored, such as arguments, env, a "
                "port, a path or headers. Give each its own name: over stdio with "
                f'env={{"{_NAME_VARIABLE}": "shop"}}, over HTTP with #shop at the end of its URL.'
            )


def over_stdio(parameters: Any) -> McpServer:
    words, env = [parameters.command, *parameters.args], dict(parameters.env or {})
    given = env.get(_NAME_VARIABLE)
    secrets = [*_in_arguments(words[1:]), *_in_pairs(env.items())]
    settings = words, env, os.path.abspath(parameters.cwd or ".")
    name = _program(words)
    options = () if given else tuple(sorted(_options(words, name)))
    return McpServer(given or name, bool(given), settings, _long_enough(secrets), options)


def over_http(url: str, headers: Mapping[str, str], auth: object) -> McpServer:
    parts, held = urlsplit(url), dict(getattr(auth, "__dict__", {}))
    host = "localhost" if local_port(url) else parts.hostname or "server"
    revealed = (getattr(value, "get_secret_value", lambda v=value: v)() for value in held.values())
    signed = [("authorization", value) for value in revealed if isinstance(value, str)]
    secrets = [*_in_arguments([url]), *_in_pairs([*headers.items(), *signed])]
    given, settings = unquote(parts.fragment), (url, dict(headers), held)
    return McpServer(given or host, bool(given), settings, _long_enough(secrets), is_http=True)


def _program(words: list[str]) -> str:
    """The script, or else what a launcher runs, or else the command."""
    names = [re.split(r"[/\\]", word.rstrip("/\\"))[-1] for word in words]
    if script := next(filter(_SCRIPT.fullmatch, names), None):
        return script
    command = re.sub(r"(?i)\.(?:exe|cmd)$", "", names[0])
    if not (launcher := _LAUNCHER.fullmatch(command.lower())):
        return command
    rest = zip(words[1:], names[1:], strict=True)
    for word, name in rest:
        if _WITH_VALUE.fullmatch(word) or (command == "docker" and word in ("-e", "-v")):
            next(rest, None)
        elif not _SKIPPED.fullmatch(word):
            # What follows an unknown option may be its value, and a secret.
            program = None if word.startswith("-") or "://" in word else _PROGRAM.fullmatch(name)
            return (program or launcher)[1]
    return launcher[1]


def _options(words: list[str], name: str) -> Iterator[str]:
    """The server's own, with those values that are the same on every machine."""
    start = next((at for at, word in enumerate(words) if name in re.split(r"[/\\]", word)[-1]), 0)
    for word, following in pairwise([*words[start + 1 :], "-"]):
        option, is_joined, value = word.partition("=")
        if option.startswith("-") and not credentials.is_credential_header(option):
            value = value if is_joined or following.startswith("-") else following
            has_secret = any(_in_arguments([value])) or sdk_fields.in_urls(value)
            is_private = has_secret or _OF_THE_MACHINE.search(value)
            yield option if is_private or option.endswith("-port") else f"{option}={value}"


def _in_arguments(words: list[str]) -> Iterator[str]:
    options = [(name, value) for name, value in pairwise(words) if name.startswith("-")]
    # As in `--token=...`, `-e TOKEN=...` and `--header "Authorization: ..."`.
    joined = (re.fullmatch(r"([\w-]+)[=:] *(.*)", word) for word in words)
    yield from _in_pairs([*options, *((m[1], m[2]) for m in joined if m)])
    yield from _in_pairs(("", word) for word in words)
    yield from (run for word in words for run in _RANDOM.findall(word))


def _in_pairs(pairs: Iterable[tuple[str, str]]) -> Iterator[str]:
    for name, value in pairs:
        is_account = credentials.ACCOUNT_HEADER.fullmatch(name)
        if credentials.is_credential_header(name) and not is_account:
            yield from credentials.sent_in("", [(name, value)])
        in_urls = (value[start:end] for start, end in sdk_fields.in_urls(value))
        yield from filterfalse(credentials.is_ordinary, in_urls)


def _long_enough(secrets: Iterable[str]) -> frozenset[str]:
    return frozenset(secret for secret in secrets if len(secret) >= _SHORTEST_SECRET)
