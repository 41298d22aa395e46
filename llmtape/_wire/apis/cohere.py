"""Cohere's APIs."""

from functools import partial

from llmtape._wire.api import Api
from llmtape._wire.terms import Output, Transcript

_api = partial(
    Api,
    "cohere",
    read_request=lambda body: Transcript(),
    read_answer=lambda events: Output(),
    needs_sender=True,
)
APIS = (
    _api("chat", "/v[12]/chat", ("messages",)),
    _api("embed", "/v[12]/embed", ("texts",)),
    _api("rerank", "/v[12]/rerank", ("query", "documents"), needs_sender=False),
)
