"""A cost is the right number or None, never a part of the bill."""

import contextlib
import io

import pytest

import llmtape
from llmtape._providers.call import parsed
from llmtape._providers.cost import Prices
from tests.support import answers, wire
from tests.support.calls import ask, send

MESSAGES = [{"role": "user", "content": "Hi"}]
# Dollars for 1,000 tokens in and 100 out, at each model's standard rates.
MINI, HAIKU, FLASH = 0.00021, 0.0015, 0.00014


@pytest.fixture
def cost_of(provider, set_mode):
    """Records a call, replays it, and gives the cost on which both, and `Prices`, agree."""

    def cost_of(act, *responses):
        provider.queue(*responses)
        costs, prices = [], Prices()
        for mode in ("record", "replay"):
            set_mode(mode)
            with llmtape.tape("cost") as t:
                result = act()
                if hasattr(result, "__next__"):
                    list(result)
            costs.append(t.cost)
            assert [prices.of(parsed(call)) for call in t.calls] == pytest.approx(
                [call.cost for call in t.calls]
            )
        assert costs[0] == costs[1]
        return costs[0]

    return cost_of


def tokens(**more):
    return {"input_tokens": 1000, "output_tokens": 100, **more}


def an_hour(count):
    return {
        "cache_creation_input_tokens": count,
        "cache_creation": {"ephemeral_1h_input_tokens": count, "ephemeral_5m_input_tokens": 0},
    }


def steps(*kinds, **first):
    return {"iterations": [tokens(type=kinds[0], **first), *(tokens(type=k) for k in kinds[1:])]}


def message_answer(streamed, usage, blocks=()):
    """As Anthropic streams it: the cache's details come first, and `iterations` last."""
    whole = answers.message("", content=list(blocks), usage=usage)
    if not streamed:
        return wire.whole(whole)
    inner = [e for n, block in enumerate(blocks) for e in answers.block_events(n, block, [])]
    events = answers.events_around(inner)
    late = {key: usage[key] for key in ("iterations", "server_tool_use") if key in usage}
    events[0]["message"]["usage"] = {k: usage[k] for k in usage if k not in late}
    events[-2]["usage"] = {"output_tokens": usage["output_tokens"], **late}
    return wire.stream(*events)


@pytest.mark.parametrize(
    ("usage", "expected"),
    [
        ({"service_tier": "standard", "speed": "standard"}, HAIKU),
        (an_hour(10_000), HAIKU + 0.02),
        (steps("message"), HAIKU),
        (steps("compaction", "message"), 2 * HAIKU),
        (steps("compaction", "message", **an_hour(10_000)), 2 * HAIKU + 0.02),
        (steps("compaction") | {"input_tokens": 0, "output_tokens": 0}, HAIKU),
        (steps("advisor_message", "message", model="claude-opus-4-6"), 5 * HAIKU + HAIKU),
        (steps("advisor_message", "message", model="no-such-model"), None),
        (steps("message", "fallback_message"), None),
        ({"server_tool_use": {"web_search_requests": 2, "web_fetch_requests": 1}}, HAIKU + 0.02),
        ({"service_tier": "priority"}, None),
        ({"speed": "fast"}, None),
    ],
)
def test_anthropics_usage(cost_of, clients, streamed, usage, expected):
    cost = cost_of(
        lambda: send(clients.anthropic(), model="claude-haiku-4-5", stream=streamed),
        message_answer(streamed, tokens(**usage)),
    )
    assert cost == pytest.approx(expected)


def test_each_step_has_the_long_context_rate_of_its_own_prompt(cost_of, clients):
    step = {"type": "message", "input_tokens": 150_000, "output_tokens": 0}
    usage = {"input_tokens": 300_000, "output_tokens": 0, "iterations": [step, step]}
    cost = cost_of(
        lambda: send(clients.anthropic(), model="claude-test"),
        wire.whole(answers.message("", model="claude-sonnet-4-5", usage=usage)),
    )
    assert cost == pytest.approx(0.3 * 3)


def test_anthropics_containers_have_no_price(cost_of, clients, streamed):
    ran = {"type": "server_tool_use", "id": "s1", "name": "bash_code_execution", "input": {}}
    cost = cost_of(
        lambda: send(clients.anthropic(), model="claude-haiku-4-5", stream=streamed),
        message_answer(streamed, tokens(), [ran]),
    )
    assert cost is None


AUDIO = {
    "prompt_tokens_details": {"audio_tokens": 1000},
    "completion_tokens_details": {"audio_tokens": 100},
}


@pytest.mark.parametrize(
    ("model", "tier", "usage", "expected"),
    [
        ("gpt-4o-mini", "default", {}, MINI),
        ("gpt-4o-mini", "default", {"prompt_tokens_details": {"image_tokens": 900}}, MINI),
        ("gpt-4o-mini", "priority", {}, 0.00035),
        ("gpt-4o-mini", "scale", {}, None),
        ("gpt-4o-mini", "default", {"total_tokens": 9000}, None),
        ("gpt-audio", "default", AUDIO, 0.032 + 0.0064),
        ("gpt-4o-mini", "default", AUDIO, None),
        ("gpt-4o-search-preview", "default", {}, None),
    ],
)
def test_chats_usage(cost_of, clients, streamed, model, tier, usage, expected):
    usage = {"prompt_tokens": 1000, "completion_tokens": 100, **usage}
    fields = {"model": model, "service_tier": tier, "usage": usage}
    last = answers.chat_chunk() | {"choices": [], **fields}
    cost = cost_of(
        lambda: send(clients.openai(), model=model, stream=streamed),
        wire.stream(answers.chat_chunk("stop", content="Hi"), last, answers.DONE)
        if streamed
        else wire.whole(answers.chat("Hi") | fields),
    )
    assert cost == pytest.approx(expected)


def ran(*kinds, **fields):
    return {"output": [{"id": "call_1", "type": kind, **fields} for kind in kinds]}


HALF_DAY = {"cache_write_tokens": 900, "cache_write_tokens_details": {"ttl_12h_tokens": 900}}


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"service_tier": "priority"}, 0.00035),
        (ran("web_search_call", "web_search_call", action={"type": "search"}), MINI + 0.02),
        (ran("web_search_call", action={"type": "open_page"}), MINI),
        (ran("web_search_call") | {"tool_usage": {"web_search": {"num_requests": 3}}}, MINI + 0.03),
        (ran("file_search_call"), MINI + 0.0025),
        (ran("mcp_call", "function_call", "reasoning"), MINI),
        (ran("shell_call", environment={"type": "local"}), MINI),
        (ran("shell_call", environment={"type": "container_reference", "container_id": "c"}), None),
        (ran("code_interpreter_call"), None),
        (ran("image_generation_call"), None),
        ({"usage": tokens(input_tokens_details=HALF_DAY)}, None),
        ({"status": "queued", "background": True, "output": [], "usage": None}, None),
    ],
)
def test_a_responses_usage(cost_of, clients, streamed, fields, expected):
    body = answers.response("Hi") | {"usage": tokens(), **fields}
    event = {"type": "response.completed", "response": body}
    cost = cost_of(
        lambda: clients.openai().responses.create(model="gpt-4o-mini", input="Hi", stream=streamed),
        wire.stream(event) if streamed else wire.whole(body),
    )
    assert cost == pytest.approx(expected)


def only(modality, count):
    return [{"modality": modality, "tokenCount": count}]


@pytest.mark.parametrize(
    ("model", "usage", "grounding", "expected"),
    [
        ("2.0-flash", {"trafficType": "ON_DEMAND"}, {}, FLASH),
        ("2.0-flash", {"trafficType": "ON_DEMAND_PRIORITY"}, {}, None),
        ("2.0-flash", {"serviceTier": "priority"}, {}, None),
        ("2.0-flash", {"promptTokensDetails": only("DOCUMENT", 1000)}, {}, FLASH),
        ("2.0-flash", {"promptTokensDetails": only("AUDIO", 1000)}, {}, 0.0007 + 0.00004),
        ("2.0-flash", {"candidatesTokensDetails": only("IMAGE", 100)}, {}, None),
        ("2.5-flash-image", {"candidatesTokensDetails": only("IMAGE", 100)}, {}, 0.0003 + 0.003),
        ("2.0-flash", {}, {"webSearchQueries": ["rain"]}, None),
        ("2.0-flash", {}, {"groundingChunks": [{"maps": {"title": "Oslo"}}]}, None),
        ("2.0-flash", {}, {"groundingChunks": [{"retrievedContext": {"text": "Mine"}}]}, FLASH),
    ],
)
@pytest.mark.filterwarnings("ignore:ON_DEMAND_PRIORITY is not a valid")  # in old SDKs
def test_geminis_usage(cost_of, clients, streamed, model, usage, grounding, expected):
    body = answers.candidate({"text": "Hi"}, finishReason="STOP", groundingMetadata=grounding)
    body["usageMetadata"] = {"promptTokenCount": 1000, "candidatesTokenCount": 100, **usage}
    cost = cost_of(
        lambda: send(clients.gemini(), model=f"gemini-{model}", stream=streamed),
        wire.stream(body) if streamed else wire.whole(body),
    )
    assert cost == pytest.approx(expected)


IMAGE = {"type": "image_url", "image_url": {"url": "https://example.com/cat.png"}}
SCHEMA = {"name": "weather", "schema": {"type": "object"}}


@pytest.mark.parametrize(
    "options",
    [
        {"model": "gpt-5"},
        {"messages": [{"role": "user", "content": [IMAGE]}]},
        {"n": 8},
        {"tools": [{"type": "function", "function": {"name": "weather"}}]},
        {"response_format": {"type": "json_schema", "json_schema": SCHEMA}},
    ],
    ids=lambda options: next(iter(options)),
)
def test_text_stands_in_for_usage_only_where_it_is_all_that_is_billed(cost_of, clients, options):
    options = {"model": "gpt-4o-mini", **options}
    assert cost_of(lambda: send(clients.openai(), stream=True, **options)) is None


def test_a_gemini_embedding_is_priced_from_its_text_but_not_from_its_audio(cost_of, clients):
    models = clients.gemini().models

    def embed(part):
        contents = [{"parts": [part]}]
        return lambda: models.embed_content(model="gemini-embedding-001", contents=contents)

    assert cost_of(embed({"text": "x" * 4000})) == pytest.approx(0.00015)
    assert cost_of(embed({"inline_data": {"mime_type": "audio/wav", "data": b"RIFF"}})) is None


def test_a_stream_that_breaks_off_has_no_price(clients, sdk):
    model = {"openai": "gpt-4o-mini", "anthropic": "claude-haiku-4-5"}.get(sdk, "gemini-2.0-flash")
    script = [llmtape.reply("It is wet.", cut_after=2)]
    with llmtape.tape(script=script) as t, contextlib.suppress(Exception):
        ask(clients.make(sdk), model=model, stream=True)
    assert (t.last_call.text, t.last_call.outcome, t.cost) == ("It is", "connection", None)


REQUESTS = [{"custom_id": "a", "params": {"model": "m", "max_tokens": 9, "messages": MESSAGES}}]
PAID = {
    "openai batch": lambda c: c.openai().batches.create(
        input_file_id="file-1", endpoint="/v1/responses", completion_window="24h"
    ),
    "anthropic batch": lambda c: c.anthropic().messages.batches.create(requests=REQUESTS),
    "gemini batch": lambda c: c.gemini().batches.create(model="gemini-2.0-flash", src="files/a"),
    "image with no model": lambda c: c.openai().images.generate(prompt="A cat"),
    "transcription": lambda c: c.openai().audio.transcriptions.create(model="m", file=b"RIFF"),
    "longer cache": lambda c: c.gemini().caches.update(name="a", config={"ttl": "9000s"}),
}
FREE = {
    "upload": lambda c: c.openai().files.create(file=b"{}", purpose="batch"),
    "poll": lambda c: c.openai().responses.retrieve("resp_1"),
    "cancel": lambda c: c.anthropic().messages.batches.cancel("batch_1"),
    "delete": lambda c: c.openai().files.delete("file-1"),
    "moderation": lambda c: c.openai().moderations.create(model="m", input="Hi"),
    "count": lambda c: c.anthropic().messages.count_tokens(model="m", messages=MESSAGES),
}


@pytest.mark.parametrize("name", [*PAID, *FREE])
def test_another_route_has_no_price_unless_it_is_known_to_be_free(cost_of, clients, name):
    cost = cost_of(lambda: (PAID | FREE)[name](clients), wire.whole({}))
    assert cost == (0 if name in FREE else None)


def test_geminis_upload_is_free(cost_of, clients, provider):
    headers = {"x-goog-upload-url": f"{provider.url}/upload/v1beta/files?upload_id=1"}
    cost = cost_of(
        lambda: clients.gemini().files.upload(file=io.BytesIO(b"a"), config={"mime_type": "a/b"}),
        wire.whole({}, headers=headers),
        wire.whole({"file": {"name": "files/a"}}, headers={"x-goog-upload-status": "final"}),
    )
    assert cost == 0


def test_ollamas_openai_route_has_no_price(cost_of, clients):
    usage = {"prompt_tokens": 1000, "completion_tokens": 100, "total_tokens": 1100}
    hosted = answers.chat("Hi") | {"model": "deepseek-r1", "usage": usage}
    local = hosted | {"system_fingerprint": "fp_ollama"}
    assert cost_of(lambda: send(clients.openai(), model="deepseek-r1"), wire.whole(hosted))
    assert cost_of(lambda: send(clients.openai(), model="deepseek-r1"), wire.whole(local)) is None


def test_a_scripted_call_to_ollama_or_with_a_guardrail_has_no_price(clients):
    guardrail = {"x-amzn-bedrock-guardrailidentifier": "a"}
    with llmtape.tape(script=["Hi"] * 3) as t:
        send(clients.openai(), model="deepseek-r1")
        send(clients.openai(base_url="http://ollama.test:11434/v1"), model="deepseek-r1")
        send(clients.openai(), model="deepseek-r1", extra_headers=guardrail)
    assert [call.cost is None for call in t.calls] == [False, True, True]
