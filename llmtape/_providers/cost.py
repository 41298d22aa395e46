"""Prices, from the table that ships inside genai-prices.

A call has a price only if the table has a rate for all that it used. Otherwise it is None:
a sum that leaves something out looks right, and can be a hundred times too low.
"""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from math import isclose
from typing import Any

from llmtape._errors import ConfigError
from llmtape._http.messages import SentRequest
from llmtape._providers import apis
from llmtape._providers.parsed_call import ParsedCall
from llmtape._providers.transcript import Charge, estimate_prompt, estimate_tokens
from llmtape._providers.usage import TokenUsage

_SHORT = 30_000  # tokens; longer prompts often fall into a dearer tier
_STANDARD = ("", "auto", "default", "on_demand", "standard", "unspecified")  # names of that tier
# Most models bill these as text, so the table has a rate only for those that don't.
_LIKE_TEXT = (
    "input_image_tokens",
    "input_video_tokens",
    "cache_image_read_tokens",
    "cache_video_read_tokens",
)


def total_cost(calls: Iterable[ParsedCall]) -> float | None:
    """The estimated dollars, or None if any call has no known price."""
    return total([_cost(call, _price) for call in calls])


def total(prices: list[float | None]) -> float | None:
    """None if any is."""
    return None if None in prices else sum(filter(None, prices), 0.0)


def is_unpriced(sent: SentRequest) -> bool:
    """What its address and headers tell. Unlike an answer, they tell it for a scripted call too."""
    is_for_ollama = ":11434/" in sent.url or "//ollama.com/" in sent.url
    return is_for_ollama or "x-amzn-bedrock-guardrailidentifier" in sent.headers


def _cost(call: ParsedCall, price: Callable[[Charge, ParsedCall], float | None]) -> float | None:
    charges = _charges(call)
    return None if charges is None else total([price(charge, call) for charge in charges])


def _charges(call: ParsedCall) -> Sequence[Charge] | None:
    """Empty for a free call. None where the answer does not tell what was used."""
    answer, api, output = call.answer, call.api, call.output
    if answer is None or answer.failure or answer.exception is not None or answer.status >= 400:
        return ()
    if api is None:
        return () if call.kind.is_apps_own or apis.is_free(call.method, call.path) else None
    if api.write_count:
        return ()
    # Ollama serves models that have the names of hosted ones, and signs its OpenAI-style answers.
    if call.is_unpriced or b'"fp_ollama"' in answer.content or not api.has_price(call.request):
        return None
    if call.scripted_usage:
        return [Charge(call.scripted_usage)]
    if output.outcome != "success":  # it broke off, before the final count
        return None
    charges = output.charges or [Charge(output.usage)]
    if any(charge.usage.total_tokens for charge in charges):
        return charges
    if api.name == "live" and output.tool_calls:  # Gemini counts it in the rest of the turn.
        return ()
    if not api.bills_only_text(call.request):
        return None
    said = estimate_tokens(output.text, output.tool_calls)
    return [charges[0]._replace(usage=TokenUsage(estimate_prompt(call.transcript), said))]


def _price(charge: Charge, call: ParsedCall) -> float | None:
    assert call.api
    if charge.dollars:
        return charge.dollars
    # The response names the model behind an alias or an Azure deployment.
    models = [charge.model] if charge.model else [call.output.model, call.model]
    providers = [None, call.api.seller or call.provider]  # With None, the model's name decides.
    if call.api.seller == "aws":  # It has its own prices, and only the request names the region.
        models, providers = [charge.model or call.model], ["aws"]
    for model in filter(None, models):
        for provider in providers:
            with suppress(LookupError):
                return _from_table(charge, model, provider)
    return None


def _from_table(charge: Charge, model: str, provider: str | None) -> float | None:
    """Raises LookupError for a model that the provider does not list."""
    try:
        from genai_prices import Usage, calc_price
    except ImportError:
        raise ConfigError(
            "Costs need a recent genai-prices. Install or upgrade it, or llmtape's [cost] extra."
        ) from None

    def priced(units: dict[str, int], **options: Any) -> Any:
        used = charge.usage
        usage = Usage(
            input_tokens=used.prompt_tokens,
            output_tokens=used.completion_tokens,
            cache_read_tokens=used.cache_read_tokens,
            cache_write_tokens=used.cache_write_tokens,
            **units,
        )
        return calc_price(usage, model, provider_id=provider, **options)

    units, tier = _units(charge), _tier(charge)
    try:
        price = priced({})
        if not (units or tier):
            return float(price.total_price)
        # genai-prices takes the standard rates for a tier or a unit that it has no rate for.
        rates = price.model_price
        if any(priced({}, price_context={k: v}).model_price == rates for k, v in tier.items()):
            return None
        listed = {unit: n for unit, n in units.items() if getattr(rates, _rate_name(unit), None)}
        if units.keys() - listed.keys() - set(_LIKE_TEXT):
            return None
        return float(priced(listed, price_context=tier).total_price)
    except (ValueError, TypeError):  # counts that don't add up, or a release with no such options
        return None


def _units(charge: Charge) -> dict[str, int]:
    return {unit: n for unit, n in charge.units.items() if n}


def _tier(charge: Charge) -> dict[str, str]:
    return {key: name for key, name in charge.tier.items() if name not in _STANDARD}


def _rate_name(unit: str) -> str:
    """The table prices tokens by the million, and other things by the thousand."""
    return unit.replace("_tokens", "_mtok") if unit.endswith("_tokens") else f"{unit}_kcount"


class Prices:
    """For many calls, as genai-prices takes longer over one than reading its cassette does.

    Short, plain calls are priced from their model's two rates, where two rates explain its prices.
    """

    def __init__(self) -> None:
        self._probes: dict[object, list[float | None]] = {}

    def of(self, call: ParsedCall) -> float | None:
        """As `total_cost`, but also None if genai-prices is not installed."""
        try:
            return _cost(call, self._price)
        except ConfigError:
            return None

    def _price(self, charge: Charge, call: ParsedCall) -> float | None:
        used = charge.usage
        is_cached = used.cache_read_tokens or used.cache_write_tokens
        is_short = 0 < used.input_tokens <= _SHORT and used.output_tokens >= 0
        if is_cached or not is_short or _units(charge) or _tier(charge) or charge.dollars:
            return _price(charge, call)
        model = call.provider, call.path, call.model, call.output.model, charge.model
        if model not in self._probes:
            sizes = TokenUsage(1, 0), TokenUsage(0, 1), TokenUsage(_SHORT, _SHORT)
            self._probes[model] = [_price(charge._replace(usage=size), call) for size in sizes]
        one_in, one_out, many = self._probes[model]
        if one_in is None:
            return None
        if one_out is None or many is None or not isclose(many, _SHORT * (one_in + one_out)):
            return _price(charge, call)
        return used.input_tokens * one_in + used.output_tokens * one_out
