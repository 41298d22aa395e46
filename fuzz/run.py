"""Fuzz one of llmtape's own parsers. It may raise only llmtape's errors, and must never hang.

    pip install -e . --group fuzz
    python fuzz/run.py events -max_total_time=600

The targets are events, frames, yaml and packed. Further arguments go to libFuzzer.
"""

import json
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["llmtape"]):
    from llmtape._cassette import answers, cassette_file, schema
    from llmtape._cassette.format_error import FormatError
    from llmtape._cassette.streams import unpack
    from llmtape._cassette.yaml import fast_reader, reader
    from llmtape._errors import LLMTapeError
    from llmtape._http.framing import AWS, JSON_LINES, SSE
    from llmtape._http.messages import Answer
    from llmtape._providers.parsed_call import ParsedCall
    from llmtape._request.redact import Redactor

GOLDEN = sorted(Path(__file__).parents[1].glob("tests/cassette/golden/**/*.yaml"))
ROUTES = ["/v1/chat/completions", "/v1/responses", "/v1/messages", "/m:streamGenerateContent"]
ERROR = '{"type":"error","error":{"type":"overloaded_error","code":429,"api_key":"abcdefg"}}'
REDACTOR = Redactor(["password"])


def body(data: bytes, framing) -> None:
    """All that happens to a stream's bytes while it is recorded and replayed."""
    assert b"".join(framing.split(data)) == data
    answer = Answer(200, {"content-type": framing.content_type}, data)
    ParsedCall("other", "POST", "/unknown").completeness_of(answer)
    assert ParsedCall("openai", "POST", ROUTES[len(data) % 4], answer=answer).output.outcome
    with suppress(LLMTapeError):
        REDACTOR.answer(answer)
    entry, files = answers.encode(answer)
    schema.check_answer(entry)
    if not files:
        replayed = answers.decode(entry, Path("none.yaml")).content
        assert len(framing.split(replayed)) == len(framing.split(data))
        assert framing is SSE or replayed == data


def events(data: bytes) -> None:
    body(data, SSE)
    body(data, JSON_LINES)


def frames(data: bytes) -> None:
    body(data, AWS)
    # Changed bytes seldom keep a checksum right, so each line also becomes a sound frame.
    names = ["contentBlockDelta", "chunk", None]
    texts = data.decode(errors="surrogateescape").split("\n")
    body(b"".join(AWS.write(text, names[len(text) % 3]) for text in texts), AWS)


def yaml(data: bytes) -> None:
    """The quick reader may decline a file, but never reads it otherwise than the full one."""
    quick = fast_reader.load(data)
    if quick is None:
        with suppress(FormatError):
            reader.load_general(data)
    else:
        assert repr(quick) == repr(reader.load_general(data))


def packed(data: bytes) -> None:
    """The input is the `stream` of an answer, as JSON."""
    try:
        value = json.loads(data)
    except (ValueError, RecursionError):
        return
    with suppress(FormatError):
        unpack.unpack(value)


def seeds() -> dict[object, list[bytes]]:
    entries = (entry for path in GOLDEN for entry in cassette_file.read(path).responses)
    streams = [entry["stream"] for entry in entries if "stream" in entry]
    bodies = [*map(unpack.unpack, streams), SSE.write(ERROR, "error")]
    framings = [*(unpack.layout_of(each).framing for each in streams), SSE]
    texts = [
        [event.data or "" for event in framing.events(each)]
        for framing, each in zip(framings, bodies, strict=True)
    ]
    lines = ["\n".join(each).encode() for each in texts]
    return {
        events: bodies + lines,
        frames: [b"".join(map(AWS.write, each)) for each in texts] + bodies + lines,
        yaml: [path.read_bytes() for path in GOLDEN],
        packed: [json.dumps(each).encode() for each in streams],
    }


def main() -> None:
    targets = {target.__name__: (target, samples) for target, samples in seeds().items()}
    if len(sys.argv) < 2 or sys.argv[1] not in targets:
        sys.exit(__doc__)
    target, samples = targets[sys.argv[1]]
    corpus = Path(tempfile.mkdtemp(prefix="llmtape-fuzz-"))
    for number, sample in enumerate(samples):
        (corpus / str(number)).write_bytes(sample)
    limits = ["-timeout=20", "-rss_limit_mb=4096", f"-artifact_prefix={corpus}-"]
    atheris.Setup([sys.argv[0], *limits, *sys.argv[2:], str(corpus)], target)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
