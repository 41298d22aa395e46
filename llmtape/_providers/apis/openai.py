"""What OpenAI's APIs share."""

from functools import partial

from llmtape._providers.api import Api, Generation, Rejection, likely_tokens
from llmtape._providers.lenient_json import Json, count
from llmtape._providers.usage import TokenUsage

# "/responses" alone could be any service's, so a version or Azure's prefix must precede it.
PREFIX = r"/(?:v\d\w*|openai|deployments/[^/]+)"
# Apps look for these words, above all to tell a full context from other bad requests.
_ERRORS = {
    "rate_limit": ("requests", "rate_limit_exceeded", "Rate limit reached for {model}."),
    "auth": ("invalid_request_error", "invalid_api_key", "Incorrect API key provided."),
    "server": ("server_error", None, "The server had an error processing your request."),
    "invalid_request": ("invalid_request_error", None, "Invalid request."),
    "context_length": (
        "invalid_request_error",
        "context_length_exceeded",
        "This model's maximum context length is 128000 tokens. "
        "However, your messages resulted in 130000 tokens.",
    ),
    "not_found": (
        "invalid_request_error",
        "model_not_found",
        "The model `{model}` does not exist.",
    ),
    "overloaded": ("server_error", None, "The engine is currently overloaded."),
}


def _write_error(error: Rejection) -> tuple[int, dict[str, str], Json]:
    name, code, message = _ERRORS[error.kind]
    wait = error.retry_after
    headers = {} if wait is None else {"retry-after-ms": str(round(wait * 1000))}
    body = {"message": error.worded(message), "type": name, "param": None, "code": code}
    return error.status, headers, {"error": body}


def tokens(usage: object, read: str, written: str) -> TokenUsage:
    """Chat says "prompt" and "completion" where Responses says "input" and "output"."""
    return TokenUsage(
        count(usage, f"{read}_tokens"),
        count(usage, f"{written}_tokens"),
        count(usage, "total_tokens"),
        cache_read_tokens=count(usage, f"{read}_tokens_details", "cached_tokens"),
        cache_write_tokens=count(usage, f"{read}_tokens_details", "cache_write_tokens"),
    )


def logprobs(reply: Generation, pieces: list[str]) -> list[Json]:
    """Each piece is one token."""
    wanted, entries = count(reply.request, "top_logprobs"), []
    for piece in filter(None, pieces):
        likely: list[Json] = [
            {"token": token, "logprob": log, "bytes": list(token.encode(errors="surrogatepass"))}
            for token, log in likely_tokens(piece, wanted)
        ]
        entries.append({**likely[0], "top_logprobs": likely[:wanted]})
    return entries


openai_api = partial(Api, "openai", write_error=_write_error, id_header=("x-request-id", "req_"))
