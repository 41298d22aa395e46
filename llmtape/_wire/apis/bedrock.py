"""Bedrock's own APIs."""

from functools import partial

from llmtape._wire.api import Api
from llmtape._wire.terms import Output, Transcript

_api = partial(
    Api,
    "bedrock",
    read_request=lambda body: Transcript(),
    read_answer=lambda events: Output(),
    needs_sender=True,
)
APIS = (
    _api(
        "converse",
        "/model/(?:[^/]+|arn:.+)/converse(?:-stream)?",
        ("messages",),
        needs_sender=False,
    ),
    _api(
        "invoke",
        r"/model/(?!.*(?:anthropic|claude))(?:arn:.+/)?[^/]+\.[^/]+/invoke(?:-with-response-stream)?",
        (),
    ),
    _api("invoke_agent", "/agents/[^/]+(?:/agentAliases/[^/]+/sessions/[^/]+/text)?", ()),
    _api("retrieve", "/knowledgebases/[^/]+/retrieve", ()),
    _api("retrieve_and_generate", "/retrieveAndGenerate(?:Stream)?", ()),
    _api("rerank", "/rerank", ()),
)
