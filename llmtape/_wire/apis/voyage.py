"""Voyage's APIs."""

from functools import partial

from llmtape._wire.api import Api
from llmtape._wire.terms import Output, Transcript

_api = partial(
    Api,
    "voyage",
    read_request=lambda body: Transcript(),
    read_answer=lambda events: Output(),
    needs_sender=True,
)
APIS = (
    _api("embeddings", "/(?:multimodal|contextualized)?embeddings", ("input", "inputs")),
    _api("rerank", "/rerank", ("query", "documents")),
)
