"""A request that the fake provider saw, and a response for it to send."""

import base64
import json
import struct
import threading
import zlib
from dataclasses import dataclass, field

DROP = object()
"""A piece of a response that cuts the connection."""


@dataclass
class Request:
    number: int  # from 1, in order of arrival
    method: str
    path: str
    query: dict
    headers: dict  # names in lower case
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


@dataclass
class Response:
    """Each piece is bytes or text to send at once, a threading.Event to wait for, or DROP."""

    pieces: list
    status: int = 200
    headers: dict = field(default_factory=dict)
    reason: str | None = None  # the phrase after the status, if not the standard one


def raw(*pieces, status=200, content_type="application/octet-stream", headers=None):
    return Response(list(pieces), status, {"content-type": content_type, **(headers or {})})


def whole(body, *, status=200, headers=None):
    text = json.dumps(body, ensure_ascii=False)
    return raw(text, status=status, content_type="application/json", headers=headers)


def event(data):
    """One server-sent event. Like the providers, it is named after its `type`, if it has one."""
    name = f"event: {data['type']}\n" if "type" in data else ""
    return f"{name}data: {json.dumps(data, ensure_ascii=False)}\n\n"


def stream(*pieces, headers=None):
    """Server-sent events. A dict becomes one event, and any other piece stays as it is."""
    pieces = [event(piece) if isinstance(piece, dict) else piece for piece in pieces]
    return raw(*pieces, content_type="text/event-stream", headers=headers)


def failure(status, message="It failed.", *, headers=None, **fields):
    """An error that all three SDKs read. Where they retry it, they wait for 1 ms."""
    body = {"error": {"code": status, "message": message, **fields}}
    return whole(body, status=status, headers={"retry-after-ms": "1", **(headers or {})})


def hang_up():
    """No response at all: the connection closes before the status line."""
    return Response([DROP])


def held(response, *, after):
    """Hold a response back after that many pieces, until the returned event is set."""
    gate = threading.Event()
    response.pieces.insert(after, gate)
    return gate


def aws_frame(headers, payload):
    """One message of AWS's binary event stream."""
    head = b"".join(
        struct.pack(f">B{len(name)}sBH", len(name), name.encode(), 7, len(value)) + value.encode()
        for name, value in headers.items()
    )
    message = struct.pack(">II", 16 + len(head) + len(payload), len(head))
    for addition in (head + payload, b""):
        message += struct.pack(">I", zlib.crc32(message)) + addition
    return message


def aws_chunk(event):
    """An event as Bedrock's `invoke` streams it."""
    payload = b'{"bytes":"%s"}' % base64.b64encode(json.dumps(event).encode())
    return aws_frame({":message-type": "event", ":event-type": "chunk"}, payload)
