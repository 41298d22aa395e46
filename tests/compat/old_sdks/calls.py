"""The calls whose cassettes lie beside this file. The fake provider gave their answers.

To record them again, run `python -m tests.compat.old_sdks.calls` with the `oldest` group.
"""

import shutil
from pathlib import Path

from google.genai import types

import llmtape
from tests.compat.apps import QUESTION, weather
from tests.compat.model import RAIN, WEATHER, response_for
from tests.support.calls import ask
from tests.support.clients import Clients
from tests.support.provider import Provider

CASSETTES = Path(__file__).with_name("cassettes")
MESSAGE = {"model": "m", "max_tokens": 99, "messages": [{"role": "user", "content": QUESTION}]}


def _gemini(clients, **config):
    return ask(clients.gemini(), QUESTION, config=config)


def _plain(sdk, stream):
    return lambda clients: ask(clients.make(sdk), QUESTION, stream=stream)


UNCHANGED = {
    "openai": _plain("openai", stream=False),
    "openai_streamed": _plain("openai", stream=True),
    "openai_responses": lambda c: (
        c.openai().responses.create(model="m", input=QUESTION).output_text
    ),
    "anthropic": _plain("anthropic", stream=False),
    "anthropic_streamed": _plain("anthropic", stream=True),
    "anthropic_beta": lambda c: c.anthropic().beta.messages.create(**MESSAGE).content[0].text,
    "gemini": _plain("gemini", stream=False),
    "gemini_streamed": _plain("gemini", stream=True),
    "gemini_chat": lambda c: c.gemini().chats.create(model="m").send_message(QUESTION).text,
    "gemini_config": lambda c: _gemini(c, system_instruction="Be brief.", max_output_tokens=99),
}
RESPELLED = {
    "gemini_thinking": lambda c: _gemini(
        c, thinking_config=types.ThinkingConfig(thinking_budget=0)
    ),
    "gemini_function": lambda c: _gemini(c, tools=[weather]),
}


def record():
    shutil.rmtree(CASSETTES, ignore_errors=True)
    provider = Provider()
    clients = Clients(provider.url)
    for name, call in (UNCHANGED | RESPELLED).items():
        turns = [WEATHER, RAIN] if name == "gemini_function" else [RAIN]
        provider.queue(*map(response_for, turns))
        with llmtape.tape(name, mode="record", cassette_dir=CASSETTES):
            call(clients)
    clients.close()
    provider.stop()


if __name__ == "__main__":
    record()
