"""Prices, from the table that ships inside genai-prices."""

from collections.abc import Iterable
from copy import copy
from math import isclose

from llmtape._errors import ConfigError
from llmtape._wire.interaction import Interaction
from llmtape._wire.terms import estimate_prompt, estimate_tokens
from llmtape._wire.usage import TokenUsage

_SHORT = 30_000  # tokens; longer prompts often fall into a dearer tier


def total_cost(calls: Iterable[Interaction]) -> float | None:
    """The estimated dollars, or None if any model has no known price."""
    return total([_price(call) for call in calls if _is_billed(call)])


def _is_billed(call: Interaction) -> bool:
    if call.usage.total_tokens:
        return True
    is_count = call.api and call.api.write_count
    return call.output.outcome == "success" and call.model is not None and not is_count


def _price(call: Interaction) -> float | None:
    if call.api is None:  # images and audio are not priced
        return None
    try:
        from genai_prices import Usage, calc_price
    except ImportError:
        raise ConfigError(
            "Costs need the genai-prices package. Install it, or llmtape's [cost] extra."
        ) from None

    used = call.usage
    if not used.total_tokens:
        said = estimate_tokens(call.output.text, call.output.tool_calls)
        used = TokenUsage(estimate_prompt(call.transcript), said)
    usage = Usage(
        input_tokens=used.prompt_tokens,
        output_tokens=used.completion_tokens,
        cache_read_tokens=used.cache_read_tokens,
        cache_write_tokens=used.cache_write_tokens,
    )
    # The response names the model behind an alias or an Azure deployment.
    for model in filter(None, [call.output.model, call.model]):
        for provider in [None, call.api.seller or call.provider]:
            try:
                return float(calc_price(usage, model, provider_id=provider).total_price)
            except (LookupError, ValueError):  # an unknown model, or counts that don't add up
                continue
    return None


class Prices:
    """For many calls, as genai-prices takes longer over one than reading its cassette does.

    Short calls are priced from their model's two rates, where two rates explain its prices.
    """

    def __init__(self) -> None:
        self._probes: dict[object, list[float | None]] = {}

    def of(self, call: Interaction) -> float | None:
        """Dollars. None if the model's price is unknown, or genai-prices is not installed."""
        used = call.usage
        if not 0 < used.input_tokens <= _SHORT or used.cache_read_tokens + used.cache_write_tokens:
            return _looked_up(call)
        model = call.provider, call.path, call.model, call.output.model
        if model not in self._probes:
            sizes = (1, 0), (0, 1), (_SHORT, _SHORT)
            self._probes[model] = [_looked_up(_with_usage(call, *size)) for size in sizes]
        one_in, one_out, many = self._probes[model]
        if one_in is None:
            return None
        if one_out is None or many is None or not isclose(many, _SHORT * (one_in + one_out)):
            return _looked_up(call)
        return used.input_tokens * one_in + used.output_tokens * one_out


def total(prices: list[float | None]) -> float | None:
    """None if any is."""
    return None if None in prices else sum(filter(None, prices), 0.0)


def _with_usage(call: Interaction, input_tokens: int, output_tokens: int) -> Interaction:
    probe = copy(call)
    probe.scripted_usage = TokenUsage(input_tokens, output_tokens)
    return probe


def _looked_up(call: Interaction) -> float | None:
    try:
        return total_cost([call])
    except ConfigError:
        return None
