"""What a test asks for, through markers, fixtures and config, and what its tape is called."""

import os
import re
from collections.abc import Callable, Collection, Mapping
from contextlib import ExitStack
from functools import lru_cache
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple

import pytest

from llmtape._config import owner, process
from llmtape._config.options import ADDED_UP, Options, from_code, translated
from llmtape._config.owner import TapeOwner
from llmtape._config.settings import Settings, project
from llmtape._errors import ConfigError
from llmtape._pytest.state import STATE
from llmtape._request.redact import redact_name, redactor_for
from llmtape._tape import scope
from llmtape._tape.session_cassettes import own_files

PROVIDERS = ("openai", "anthropic", "gemini", "bedrock", "ollama", "langchain")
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

    def in_force(self) -> ExitStack:
        undo = ExitStack()
        if self.forces_replay:  # A pin alone would give way to `off`.
            undo.callback(process.change(mode="replay"))
        return undo


def checked_config(value: object) -> Mapping[str, Any]:
    if not isinstance(value, Mapping):
        raise ConfigError(f"The {_CONFIG} fixture must return a dict, not {value!r}.")
    return value


def choose(
    node: pytest.Item | pytest.Collector,
    defaults: Mapping[str, Any],
    of_vcr: Mapping[str, Any] | None = None,
) -> Choice:
    """Each source overrides those before it, key by key. `of_vcr` is for a test marked `vcr`."""
    state = node.config.stash[STATE]
    sources = [(_CONFIG, {k: v for k, v in defaults.items() if k != "allowed_hosts"})]
    options: Options = {}
    if state.has_shared_names:
        if folder := node.config.getini("llm_cassette_dir"):
            options["cassette_dir"] = state.from_rootdir(folder)
        sources += [(m.name, _given(m)) for m in _broadest_first(node, "llm_record", "llm_replay")]
    mode = None
    for source, given in sources:
        mode = given.get("mode") or mode
        options |= _checked(given, source, state.registry.normalizers)
    if of_vcr:  # It has the last say in nothing, but its filters must hold beside the others.
        from_vcr = _checked(dict(of_vcr), "vcr_config", {})
        both = from_vcr.keys() & options.keys() & set(ADDED_UP)
        options = from_vcr | options | {key: from_vcr[key] + options[key] for key in both}
        mode = mode or of_vcr["mode"]
    forces_replay = any(source == "llm_replay" for source, _ in sources)
    if forces_replay:
        options["mode"] = "replay"
    return Choice(
        options,
        bool(of_vcr or len(sources) > 1) and not node.get_closest_marker("llm_untaped"),
        forces_replay,
        str(state.record_flag or mode).lower() == "rewrite",
    )


def mocked_providers(item: pytest.Item) -> list[str]:
    names = getattr(item, "fixturenames", ())
    providers = [provider for provider in PROVIDERS if f"mock_{provider}" in names]
    return [*providers, marked_provider(item)] if "mock_llm" in names else providers


def marked_provider(item: pytest.Item) -> str:
    marker = item.get_closest_marker("llm_mock")
    given = [*marker.args, *marker.kwargs.values()] if marker else []
    if marker and (len(given) > 1 or marker.kwargs.keys() - {"provider"}):
        raise ConfigError("llm_mock takes only a provider.")
    provider: str = given[0] if given else "openai"
    if provider not in PROVIDERS:
        raise ConfigError(
            f"llm_mock: provider must be one of {', '.join(PROVIDERS)}, not {provider!r}."
        )
    return provider


def allowed_hosts(item: pytest.Item, defaults: Mapping[str, Any]) -> object:
    """None if the test's network is not guarded."""
    marks = _broadest_first(item, "llm_block_network")
    if not (marks or item.config.getoption("llm_block_network")):
        return None
    flag = item.config.getoption("llm_allowed_hosts")
    sources = [*map(_hosts_of, reversed(marks)), flag, defaults.get("allowed_hosts"), []]
    return next(each for each in sources if each is not None)


def _hosts_of(mark: pytest.Mark) -> object:
    if mark.args or mark.kwargs.keys() - {"allowed_hosts"}:
        raise ConfigError("llm_block_network takes only allowed_hosts=[...].")
    return mark.kwargs.get("allowed_hosts")


def _broadest_first(node: pytest.Item | pytest.Collector, *names: str) -> list[pytest.Mark]:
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


class _CaseOwner(TapeOwner):
    """Filed under a test's file and parameters, while its cassettes name the true function."""

    is_test = True
    function: str
    parameters: Collection[str]

    @property
    def function_name(self) -> str:
        return self.function

    @property
    def is_numbered(self) -> bool:
        parts = self.qualname.partition("[")[2].removesuffix("]").split("-")
        return any(
            re.fullmatch(rf"{re.escape(n)}\d+", part) for n in self.parameters for part in parts
        )


def owner_of(item: pytest.Item, hides_id: bool = False) -> TapeOwner:
    name = ".".join(n if n.isidentifier() else redact_name(n) for n in _names_below_file(item))
    if hides_id and "[" in name:  # Cases that differ only in a secret may have different answers.
        digest = sha256(name.encode(errors="backslashreplace")).hexdigest()[:8]
        name = f"{name.partition('[')[0]}[REDACTED-{digest}]"
    function = getattr(item, "function", None)  # A doctest has none.
    own = owner.of_function(function) if function else None
    case = _CaseOwner(dotted(item.path), name, item.path.stem, own.file if own else "")
    case.parameters = getattr(getattr(item, "callspec", None), "params", ())
    case.function = own.function_name if own else name
    return case


def owner_under(item: pytest.Item, options: Options) -> TapeOwner:
    """An id with a secret is hidden, unless cassettes are filed under it already."""
    plain = owner_of(item)
    if not (case_id := plain.qualname.partition("[")[2][:-1]):
        return plain
    outer = scope.active()
    settings = Settings(options, outer.settings if outer else None)
    # A rule may name a parameter, or match only the whole of its value.
    given = getattr(getattr(item, "callspec", None), "params", {})
    texts = {name: str(value) for name, value in given.items() if isinstance(value, str | int)}
    shown = {n: t for n, t in texts.items() if t and t.encode("unicode_escape").decode() in case_id}
    has_secret = redactor_for(settings.redact).value([case_id, shown]) != [case_id, shown]
    hides_id = has_secret and own_files(settings.cassette_dir, None, plain).is_empty()
    return owner_of(item, hides_id=True) if hides_id else plain


def owner_of_fixture(function: Callable[..., Any], node: pytest.Collector) -> TapeOwner:
    own = owner.of_function(function)
    if not own.module.startswith("_pytest."):
        return own
    # pytest's own wrapper of setUpClass, setup_module and the like, whose name may change.
    names = _names_below_file(node)
    case = _CaseOwner(
        dotted(node.path), ".".join([*names, "setup"]), node.path.stem, str(node.path)
    )
    case.function = ".".join([owner.module_name(str(node.path)), *(names or ["module"])])
    return case


def _names_below_file(node: pytest.Item | pytest.Collector) -> list[str]:
    return [each.name for each in node.listchain() if isinstance(each, (pytest.Class, pytest.Item))]


def dotted(path: Path) -> str:
    """By its whole path, as test files in different folders often share a name."""
    return _dotted(path, project().root)


@lru_cache(maxsize=16)
def _dotted(path: Path, root: Path) -> str:
    path = path.relative_to(root) if path.is_relative_to(root) else Path(path.name)
    return str(path).removesuffix(".py").replace(os.sep, ".")
