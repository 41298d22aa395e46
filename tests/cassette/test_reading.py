import os
import subprocess
import sys

import pytest
import yaml
from hypothesis import given

from llmtape._cassette import answers, cassette_file
from llmtape._cassette.format_error import MAX_BYTES
from llmtape._errors import CassetteError
from tests.cassette.samples import (
    FINGERPRINT,
    GOLDEN,
    SAMPLES,
    edit,
    line_with,
    mutations,
    replay,
    save,
    seeded,
    st,
    whole,
)

READERS = [cassette_file.read, cassette_file.read_for_replay]


@pytest.fixture
def path(tmp_path):
    return save(tmp_path / "a.yaml", whole({"text": "Yes, 4 °C.\nAll day.", "usage": {}}))


@pytest.mark.parametrize("read", [*READERS, cassette_file.read_request])
def test_a_missing_file_is_none(tmp_path, read):
    assert read(tmp_path / "no" / "a.yaml") is None


def test_the_quick_reads_agree_with_the_full_one(path):
    full = cassette_file.read(path)
    assert cassette_file.read_request(path) == full.request
    del full.request["normalized"]
    assert cassette_file.read_for_replay(path) == full


def test_replay_of_an_untouched_file_does_not_import_yaml():
    code = (
        "import sys, pathlib; from llmtape._cassette import answers, cassette_file;"
        "path = pathlib.Path(sys.argv[1]);"
        "answers.decode(cassette_file.read(path).responses[0], path);"
        "sys.exit('yaml' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, GOLDEN / "streams.yaml"], check=True)


@pytest.mark.parametrize("read", READERS)
def test_a_file_cut_at_any_byte_says_so(path, read):
    data = path.read_bytes().rstrip()
    for size in range(len(data)):
        path.write_bytes(data[:size])
        with pytest.raises(CassetteError, match=r"a.yaml, line \d+: the file is (cut short|empty)"):
            read(path)


@pytest.mark.parametrize("read", READERS)
@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("    model: gpt-4o", "<<<<<<< HEAD", "merge markers"),
        ("      All day.", "=======", "merge markers"),
        ("gpt-4o", "!!python/name:os.getcwd ''", "tags are not allowed"),
        ("usage: {}", "usage: !!set {}", "tags are not allowed"),
        ("gpt-4o", "&a [1]", "anchors and aliases"),
        ("gpt-4o", "[*a,*a]", "anchors and aliases"),
        ("usage: {}", "text: again", "duplicate key 'text'"),
        ("usage: {}", "usage: one: two", "not valid YAML"),
        ("    usage: {}", "\tusage: {}", "spaces, not tabs"),
        ("usage: {}", "usage: {{name}}", "a key must be text"),
        ("usage: {}", 'usage: "\\UFFFFFFFF"', "not valid YAML"),
        ("usage: {}", "usage: " + "9" * 5000, "too many digits"),
        ("usage: {}", "usage: " + "[" * 100_000, "limit of 200 levels"),
        ("    usage: {}", "    usage:\n    " + "- " * 100_000 + "x", "limit of 200 levels"),
        ("gpt-4o", "gpt\0", "U\\+0000"),
        ("cassette_version: 4", "cassette_version: 5", "upgrade llmtape"),
        ("cassette_version: 4", "cassette_version: two", "must be from 1 to 4"),
        ("provider: openai", "provider: [openai]", "`provider` must be text"),
        (FINGERPRINT, "sha256:7f", "64 hex digits"),
        ("  url:", "  betas: [1]\n  url:", "each item of `betas`"),
        ("  url:", "  rules: {mask: uuid}\n  url:", "`mask` must be a list"),
        ("- body:", "- status: 2000\n  body:", "HTTP status"),
        ("- body:", "- cut: yes\n  body:", "`cut` must be true or false"),
        ("- body:", "- bdy:", "Did you mean `body`"),
        ("- body:", "- json:", "exactly one of"),
        ("recorded_at:", "latency_ms:", "`latency_ms` must be a number"),
    ],
    ids=lambda text: ascii(text[:24]),
)
def test_damage_is_reported_with_file_line_and_cause(path, read, old, new, cause):
    edit(path, old, new)
    line = line_with(path, max(new.split("\n"), key=len))
    with pytest.raises(CassetteError, match=f"a.yaml, line {line}: .*{cause}"):
        read(path)


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_another_encoding_is_named(path, encoding):
    path.write_bytes(path.read_text(encoding="utf-8").encode(encoding))
    with pytest.raises(CassetteError, match="not UTF-8"):
        cassette_file.read(path)


def test_a_file_over_the_size_limit_is_refused(path):
    os.truncate(path, MAX_BYTES + 1)
    with pytest.raises(CassetteError, match="size limit of 256 MB"):
        cassette_file.read(path)


def test_a_folder_in_place_of_a_cassette_is_an_error(tmp_path):
    with pytest.raises(CassetteError, match=r"not a regular file|can't be read"):
        cassette_file.read(tmp_path)


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: "\ufeff" + text,
        lambda text: text.rstrip(),
        lambda text: f"---\n# Checked.\n{text}\n\n# The end.\n",
        lambda text: text.replace("\nresponses:", "  # why\n\nresponses:  "),
        lambda text: yaml.safe_dump(yaml.safe_load(text), indent=4, sort_keys=False, width=30),
        lambda text: text.replace('"2026-01-02T03:04:05+00:00"', "2026-01-02T03:04:05+00:00"),
    ],
    ids=["crlf", "bom", "no-newline", "comments", "spaces", "indentation", "bare-timestamp"],
)
@pytest.mark.parametrize("name", SAMPLES)
def test_a_file_saved_another_way_gives_the_same(tmp_path, name, resave):
    path = save(tmp_path / "a.yaml", *SAMPLES[name])
    before = cassette_file.read(path)
    path.write_bytes(resave(path.read_text(encoding="utf-8")).encode())
    assert cassette_file.read(path) == before
    assert cassette_file.read_request(path) == before.request
    assert replay(path) == SAMPLES[name]


@seeded(300)
@given(mutations(st.sampled_from([file.read_bytes() for file in sorted(GOLDEN.glob("*.yaml"))])))
def test_a_mutated_cassette_reads_alike_every_way_or_gives_our_error(tmp_path, data):
    def attempt(function, *arguments):
        try:
            return function(*arguments)
        except CassetteError as error:
            assert "a.yaml, line " in str(error)

    path = tmp_path / "a.yaml"
    path.write_bytes(data)
    full, quick, request = (attempt(read, path) for read in [*READERS, cassette_file.read_request])
    if full:
        assert repr(quick.responses) == repr(full.responses)
        assert request == full.request
        for entry in full.responses:
            attempt(answers.decode, entry, path)
