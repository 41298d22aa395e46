"""Use an installed llmtape beside the one SDK whose extra is named, or beside none."""

import sys
from importlib import metadata

import llmtape

PACKAGES = {"openai": "openai", "anthropic": "anthropic", "google": "google-genai"}
# Nothing should be sent. If something is, it stays on this machine.
NOWHERE = "http://127.0.0.1:9"


def ask_openai():
    import openai

    return openai.OpenAI(base_url=NOWHERE).responses.create(model="m", input="Hi").output_text


def ask_anthropic():
    import anthropic

    create = anthropic.Anthropic(base_url=NOWHERE).messages.create
    messages = [{"role": "user", "content": "Hi"}]
    return create(model="m", max_tokens=9, messages=messages).content[0].text


def ask_google():
    from google import genai

    client = genai.Client(http_options={"base_url": NOWHERE})
    return client.models.generate_content(model="m", contents="Hi").text


ASK = {"openai": ask_openai, "anthropic": ask_anthropic, "google": ask_google}

extras = sys.argv[1:]
installed = {distribution.name for distribution in metadata.distributions()}
assert installed & {*PACKAGES.values(), "pytest"} == {PACKAGES[extra] for extra in extras}
assert "site-packages" in llmtape.__file__

with llmtape.tape(script=["Hello"] * len(extras)) as tape:
    assert [ASK[extra]() for extra in extras] == ["Hello"] * len(extras)
assert tape.call_count == len(extras)

with llmtape.tape("never recorded") as tape:
    for extra in extras:
        try:
            ASK[extra]()
        except llmtape.CassetteNotFoundError:
            tape.misses.clear()
        else:
            sys.exit(f"{extra}: a call with no cassette did not miss")

print("llmtape works with", " ".join(extras) or "no SDK")
