"""Which LLM API a request is for, told from its path."""

import re
from functools import lru_cache
from typing import NamedTuple


class Endpoint(NamedTuple):
    provider: str
    name: str


CHAT = Endpoint("openai", "chat")
COMPLETIONS = Endpoint("openai", "completions")
RESPONSES = Endpoint("openai", "responses")
EMBEDDINGS = Endpoint("openai", "embeddings")
RESPONSES_COUNT = Endpoint("openai", "count_tokens")
MESSAGES = Endpoint("anthropic", "messages")
MESSAGES_COUNT = Endpoint("anthropic", "count_tokens")
GENERATE = Endpoint("gemini", "generate_content")
EMBED = Endpoint("gemini", "embed_content")
GENERATE_COUNT = Endpoint("gemini", "count_tokens")

# "/responses" alone could be any service's, so a version or Azure's prefix must precede it.
_OPENAI = r"/(?:v\d\w*|openai|deployments/[^/]+)"
_VERTEX_CLAUDE = "/publishers/anthropic/models"
_BEDROCK = "/model/(?:[^/]+|arn:[^/]+/[^/]+)"
_GEMINI = r"/(?:models|tunedModels|endpoints)/[^/]+"

_PATHS = {
    CHAT: "/chat/completions",
    COMPLETIONS: f"{_OPENAI}(?:/fim)?/completions",
    RESPONSES: f"{_OPENAI}/responses",
    EMBEDDINGS: f"{_OPENAI}/embeddings",
    RESPONSES_COUNT: f"{_OPENAI}/responses/input_tokens",
    MESSAGES_COUNT: (
        f"/v1/messages/count_tokens|{_VERTEX_CLAUDE}/count-tokens:rawPredict|{_BEDROCK}/count-tokens"
    ),
    MESSAGES: (
        f"/v1/messages|{_VERTEX_CLAUDE}/[^/]+:(?:raw|streamRaw)Predict"
        f"|{_BEDROCK}/invoke(?:-with-response-stream)?"
    ),
    GENERATE: f"{_GEMINI}:(?:generate|streamGenerate)Content",
    EMBED: (
        f"{_GEMINI}:(?:embedContent|batchEmbedContents)"
        "|/publishers/google/models/[^/]*embedding[^/]*:predict"
    ),
    GENERATE_COUNT: f"{_GEMINI}:countTokens",
}
_BARE_OPENAI_PATH = re.compile(r"/(?:completions|embeddings|responses(?:/input_tokens)?)$")
_MODEL = re.compile(
    r"/models/([^/]+):\w+$|/deployments/([^/]+)/|/model/(.+)/(?:invoke[\w-]*|count-tokens)$"
)


@lru_cache(maxsize=512)
def identify(method: str, path: str) -> Endpoint | None:
    """The API that `path` names, whichever client sends it."""
    if method != "POST":
        return None
    for endpoint, pattern in _PATHS.items():
        if re.search(f"(?:{pattern})/?$", path):
            return endpoint
    return None


def identify_for(provider: str, method: str, path: str) -> Endpoint | None:
    """As `identify`, when the client is known: OpenAI's base URL needs no version in it."""
    endpoint = identify(method, path)
    if endpoint is None and provider == "openai" and (bare := _BARE_OPENAI_PATH.search(path)):
        return identify(method, f"/v1{bare[0]}")
    return endpoint


def model_in(path: str) -> str | None:
    """The model or deployment, for the APIs that put it in the path."""
    match = _MODEL.search(path)
    return next(filter(None, match.groups())) if match else None


def is_bedrock(path: str) -> bool:
    return re.search(f"{_BEDROCK}/(?:invoke|count-tokens)", path) is not None
