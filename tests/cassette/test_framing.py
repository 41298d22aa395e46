import pytest

from llmtape._http.framing import AWS, JSON_LINES, SSE
from tests.support import wire


@pytest.mark.parametrize("end", [b"\n\n", b"\r\n\r\n", b"\r\r", b"\n\r\n", b"\r\n\n"])
def test_any_blank_line_ends_an_event(end):
    first = b"event: a\r\ndata: 1\ndata: 2" + end
    assert SSE.split(first + b"data: 3") == [first, b"data: 3"]
    assert [event[:2] for event in SSE.events(first + b"data: 3")] == [("a", "1\n2"), (None, "3")]


@pytest.mark.parametrize("framing", [SSE, AWS, JSON_LINES])
def test_what_a_framing_writes_reads_back_and_can_be_edited(framing):
    content = framing.write('{"a":"é"}') + framing.write('{"b":2}')
    first, second = framing.events(content)
    assert (first.data, second.data, first.raw + second.raw) == ('{"a":"é"}', '{"b":2}', content)
    assert framing.with_data(first, first.data, str) == first.raw
    assert framing.with_data(first, '{"b":2}', str) == second.raw


def test_a_bedrock_stream_that_stops_inside_a_frame_reads_up_to_there():
    content = AWS.write("one") + AWS.write("two")[:-9]
    assert [event.data for event in AWS.events(content)] == ["one", None]


def test_an_aws_exception_frame_is_an_error_with_its_name():
    headers = {":exception-type": "throttlingException", ":message-type": "exception"}
    (event,) = AWS.events(wire.aws_frame(headers, b'{"message":"Slow down"}'))
    assert (event.name, event.is_error) == ("throttlingException", True)
    assert event.data == '{"message":"Slow down"}'


def test_named_aws_frames_are_written_as_converse_sends_them():
    headers = {":event-type": "messageStart", ":content-type": "application/json"}
    frame = wire.aws_frame(headers | {":message-type": "event"}, b'{"a":1}')
    assert AWS.write('{"a":1}', "messageStart") == frame
