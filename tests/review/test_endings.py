"""A refusal and a cut-off are seen in every API that can say so, whole and streamed."""

import pytest

import llmtape
from llmtape._script.render import render
from llmtape._wire.call import interaction_of
from llmtape._wire.endings import ending_of

PATHS = {
    "chat": ("openai", "/v1/chat/completions", ""),
    "responses": ("openai", "/v1/responses", ""),
    "messages": ("anthropic", "/v1/messages", ""),
    "gemini": (
        "gemini",
        "/v1beta/models/m:generateContent",
        "/v1beta/models/m:streamGenerateContent",
    ),
    "invoke": (
        "bedrock",
        "/model/anthropic.claude/invoke",
        "/model/anthropic.claude/invoke-with-response-stream",
    ),
    "converse": ("bedrock", "/model/m/converse", "/model/m/converse-stream"),
    "ollama": ("ollama", "/api/chat", ""),
    "cohere": ("cohere", "/v2/chat", ""),
}


def ending(api, stream, reply):
    provider, whole, streamed = PATHS[api]
    body = b'{"model": "m", "stream": %b}' % (b"true" if stream else b"false")
    call = llmtape.Call(provider, "POST", (stream and streamed) or whole, body, "", None)
    interaction_of(call).answer = render(reply, call, 1, None)
    return ending_of(interaction_of(call))


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("api", PATHS)
def test_endings(api, stream):
    assert ending(api, stream, llmtape.reply('"finish_reason":"length"')) == (None, "")
    assert ending(api, stream, llmtape.reply("One", finish_reason="length")) == ("cut-off", "")
    if api not in ("ollama", "cohere"):  # which have no word for it
        words = "No, I won't." if api in ("chat", "responses") else ""
        assert ending(api, stream, llmtape.reply(refusal="No, I won't.")) == ("refusal", words)
        assert ending(api, stream, llmtape.reply(finish_reason="content_filter"))[0] == "refusal"
