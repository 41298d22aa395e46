"""A support agent whose tools read the clock and a database."""

import json
import sqlite3
from contextlib import closing
from dataclasses import dataclass
from datetime import datetime

import openai

import llmtape


@dataclass
class Order:
    id: str
    status: str


@llmtape.tool
def now() -> datetime:
    return datetime.now()


@llmtape.tool(ignore=["database"])  # its path differs between machines
def find_order(database: str, id: str) -> Order:
    with closing(sqlite3.connect(database)) as db:
        return Order(*db.execute("SELECT id, status FROM orders WHERE id = ?", [id]).fetchone())


ID = {"type": "object", "properties": {"id": {"type": "string"}}}
TOOLS = [
    {"type": "function", "function": {"name": "now"}},
    {"type": "function", "function": {"name": "find_order", "parameters": ID}},
]


def run(question, database):
    functions = {"now": now, "find_order": lambda id: find_order(database, id)}
    messages = [{"role": "user", "content": question}]
    with openai.OpenAI() as client:
        while True:
            answer = client.chat.completions.create(
                model="gpt-4o-mini", messages=messages, tools=TOOLS
            )
            message = answer.choices[0].message
            if not message.tool_calls:
                return message.content
            messages.append(message)
            for call in message.tool_calls:
                result = functions[call.function.name](**json.loads(call.function.arguments))
                messages.append({"role": "tool", "tool_call_id": call.id, "content": str(result)})
