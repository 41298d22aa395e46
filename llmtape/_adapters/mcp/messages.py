"""JSON-RPC messages as plain data, for mcp 1.x and 2.x alike."""

import sys
from importlib import import_module
from typing import Any

Fields = dict[str, Any]

CLOSED = -32000
LOST = {"code": CLOSED, "message": "Connection closed"}
TIMEOUTS = (408, -32001)  # the codes of mcp 1.x and 2.x
_CLASSES = {CLOSED: "ConnectionClosedError", -32001: "RequestTimeoutError"}


def is_version_1() -> bool:
    """There a message is wrapped in a root model."""
    return isinstance(import_module("mcp.types").JSONRPCMessage, type)


def fields_of(model: Any) -> Fields:
    fields: Fields = model.model_dump(by_alias=True, mode="json", exclude_none=True)
    return fields


def build(fields: Fields) -> Any:
    """A `SessionMessage`. Raises ValueError if the fields make none."""
    types = import_module("mcp.types")
    if "method" in fields:
        kind = types.JSONRPCNotification
    else:
        kind = types.JSONRPCError if "error" in fields else types.JSONRPCResponse
    message = kind.model_validate({"jsonrpc": "2.0", **fields})
    metadata = _raising(message.error.code) if kind is types.JSONRPCError else None
    message = types.JSONRPCMessage(message) if is_version_1() else message
    return import_module("mcp.shared.message").SessionMessage(message, metadata)


def _raising(code: int) -> Any:
    """How a transport of mcp 2.x asks for a subclass of the usual error."""
    kind = getattr(sys.modules.get("mcp.shared.exceptions"), _CLASSES.get(code, ""), None)
    module = sys.modules.get("mcp.shared._error_metadata")
    return module.ErrorMetadata(error_type=kind) if module and kind else None
