"""Two calls to a model, one whole and one streamed, replayed from .cassettes/ with no key.

docs/contributing/examples.md says how to record them again.
"""

import os

from openai import OpenAI

import llmtape

BASE_URL = os.environ.get("QUICKSTART_BASE_URL", "http://127.0.0.1:8000/v1")
MODEL = os.environ.get("QUICKSTART_MODEL", "HuggingFaceTB/SmolLM2-135M-Instruct")


@llmtape.tape
def ask(question):
    with OpenAI(base_url=BASE_URL) as client:
        completion = client.chat.completions.create(
            model=MODEL, messages=[{"role": "user", "content": question}], max_tokens=100
        )
    return completion.choices[0].message.content


@llmtape.tape
def ask_streamed(question):
    with OpenAI(base_url=BASE_URL) as client:
        stream = client.chat.completions.create(
            model=MODEL,
            messages=[{"role": "user", "content": question}],
            max_tokens=100,
            stream=True,
        )
        for chunk in stream:
            if chunk.choices:
                yield chunk.choices[0].delta.content or ""


if __name__ == "__main__":
    print("Whole:", ask("What is the capital of France?"))
    print("Streamed: ", end="")
    for piece in ask_streamed("What is the largest planet in the solar system?"):
        print(piece, end="", flush=True)
    print()
