"""About what it would cost to record a run's misses."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from llmtape._cassette.folder.tape_files import TapeFiles
from llmtape._cassette.folder.view import CassetteView, as_call
from llmtape._errors import CassetteError
from llmtape._http.messages import Answer
from llmtape._providers.cost import Prices
from llmtape._providers.parsed_call import ParsedCall
from llmtape._providers.transcript import USUAL_ANSWER, estimate_prompt
from llmtape._providers.usage import TokenUsage
from llmtape._run.miss import Miss


def cost_to_record(misses: Iterable[Miss]) -> str | None:
    """A sentence. None if no call has a known price."""
    by_path = {miss.path: miss for miss in misses}
    counted, price_list = {miss.nearest for miss in by_path.values()}, Prices()
    prices: list[float | None] = []
    for miss in by_path.values():
        call = as_call(miss.provider, miss.request, Answer())
        for usage in _usages(miss, call, counted) if call.api else ():
            priced = replace(call, scripted_usage=usage)
            priced.request = call.request
            prices.append(price_list.of(priced))
    known = [price for price in prices if price]
    if not known:
        return None
    dollars = f"about ${sum(known):,.2f}" if sum(known) >= 0.01 else "under $0.01"
    calls = f"{len(known):,} {'call' if len(known) == 1 else 'calls'}"
    rest = f", and {prices.count(None):,} more with no known price" if None in prices else ""
    return f"Recording would cost {dollars} for {calls}{rest}."


def _usages(miss: Miss, call: ParsedCall, counted: set[Path | None]) -> list[TokenUsage]:
    """Its own, by the nearest cassette's, and that of each later turn which it has cut off."""
    size = estimate_prompt(call.transcript)
    with suppress(CassetteError):
        if miss.nearest and (old := CassetteView(miss.nearest).calls()):
            growth = size - estimate_prompt(old[0].transcript)
            later = [c for p in _later(miss.nearest, counted) for c in CassetteView(p).calls()]
            used = [each.usage for each in old + later if each.usage.total_tokens]
            if used:
                return [TokenUsage(max(1, u.input_tokens + growth), u.output_tokens) for u in used]
    return [TokenUsage(size, USUAL_ANSWER)]


def _later(path: Path, counted: set[Path | None]) -> Iterator[Path]:
    waiting = [path]
    while waiting:
        with TapeFiles.of(path).indexed() as index:
            turns = {path.parent / name for name in index.continuing(waiting.pop().name)} - counted
        counted |= turns
        waiting += turns
        yield from turns
