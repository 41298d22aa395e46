"""What a test's settings for vcrpy come to in llmtape."""

import re
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import pytest

from llmtape._adapters.guard import network
from llmtape._config.options import IN_FIELD_NAME
from llmtape._errors import ConfigError
from llmtape._request.credentials import is_credential_parameter

_MATCHERS = {"method", "scheme", "host", "port", "path", "query", "headers", "body", "raw_body"}
_BLOCKED = "To allow it, use @pytest.mark.block_network(allowed_hosts=[{host!r}])."
_NOT_TAPED = (
    "It is no LLM call, and the test is marked `vcr`. To tape it too, set endpoints = [{host!r}] "
    "in llmtape's config. To let it out, add it to ignore_hosts in vcr_config."
)


class VcrOptions:
    def __init__(self, request: pytest.FixtureRequest) -> None:
        self._item, self._flag = request.node, request.config.getoption
        self.markers: list[pytest.Mark] = list(request.node.iter_markers("vcr"))  # closest first
        config = request.getfixturevalue("vcr_config")
        if not isinstance(config, Mapping):
            raise ConfigError(f"The vcr_config fixture must return a dict, not {config!r}.")
        self.given = dict(config)
        for marker in reversed(self.markers):
            self.given |= marker.kwargs
        self._let_out = [host for host in self._list("ignore_hosts") if ":" not in host]
        self.endpoints = [f"!{host}" for host in self._let_out]
        self.endpoints += ["!localhost"] if self.given.get("ignore_localhost") else []

    @property
    def mode(self) -> object:
        mode = self.given.get("record_mode")
        return getattr(mode, "value", mode)  # It may be vcrpy's enum.

    def of_the_tape(self) -> dict[str, Any]:
        in_query = self._list("filter_query_parameters")
        # "key" is dropped from a query anyway, and in a body it may be the user's data.
        hidden = [name for name in in_query if not is_credential_parameter(name)]
        hidden += self._list("filter_post_data_parameters")
        return {
            "mode": self.mode,
            "repeat": bool(self.given.get("allow_playback_repeats")) or None,
            "ignore": self._unmatched(),
            "redact": [re.sub(f"[^{IN_FIELD_NAME}]", r"\\\g<0>", name) for name in hidden],
            "endpoints": self.endpoints,
        }

    def guard(self, is_recording: bool) -> AbstractContextManager[None]:
        if self.markers and is_recording:
            return nullcontext()
        marker = self._item.get_closest_marker("block_network")
        if not (marker or self._flag("block_network", False)):
            # A local address may be a database, which vcrpy never saw.
            hosts = list(map(re.escape, self._let_out))
            return network.guard(hosts, _NOT_TAPED, allows_local=True)
        allowed, allows_local = (
            (marker and marker.kwargs.get(key)) or self._flag(key, None) or self.given.get(key)
            for key in ("allowed_hosts", "allow_private_ips")
        )
        starts = [f"(?:{start}).*" for start in network.listed(allowed or [])]
        return network.guard(starts, _BLOCKED, bool(allows_local))

    def _unmatched(self) -> list[str]:
        """Never the body. `uri`, or a matcher of the user's own, may compare the whole address."""
        matched = set(self._list("match_on"))
        if not matched or not matched <= _MATCHERS:
            return []
        return [rule for rule in ("host", "query.*") if rule.partition(".")[0] not in matched]

    def _list(self, key: str) -> list[str]:
        """A filter may come with its replacement."""
        value = self.given.get(key) or ()
        items = [value] if isinstance(value, str) else value
        return [str(item[0] if isinstance(item, tuple | list) else item) for item in items]
