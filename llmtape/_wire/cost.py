"""Prices, from the table that ships inside genai-prices."""

from collections.abc import Iterable

from llmtape._errors import ConfigError
from llmtape._wire import estimate
from llmtape._wire.call import Call
from llmtape._wire.endpoints import is_bedrock
from llmtape._wire.usage import TokenUsage


def total_cost(calls: Iterable[Call]) -> float | None:
    """The estimated dollars, or None if any model has no known price."""
    total = 0.0
    for call in filter(_is_billed, calls):
        price = _price(call) if call._api else None  # images and audio are not priced
        if price is None:
            return None
        total += price
    return total


def _is_billed(call: Call) -> bool:
    if call.usage.total_tokens:
        return True
    return call.outcome == "success" and call.model is not None and call.endpoint != "count_tokens"


def _price(call: Call) -> float | None:
    try:
        from genai_prices import Usage, calc_price
    except ImportError:
        raise ConfigError(
            "Costs need the genai-prices package. Install it, or llmtape's [cost] extra."
        ) from None

    used = call.usage
    if not used.total_tokens:
        used = TokenUsage(
            estimate.prompt_tokens(call._transcript), estimate.tokens(call.text, call.tool_calls)
        )
    usage = Usage(
        input_tokens=used.prompt_tokens,
        output_tokens=used.completion_tokens,
        cache_read_tokens=used.cache_read_tokens,
        cache_write_tokens=used.cache_write_tokens,
    )
    # The response names the model behind an alias or an Azure deployment.
    for model in filter(None, [call._output.model, call.model]):
        for provider in [None, _seller(call)]:
            try:
                return float(calc_price(usage, model, provider_id=provider).total_price)
            except (LookupError, ValueError):  # an unknown model, or counts that don't add up
                continue
    return None


def _seller(call: Call) -> str:
    """Whose price list to try when the model's name does not tell."""
    if is_bedrock(call._path):
        return "aws"
    if "/publishers/" in call._path or call.provider == "gemini":
        return "google"
    return call.provider
