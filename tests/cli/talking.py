"""Small programs that talk to the fake provider."""

import llmtape
from tests.support.calls import ask


def tool(name="weather", description="The weather."):
    return {"type": "function", "function": {"name": name, "description": description}}


def converse(client, *prompts, system=None, name="chat", rules=None, **options):
    """One conversation in one tape. Returns the answers."""
    messages = [{"role": "system", "content": system}] if system else []
    with llmtape.tape(name, **(rules or {})):
        for prompt in prompts:
            messages.append({"role": "user", "content": prompt})
            answer = ask(client, messages=messages, **options)
            messages.append({"role": "assistant", "content": answer})
    return [message["content"] for message in messages if message["role"] == "assistant"]


def holding(paths, text):
    (path,) = (path for path in paths if text in path.read_text("utf-8"))
    return path


def edit(path, old, new):
    text = path.read_text("utf-8")
    assert old in text
    path.write_text(text.replace(old, new), "utf-8")
