"""Bedrock's `invoke` for models other than Claude. Each vendor has a body of its own."""

import re

from llmtape._http.messages import Answer
from llmtape._providers.api import json_events
from llmtape._providers.apis import bedrock, cohere, openai_chat
from llmtape._providers.lenient_json import Json, as_dict, count, dicts, dig, string, strings
from llmtape._providers.transcript import Charge, Output, Transcript
from llmtape._providers.usage import TokenUsage

METRICS = "amazon-bedrock-invocationMetrics"  # in a stream's last event
# A whole answer has the same counts in its headers.
COUNT_HEADERS = {
    "inputTokenCount": "x-amzn-bedrock-input-token-count",
    "outputTokenCount": "x-amzn-bedrock-output-token-count",
    "cacheReadInputTokenCount": "x-amzn-bedrock-cache-read-input-token-count",
    "cacheWriteInputTokenCount": "x-amzn-bedrock-cache-write-input-token-count",
}
_TIER_HEADERS = {
    "service_tier": "x-amzn-bedrock-service-tier",
    "latency": "x-amzn-bedrock-performanceconfig-latency",
}
# An id such as "us.meta.llama3" names its vendor. An ARN may name none.
_PATH = (
    r"/model/(?!.*(?:anthropic|claude))(?:arn:.+(?:/|%2[Ff]))?[a-z][a-z\d-]*\.[a-z][^/]*"
    r"/invoke(?:-with-response-stream)?"
)
_MEDIA = ("image", "images", "inputImage", "inputs")  # not billed by the token alone
_PROMPTS = ("prompt", "inputText", "texts", "query")
_TEXTS = ("generation", "outputText", "completion", "text")
_NOVAS_EVENTS = ("contentBlockStart", "contentBlockDelta")


def is_claudes(path: str, body: Json) -> bool:
    """Whether the request is in the form of Anthropic's messages."""
    is_in_doubt = "arn" in path and "claude" not in path and "anthropic_version" not in body
    return not is_in_doubt and "prompt" not in body and not re.search(_PATH, path)


def _read_request(body: Json) -> Transcript:
    if messages := dicts(body.get("messages")):
        is_novas = any("type" not in part for m in messages for part in dicts(m.get("content")))
        return bedrock.read_request(body) if is_novas else openai_chat.read_request(body)
    if "message" in body:
        return cohere.read_v1_request(body)
    given = [*map(body.get, _PROMPTS), dig(body, "singleEmbeddingParams", "text", "value")]
    return Transcript.of_inputs(text for each in given for text in strings(each))


def with_headers(answer: Answer) -> list[Json]:
    """The model's events, and then one for what the headers say."""
    given = {name: answer.headers.get(header, "") for name, header in COUNT_HEADERS.items()}
    counts = {name: int(text) for name, text in given.items() if re.fullmatch("[0-9]{1,12}", text)}
    tier = {name: answer.headers.get(header, "") for name, header in _TIER_HEADERS.items()}
    return [*json_events(answer), {METRICS: counts, "tier": tier}]


def _read_answer(events: list[Json]) -> Output:
    output = _said(events[:-1])
    counts = {name: n for event in events for name, n in as_dict(event.get(METRICS)).items()}
    if counts:
        output.usage = bedrock.tokens(counts, "TokenCount")
    output.charges = [on_bedrock(Charge(output.usage), events)]
    output.model = ""  # The vendor's own name for it would find the vendor's prices.
    return output


def on_bedrock(charge: Charge, events: list[Json]) -> Charge:
    """With what Bedrock itself adds to the price. The events are those of `with_headers`."""
    guardrails = sum("amazon-bedrock-guardrailAction" in event for event in events)
    units = {**charge.units, "guardrails": guardrails}
    return charge._replace(units=units, tier=events[-1]["tier"])


def _said(events: list[Json]) -> Output:
    fields = {field for event in events for field in event}
    if "choices" in fields:
        return openai_chat.read_answer(events)
    if fields & {"output", *_NOVAS_EVENTS}:
        wrapped = [event.get(name) for event in events for name in (*_NOVAS_EVENTS, "metadata")]
        return bedrock.read_answer([*events, *dicts(wrapped)])
    if fields & {"event_type", "chat_history"}:
        return cohere.read_v1_answer(events)
    firsts = [
        next(iter(dicts(e.get("results") or e.get("outputs") or e.get("generations"))), e)
        for e in events
    ]
    text = "".join(string(first, field) for first in firsts for field in _TEXTS)
    return Output(text, usage=TokenUsage(sum(count(e, "inputTextTokenCount") for e in events)))


INVOKE = bedrock.bedrock_api(
    "invoke",
    _PATH,
    ("messages", *cohere.V1_DIALOGUE, *_PROMPTS, *_MEDIA),
    _read_request,
    _read_answer,
    # Each vendor has fields of its own. A gateway's complaint has no more than these.
    is_answer=lambda body: bool(as_dict(body).keys() - {"message", "detail", "statusCode"}),
    has_ended=lambda events: any(METRICS in event for event in events[:-1]),
    needs_sender=True,
    events=with_headers,
    has_price=lambda body: not any(map(body.get, (*_MEDIA, "taskType"))),
    stream_paths=("/invoke-with-response-stream",),
)
APIS = (INVOKE,)
