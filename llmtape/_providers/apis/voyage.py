"""Voyage's embeddings and rerank."""

from functools import partial

from llmtape._providers.api import Api, has
from llmtape._providers.apis.cohere import read_ranking
from llmtape._providers.lenient_json import Json, count, dig, string, strings, text_of
from llmtape._providers.transcript import Charge, Output, Transcript
from llmtape._providers.usage import TokenUsage


def _read_inputs(body: Json) -> Transcript:
    """Each of `inputs` is a text, the chunks of a document, or a mix of texts and images."""
    given = body.get("inputs")
    others = [
        "\n".join(strings(each)) or text_of(dig(each, "content"))
        for each in (given if isinstance(given, list) else [])
    ]
    return Transcript.of_inputs([*strings(body.get("input")), *others])


def _read_answer(events: list[Json]) -> Output:
    answer = events[-1] if events else {}
    used = TokenUsage(count(answer, "usage", "total_tokens"))
    units = {unit: count(answer, "usage", unit) for unit in ("image_pixels", "video_pixels")}
    return Output(usage=used, model=string(answer, "model"), charges=[Charge(used, units)])


_api = partial(
    Api,
    "voyage",
    read_answer=_read_answer,
    is_answer=has("data"),
    needs_sender=True,
    seller="voyageai",
)
APIS = (
    _api(
        "embeddings", "/(?:multimodal|contextualized)?embeddings", ("input", "inputs"), _read_inputs
    ),
    _api("rerank", "/rerank", ("query", "documents"), read_ranking),
)
