"""Answers to "how many tokens is this request?"."""

from llmtape._wire import endpoints
from llmtape._wire.call import Call
from llmtape._wire.render.generation import Json


def counted(call: Call, tokens: int) -> Json:
    if call._api == endpoints.RESPONSES_COUNT:
        return {"object": "response.input_tokens", "input_tokens": tokens}
    if call._api == endpoints.GENERATE_COUNT:
        details = [{"modality": "TEXT", "tokenCount": tokens}]
        return {"totalTokens": tokens, "promptTokensDetails": details}
    return {"inputTokens" if endpoints.is_bedrock(call._path) else "input_tokens": tokens}
