"""The forms that a secret's value takes in other text: in a URL, escaped, or in base64."""

import json
import re
from base64 import b64decode, b64encode
from contextlib import suppress
from functools import lru_cache
from urllib.parse import quote, quote_plus, unquote

from llmtape._http.rewrite import Splice
from llmtape._request.credentials import LONG, is_ordinary

# It goes on in the next line only after a full one, as `base64` and MIME write it.
_BASE64 = re.compile(r"[\w+/-]*(?:(?<=[\w+/-]{60})\r?\n[\w+/-]+)*=*", re.ASCII)
_FIRST_OWN = (0, 2, 3)  # a value's first character in a group of four, after 0, 1 or 2 other bytes


@lru_cache(maxsize=4096)
def in_urls(value: str) -> tuple[str, ...]:
    """As it is, and as in a URL or out of one."""
    plain = unquote(value)
    quoted = (quote(plain, safe=safe, errors="replace") for safe in ("", "/"))
    forms = plain, *quoted, quote_plus(plain, errors="replace")
    return value, *(form for form in forms if not is_ordinary(form))


@lru_cache(maxsize=4096)
def escaped(value: str) -> frozenset[str]:
    """As it is, and as JSON or `repr` prints it, also in text that was itself printed so."""
    forms = {value}
    for _ in range(2):
        forms |= {spell(form)[1:-1] for form in forms for spell in (json.dumps, repr)}
    return frozenset(forms)


@lru_cache(maxsize=4096)
def in_base64(value: str) -> tuple[str, ...]:
    """The characters that it alone decides, after 0, 1 or 2 other bytes."""
    data = _as_bytes(value)
    return tuple(
        b64encode(bytes(before) + data).decode()[first : (before + len(data)) * 4 // 3]
        for before, first in enumerate(_FIRST_OWN)
        if len(data) >= LONG
    )


def replaced_in_base64(text: str, value: str, marker: str) -> list[Splice]:
    """The edit for the first place that holds it. The data around it must still decode."""
    for own, first in zip(in_base64(value), _FIRST_OWN, strict=False):
        if (at := text.find(own)) < 0:
            continue
        with suppress(ValueError):
            run = _BASE64.match(text, at - first)
            assert run
            alphabet = b"-_" if "-" in run[0] or "_" in run[0] else None
            before, found, after = b64decode(run[0] + "==", alphabet).partition(_as_bytes(value))
            if found:
                new = b64encode(before + marker.encode() + after, alphabet).decode()
                return [Splice(*run.span(), new)]
        return [Splice(at, at + len(own), marker)]  # The data is cut short, or broken up.
    return []


def _as_bytes(value: str) -> bytes:
    return value.encode(errors="surrogatepass")
