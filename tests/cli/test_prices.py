import json

import pytest

from llmtape._http.answer import Answer
from llmtape._upkeep.prices import Prices
from llmtape._wire.call import Call

FLAT, TIERED, PER_REQUEST = "gpt-4o", "gemini-2.5-pro", "sonar"


@pytest.mark.parametrize(
    "model", [FLAT, TIERED, PER_REQUEST, "claude-sonnet-4-5", "text-embedding-3-small", "unknown"]
)
def test_a_price_from_rates_is_the_price_in_the_table(model):
    prices = Prices()
    for sent, received, cached in (3, 5, 0), (29_999, 70_000, 0), (300_000, 9, 0), (2000, 9, 1024):
        usage = {"prompt_tokens": sent, "completion_tokens": received}
        usage["prompt_tokens_details"] = {"cached_tokens": cached}
        call = Call("openai", "POST", "/v1/chat/completions", b"", "", None)
        call.request = {"model": model}
        call._answer = Answer(content=json.dumps({"usage": usage}).encode())
        assert prices.of(call) == (call.cost and pytest.approx(call.cost, rel=1e-9))
