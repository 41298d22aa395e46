"""The shape of a cassette. Keys that are not listed here are kept, unless they look like a typo."""

import re
from functools import lru_cache
from typing import Any

from llmtape._cassette import model_text, side_files
from llmtape._cassette.format_error import FormatError, under

CUT_SHORT = "the file is cut short: it must end with its `metadata`"

Shape = dict[str, tuple[type, ...]]

DOCUMENT: Shape = {
    "cassette_version": (int,),
    "provider": (str,),
    "request": (dict,),
    "responses": (list,),
    "metadata": (dict,),
}
_REQUEST: Shape = {
    "fingerprint": (str,),
    "url": (str,),
    "exact": (str,),
    "rules": (dict,),
    "echoes": (dict,),
    "betas": (list,),
    "headers": (dict,),
    "continues": (str,),
    "dropped": (list,),
}
_RULES: Shape = {"ignore": (list,), "mask": (list,), "normalize": (str, type(None))}
_ANSWER: Shape = {
    "status": (int,),
    "reason_phrase": (str,),
    "headers": (dict,),
    "stream": (dict,),
    "transcript": (list,),
    "text": (str,),
    "file": (str,),
    "files": (list,),
    "error": (str,),
    "cut": (bool,),
    "exception": (dict,),
    "left": (str,),
    "sent": (str,),
    model_text.MARK: (bool,),
    "metadata": (dict,),
}
_EXCEPTION: Shape = {"type": (str,), "message": (str,)}
_METADATA: Shape = {
    "recorded_at": (str,),
    "latency_ms": (int, float),
    "first_chunk_ms": (int, float, type(None)),
    "function_name": (str,),
    "inside": (list,),
}
_CONTENTS = frozenset(["body", "stream", "transcript", "text", "file", "error"])
_FINGERPRINT = re.compile(r"sha256:[0-9a-f]{64}")
_TYPE_NAMES = {
    bool: "true or false",
    int: "a number",
    str: "text",
    dict: "a mapping",
    list: "a list",
}


def check_shape(value: Any, shape: Shape, what: str, required: tuple[str, ...] = ()) -> None:
    if type(value) is not dict:
        raise FormatError(f"{what} must be a mapping")
    for key, item in value.items():
        if key in shape and type(item) not in shape[key]:
            raise FormatError(
                f"`{key}` must be {_TYPE_NAMES[shape[key][0]]}, not {item!r:.40}", key
            )
    for key in required:
        if key not in value:
            raise FormatError(f"{what} has no `{key}`")


def check_spelling(section: dict[str, Any], shape: Shape, *of_any_type: str) -> None:
    """For a section with optional keys, where a typo would leave an edit without effect."""
    for key in section:
        if key in shape or key in of_any_type:
            continue
        if meant := _meant(key, (*shape, *of_any_type)):
            raise FormatError(f"unknown key {key!r:.40}. Did you mean `{meant}`?", key)


@lru_cache(maxsize=256)
def _meant(key: str, known: tuple[str, ...]) -> str | None:
    from difflib import get_close_matches

    word = re.sub(r"http|response|code", "", key.lower()).strip("_- ")  # as in `status_code`
    return next(iter(get_close_matches(word, known, 1, 0.8)), None)


def check_document(document: dict[str, Any], needs_normalized: bool) -> None:
    check_shape(document, DOCUMENT, "the cassette", required=("provider", "request", "responses"))
    _check_no_status(document)
    with under("request") as place:
        check_request(document["request"], needs_normalized)
        for number, entry in enumerate(document["responses"]):
            place.keys = "responses", number
            check_answer(entry)
        place.keys = ("metadata",)
        check_shape(document["metadata"], _METADATA, "`metadata`")


def check_request(request: Any, needs_normalized: bool) -> None:
    required = ("fingerprint", "url") + ("normalized",) * needs_normalized
    check_shape(request, _REQUEST, "`request`", required)
    for key in ("fingerprint", "exact", "continues"):
        if key in request:
            _check_fingerprint(request, key)
    _check_texts(request, ("betas", "headers", "dropped", "echoes"))
    if "rules" in request:
        with under("rules"):
            check_shape(request["rules"], _RULES, "`rules`")
            _check_texts(request["rules"], ("ignore", "mask"))


def check_answer(entry: Any) -> None:
    check_shape(entry, _ANSWER, "an answer")
    check_spelling(entry, _ANSWER, "body")
    if len(_CONTENTS.intersection(entry)) != 1:
        raise FormatError(
            "an answer needs exactly one of `body`, `stream`, `text`, `file` and `error`"
        )
    if not 100 <= entry.get("status", 200) <= 999:
        raise FormatError("`status` must be an HTTP status code", "status")
    if entry.get("error", "timeout") not in ("timeout", "connection"):
        raise FormatError("`error` must be `timeout` or `connection`", "error")
    if entry.get("left", "reading") not in ("reading", "waiting"):
        raise FormatError("`left` must be `reading` or `waiting`", "left")
    if "exception" in entry:
        with under("exception"):
            check_shape(entry["exception"], _EXCEPTION, "`exception`", required=tuple(_EXCEPTION))
    if not entry.get("reason_phrase", "").isprintable():
        raise FormatError("`reason_phrase` must be one line of text", "reason_phrase")
    model_text.check(entry)
    if "sent" in entry:
        _check_fingerprint(entry, "sent")
    if "headers" in entry:
        for name, value in entry["headers"].items():
            if type(value) not in (str, int, float, bool) or not f"{name}{value}".isprintable():
                raise FormatError(
                    f"the header {name!r:.40} must be one line of text", "headers", name
                )
    if "file" in entry and "files" in entry:
        raise FormatError("`files` belongs with `body` or `stream`, not with `file`", "files")
    for name in side_files.named_by(entry):
        if type(name) is not str or not side_files.NAME.fullmatch(name):
            cause = f"a side file's name is 12 hex digits and an extension, not {name!r:.60}"
            raise FormatError(cause, "file" if "file" in entry else "files")
    if "metadata" in entry:
        with under("metadata"):
            check_shape(entry["metadata"], _METADATA, "`metadata`")
            _check_no_status(entry["metadata"])


def _check_no_status(section: dict[str, Any]) -> None:
    """A line that is added at the end of an answer lands here if its indentation is off."""
    if type(section.get("status")) is int:
        raise FormatError(
            "`status` has no effect here; line it up with the answer's keys", "status"
        )


def _check_texts(section: dict[str, Any], keys: tuple[str, ...]) -> None:
    for key in keys:
        if items := section.get(key):
            for item in items.values() if type(items) is dict else items:
                if type(item) is not str:
                    raise FormatError(f"each item of `{key}` must be text, not {item!r:.40}", key)


def _check_fingerprint(section: dict[str, Any], key: str) -> None:
    if not _FINGERPRINT.fullmatch(section[key]):
        raise FormatError(f"`{key}` must be `sha256:` and 64 hex digits", key)
