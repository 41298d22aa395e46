"""Bedrock's answers for the fake provider, and its check of a signature."""

import hashlib
import hmac
import json
import re
from urllib.parse import quote

from tests.support import wire

MODEL = "us.anthropic.claude-sonnet-4-5-20250929-v1:0"
ACCESS_KEY, SECRET = "made-up-access-key", "made-up/secret+0123456789"
TOKEN = "made-up-session-token-0123"
_TOTALS = {
    "usage": {"inputTokens": 11, "outputTokens": 7, "totalTokens": 18},
    "metrics": {"latencyMs": 5},
}


def frame(name, payload, kind="event"):
    headers = {f":{kind}-type": name, ":content-type": "application/json", ":message-type": kind}
    return wire.aws_frame(headers, json.dumps(payload, separators=(",", ":")).encode())


def frames(*pieces, headers=None):
    return wire.raw(*pieces, content_type="application/vnd.amazon.eventstream", headers=headers)


def converse(text=None, tool_use=None):
    block = {"toolUse": tool_use} if tool_use else {"text": text}
    output = {"message": {"role": "assistant", "content": [block]}}
    stop = "tool_use" if tool_use else "end_turn"
    return wire.whole({"output": output, "stopReason": stop, **_TOTALS})


def converse_stream(*texts, tool_use=None):
    first = {"contentBlockIndex": 0}
    events = [("messageStart", {"role": "assistant"})]
    deltas = [{"text": text} for text in texts]
    if tool_use:
        start = {"toolUse": {key: tool_use[key] for key in ("toolUseId", "name")}}
        events.append(("contentBlockStart", {**first, "start": start}))
        deltas = [{"toolUse": {"input": json.dumps(tool_use["input"])}}]
    events += [("contentBlockDelta", {**first, "delta": delta}) for delta in deltas]
    events += [
        ("contentBlockStop", first),
        ("messageStop", {"stopReason": "tool_use" if tool_use else "end_turn"}),
        ("metadata", _TOTALS),
    ]
    return frames(*(frame(*event) for event in events))


def failure(status, name, message="It failed."):
    return wire.whole({"message": message}, status=status, headers={"x-amzn-errortype": name})


def is_signed(request, secret=SECRET):
    """Whether AWS would accept the SigV4 signature of a request that has no query."""
    fields = dict(re.findall(r"(\w+)=([^,]+)", request.headers.get("authorization", "")))
    if not fields:
        return False
    scope, names = fields["Credential"].partition("/")[2], fields["SignedHeaders"]
    headers = "".join(f"{name}:{request.headers[name]}\n" for name in names.split(";"))
    path, body = quote(quote(request.path)), hashlib.sha256(request.body).hexdigest()
    canonical = "\n".join([request.method, path, "", headers, names, body])
    digest = hashlib.sha256(canonical.encode()).hexdigest()
    key = f"AWS4{secret}".encode()
    text = "\n".join(["AWS4-HMAC-SHA256", request.headers["x-amz-date"], scope, digest])
    for part in [*scope.split("/"), text]:
        key = hmac.digest(key, part.encode(), "sha256")
    return key.hex() == fields["Signature"]
