"""What a test's settings for vcrpy come to in llmtape."""

import os
import re
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, ContextDecorator, ExitStack, nullcontext
from hashlib import md5
from inspect import isasyncgenfunction, iscoroutinefunction, isgeneratorfunction
from pathlib import Path
from typing import Any

import pytest

from llmtape._adapters.guard import network
from llmtape._commands.migrate.hooks import listed, why_not_stored
from llmtape._config.options import IN_FIELD_NAME
from llmtape._errors import ConfigError
from llmtape._pytest.state import PER_TEST, STATE
from llmtape._request.credentials import is_credential_parameter
from llmtape._tape.session import Session
from llmtape._util.log import shown

_MATCHERS = {"method", "scheme", "host", "port", "path", "query", "headers", "body", "raw_body"}
# vcrpy tells this machine's names apart. In an entry, each stands for all unless it has a star.
_ONE_SPELLING = {"localhost": "localhost*", "127.0.0.1": "*127.0.0.1", "0.0.0.0": "*0.0.0.0"}
_BLOCKED = "To allow it, use @pytest.mark.block_network(allowed_hosts=[{host!r}])."
_AS_BLOCK = "Name `vcr` as an argument of the test, and write `with vcr.use_cassette(NAME):`."
_NOT_MOVED = (
    "Its old cassette {} has not been moved. Run `llmtape migrate`. To record the test anew, "
    "delete that file."
)
_LONGEST_NAME = 255  # of a file
_NOT_TAPED = (
    "It is no LLM call, and the test is marked `vcr`. To tape it too, set services = [{host!r}] "
    "in llmtape's config. To let it out, add it to ignore_hosts in vcr_config."
)


class Vcr:
    """In place of vcrpy's `VCR`, which has its options as attributes too."""

    def __init__(self, config: pytest.Config, options: dict[str, Any]) -> None:
        vars(self).update(options, _config=config)

    def register_matcher(self, *args: object, **kwargs: object) -> None:
        """llmtape matches and stores requests in its own way."""

    register_serializer = register_persister = register_matcher

    def use_cassette(self, path: Any = None, **options: Any) -> Any:
        """A tape of that name, which the tests of a module share."""
        per_test = vars(self)["_config"].stash[PER_TEST]
        if per_test is None or not isinstance(path, str | os.PathLike):
            raise pytest.UsageError(_AS_BLOCK)
        given, name = vars(self) | options, os.fspath(path)
        return _Block(lambda: per_test.block(VcrOptions(per_test.item, given, name)))


class _Block(ExitStack, ContextDecorator):
    def __init__(self, open_tape: Callable[[], AbstractContextManager[Any]]) -> None:
        super().__init__()
        self._open_tape = open_tape

    def __enter__(self) -> Any:
        return self.enter_context(self._open_tape())

    def __call__(self, function: Any) -> Any:
        # Their bodies would run after the tape has closed.
        if any(
            test(function)
            for test in (iscoroutinefunction, isgeneratorfunction, isasyncgenfunction)
        ):
            raise pytest.UsageError(_AS_BLOCK)
        return super().__call__(function)


class VcrOptions:
    def __init__(
        self,
        item: pytest.Item,
        given: dict[str, Any],
        cassette: str = "",
        request: pytest.FixtureRequest | None = None,
    ) -> None:
        """Of a test's `request`, or of a block that names its `cassette`."""
        self._item, self._flag = item, item.config.getoption
        self.given, self.cassette, self.request = given, cassette, request
        self.markers = list(item.iter_markers("vcr")) if request else []  # closest first
        for marker in reversed(self.markers):
            self.given |= marker.kwargs
        self.is_taped = bool(cassette or self.markers)
        self._let_out = listed(self.given.get("ignore_hosts"))
        hosts = [*map(_as_entry, self._let_out), "localhost" * bool(given.get("ignore_localhost"))]
        self.endpoints = [f"!{host}" for host in hosts if re.fullmatch(r"[\w.*-]+", host)]
        self.services = list(self.endpoints)
        # In these modes vcrpy replayed its cassette, so a test that was left behind must not pay.
        is_vcrpys_mode = self.is_taped and self.mode_in_force in ("once", "new_episodes")
        self._old = self.old_cassettes() if is_vcrpys_mode else []
        self.for_migrate: Callable[[Any], None] = lambda cassettes: None
        if self.is_taped and (tell := item.config.stash[STATE].on_vcr_test):
            tell(self)

    @classmethod
    def of_test(cls, request: pytest.FixtureRequest) -> "VcrOptions":
        config = request.getfixturevalue("vcr_config")
        if not isinstance(config, Mapping):
            raise ConfigError(f"The vcr_config fixture must return a dict, not {config!r}.")
        if request.config.stash[STATE].is_pytest_vcr:  # A fixture may have set options on it.
            config = {**config, **getattr(request.getfixturevalue("vcr"), "__dict__", {})}
        return cls(request.node, dict(config), request=request)

    @property
    def block_name(self) -> str:
        """The same on every machine."""
        folder = os.path.abspath(self.given.get("cassette_library_dir") or "")
        return os.path.relpath(os.path.join(folder, self.cassette), folder).removesuffix(".yaml")

    @property
    def mode(self) -> object:
        mode = self.given.get("record_mode")
        return getattr(mode, "value", mode)  # It may be vcrpy's enum.

    @property
    def mode_in_force(self) -> object:
        return self._item.config.stash[STATE].record_flag or self.mode

    def configured(self) -> dict[str, Any]:
        """With what the hook of pytest-recording sets."""
        vcr = Vcr(self._item.config, {})
        self._item.config.hook.pytest_recording_configure(config=self._item.config, vcr=vcr)
        return vars(vcr) | self.given

    def old_cassettes(self) -> list[Path]:
        """Where the plugin looks. To vcrpy an empty file is none. A persister may add `.gz`."""
        given, is_pytest_vcr = self.configured(), self._item.config.stash[STATE].is_pytest_vcr
        folder, name, suffix = "", self.cassette, ".yaml"
        if self.request:
            naming = "vcr_cassette_name" if is_pytest_vcr else "default_cassette_name"
            folder, name = map(self.request.getfixturevalue, ("vcr_cassette_dir", naming))
        if not is_pytest_vcr:
            suffix = f".{given.get('serializer', 'yaml')}"
            if len(name) > (room := _LONGEST_NAME - len(given.get("serializer", suffix))):
                ending = "..." + md5(name.encode(), usedforsecurity=False).hexdigest()
                name = name[: room - len(ending)] + ending
        transform = given.get("path_transformer", lambda name: name.removesuffix(suffix) + suffix)
        library = str(given.get("cassette_library_dir") or folder)
        name = str((transform or str)(name))
        paths = [name if name.startswith(library) else os.path.join(library, name)]
        paths += [os.path.join(folder, name) for marker in self.markers for name in marker.args]
        files = (Path(f"{path}{end}").resolve() for path in paths for end in ("", ".gz"))
        return [f for f in dict.fromkeys(files) if os.path.isfile(f) and f.stat().st_size]

    def at_new_tape(self, session: Session) -> None:
        if not (self.is_taped and (cassettes := session.cassettes)):
            return
        cassettes.why_not_stored = lambda *call: why_not_stored(self.configured(), *call)
        if self._old and cassettes.mode == "record-missing" and cassettes.is_empty():
            cassettes.why_not_stored = lambda *_: _NOT_MOVED.format(shown(self._old[0]))
        self.for_migrate(cassettes)

    def of_the_tape(self) -> dict[str, Any]:
        in_query = listed(self.given.get("filter_query_parameters"))
        # "key" is dropped from a query anyway, and in a body it may be the user's data.
        hidden = [name for name in in_query if not is_credential_parameter(name)]
        hidden += listed(self.given.get("filter_post_data_parameters"))
        return {
            "mode": self.mode,
            "repeat": bool(self.given.get("allow_playback_repeats")) or None,
            "ignore": self._unmatched(),
            "redact": [re.sub(f"[^{IN_FIELD_NAME}]", r"\\\g<0>", name) for name in hidden],
            "endpoints": self.endpoints,
            "services": self.services,
        }

    def guard(self, is_recording: bool) -> AbstractContextManager[None]:
        if self.is_taped and is_recording:
            return nullcontext()
        marker = self._item.get_closest_marker("block_network")
        if not (marker or self._flag("block_network", False)):
            # A local address may be a database, which vcrpy never saw.
            hosts = [getattr(host, "pattern", None) or re.escape(host) for host in self._let_out]
            return network.guard(hosts, _NOT_TAPED, allows_local=True)
        allowed, allows_local = (
            (marker and marker.kwargs.get(key)) or self._flag(key, None) or self.given.get(key)
            for key in ("allowed_hosts", "allow_private_ips")
        )
        starts = [f"(?:{start}).*" for start in network.listed(allowed or [])]
        return network.guard(starts, _BLOCKED, bool(allows_local))

    def _unmatched(self) -> list[str]:
        """Never the body. `uri`, or a matcher of the user's own, may compare the whole address."""
        matched = set(listed(self.given.get("match_on")))
        if not matched or not matched <= _MATCHERS:
            return []
        return [rule for rule in ("host", "query.*") if rule.partition(".")[0] not in matched]


def _as_entry(host: str | re.Pattern[str]) -> str:
    """What is left of a pattern's other signs makes it no entry, so its model calls stay taped."""
    if isinstance(host, str):  # For vcrpy, a star is no wildcard.
        return _ONE_SPELLING.get(host, host.replace("*", "?"))
    parts = re.split(r"\.[*+]", host.pattern.strip("^$"))
    return "*".join(_as_entry(part.replace("\\.", ".")) for part in parts)
