"""Protobuf messages as JSON, and back."""

import json
import re
from base64 import b64encode
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, partial
from typing import Any
from urllib.parse import quote_from_bytes, unquote_to_bytes

from llmtape._providers.lenient_json import Json, as_dict, loads
from llmtape._request.blobs import is_blob
from llmtape._request.credentials import LONG
from llmtape._request.redact import REDACTED

# The fields that the installed SDK does not know, as they were sent. A later release may know them.
_UNKNOWN = "$unknown"
_VALUE = "$value"  # of a message such as StringValue, whose JSON is no object
_BYTES = "$bytes"  # as text, since base64 would hide a secret from redaction
_WELL_KNOWN = "google.protobuf"  # Its types, such as Struct, have other forms in JSON.


def as_text(data: bytes) -> str:
    """Not base64, which would hide a secret from redaction."""
    return quote_from_bytes(data, safe=" !\"#&'()*+,/:;<=>?@[\\]^`{|}")


def is_protobuf(deserializer: Any) -> bool:
    try:
        return hasattr(_bare(deserializer(b"")), "ListFields")
    except Exception:  # It is the app's own function, or None.
        return False


def to_json(message: Any, camel_case: bool, is_request: bool = False) -> Json:
    """Raises ValueError. Keys are sorted, as a map has another order in each process."""
    from google.protobuf import json_format

    class Printer(json_format._Printer):  # type: ignore[misc]
        def _FieldToJsonObject(self, field: Any, value: Any) -> Any:
            usual = super()._FieldToJsonObject(field, value)
            # Of large data in a request, only a digest is kept.
            if type(value) is bytes and not (is_request and is_blob(usual)) and _has_words(value):
                return {_BYTES: value.decode(errors="surrogateescape")}
            return usual

    message = _bare(message)
    try:
        body = Printer(preserving_proto_field_name=not camel_case)._MessageToJsonObject(message)
    except (json_format.Error, TypeError, AttributeError) as error:
        raise ValueError(error) from None
    body = body if isinstance(body, dict) else {_VALUE: body}
    for part, fields in list(_parts(message, body)):
        rest = type(part)()
        rest.CopyFrom(part)
        for field, _ in part.ListFields():
            rest.ClearField(field.name)
        if unknown := rest.SerializePartialToString():
            fields[_UNKNOWN] = as_text(unknown)
    return json.loads(json.dumps(body, sort_keys=True))  # type: ignore[no-any-return]


def from_json(text: str, deserializer: Any) -> Any:
    """Raises ValueError."""
    from google.protobuf import json_format
    from google.protobuf.message import DecodeError

    if not isinstance(body := loads(text), dict):
        raise ValueError("it is not a JSON object")
    plain = body.get(_VALUE, body)
    plain = json.loads(json.dumps(plain), object_hook=_as_base64) if _BYTES in text else plain
    parse = partial(json_format.ParseDict, ignore_unknown_fields=True)
    try:
        _fill(message := _bare(deserializer(b"")), plain, parse)
    except Exception:  # Protobuf decides, and names the place of a fault.
        try:
            message = parse(plain, _bare(deserializer(b"")))
        except (json_format.Error, TypeError) as error:
            raise ValueError(error) from None
    for part, fields in list(_parts(message, body)) if _UNKNOWN in text else ():
        # Once a secret or a masked value has been replaced, the lengths in it are wrong.
        if REDACTED not in (unknown := str(fields.get(_UNKNOWN, ""))):
            with suppress(DecodeError):
                part.MergeFrom(type(part).FromString(unquote_to_bytes(unknown)))
    return deserializer(message.SerializeToString())


def _fill(message: Any, body: Json, parse: Any) -> None:
    """`parse` is slow, so it gets only the fields that are not plain."""
    names, rest = _plain_fields(message.DESCRIPTOR), {}
    for key, value in body.items():
        if key not in names or type(value) not in (str, int, dict, list):
            rest[key] = value
        elif type(value) is dict:
            getattr(message, names[key]).SetInParent()
            _fill(getattr(message, names[key]), value, parse)
        elif type(value) is list:
            add = getattr(message, names[key]).add
            for item in value:
                _fill(add(), item, parse)
        else:
            setattr(message, names[key], value)
    if rest or not names:
        parse(rest, message)


@cache
def _plain_fields(descriptor: Any) -> dict[str, str]:
    """By both spellings: those that have no special form in JSON, and exclude no other field."""
    return {
        key: field.name
        for field in descriptor.fields
        for key in (field.name, field.json_name)
        if field.type in (field.TYPE_STRING, field.TYPE_ENUM, field.TYPE_INT32, field.TYPE_MESSAGE)
        and (field.message_type or descriptor).file.package != _WELL_KNOWN
        and not (field.containing_oneof and len(field.containing_oneof.fields) > 1)
    }


def _has_words(data: bytes) -> bool:
    """Long enough to be a secret. A picture stays base64, and so goes to a side file."""
    is_file = len(data) > 4096 and "\ufffd" in data.decode(errors="replace")[3:-3]
    return not is_file and bool(re.search(rb"[!-~]{%d}" % LONG, data))


def _as_base64(value: Json) -> Any:
    is_bytes = isinstance(text := value.get(_BYTES), str)
    return b64encode(str(text).encode(errors="surrogateescape")).decode() if is_bytes else value


def _parts(message: Any, body: Any) -> Iterator[tuple[Any, Json]]:
    """The message and each one within it, with its JSON."""
    is_message = isinstance(body, dict) and hasattr(message, "ListFields")
    if not is_message or message.DESCRIPTOR.file.package == _WELL_KNOWN:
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
