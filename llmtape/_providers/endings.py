"""Whether a model refused, or was cut off. The APIs' names for that don't clash."""

import json
import re
from typing import Literal

from llmtape._http.framing import AWS
from llmtape._providers.lenient_json import count, dicts
from llmtape._providers.parsed_call import ParsedCall

Ending = Literal["refusal", "cut-off"]
_NAMES: dict[str, Ending] = {
    **dict.fromkeys(["length", "max_tokens", "max_output_tokens"], "cut-off"),
    "model_context_window_exceeded": "cut-off",
    **dict.fromkeys(["reason_max_len", "reason_max_context", "reason_time_limit"], "cut-off"),
    **dict.fromkeys(["refusal", "content_filter", "content_filtered", "error_toxic"], "refusal"),
    **dict.fromkeys(["guardrail_intervened", "safety", "image_safety", "recitation"], "refusal"),
    **dict.fromkeys(["prohibited_content", "blocklist", "spii", "jailbreak"], "refusal"),
    **dict.fromkeys(["model_armor", "image_prohibited_content", "image_recitation"], "refusal"),
}
_FIELD = re.compile(
    rb'(?:"(?:finish|stop|done|block|completion)_?[rR]eason|incomplete_details": ?\{ ?"reason)":'
    rb' ?"(\w+)"'
)
_REFUSAL = re.compile(rb'"refusal": ?("(?:[^"\\]|\\.)+")')


def ending_of(call: ParsedCall) -> tuple[Ending | None, str]:
    """The ending, and the words of a refusal where the API keeps them apart from the text."""
    answer, api = call.answer, call.api
    if not (answer and api):
        return None, ""
    # Bedrock wraps some models' events in base64.
    content = json.dumps(api.events(answer)).encode() if answer.framing is AWS else answer.content
    if max(count(call.request, "n"), count(call.request, "generationConfig", "candidateCount")) > 1:
        choices = (dicts(e.get("choices") or e.get("candidates")) for e in api.events(answer))
        first = [each for some in choices for each in some if not each.get("index")]
        content = json.dumps(first).encode() if first else content
    if said := [json.loads(text) for text in _REFUSAL.findall(content)]:
        return "refusal", "".join(said) if api.name == "chat" else said[-1]
    reasons = _FIELD.findall(content)
    return _NAMES.get(reasons[-1].decode().lower()) if reasons else None, ""
