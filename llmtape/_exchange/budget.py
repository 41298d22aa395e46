"""The most that a run may spend. All its processes keep one list of what their calls have cost."""

from dataclasses import replace
from importlib.util import find_spec

from llmtape._config import process
from llmtape._config.endpoints import address_of
from llmtape._errors import ConfigError, LLMTapeError
from llmtape._exchange.lookup import Lookup
from llmtape._http.messages import SentRequest
from llmtape._providers.apis import is_free
from llmtape._providers.cost import Prices
from llmtape._providers.parsed_call import ParsedCall
from llmtape._providers.transcript import USUAL_ANSWER, estimate_prompt, estimate_tokens
from llmtape._providers.usage import TokenUsage
from llmtape._tape.session_cassettes import SessionCassettes
from llmtape._util import cache_folder

_NO_PRICE = "?"


def _budget_for(cassettes: SessionCassettes, sent: SentRequest) -> float | None:
    """None for a call that is free, such as one that fetches a job which is paid for."""
    is_paid = not (sent.kind.is_apps_own or is_free(sent.method, sent.path))
    return cassettes.settings.budget if is_paid else None


def check(cassettes: SessionCassettes, sent: SentRequest) -> None:
    """Before a live call."""
    run, budget = cassettes.run, _budget_for(cassettes, sent)
    if budget is None:
        return
    if not find_spec("genai_prices"):
        raise ConfigError("`budget` needs prices. Install llmtape's [cost] extra.")
    cache_folder.make_folder(run.folder)
    with cache_folder.writing(), run.marker("spent").open("a+", encoding="utf-8") as file:
        file.seek(0)
        *lines, _ = file.read().split("\n")  # The last may be half written.
    if unpriced := next((line for line in lines if line.startswith(_NO_PRICE)), None):
        raise LLMTapeError(
            f"No further call was sent: an answer of {unpriced[1:]} has no known price, so the "
            f"budget of ${budget:g} can't be kept. What was recorded stays. Have a stream report "
            "its usage, upgrade genai-prices for a new model, or record with no budget."
        )
    if (spent := sum(map(float, lines))) >= budget:
        again = "" if process.state.trial_dir else ", or run again in the mode record-missing"
        raise LLMTapeError(
            f"No further call was sent: this run has spent ${spent:.4f}, and its budget is "
            f"${budget:g}. To go on, raise LLMTAPE_BUDGET{again}."
        )


def note(lookup: Lookup, call: ParsedCall) -> None:
    """Once a live call has ended."""
    if _budget_for(lookup.cassettes, lookup.sent) is None:
        return
    run, price = lookup.cassettes.run, _price(call)
    name = lookup.redactor.text(call.model or lookup.key.request.url)
    is_on_loopback = address_of(lookup.sent.url).is_loopback
    line = f"{_NO_PRICE}{name!r}" if price is None and not is_on_loopback else str(price or 0)
    with cache_folder.writing(), run.marker("spent").open("a", encoding="utf-8") as file:
        file.write(f"{line}\n")


def _price(call: ParsedCall) -> float | None:
    """A call that timed out, broke off or was cancelled is billed too, so it gets an estimate."""
    answer, output, used = call.answer, call.output, call.usage
    if not (call.api and answer and answer.status == 200) or output.outcome == "success":
        return Prices().of(call)
    said = max(used.output_tokens, estimate_tokens(output.text, output.tool_calls), USUAL_ANSWER)
    usage = TokenUsage(used.input_tokens or estimate_prompt(call.transcript), said)
    price = Prices().of(replace(call, answer=replace(answer, failure=None), scripted_usage=usage))
    # Only a response names the model behind an alias, so the retry may have a price.
    return 0 if price is None and answer.failure else price
