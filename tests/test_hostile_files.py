"""Files made to exhaust a reader are refused, and mangled ones give our own errors."""

import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

import llmtape
from llmtape._script.script import Script
from tests.support import answers, wire
from tests.support.calls import send
from tests.support.clients import http_library
from tests.support.properties import up_to

seeded = settings(
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)

READ_UNDER_A_CAP = """
    import pathlib, resource, sys
    import llmtape, yaml
    from llmtape._cassette import answers, cassette_file

    def read_cassette(path):
        for entry in cassette_file.read_for_replay(path).responses:
            answers.decode(entry, path)

    with llmtape.tape(script=[]):
        pass
    resource.setrlimit(resource.RLIMIT_DATA, (200 * 2**20,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
    for path in map(pathlib.Path, sys.argv[1:]):
        try:
            if path.name.startswith("script"):
                llmtape.tape(script=path).__enter__()
            else:
                read_cassette(path)
        except llmtape.LLMTapeError as error:
            print(error)
"""
HEAD = f"""cassette_version: 2
provider: openai
request:
  fingerprint: sha256:{"0" * 64}
  url: POST localhost/v1/chat/completions
  normalized: {{}}
responses:
"""
END = "\nmetadata: {}\n"
BOMB = ", ".join(["&a0 [x]", *(f"&a{n + 1} [{', '.join([f'*a{n}'] * 9)}]" for n in range(30))])
DEEP = "[" * 200_000 + "]" * 200_000


@pytest.mark.skipif(sys.platform != "linux", reason="sets a memory cap")
def test_bombs_are_refused_under_a_memory_cap(project):
    events = "- stream:\n    events:\n    - data: {{a: {}}}\n      times: {}"
    cases = {
        "aliases.yaml": (f"{HEAD}- body: [{BOMB}]{END}", "anchor"),
        "deep.yaml": (f"{HEAD}- body: {DEEP}{END}", "nest"),
        "events.yaml": (HEAD + events.format("x", 10**12) + END, "1,000,000"),
        "long_events.yaml": (HEAD + events.format("x" * 100_000, 999_999) + END, "256 MB"),
        "large.yaml": ("", "256 MB"),
        "script_aliases.yaml": (f"- json: [{BOMB}]", "*, & and !"),
        "script_deep.yaml": (f"- json: {DEEP}", "nested too deeply"),
        "script_large.yaml": ("", "4 MB"),
    }
    for name, (text, _) in cases.items():
        with project.write(name, text).open("ab") as file:
            if "large" in name:
                file.truncate(2**30)  # sparse
    done = project.python(project.write("read.py", READ_UNDER_A_CAP), *cases)
    for (name, (_, cause)), said in zip(cases.items(), done.stdout.splitlines(), strict=True):
        assert name in said and cause in said


SCRIPT = (Path(__file__).parent / "script" / "every_key.yaml").read_bytes()
PIECES = [b"", b"\xff", b"\0", b"\t", b"\n", b"- ", b": ", b"[]", b"{}", b"null", b"-1", b"1e999"]
PIECES += [b'"', b"(", b"? ", b"---\n", b"true", b'"\\ud800"', b"9" * 5000, b"<<", b"[[1]]"]
edits = st.tuples(st.integers(0, len(SCRIPT)), st.integers(0, 12), st.sampled_from(PIECES))


@settings(seeded, max_examples=up_to(400))
@given(st.lists(edits, min_size=1, max_size=3))
@example([(SCRIPT.index(b"2\n"), 0, b"9" * 5000)])
def test_a_mutated_script_loads_or_gives_our_error_with_its_name(tmp_path, edits):
    data = SCRIPT
    for at, length, piece in edits:
        data = data[:at] + piece + data[at + length :]
    (path := tmp_path / "mutated.yaml").write_bytes(data)
    try:
        Script.load(path, tmp_path)
    except llmtape.ScriptError as error:
        assert "mutated.yaml, line " in str(error)


@settings(seeded, max_examples=up_to(60))
@given(st.lists(st.text(), min_size=1, max_size=6), st.sets(st.integers(0, 1200)), st.booleans())
def test_a_stream_replays_as_it_came_wherever_its_bytes_were_cut(
    clients, set_mode, texts, cuts, crlf
):
    http = http_library("openai")
    events = [*(wire.event(answers.chat_chunk(content=text)) for text in texts), answers.DONE]
    body = "".join(events).replace("\n", "\r\n" if crlf else "\n").encode()
    ends = [*sorted(cuts), len(body)]
    pieces = [body[start:end] for start, end in zip([0, *ends], ends, strict=False)]
    response = http.Response(
        200, headers={"content-type": "text/event-stream"}, content=iter(pieces)
    )
    client = clients.openai(
        http_client=http.Client(transport=http.MockTransport(lambda _: response))
    )
    for mode in ("record", "replay"):
        set_mode(mode)
        with llmtape.tape("stream"):
            assert [chunk.choices[0].delta.content for chunk in send(client, stream=True)] == texts
