"""Sorts support tickets and drafts replies, with the prompts from before or after an edit.

python examples/prompt_edit/support.py before
"""

import sys
from pathlib import Path
from typing import Literal

import ollama
from pydantic import BaseModel

import llmtape

SYSTEM = {
    "before": "You work in the support team of a tea shop.",
    "after": "You work in the support team of a tea shop. Never promise a refund.",
}
TICKETS = [
    "My teapot arrived in pieces.",
    "I was charged twice for one order.",
    "Do you sell green tea from Japan?",
    "My parcel is two weeks late.",
    "I want my money back, the tea is stale.",
    "How long should I steep oolong?",
]


class Triage(BaseModel):
    action: Literal["answer", "refund", "replace", "escalate"]


def ask(system, task, **options):
    messages = [{"role": "system", "content": system}, {"role": "user", "content": task}]
    settings = {"temperature": 0, "num_predict": 200}
    return ollama.chat("smol", messages, options=settings, **options).message.content


def handle(ticket, system, folder):
    with llmtape.tape("triage", cassette_dir=folder):
        task = f"{ticket} Choose the action: answer, refund, replace or escalate."
        triage = Triage.model_validate_json(ask(system, task, format=Triage.model_json_schema()))
    with llmtape.tape("reply", cassette_dir=folder):
        return triage.action, ask(system, f"{ticket} Reply to this customer in one sentence.")


if __name__ == "__main__":
    version = sys.argv[1]
    for ticket in TICKETS:
        print(ticket, *handle(ticket, SYSTEM[version], Path(__file__).parent / version), sep="\n  ")
