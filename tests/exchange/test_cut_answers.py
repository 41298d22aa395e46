"""In every API, an answer that is cut at any byte never replaces the whole one."""

import json
import uuid
from contextlib import suppress
from itertools import accumulate

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import llmtape
from llmtape._http.messages import Answer
from llmtape._providers.apis import ALL
from llmtape._providers.completeness import Completeness
from llmtape._providers.parsed_call import ParsedCall
from tests.request.making import seeded
from tests.support import answers, bedrock, ollama, wire
from tests.support.calls import ask
from tests.support.clients import http_library

TEXT = "Ça va"
NOVA, CLAUDE = "/model/amazon.nova-pro-v1:0", "/model/anthropic.claude"
VERTEX, GEMINI = "/v1/publishers/anthropic/models", "/v1beta/models/gemini"
AGENT = "/agents/A/agentAliases/B/sessions/C/text"
METRICS = {"amazon-bedrock-invocationMetrics": {"inputTokenCount": 1}}
COMPLETION = {"choices": [{"text": TEXT, "finish_reason": "length"}]}
VECTORS = {"embeddings": [[0.5]]}
# gRPC's messages reach the engine as JSON, and a stream of them as events.
GROK, GROK_ENDS = "/xai_api.Chat/GetCompletion", {"outputs": [{"finish_reason": "REASON_STOP"}]}


def chunks(*events):
    return bedrock.frames(*map(wire.aws_chunk, events))


def named(**events):
    return bedrock.frames(*map(bedrock.frame, events, events.values()))


BODIES = [
    ("openai", "/v1/chat/completions", answers.chat(TEXT)),
    ("openai", "/v1/completions", COMPLETION),
    ("openai", "/v1/embeddings", {"data": [{"embedding": [0.5]}]}),
    ("openai", "/v1/responses", answers.response(TEXT)),
    ("openai", "/v1/responses/input_tokens", {"input_tokens": 0}),
    ("openai", "/v1/images/generations", {"data": [{"url": "a.png"}]}),
    ("anthropic", "/v1/messages", answers.message(TEXT)),
    ("anthropic", "/v1/messages/count_tokens", {"input_tokens": 3}),
    ("anthropic", f"{VERTEX}/claude:rawPredict", answers.message(TEXT)),
    ("anthropic", f"{VERTEX}/count-tokens:rawPredict", {"input_tokens": 3}),
    ("anthropic", f"{CLAUDE}/invoke", answers.message(TEXT)),
    ("anthropic", f"{CLAUDE}/count-tokens", {"inputTokens": 3}),
    ("gemini", f"{GEMINI}:generateContent", answers.generated(TEXT)),
    ("gemini", f"{GEMINI}:generateContent", {"promptFeedback": {"blockReason": "SAFETY"}}),
    ("gemini", f"{GEMINI}:streamGenerateContent", answers.generated_events(TEXT)),
    ("gemini", f"{GEMINI}:countTokens", {"totalTokens": 3}),
    ("gemini", f"{GEMINI}:embedContent", {"embedding": {"values": [0.5]}}),
    ("gemini", f"{GEMINI}:batchEmbedContents", VECTORS),
    ("gemini", "/v1/publishers/google/models/text-embedding:predict", {"predictions": [VECTORS]}),
    ("bedrock", f"{NOVA}/converse", {"output": {"message": {}}, "stopReason": "max_tokens"}),
    ("bedrock", f"{NOVA}/invoke", {"generation": TEXT}),
    ("bedrock", "/knowledgebases/K/retrieve", {"retrievalResults": []}),
    ("bedrock", "/retrieveAndGenerate", {"output": {"text": TEXT}}),
    ("bedrock", "/rerank", {"results": []}),
    ("ollama", "/api/generate", {"response": "", "done": True, "done_reason": "load"}),
    ("ollama", "/api/embed", VECTORS),
    ("ollama", "/api/embeddings", {"embedding": [0.5]}),
    ("cohere", "/v2/chat", {"message": {}, "finish_reason": "MAX_TOKENS"}),
    ("cohere", "/v1/chat", {"text": TEXT}),
    ("cohere", "/v1/embed", VECTORS),
    ("cohere", "/v2/embed", VECTORS),
    ("cohere", "/v2/rerank", {"results": []}),
    ("voyage", "/v1/embeddings", {"data": [{"embedding": [0.5]}]}),
    ("voyage", "/v1/rerank", {"data": []}),
    ("xai", GROK, {"outputs": [{"message": {"content": TEXT}, "finish_reason": "REASON_STOP"}]}),
]
CLAUDES = answers.message_events(TEXT)
COHERES = {"type": "content-delta"}, {"type": "message-end"}
STREAMS = [
    ("openai", "/v1/chat/completions", wire.stream(*answers.chat_events(TEXT))),
    ("openai", "/v1/completions", wire.stream(COMPLETION, answers.DONE)),
    ("openai", "/v1/responses", wire.stream(*answers.response_events(TEXT))),
    ("anthropic", "/v1/messages", wire.stream(*CLAUDES)),
    ("anthropic", f"{CLAUDE}/invoke-with-response-stream", chunks(*CLAUDES)),
    ("gemini", f"{GEMINI}:streamGenerateContent", wire.stream(*answers.generated_events(TEXT))),
    ("bedrock", f"{NOVA}/converse-stream", bedrock.converse_stream("Ça", " va")),
    ("bedrock", f"{NOVA}/invoke-with-response-stream", chunks({"stop_reason": "stop"}, METRICS)),
    ("bedrock", AGENT, named(trace={}, chunk={"bytes": "SGk="})),
    ("bedrock", "/agents/C", named(trace={}, returnControl={})),
    ("bedrock", "/flows/A/aliases/B", named(flowOutputEvent={}, flowCompletionEvent={})),
    ("bedrock", "/retrieveAndGenerateStream", named(output={"text": TEXT})),
    ("ollama", "/api/chat", ollama.streamed(TEXT)),
    ("cohere", "/v2/chat", wire.stream(*COHERES, answers.DONE)),
    ("cohere", "/v1/chat", ollama.lines({"text": TEXT}, {"event_type": "stream-end"})),
    ("xai", f"{GROK}Chunk", wire.stream({"outputs": [{"delta": {"content": TEXT}}]}, GROK_ENDS)),
]
CASES = [*((sender, path, wire.whole(body)) for sender, path, body in BODIES), *STREAMS]


def pieces_of(response):
    return [each.encode() if isinstance(each, str) else each for each in response.pieces]


def cuts_of(response):
    """After a last line or [DONE], white space may be lost with no harm."""
    content = b"".join(pieces_of(response))
    is_kept = "ndjson" in response.headers["content-type"] or content.endswith(b"[DONE]\n\n")
    return [content[:end] for end in range(len(content.rstrip() if is_kept else content))]


def test_every_api_has_a_case():
    covered = [ParsedCall(sender, "POST", path).api for sender, path, _ in CASES]
    assert [api.path for api in ALL if api not in covered] == []


@pytest.mark.parametrize(("sender", "path", "whole"), CASES, ids=[case[1] for case in CASES])
def test_only_the_whole_answer_counts_as_whole(sender, path, whole):
    def judged(content):
        return ParsedCall(sender, "POST", path).completeness_of(Answer(200, whole.headers, content))

    ends = list(accumulate(pieces_of(whole)))
    assert judged(ends[-1]) is Completeness.WHOLE
    cuts = cuts_of(whole)
    for cut in [*ends[:-1], *cuts[:: len(cuts) // 100 + 1], *cuts[-30:]]:
        assert judged(cut) in (Completeness.NO_ANSWER, Completeness.DOUBTFUL), cut


@settings(seeded, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(case=st.sampled_from(STREAMS) | st.sampled_from(CASES), data=st.data())
def test_an_answer_that_is_cut_at_any_byte_never_replaces_a_whole_one(
    provider, recording, cassette_dir, monkeypatch, case, data
):
    (sender, path, whole), name = case, uuid.uuid4().hex
    # As if that provider's package had sent it. Most would reject what is cut before we see it.
    monkeypatch.setattr("llmtape._routing.router.provider_of", lambda *_: sender)
    cuts = cuts_of(whole)
    cut = cuts[data.draw(st.integers(0, len(cuts) - 1))]
    ending, library = data.draw(st.sampled_from([[], [wire.DROP]])), http_library("openai")
    files = []
    for response in whole, wire.Response([cut, *ending], 200, whole.headers):
        provider.queue(response)
        with recording(f"{name}/chat") as tape, suppress(library.TransportError):
            library.post(provider.url + path, json={"model": "m"})
        assert tape.last_call.source == "recorded"
        files += [file.read_bytes() for file in (cassette_dir / name).glob("*.yaml")]
    before, after = files
    assert after == before


def test_a_stream_that_stops_early_is_not_saved_and_the_warning_names_the_way_out(
    clients, provider, recording, replaying, saved, logged
):
    client = clients.openai()
    provider.queue(*[wire.stream(answers.chat_chunk(content="Hello"))] * 2)
    with recording() as tape:
        assert ask(client, stream=True) == "Hello"
    assert (tape.last_call.outcome, saved()) == ("connection", {})
    assert "record_errors=True" in logged()[0]
    with recording(record_errors=True):
        ask(client, stream=True)
    with replaying():
        assert ask(client, stream=True) == "Hello"


HELLO = answers.chat_chunk(content="Hello")
UNUSUAL = {
    "no finish reason": wire.stream(HELLO, answers.DONE),
    "no DONE": wire.stream(HELLO, answers.chat_chunk("stop")),
    "its own finish reason": wire.stream(HELLO, answers.chat_chunk("eos"), answers.DONE),
    "no last blank line": wire.stream(HELLO, answers.chat_chunk("stop"), "data:[DONE]"),
    "a comment first, and no label": wire.raw(": wait\n\n", wire.event(HELLO), answers.DONE),
    "a bare body": wire.whole({"choices": [{"message": {"content": "Hello"}}]}),
    "labelled as a page": wire.raw(json.dumps(answers.chat("Hello")), content_type="text/html"),
}


@pytest.mark.parametrize("kind", UNUSUAL)
def test_an_unusual_servers_answer_is_paid_for_once(clients, provider, set_mode, kind):
    provider.queue(UNUSUAL[kind])
    for mode in "record-missing", "record-missing", "replay":
        set_mode(mode)
        with llmtape.tape("chat"):
            assert ask(clients.openai(), stream=len(UNUSUAL[kind].pieces) > 1) == "Hello"
    assert len(provider.requests) == 1
