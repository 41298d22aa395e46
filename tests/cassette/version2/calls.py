"""The calls behind the cassettes in this folder, which llmtape 0.2.0 recorded.

The answers are those of the fake provider in tests/support. Never record them again.
"""

import json
from pathlib import Path

import llmtape
from tests.support.calls import ask

CASSETTES = Path(__file__).with_name("cassettes")
ORDER = "8f14e45f-ceea-467f-a0e6-0123456789ab"
GUARDRAIL = "X-Amzn-Bedrock-GuardrailIdentifier"


def plain(clients):
    sdks = "openai", "anthropic", "gemini"
    return [ask(clients.make(sdk), stream=stream) for sdk in sdks for stream in (False, True)]


def repeated(clients, times=2):
    return [ask(clients.openai()) for _ in range(times)]


def conversation(clients, system="Be brief.", **options):
    messages = [{"role": "system", "content": system}]
    for prompt in "ab":
        messages.append({"role": "user", "content": prompt})
        answer = ask(clients.openai(), messages=messages, **options)
        messages.append({"role": "assistant", "content": answer})
    return [message["content"] for message in messages[2::2]]


def decisions(clients, words=("approved", "declined")):
    return [ask(clients.openai(), json.dumps({"authorization": word})) for word in words]


def schema(clients, order=("reasoning", "text"), system="Be brief."):
    properties = {name: {"type": "string"} for name in order}
    wanted = {"name": "answer", "schema": {"type": "object", "properties": properties}}
    return conversation(
        clients, system, response_format={"type": "json_schema", "json_schema": wanted}
    )


def guardrail(clients, name="strict"):
    return [ask(clients.make("anthropic"), extra_headers={GUARDRAIL: name})]


def credential(clients, system="Be brief."):
    tool = {"type": "mcp", "server_label": "crm", "headers": {"X-Team": "made-up-team-secret"}}
    create = clients.openai().responses.create
    return [create(model="gpt-test", input="Hi", instructions=system, tools=[tool]).output_text]


def masked(clients, order=ORDER):
    return [ask(clients.openai(), f"Find {order}")]


PROGRAMS = plain, repeated, conversation, decisions, schema, guardrail, credential, masked
UNPROVEN = decisions, guardrail  # Their files lack something that counts today.
PROVEN = [program for program in PROGRAMS if program not in UNPROVEN]


def run(program, clients, *arguments, name=None, **options):
    with llmtape.tape(name or program.__name__, mask=["uuid"] * (program is masked)):
        return program(clients, *arguments, **options)
