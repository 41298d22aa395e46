import base64
import json

import pytest

from llmtape._cassette import answers, cassette_file
from llmtape._errors import CassetteError
from llmtape._http.messages import Answer
from tests.cassette.samples import PNG, edit, event, line_with, replay, save, streamed, whole

JSON = {"content-type": "application/json"}
IMAGE = Answer(200, {"content-type": "image/png"}, PNG)


def test_only_headers_that_matter_are_kept():
    headers = {
        "content-type": "application/json; charset=UTF-8",
        "set-cookie": "a=b",
        "openai-organization": "org-1",
        "anthropic-workspace-id": "w",
        "content-encoding": "gzip",
        "request-id": "req_1",
    }
    entry, files = answers.encode(Answer(200, headers, b"{}"))
    assert (entry, files) == ({"headers": {"request-id": "req_1"}, "body": {}}, {})


def test_headers_typed_by_hand_become_text(tmp_path):
    entry = {"headers": {"Retry-After": 5, "x-should-retry": False}, "text": ""}
    headers = answers.decode(entry, tmp_path / "a.yaml").headers
    assert headers == {"retry-after": "5", "x-should-retry": "false"}


@pytest.mark.parametrize(
    "content",
    [b"", b'{"a": ', b'{"a":1,"a":2}', b"[NaN]", b"[1e999]", b"9" * 5000, b"\xef\xbb\xbf{}"]
    + [b"[" * depth + b"]" * depth for depth in (199, 50_000)],
    ids=lambda content: repr(content[:16]),
)
def test_json_that_would_not_come_back_is_kept_as_text(tmp_path, content):
    path = save(tmp_path / "a.yaml", Answer(200, JSON, content))
    assert cassette_file.read(path).responses[0]["text"] == content.decode()
    assert replay(path) == [Answer(200, JSON, content)]


@pytest.mark.parametrize(
    "answer",
    [
        Answer(204),
        Answer(failure="connection"),
        Answer(200, JSON, b"null"),
        Answer(200, JSON, b'"\xff"'),
        Answer(200, JSON, b"[" * 189 + b"]" * 189),
        Answer(400, {"content-type": "application/problem+json"}, b"{}"),
        streamed(),
        streamed(b"data: \xf0\x9f"),
        streamed(b"data: " + b"[" * 189 + b"]" * 189),
    ],
)
def test_unusual_answers_come_back(tmp_path, answer):
    assert replay(save(tmp_path / "a.yaml", answer)) == [answer]


@pytest.mark.parametrize(
    "answer",
    [
        IMAGE,
        whole({"b64_json": base64.b64encode(PNG).decode()}),
        whole({"data": base64.urlsafe_b64encode(PNG).decode()}),
        whole({"url": "data:image/png;base64," + base64.b64encode(PNG).decode()}),
        streamed(*[event({"delta": base64.b64encode(PNG).decode()})] * 2),
    ],
    ids=["binary", "base64", "url-safe", "data-url", "stream"],
)
def test_binary_data_goes_to_a_file_that_opens_as_it_is(tmp_path, answer):
    path = save(tmp_path / "a.yaml", answer)
    [image] = tmp_path.glob("a.????????????.png")
    assert image.read_bytes() == PNG
    assert path.stat().st_size < 1000
    assert replay(path) == [answer]


def test_base64_with_escaped_padding_goes_to_a_file_too(tmp_path):
    content = whole([base64.b64encode(PNG).decode()]).content.replace(b"=", b"\\u003d")
    path = save(tmp_path / "a.yaml", Answer(200, JSON, content))
    assert list(cassette_file.read_side_files(cassette_file.read(path)).values()) == [PNG]
    assert json.loads(replay(path)[0].content) == json.loads(content)


@pytest.mark.parametrize("text", ["a" * 40_001, "a" * 40_002 + "==", "a+b_" * 10_000], ids=len)
def test_long_text_that_only_looks_like_base64_stays_in_place(text):
    assert answers.encode(whole([text])) == ({"body": [text]}, {})


def test_a_missing_side_file_is_reported_at_its_line(tmp_path):
    path = save(tmp_path / "a.yaml", whole({}), IMAGE)
    [image] = tmp_path.glob("*.png")
    image.unlink()
    with pytest.raises(CassetteError, match=f"line {line_with(path, 'file:')}: .*{image.name}"):
        replay(path)
    with pytest.raises(CassetteError, match="is missing"):
        cassette_file.read_side_files(cassette_file.read(path))


def test_a_side_file_name_cannot_leave_the_folder(tmp_path):
    path = save(tmp_path / "inner" / "a.yaml", IMAGE)
    edit(path, cassette_file.read(path).responses[0]["file"], "/../../outside.png")
    with pytest.raises(CassetteError, match="12 hex digits"):
        replay(path)


@pytest.mark.parametrize("pattern", ["*.png", "*.yaml"])
def test_a_link_is_neither_read_nor_written_through(tmp_path, pattern):
    path = save(tmp_path / "inner" / "a.yaml", IMAGE)
    outside = tmp_path / "outside"
    outside.write_text("mine")
    [link] = path.parent.glob(pattern)
    link.unlink()
    link.symlink_to(outside)
    with pytest.raises(CassetteError, match="symbolic link"):
        replay(path)
    assert replay(save(path, IMAGE)) == [IMAGE]
    assert outside.read_text() == "mine"
