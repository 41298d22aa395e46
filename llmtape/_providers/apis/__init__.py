"""Every API that llmtape reads, and which one a request is for."""

import re
from functools import lru_cache

from llmtape._http.kinds import TOOL, WEBSOCKET
from llmtape._providers.api import Api
from llmtape._providers.apis import (
    anthropic,
    bedrock,
    bedrock_agents,
    bedrock_invoke,
    cohere,
    gemini,
    gemini_live,
    ollama,
    openai_chat,
    openai_realtime,
    openai_responses,
    voyage,
    xai,
)
from llmtape._providers.lenient_json import Json, dig

_MODULES = (
    openai_chat,
    openai_responses,
    anthropic,
    gemini,
    bedrock,
    bedrock_agents,
    bedrock_invoke,
    ollama,
    cohere,
    voyage,
    xai,
)
ALL = tuple(api for module in _MODULES for api in module.APIS)
_SOCKETS = (*openai_realtime.APIS, *gemini_live.APIS)
_SENDERS = sorted({api.provider for api in ALL if api.needs_sender})

_LAST_EVENTS = tuple(b"\n" + a.framing.write(a.last_event).rstrip() for a in ALL if a.last_event)
_BARE_OPENAI_PATH = re.compile(r"/(?:completions|embeddings|responses(?:/input_tokens)?)$")
_MODEL = re.compile(
    r"/models/([^/]+):\w+$|/deployments/([^/]+)/|/model/(.+)/(?:(?:invoke|converse)[\w-]*|count-tokens)$"
)
# Listed, since a route that llmtape has never heard of may well start paid work.
_FREE = re.compile(
    r"/(?:files|uploads|moderations|conversations|traces)(?:/|$)|[/:]cancel$|:computeTokens$"
    r"|/api/(?:show|pull)$|/v1/(?:de)?tokenize$"
    r"|/(?:xai_api\.(?:Files|Tokenize)|collections\.Collections)/"
)


@lru_cache(maxsize=512)
def identify(method: str, path: str, sender: str | None = None) -> Api | None:
    """`sender` is the provider whose client or host it is. Its own APIs come first."""
    known = ALL if method == "POST" else _SOCKETS if method == WEBSOCKET else ()
    own = [api for api in known if api.provider == sender]
    candidates = own + [api for api in known if not api.needs_sender]
    api = next((api for api in candidates if re.search(f"(?:{api.path})/?$", path)), None)
    # OpenAI's base URL needs no version in it.
    if api is None and sender == "openai" and (bare := _BARE_OPENAI_PATH.search(path)):
        return identify(method, f"/v1{bare[0]}")
    return api


def shares_its_path(api: Api) -> bool:
    """On Bedrock, Claude's routes serve every other model too."""
    return api.provider == "anthropic" and api.seller == "aws"


def for_body(api: Api, path: str, body: Json) -> Api:
    """Which API a request is for, where its path can't tell."""
    if not shares_its_path(api):
        return api
    if api.write_count:
        return bedrock.COUNT if dig(body, "input", "converse") else api
    return api if bedrock_invoke.is_claudes(path, body) else bedrock_invoke.INVOKE


def identify_stored(method: str, path: str, body: Json) -> Api | None:
    """With no sender at hand, a common path counts if the body has that API's fields."""
    if api := identify(method, path, "openai"):
        api = for_body(api, path, body)
    else:
        api = next(filter(None, (identify(method, path, sender) for sender in _SENDERS)), None)
    is_doubtful = api and api.needs_sender and body.keys().isdisjoint(api.dialogue_fields)
    return None if is_doubtful else api


def is_free(method: str, path: str) -> bool:
    """For a route with no `Api`. Fetching a job's result is free: starting the job was not."""
    return method in ("GET", "HEAD", "DELETE", TOOL) or bool(_FREE.search(path))


def model_in(path: str) -> str | None:
    """The model or deployment, for the APIs that put it in the path."""
    match = _MODEL.search(path)
    return next(filter(None, match.groups())) if match else None


def has_last_event(stream: bytes) -> bool:
    """Of any API: the routes that llmtape does not read end as their siblings do."""
    return stream.rstrip().endswith(_LAST_EVENTS)
