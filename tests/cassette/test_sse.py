import pytest

from llmtape._http import sse


@pytest.mark.parametrize("end", [b"\n\n", b"\r\n\r\n", b"\r\r", b"\n\r\n", b"\r\n\n"])
def test_any_blank_line_ends_an_event(end):
    first = b"event: a\r\ndata: 1\ndata: 2" + end
    assert sse.split(first + b"data: 3") == [first, b"data: 3"]
    assert [event[:2] for event in sse.parse(first + b"data: 3")] == [("a", "1\n2"), (None, "3")]
