"""Protobuf messages as JSON, and back."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from urllib.parse import quote_from_bytes, unquote_to_bytes

from llmtape._providers.lenient_json import Json, as_dict
from llmtape._request.redact import REDACTED

# The fields that the installed SDK does not know, as they were sent. A later release may know them.
_UNKNOWN = "$unknown"
_VALUE = "$value"  # of a message such as StringValue, whose JSON is no object


def as_text(data: bytes) -> str:
    """Not base64, which would hide a secret from redaction."""
    return quote_from_bytes(data, safe=" !\"#&'()*+,/:;<=>?@[\\]^`{|}")


def is_protobuf(deserializer: Any) -> bool:
    try:
        return hasattr(_bare(deserializer(b"")), "ListFields")
    except Exception:  # It is the app's own function, or None.
        return False


def to_json(message: Any, camel_case: bool) -> Json:
    """Raises ValueError. Keys are sorted, as a map has another order in each process."""
    from google.protobuf import json_format

    message = _bare(message)
    try:
        body = json_format.MessageToDict(message, preserving_proto_field_name=not camel_case)
    except (json_format.Error, TypeError, AttributeError) as error:
        raise ValueError(error) from None
    body = body if isinstance(body, dict) else {_VALUE: body}
    known = _copy(message)
    known.DiscardUnknownFields()
    for part, fields in _parts(message, body) if known.ByteSize() < message.ByteSize() else ():
        rest = _copy(part)
        for field, _ in rest.ListFields():
            rest.ClearField(field.name)
        if unknown := rest.SerializePartialToString():
            fields[_UNKNOWN] = as_text(unknown)
    return json.loads(json.dumps(body, sort_keys=True))  # type: ignore[no-any-return]


def from_json(body: Any, deserializer: Any) -> Any:
    """Raises ValueError."""
    from google.protobuf import json_format
    from google.protobuf.message import DecodeError

    if not isinstance(body, dict):
        raise ValueError("it is not a JSON object")
    message = _bare(deserializer(b""))
    try:
        json_format.ParseDict(body.get(_VALUE, body), message, ignore_unknown_fields=True)
    except (json_format.Error, TypeError) as error:
        raise ValueError(error) from None
    for part, fields in list(_parts(message, body)):
        # Once a secret or a masked value has been replaced, the lengths in it are wrong.
        if REDACTED not in (unknown := str(fields.get(_UNKNOWN, ""))):
            with suppress(DecodeError):
                part.MergeFrom(type(part).FromString(unquote_to_bytes(unknown)))
    return deserializer(message.SerializeToString())


def _parts(message: Any, body: Any) -> Iterator[tuple[Any, Json]]:
    """The message and each one within it, with its JSON."""
    # Protobuf's own types, such as Struct, have other forms in JSON.
    if not (isinstance(body, dict) and hasattr(message, "ListFields")) or (
        message.DESCRIPTOR.file.package == "google.protobuf"
    ):
        return
    yield message, body
    for field, value in message.ListFields():
        inner = body.get(field.name, body.get(field.json_name))
        if not field.message_type or hasattr(value, "ListFields"):
            yield from _parts(value, inner)
        elif field.message_type.GetOptions().map_entry:
            for key in value:
                yield from _parts(value[key], as_dict(inner).get(str(key)))
        else:
            for pair in zip(value, inner or (), strict=False):
                yield from _parts(*pair)


def _bare(message: Any) -> Any:
    """Google's clients wrap their messages in proto-plus."""
    return type(message).pb(message) if hasattr(type(message), "wrap") else message


def _copy(message: Any) -> Any:
    copy = type(message)()
    copy.CopyFrom(message)
    return copy
