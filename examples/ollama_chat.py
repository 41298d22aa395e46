"""A streamed chat and a structured answer from Ollama, replayed from .cassettes/ with no server.

docs/contributing/examples.md says how to record them again.
"""

import os

import ollama
from pydantic import BaseModel

import llmtape

MODEL = os.environ.get("OLLAMA_CHAT_MODEL", "smol")
OPTIONS = {"temperature": 0, "num_predict": 100}


class City(BaseModel):
    name: str
    country: str


@llmtape.tape
def chat(question):
    messages = [{"role": "user", "content": question}]
    for part in ollama.chat(MODEL, messages, options=OPTIONS, stream=True):
        yield part.message.content


@llmtape.tape
def extract(text):
    messages = [{"role": "user", "content": f"{text} Give the city's name and country as JSON."}]
    answer = ollama.chat(MODEL, messages, options=OPTIONS, format=City.model_json_schema())
    return City.model_validate_json(answer.message.content)


if __name__ == "__main__":
    print("Streamed: ", end="")
    for piece in chat("What is the capital of Norway?"):
        print(piece, end="", flush=True)
    print("\nStructured:", repr(extract("We spent a week in Paris, the capital of France.")))
