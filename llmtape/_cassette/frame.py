"""The lines around a cassette's request and answers, as the recorder usually writes them.

Most hits are on such a file, and two patterns read and check these lines several times faster
than the line reader and the schema. Any other file is left to those.
"""

import re
from typing import Any

from llmtape._cassette import schema
from llmtape._cassette.format_error import FormatError
from llmtape._cassette.yaml import fast_reader

_HEAD = re.compile(
    r"cassette_version: ([23])\n"
    r"provider: (openai|anthropic|gemini|bedrock|ollama|cohere|voyage)\n"
    r"request:\n"
    r"  fingerprint: (sha256:[0-9a-f]{64})\n"
    r"  url: ([A-Z]+ [\w./?=&%:-]*\w)"
    r"(?:\n  continues: (sha256:[0-9a-f]{64}))?",
    re.ASCII,
)
_LAST_METADATA = b"\n  metadata:\n"
_TAIL = re.compile(
    r'    recorded_at: "([0-9T:+-]+)"\n'
    r"    sdk_version: ([a-z][\w-]*==[\w.]+)\n"
    r'(?:    api_version: (v\w+|"[\w-]+")\n)?'
    r"    latency_ms: (0|[1-9][0-9]{0,9})\n"
    r"(?:    first_chunk_ms: (0|[1-9][0-9]{0,9})\n)?"
    r'metadata: \{function_name: ([a-zA-Z]\w*\.[\w.]+|"[\w.]+")\}\n',
    re.ASCII,
)

Parts = tuple[str, dict[str, Any], list[dict[str, Any]], dict[str, Any], dict[str, Any], int]


def route(data: bytes) -> tuple[str, str] | None:
    """The provider and the URL, from the start of a file."""
    head = _HEAD.fullmatch(data.partition(b"\n  normalized:")[0].decode("latin-1"))
    return (head[2], head[4]) if head else None


def read(before: bytes, after: bytes) -> Parts | None:
    """The fields of a `Cassette` after its path, from what is before and after `normalized`."""
    answers, _, rest = after.rpartition(_LAST_METADATA)
    head = _HEAD.fullmatch(before.decode("latin-1"))
    tail = head and _TAIL.fullmatch(rest.decode("latin-1"))
    if not (head and tail and answers.startswith(b"responses:\n- ")):
        return None
    document = fast_reader.load(answers + b"\n")
    if document is None or len(document) != 1:
        return None
    responses = document["responses"]
    try:
        for entry in responses:
            if type(entry) is not dict or len(entry) != 1 or "body" not in entry:
                schema.check_answer(entry)
    except FormatError:
        return None
    if "metadata" in responses[-1]:
        return None

    version, provider, fingerprint, url, continues = head.groups()
    request = {"fingerprint": fingerprint, "url": url}
    if continues:
        request["continues"] = continues
    recorded_at, sdk_version, api_version, latency, first_chunk, function_name = tail.groups()
    metadata = responses[-1]["metadata"] = {"recorded_at": recorded_at, "sdk_version": sdk_version}
    if api_version:
        metadata["api_version"] = api_version.strip('"')
    metadata["latency_ms"] = int(latency)
    if first_chunk:
        metadata["first_chunk_ms"] = int(first_chunk)
    return (
        provider,
        request,
        responses,
        {"function_name": function_name.strip('"')},
        {},
        int(version),
    )
