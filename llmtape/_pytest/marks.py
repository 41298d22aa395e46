"""A tape's options, from the ini file, `llmtape_config` and markers."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import pytest

from llmtape._errors import ConfigError
from llmtape._pytest.modes import translated
from llmtape._pytest.state import STATE
from llmtape._tape import process
from llmtape._tape.options import Options, from_code

_CONFIG = "llmtape_config"
# Keys of pytest-recording, which a moved `vcr_config` would bring along.
_SUBSTITUTES = {
    "record_mode": "Use mode.",
    "filter_headers": "Take it out: credentials and request headers are never stored.",
    "ignore_hosts": "Take it out: only LLM calls are taped.",
    "match_on": "The whole request is matched. Relax that with ignore, mask or normalize.",
}


class Choice(NamedTuple):
    options: Options
    is_marked: bool
    forces_replay: bool
    rewrites: bool

    @contextmanager
    def in_force(self) -> Iterator[pytest.MonkeyPatch]:
        with pytest.MonkeyPatch.context() as patch:
            if self.forces_replay:  # A pin alone would give way to `off`.
                patch.setattr(process, "mode", "replay")
            yield patch


def checked_config(value: object) -> Mapping[str, Any]:
    if not isinstance(value, Mapping):
        raise ConfigError(f"The {_CONFIG} fixture must return a dict, not {value!r}.")
    return value


def choose(node: pytest.Item | pytest.Collector, defaults: Mapping[str, Any]) -> Choice:
    """Each source overrides those before it, key by key."""
    state = node.config.stash[STATE]
    sources = [(_CONFIG, {k: v for k, v in defaults.items() if k != "allowed_hosts"})]
    options: Options = {}
    if state.has_shared_names:
        if folder := node.config.getini("llm_cassette_dir"):
            options["cassette_dir"] = state.from_rootdir(folder)
        sources += [(m.name, _given(m)) for m in broadest_first(node, "llm_record", "llm_replay")]
    mode = None
    for source, given in sources:
        mode = given.get("mode") or mode
        options |= _checked(given, source, state.registry.normalizers)
    forces_replay = any(source == "llm_replay" for source, _ in sources)
    if forces_replay:
        options["mode"] = "replay"
    return Choice(
        options, len(sources) > 1, forces_replay, (state.record_flag or mode) == "rewrite"
    )


def broadest_first(node: pytest.Item | pytest.Collector, *names: str) -> list[pytest.Mark]:
    return [mark for each in node.listchain() for mark in each.own_markers if mark.name in names]


def _given(mark: pytest.Mark) -> dict[str, Any]:
    if len(mark.args) > 1:
        raise ConfigError(f"{mark.name} takes one name. Further tapes go in also=[...].")
    return dict(zip(["name"], mark.args, strict=False), **mark.kwargs)


def _checked(given: dict[str, Any], source: str, normalizers: Mapping[str, Any]) -> Options:
    for key in sorted(given.keys() & _SUBSTITUTES.keys()):
        raise ConfigError(f"{source}: unknown key {key!r}. {_SUBSTITUTES[key]}")
    normalize = given.get("normalize")
    if isinstance(normalize, str):
        if normalize not in normalizers:
            raise ConfigError(
                f"{source}: no normalizer is named {normalize!r}. Pass a function, or register "
                "one under that name in pytest_llmtape_configure."
            )
        normalize = normalizers[normalize]
    return from_code(
        given | {"mode": translated(given.get("mode")), "normalize": normalize}, source
    )
