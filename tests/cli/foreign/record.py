"""Records the samples beside it from the fake provider, with the other recorders themselves.

Run `python -m tests.cli.foreign.record` where vcrpy, cassetter and pytest-mockllm are installed.
"""

import gzip
import json
from pathlib import Path

from tests.support import answers, wire
from tests.support.calls import ask
from tests.support.clients import Clients
from tests.support.provider import KEY, Provider

HERE = Path(__file__).parent
FOLLOW_UP = [
    {"role": "user", "content": "Hi"},
    {"role": "assistant", "content": "no"},
    {"role": "user", "content": "Très bien: 2024-01-01"},
]


def talk(clients, with_gemini):
    """The calls in each sample, and what they return."""
    openai, anthropic = clients.openai(), clients.anthropic()
    said = [
        ask(openai),
        ask(openai),
        ask(openai, messages=FOLLOW_UP, temperature=1e-7),
        ask(openai, stream=True),
        ask(anthropic, stream=True, extra_headers={"anthropic-beta": "a-beta"}),
    ]
    return [*said, ask(clients.gemini())] if with_gemini else said


def record(name, recorder):
    (HERE / name).unlink(missing_ok=True)
    provider, is_general = Provider(), not name.startswith("mockllm")
    zipped = gzip.compress(json.dumps(answers.chat(f"Zipped, with {KEY}")).encode(), mtime=0)
    headers = {"content-encoding": "gzip"}
    provider.queue(wire.raw(zipped, content_type="application/json", headers=headers))
    clients = Clients(provider.url)
    with recorder(str(HERE / name)):
        talk(clients, is_general)
        if is_general:
            clients.openai()._client.get(f"{provider.url}/weather")
    provider.stop()


if __name__ == "__main__":
    import cassetter
    import vcr
    from pytest_mockllm.recording import LLMRecorder

    record("vcrpy.yaml", lambda path: vcr.use_cassette(path, record_mode="all"))
    record("cassetter.yaml", lambda path: cassetter.use_cassette(path, record_mode="all"))
    record("cassetter.toml", lambda path: cassetter.use_cassette(path, record_mode="all"))
    record("mockllm.yaml", lambda path: LLMRecorder(path, record_mode="all"))
