"""Flags, ini keys and markers."""

from argparse import ArgumentTypeError

import pytest

MARKERS = (
    "llm_record(name=None, **options): run the test in a tape, with the options of llmtape.tape",
    "llm_replay(name=None, **options): as llm_record, but replay whatever the run's mode is",
    "llm_untaped: give the test no tape, whatever its class or module says, and let its calls out",
    "llm_mock(provider): choose what mock_llm mocks: openai, anthropic, gemini, bedrock, ollama "
    "or langchain",
    "llm_faults(*faults): fail the test unless it recovers from these faults at every call",
    "llm_block_network(allowed_hosts=None): refuse connections to all other hosts",
)


def add_own(parser: pytest.Parser) -> None:
    add = parser.getgroup("llmtape").addoption
    add("--llm-prune", action="store_true", help="Remove the tests' unused cassettes.")
    add("--llm-budget", type=_dollars, metavar="DOLLARS", help="The most that the run may spend.")
    add("--llm-faults", action="store_true", help="Try every fault at every call, and report.")
    add("--llm-block-network", action="store_true", help="Refuse connections, except to record.")
    add(
        "--llm-allowed-hosts",
        metavar="HOSTS",
        help="Hosts that stay reachable: names, addresses or regexes, with commas between.",
    )


def add_shared(parser: pytest.Parser) -> None:
    """Those that pytest-mockllm has too."""
    add = parser.getgroup("llmtape").addoption
    add(
        "--llm-record",
        nargs="?",
        const="all",
        type=_mode,
        metavar="MODE",
        help="The mode of every tape: replay (none), record-missing (new_episodes), refresh, "
        "once, record (all, or no MODE), rewrite or off.",
    )
    add("--llm-cassette-dir", metavar="DIR", help="The folder of all cassettes, from rootdir.")
    add("--llm-strict", action="store_true", help="A mock with no response left raises.")
    add("--llm-stats", action="store_true", help="Show calls, tokens and money at the end.")
    add("--no-llm-stats", action="store_true", help="Overrule --llm-stats and llm_stats.")
    parser.addini("llm_cassette_dir", "The folder of the tests' own cassettes, from rootdir.")
    parser.addini("llm_strict", "As --llm-strict.", type="bool")
    parser.addini("llm_stats", "As --llm-stats.", type="bool")


def _dollars(value: str) -> str:
    from llmtape._config.options import dollars

    try:
        dollars(value)
    except ValueError as error:
        raise ArgumentTypeError(str(error)) from None
    return value


def _mode(value: str) -> str:
    from llmtape._config.options import MODE_ALIASES, MODES

    if value.lower() not in (*MODES, *MODE_ALIASES):
        raise ArgumentTypeError(
            f"{value!r} is not a mode. If it is a path, write: --llm-record=all {value}\n"
            f"The modes are {', '.join((*MODES, *MODE_ALIASES))}."
        )
    return value.lower()
