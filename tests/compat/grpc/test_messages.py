"""llmtape fills in plain fields itself, and must read them as protobuf would."""

import json

import pytest
from google.cloud.aiplatform_v1 import GenerateContentResponse
from google.protobuf import json_format
from google.protobuf.struct_pb2 import Struct, Value
from xai_sdk.proto import chat_pb2

from llmtape._adapters.grpc.messages import from_json

CHUNK = {
    "id": "a",
    "created": "2026-01-16T21:39:49.245946765Z",
    "outputs": [{"index": 2, "delta": {"content": "Hi", "role": "ROLE_ASSISTANT"}}],
    "usage": {"prompt_tokens": 7, "cost_in_usd_ticks": "3971500"},
    "citations": ["a"],
}
PARTS = [{"text": "Hi", "thought": True}, {"functionCall": {"name": "f", "args": {"fields": 1}}}]
RESPONSE = {
    "candidates": [{"content": {"parts": PARTS}, "finishReason": "STOP", "avgLogprobs": -0.5}],
    "usageMetadata": {"promptTokenCount": 7},
}
EDITS = [
    *(None, True, 0, 1, 99, 2**40, 1.5, "", "1", "word", [], {}, [None], [1], [{}]),
    *({"new_field": 1}, {"id": "\ud800"}, {"text": "a", "functionCall": {}}),
]


def edited(value):
    """With each of the edits in each place."""
    yield from EDITS
    if isinstance(value, dict):
        yield from (value | {key: new} for key in value for new in edited(value[key]))
    elif isinstance(value, list):
        for at, item in enumerate(value):
            yield from ([*value[:at], new, *value[at + 1 :]] for new in edited(item))


@pytest.mark.filterwarnings("ignore:Bool value:FutureWarning")
@pytest.mark.parametrize(
    ("kind", "body"),
    [
        (chat_pb2.GetChatCompletionChunk, CHUNK),
        (GenerateContentResponse.pb(), RESPONSE),
        (Struct, {"fields": {"a": 1}}),
        (Value, {"string_value": "a"}),
    ],
)
def test_an_edited_message_gives_protobufs_result_or_its_error(kind, body):
    for each in [body, *(new for new in edited(body) if isinstance(new, dict))]:
        try:
            expected = json_format.ParseDict(each, kind(), ignore_unknown_fields=True)
        except (json_format.Error, TypeError, ValueError) as error:
            with pytest.raises(ValueError) as raised:
                from_json(json.dumps(each), kind.FromString)
            assert str(raised.value) == str(error)
        else:
            assert from_json(json.dumps(each), kind.FromString) == expected, each
