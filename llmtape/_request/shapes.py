"""What well-known keys look like."""

import re
from itertools import repeat

# A key starts a word, so base64 that happens to hold `sk-` is left alone. A percent escape or a
# spelled-out line break may come before it.
_START = r"(?:(?<![A-Za-z0-9_+-])|(?<=%[0-9A-F]{2})|(?<=\\[nrt]))"
# `sk-learn-compatible-estimators` is prose: a key has a digit, a capital or a long run.
_RANDOM = r"(?=[\w-]{0,200}?(?:[0-9A-Z]|[a-z]{20}))"
_SHAPES = (
    rf"sk-{_RANDOM}[\w-]{{20,}}",  # OpenAI, Anthropic, OpenRouter, DeepSeek
    r"AIza[\w-]{35}(?![\w+-])",  # Google
    r"ya29\.[\w.-]{19,}[\w-]",  # Google OAuth
    r"A[KS]IA[A-Z0-9]{16}(?![\w+])",  # AWS
    r"ABSKQmVkcm9ja0FQSUtleS[A-Za-z0-9+/]+=*",  # Bedrock: "BedrockAPIKey" in base64
    r"(?:gsk_|hf_|gh[opsur]_|xai-|pplx-)[A-Za-z0-9]{30,}",  # Groq, Hugging Face, GitHub, xAI...
    r"github_pat_\w{40,}",
    r"eyJ[\w-]{10,}\.eyJ[\w-]{10,}\.[\w-]{10,}",  # a JSON Web Token, such as Azure's
)
KEY_SHAPE = re.compile(rf"(?=[sAyghxpe]){_START}(?:{'|'.join(_SHAPES)})", re.ASCII)
SHORTEST_KEY = 20

# Each starts with a plain character, which `re` finds several times faster than one of a set.
_HINTS = (
    re.compile(rb"-(?<=sk-|ai-|lx-)[\w-]{20}"),
    re.compile(rb"_(?<=sk_|hf_|h[opsur]_|at_)\w{30}"),
    re.compile(rb"A(?:Iza|[KS]IA[A-Z0-9]|BSKQ)"),
    re.compile(rb"\.[\w.-](?:yJ|(?<=ya29\..))"),
)


def may_hold_key(raw: bytes) -> bool:
    """A quick test that is never wrongly false."""
    return any(map(re.Pattern.search, _HINTS, repeat(raw)))
