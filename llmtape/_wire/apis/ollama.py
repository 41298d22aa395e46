"""Ollama's own API."""

from functools import partial

from llmtape._wire.api import Api
from llmtape._wire.terms import Output, Transcript

_api = partial(
    Api,
    "ollama",
    read_request=lambda body: Transcript(),
    read_answer=lambda events: Output(),
    needs_sender=True,
)
APIS = (
    _api("chat", "/api/chat", ("messages",)),
    _api("generate", "/api/generate", ("prompt",)),
    _api("embed", "/api/embed(?:dings)?", ("input", "prompt")),
)
