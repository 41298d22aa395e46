"""Reading Bedrock, Ollama, Cohere and Voyage, from handwritten bodies and with no client."""

import base64
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from llmtape import Call, TokenUsage, reply, tool_call
from llmtape._http.messages import Answer
from llmtape._providers.apis import ALL, identify
from llmtape._providers.call import parsed
from llmtape._providers.completeness import Completeness
from llmtape._providers.errors import error_in
from llmtape._providers.parsed_call import ParsedCall
from llmtape._script.render import render
from tests.script.talks import CALLS, NOVA, said
from tests.support import wire
from tests.support.properties import up_to

CONVERSE = f"/model/{NOVA}/converse"
AGENT = "/agents/A/agentAliases/B/sessions/C/text"
ARN = "arn:aws:bedrock:us-east-1:123456789012:inference-profile"
AWS_STREAM = {"content-type": "application/vnd.amazon.eventstream"}
METRICS = {"amazon-bedrock-invocationMetrics": {"inputTokenCount": 7, "outputTokenCount": 3}}
COUNTS = {"x-amzn-bedrock-input-token-count": "7", "x-amzn-bedrock-output-token-count": "3"}
MILLION = 10**6


def call_to(provider, path, body=None, answer=None):
    call = Call(provider, "POST", path, json.dumps(body or {}).encode(), "application/json", None)
    parsed(call).answer = answer
    return call


def whole(body, status=200, headers=None):
    headers = {"content-type": "application/json", **(headers or {})}
    return Answer(status, headers, json.dumps(body).encode())


def lines(*events, label="application/x-ndjson"):
    content = "".join(f"{json.dumps(event)}\n" for event in events)
    return Answer(200, {"content-type": label}, content.encode())


def sse(*events):
    content = "".join(f"data: {json.dumps(event)}\n\n" for event in events)
    return Answer(200, {"content-type": "text/event-stream"}, content.encode())


def frames(**events):
    def frame(name, data):
        kind = "exception" if name.endswith("Exception") else "event"
        headers = {":message-type": kind, f":{kind}-type": name}
        return wire.aws_frame(headers, json.dumps(data).encode())

    return Answer(200, AWS_STREAM, b"".join(map(frame, events, events.values())))


@pytest.mark.parametrize(
    ("sender", "path", "name", "without_sender"),
    [
        ("bedrock", CONVERSE, "converse", "bedrock"),
        ("bedrock", f"/model/{ARN}/{NOVA}/converse-stream", "converse", "bedrock"),
        ("bedrock", f"/model/{NOVA}/invoke", "invoke", "anthropic"),
        ("bedrock", f"/model/{ARN}/{NOVA}/invoke-with-response-stream", "invoke", "anthropic"),
        ("bedrock", AGENT, "invoke_agent", None),
        ("bedrock", "/agents/C", "invoke_inline_agent", None),
        ("bedrock", "/flows/A/aliases/B", "invoke_flow", None),
        ("bedrock", "/knowledgebases/A/retrieve", "retrieve", None),
        ("bedrock", "/retrieveAndGenerateStream", "retrieve_and_generate", None),
        ("bedrock", "/rerank", "rerank", None),
        ("ollama", "/api/chat", "chat", None),
        ("ollama", "/api/generate", "generate", None),
        ("ollama", "/api/embed", "embed", None),
        ("cohere", "/v1/chat", "chat", None),
        ("cohere", "/v2/embed", "embed", None),
        ("cohere", "/v2/rerank", "rerank", "cohere"),
        ("voyage", "/v1/embeddings", "embeddings", "openai"),
        ("voyage", "/v1/multimodalembeddings", "embeddings", None),
        ("voyage", "/v1/rerank", "rerank", "cohere"),
    ],
)
def test_a_common_path_counts_only_from_its_own_client(sender, path, name, without_sender):
    api, other = identify("POST", path, sender), identify("POST", path)
    assert (api.provider, api.name, other and other.provider) == (sender, name, without_sender)


def completeness(provider, path, answer):
    return ParsedCall(provider, "POST", path).completeness_of(answer)


GENERATIONS = [
    ("bedrock", CONVERSE, False),
    ("bedrock", f"{CONVERSE}-stream", False),
    *(("ollama", "/api/chat", stream) for stream in (False, True)),
    *(("cohere", f"/v{n}/chat", stream) for n in (1, 2) for stream in (False, True)),
]
ASKED = {"messages": [{"role": "user", "content": "Hi"}]}
FULL = reply("Let me look.", thinking="Hm", tool_calls=CALLS, usage=TokenUsage(100, 20))


@pytest.mark.parametrize(("provider", "path", "stream"), GENERATIONS)
def test_what_is_written_reads_back_and_is_unfinished_without_its_end(provider, path, stream):
    answer = render(FULL, call_to(provider, path, ASKED | {"stream": stream}), 1, None)
    call = call_to(provider, path, {}, answer)
    assert (call.text, call.tool_calls, call.usage) == ("Let me look.", CALLS, TokenUsage(100, 20))
    assert completeness(provider, path, answer) is Completeness.WHOLE
    if answer.framing.is_stream:
        answer.content = b"".join(answer.framing.split(answer.content)[:-2])
        assert completeness(provider, path, answer) is Completeness.NO_ANSWER


def test_ollama_streams_unless_it_is_told_not_to():
    assert render(FULL, call_to("ollama", "/api/chat", ASKED), 1, None).framing.is_stream


def test_json_lines_are_read_under_any_label():
    pieces = [{"event_type": "text-generation", "text": text} for text in ("a", "b")]
    answer = lines(*pieces, label="application/json")
    assert call_to("cohere", "/v1/chat", {}, answer).text == "ab"
    assert completeness("cohere", "/v1/chat", answer) is Completeness.NO_ANSWER


@pytest.mark.parametrize(
    ("request_body", "answer", "event"),
    [
        ({"prompt": "Hi"}, {"generation": "Yes"}, {"generation": "Yes"}),
        ({"prompt": "Hi"}, {"outputs": [{"text": "Yes"}]}, {"outputs": [{"text": "Yes"}]}),
        ({"inputText": "Hi"}, {"results": [{"outputText": "Yes"}]}, {"outputText": "Yes"}),
        (
            {"message": "Hi"},
            {"text": "Yes", "chat_history": []},
            {"event_type": "text-generation", "text": "Yes"},
        ),
        (
            {"messages": said("Hi")},
            {"output": {"message": {"content": [{"text": "Yes"}]}}},
            {"contentBlockDelta": {"delta": {"text": "Yes"}}},
        ),
        (
            {"messages": [{"role": "user", "content": "Hi"}]},
            {"choices": [{"message": {"content": "Yes"}}]},
            {"choices": [{"delta": {"content": "Yes"}}]},
        ),
    ],
    ids=["llama", "mistral", "titan", "cohere", "nova", "openai"],
)
def test_invoke_is_read_in_each_vendors_form(request_body, answer, event):
    stream = Answer(200, AWS_STREAM, wire.aws_chunk(event) + wire.aws_chunk(METRICS))
    for each in whole(answer, headers=COUNTS), stream:
        profile = "arn:aws:bedrock:us-east-1:123456789012:application-inference-profile/abc123"
        call = call_to("bedrock", f"/model/{profile}/invoke", request_body, each)
        assert (call.endpoint, call.text, call.usage) == ("invoke", "Yes", TokenUsage(7, 3))
        assert parsed(call).transcript.last_text == "Hi"


def test_an_agents_text_tool_calls_and_traced_usage_are_read():
    usage = {"metadata": {"usage": {"inputTokens": 7, "outputTokens": 3}}}
    wanted = {"function": "weather", "parameters": [{"name": "city", "value": "Oslo"}]}
    answer = frames(
        trace={"trace": {"orchestrationTrace": {"modelInvocationOutput": usage}}},
        chunk={"bytes": base64.b64encode(b"Let me look.").decode()},
        returnControl={"invocationInputs": [{"functionInvocationInput": wanted}]},
    )
    call = call_to("bedrock", AGENT, {"inputText": "Hi"}, answer)
    assert (call.text, call.tool_calls, call.usage) == ("Let me look.", CALLS[:1], TokenUsage(7, 3))
    assert (parsed(call).transcript.last_text, call.cost) == ("Hi", None)


@pytest.mark.parametrize(
    ("path", "answer"),
    [
        ("/retrieveAndGenerate", whole({"output": {"text": "Yes"}})),
        ("/retrieveAndGenerateStream", frames(output={"text": "Yes"})),
        ("/flows/A/aliases/B", frames(flowOutputEvent={"content": {"document": "Yes"}})),
    ],
)
def test_knowledge_bases_and_flows_have_text(path, answer):
    assert call_to("bedrock", path, {}, answer).text == "Yes"


def test_a_search_that_finds_nothing_is_an_answer():
    nothing = whole({"retrievalResults": []})
    assert completeness("bedrock", "/knowledgebases/K/retrieve", nothing) is Completeness.WHOLE


def test_bedrocks_own_tools_are_not_the_apps_to_call():
    uses = [{"name": "nova_grounding", "type": "server_tool_use"}, {"name": "clock", "input": {}}]
    answer = whole({"output": {"message": {"content": [{"toolUse": use} for use in uses]}}})
    assert call_to("bedrock", CONVERSE, {}, answer).tool_calls == [tool_call("clock")]


def named(name, status):
    return whole({"message": "No."}, status, {"x-amzn-errortype": f"{name}:http://example.test/"})


@pytest.mark.parametrize(
    ("answer", "kind", "is_temporary"),
    [
        (named("ThrottlingException", 400), "rate_limit", True),
        (named("ServiceQuotaExceededException", 400), "rate_limit", True),
        (named("ExpiredTokenException", 400), "auth", True),
        (named("InvalidSignatureException", 403), "auth", True),
        (named("ModelErrorException", 424), "server", True),
        (named("ValidationException", 400), "invalid_request", False),
        (frames(throttlingException={"message": "Too many tokens, wait."}), "rate_limit", True),
        (frames(messageStart={}, modelStreamErrorException={"message": "No."}), "server", True),
        (frames(validationException={"message": "Input is too long."}), "context_length", False),
        (lines({"response": "a"}, {"error": "The runner stopped."}), "server", False),
        (whole({"error": "input exceeds the context length"}, 400), "context_length", False),
        (whole({"message": "invalid token"}, 498), "auth", True),
        (whole({"id": "1", "finish_reason": "TIMEOUT"}), "timeout", True),
        (sse({"type": "message-end", "delta": {"finish_reason": "ERROR"}}), "server", False),
        (lines({"event_type": "stream-end", "finish_reason": "ERROR"}), "server", False),
    ],
)
def test_a_failure_is_known_in_any_framing(answer, kind, is_temporary):
    assert error_in(answer, identify("POST", CONVERSE)) == (kind, is_temporary)
    expected = Completeness.NO_ANSWER if is_temporary else Completeness.FAILURE
    assert completeness("bedrock", CONVERSE, answer) is expected


def test_a_model_may_say_the_word_error():
    answer = lines({"message": {"content": "ERROR"}, "done": True})
    assert completeness("ollama", "/api/chat", answer) is Completeness.WHOLE


def list_price(model, seller, tokens):
    from genai_prices import Usage, calc_price

    price = calc_price(Usage(input_tokens=tokens), model, provider_id=seller)
    return pytest.approx(float(price.total_price))


def test_converse_has_bedrocks_price_unless_a_part_of_it_is_unknown():
    def cost(model=NOVA, request=None, **fields):
        answer = whole({"usage": {"inputTokens": MILLION}, **fields})
        return call_to("bedrock", f"/model/{model}/converse", request, answer).cost

    assert cost() == cost(f"{ARN}/{NOVA}") == list_price(NOVA, "aws", MILLION)
    assert cost(request={"guardrailConfig": {"guardrailIdentifier": "a"}}) is None
    assert cost(request={"toolConfig": {"tools": [{"systemTool": {"name": "a"}}]}}) is None
    assert cost(serviceTier={"type": "reserved"}) is None
    assert cost(performanceConfig={"latency": "optimized"}) is None
    assert cost("anthropic.claude-v2") is None  # Only Anthropic's own price is listed.


@pytest.mark.parametrize("region", ["us", "global"])
def test_claude_through_invoke_has_the_price_that_converse_has(region):
    model = f"{region}.anthropic.claude-haiku-4-5-20251001-v1:0"

    def cost(model=model, headers=None, **fields):
        body = {"model": "claude-haiku-4-5-20251001", "usage": {"input_tokens": MILLION}, **fields}
        request = {"anthropic_version": "bedrock-2023-05-31"}
        return call_to("bedrock", f"/model/{model}/invoke", request, whole(body, 200, headers)).cost

    assert cost() == list_price(model, "aws", MILLION)
    assert cost(**{"amazon-bedrock-guardrailAction": "NONE"}) is None
    assert cost(headers={"x-amzn-bedrock-performanceconfig-latency": "optimized"}) is None
    assert cost(f"{ARN}/abc123") is None


def test_cohere_is_priced_by_the_tokens_that_it_bills():
    usage = {"billed_units": {"input_tokens": 10.0}, "tokens": {"input_tokens": 500}}
    call = call_to("cohere", "/v2/chat", {"model": "command-r"}, whole({"usage": usage}))
    assert (call.usage, call.cost) == (TokenUsage(500), list_price("command-r", "cohere", 10))
    billed = {"meta": {"billed_units": {"input_tokens": 10, "images": 1}}}
    assert call_to("cohere", "/v2/embed", {"model": "embed-v4.0"}, whole(billed)).cost is None


def test_ollama_never_gets_the_price_of_a_hosted_model():
    answer = whole({"prompt_eval_count": MILLION, "done": True})
    assert call_to("ollama", "/api/chat", {"model": "command-r"}, answer).cost is None


def test_voyage_reports_only_a_total():
    request, answer = {"model": "voyage-3", "input": ["a", "b"]}, {"usage": {"total_tokens": 9}}
    call = call_to("voyage", "/v1/embeddings", request, whole(answer))
    assert (call.usage, call.cost) == (TokenUsage(9), list_price("voyage-3", "voyageai", 9))
    assert [message.text for message in parsed(call).transcript.messages] == ["a", "b"]


FIELDS = """
    messages message content text json role system tools toolConfig toolSpec toolUse toolResult
    tool_calls function name input inputs output delta start usage meta tokens input_tokens index
    documents document chat_history tool_results response event_type results choices trace
    sessionState returnControlInvocationResults cacheDetails finish_reason tier
"""
KEYS = st.sampled_from(FIELDS.split())
ODD = st.recursive(
    st.sampled_from([None, 1, 1.5, float("inf"), "x"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=4),
)


@settings(derandomize=True, deadline=None, max_examples=up_to(200), database=None)
@given(st.dictionaries(KEYS, ODD, max_size=8))
def test_an_odd_body_never_makes_a_reader_raise(body):
    for api in (api for api in ALL if api.provider not in ("openai", "anthropic", "gemini")):
        output = api.read_answer(api.events(whole(body)))
        assert isinstance(api.read_request(body).last_text + output.text, str)
        assert isinstance(output.usage.total_tokens, int)
