"""A refusal and a cut-off are seen in every API that can say so, whole and streamed."""

import json

import pytest

import llmtape
from llmtape._http.messages import Answer
from llmtape._providers.call import parsed
from llmtape._providers.endings import ending_of
from llmtape._script.render import render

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
    body = json.dumps({"model": "m", "stream": stream, "messages": [{"role": "user"}]}).encode()
    call = llmtape.Call(provider, "POST", (stream and streamed) or whole, body, "", None)
    parsed(call).answer = render(reply, call, 1, None)
    return ending_of(parsed(call))


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("api", PATHS)
def test_endings(api, stream):
    assert ending(api, stream, llmtape.reply('"finish_reason":"length"')) == (None, "")
    assert ending(api, stream, llmtape.reply("One", finish_reason="length")) == ("cut-off", "")
    if api not in ("ollama", "cohere"):  # which have no word for it
        words = "No, I won't." if api in ("chat", "responses") else ""
        assert ending(api, stream, llmtape.reply(refusal="No, I won't.")) == ("refusal", words)
        assert ending(api, stream, llmtape.reply(finish_reason="content_filter"))[0] == "refusal"


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("api", PATHS)
def test_a_tool_calls_arguments_are_no_ending(api, stream):
    reply = llmtape.reply(llmtape.tool_call("grade", refusal="none", stop_reason="length"))
    assert ending(api, stream, reply) == (None, "")


def ending_in(api, request, body):
    provider, path, _ = PATHS[api]
    call = parsed(llmtape.Call(provider, "POST", path, request, "", None))
    call.answer = Answer(200, {"content-type": "application/json"}, json.dumps(body).encode())
    return ending_of(call)[0]


def test_of_several_choices_the_first_counts():
    for reasons, expected in (("stop", "length"), None), (("length", "stop"), "cut-off"):
        choices = [{"index": at, "finish_reason": each} for at, each in enumerate(reasons)]
        assert ending_in("chat", b'{"n": 2}', {"choices": choices}) == expected


def test_a_block_by_model_armor_is_a_refusal():
    body = {"promptFeedback": {"blockReason": "MODEL_ARMOR"}}
    assert ending_in("gemini", b"{}", body) == "refusal"
