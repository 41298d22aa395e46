"""Prices for many calls. genai-prices takes longer over one than reading its cassette does."""

from copy import copy
from math import isclose

from llmtape._errors import ConfigError
from llmtape._wire.call import Call
from llmtape._wire.cost import total_cost
from llmtape._wire.usage import TokenUsage

_SHORT = 30_000  # tokens; longer prompts often fall into a dearer tier


class Prices:
    """Short calls are priced from their model's two rates, where two rates explain its prices."""

    def __init__(self) -> None:
        self._probes: dict[object, list[float | None]] = {}

    def of(self, call: Call) -> float | None:
        """Dollars. None if the model's price is unknown, or genai-prices is not installed."""
        used = call.usage
        if not 0 < used.input_tokens <= _SHORT or used.cache_read_tokens + used.cache_write_tokens:
            return _looked_up(call)
        model = call.provider, call._path, call.model, call._output.model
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


def _with_usage(call: Call, input_tokens: int, output_tokens: int) -> Call:
    probe = copy(call)
    probe._scripted_usage = TokenUsage(input_tokens, output_tokens)
    return probe


def _looked_up(call: Call) -> float | None:
    try:
        return total_cost([call])
    except ConfigError:
        return None
