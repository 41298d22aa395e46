import json

import pytest

from llmtape._http.messages import Answer
from llmtape._providers.cost import Prices, total_cost
from llmtape._providers.parsed_call import ParsedCall

FLAT, TIERED, PER_REQUEST = "gpt-4o", "gemini-2.5-pro", "sonar"


@pytest.mark.parametrize(
    "model", [FLAT, TIERED, PER_REQUEST, "claude-sonnet-4-5", "text-embedding-3-small", "unknown"]
)
def test_a_price_from_rates_is_the_price_in_the_table(model):
    prices = Prices()
    for sent, received, cached in (3, 5, 0), (29_999, 70_000, 0), (300_000, 9, 0), (2000, 9, 1024):
        usage = {"prompt_tokens": sent, "completion_tokens": received}
        usage["prompt_tokens_details"] = {"cached_tokens": cached}
        call = ParsedCall("openai", "POST", "/v1/chat/completions")
        call.request = {"model": model}
        call.answer = Answer(content=json.dumps({"usage": usage}).encode())
        exact = total_cost([call])
        assert prices.of(call) == (exact and pytest.approx(exact, rel=1e-9))


def test_the_rates_of_one_call_are_not_used_for_another_tier_or_for_audio():
    prices, found = Prices(), []
    for tier, audio in ("priority", 0), ("default", 0), ("priority", 0), ("default", 5):
        usage = {"prompt_tokens": 1000, "prompt_tokens_details": {"audio_tokens": audio}}
        call = ParsedCall("openai", "POST", "/v1/chat/completions")
        call.request = {"model": FLAT}
        call.answer = Answer(content=json.dumps({"usage": usage, "service_tier": tier}).encode())
        found.append(prices.of(call))
    assert found == pytest.approx([0.00425, 0.0025, 0.00425, None])
