"""Each kind of error, as each provider reports it."""

import math

from llmtape._http.answer import Answer
from llmtape._wire.call import Call
from llmtape._wire.endpoints import Endpoint, is_bedrock
from llmtape._wire.render.answers import json_answer
from llmtape._wire.render.generation import Json

# Apps look for these words, above all to tell a full context from other bad requests.
_OPENAI = {
    "rate_limit": (429, "requests", "rate_limit_exceeded", "Rate limit reached for {model}."),
    "auth": (401, "invalid_request_error", "invalid_api_key", "Incorrect API key provided."),
    "server": (500, "server_error", None, "The server had an error processing your request."),
    "invalid_request": (400, "invalid_request_error", None, "Invalid request."),
    "context_length": (
        400,
        "invalid_request_error",
        "context_length_exceeded",
        "This model's maximum context length is 128000 tokens. "
        "However, your messages resulted in 130000 tokens.",
    ),
    "not_found": (
        404,
        "invalid_request_error",
        "model_not_found",
        "The model `{model}` does not exist.",
    ),
    "overloaded": (503, "server_error", None, "The engine is currently overloaded."),
}
_ANTHROPIC = {
    "rate_limit": (429, "rate_limit_error", "This request would exceed your rate limit."),
    "auth": (401, "authentication_error", "invalid x-api-key"),
    "server": (500, "api_error", "Internal server error"),
    "invalid_request": (400, "invalid_request_error", "Invalid request."),
    "context_length": (
        400,
        "invalid_request_error",
        "prompt is too long: 210000 tokens > 200000 maximum",
    ),
    "not_found": (404, "not_found_error", "model: {model}"),
    "overloaded": (529, "overloaded_error", "Overloaded"),
}
_BEDROCK = {
    "rate_limit": (429, "ThrottlingException", "Too many requests, please wait."),
    "auth": (403, "UnrecognizedClientException", "The security token is invalid."),
    "server": (500, "InternalServerException", "Internal server error"),
    "invalid_request": (400, "ValidationException", "Malformed input request."),
    "context_length": (400, "ValidationException", "Input is too long for requested model."),
    "not_found": (404, "ResourceNotFoundException", "Model {model} was not found."),
    "overloaded": (
        503,
        "ServiceUnavailableException",
        "Bedrock is unable to process your request.",
    ),
}
_GEMINI = {
    "rate_limit": (429, "RESOURCE_EXHAUSTED", "Resource has been exhausted (e.g. check quota)."),
    "auth": (401, "UNAUTHENTICATED", "Request had invalid authentication credentials."),
    "server": (500, "INTERNAL", "An internal error has occurred."),
    "invalid_request": (400, "INVALID_ARGUMENT", "Request contains an invalid argument."),
    "context_length": (
        400,
        "INVALID_ARGUMENT",
        "The input token count (1100000) exceeds the maximum number of tokens allowed (1048576).",
    ),
    "not_found": (404, "NOT_FOUND", "models/{model} is not found."),
    "overloaded": (503, "UNAVAILABLE", "The model is overloaded. Please try again later."),
}


def failed(kind: str, retry_after: float | None, endpoint: Endpoint, call: Call, id: str) -> Answer:
    if kind == "timeout":
        return Answer(failure="timeout")
    if kind == "connection":
        return Answer(failure="connection")
    headers: dict[str, str] = {}
    body: Json
    if endpoint.provider == "openai":
        status, name, code, message = _OPENAI[kind]
        body = {
            "error": {
                "message": message.format(model=call.model),
                "type": name,
                "param": None,
                "code": code,
            }
        }
    elif is_bedrock(call._path):
        status, headers["x-amzn-errortype"], message = _BEDROCK[kind]
        body = {"message": message.format(model=call.model)}
    elif endpoint.provider == "anthropic":
        status, name, message = _ANTHROPIC[kind]
        error = {"type": name, "message": message.format(model=call.model)}
        body = {"type": "error", "error": error, "request_id": f"req_{id}"}
    else:
        status, name, message = _GEMINI[kind]
        body = {
            "error": {"code": status, "message": message.format(model=call.model), "status": name}
        }
        if retry_after is not None:
            info = "type.googleapis.com/google.rpc.RetryInfo"
            body["error"]["details"] = [{"@type": info, "retryDelay": f"{retry_after:g}s"}]
    if retry_after is not None:
        headers["retry-after"] = str(math.ceil(retry_after))
        if endpoint.provider == "openai":
            headers["retry-after-ms"] = str(round(retry_after * 1000))
    answer = json_answer(body, call, id, status)
    answer.headers.update(headers)
    return answer
