"""JSON-RPC messages as plain data, for mcp 1.x and 2.x alike."""

import sys
from importlib import import_module
from typing import Any

Fields = dict[str, Any]

CLOSED = -32000
LOST = {"code": CLOSED, "message": "Connection closed"}
TIMEOUTS = (408, -32001)  # the codes of mcp 1.x and 2.x
PARSE_ERROR = -32700
# The class that mcp 2.x raises for an error, unless the cassette names another.
CLASSES = {CLOSED: "ConnectionClosedError", -32001: "RequestTimeoutError"}


def is_version_1() -> bool:
    """There a message is wrapped in a root model."""
    return isinstance(import_module("mcp.types").JSONRPCMessage, type)


def fields_of(model: Any) -> Fields:
    fields: Fields = model.model_dump(by_alias=True, mode="json", exclude_none=True)
    return fields


def class_of(item: Any) -> str | None:
    """The error class that the transport asks for. Only an error that it made itself has one."""
    return getattr(getattr(item.metadata, "error_type", None), "__name__", None)


def build(fields: Fields, error_class: str | None = None) -> Any:
    """A `SessionMessage`. Raises ValueError if the fields make none."""
    types = import_module("mcp.types")
    if "method" in fields:
        kind = types.JSONRPCNotification
    else:
        kind = types.JSONRPCError if "error" in fields else types.JSONRPCResponse
    message = kind.model_validate({"jsonrpc": "2.0", **fields})
    metadata = _raising(error_class, message.error.code) if "error" in fields else None
    message = types.JSONRPCMessage(message) if is_version_1() else message
    return import_module("mcp.shared.message").SessionMessage(message, metadata)


def _raising(error_class: str | None, code: int) -> Any:
    """How a transport of mcp 2.x asks for a subclass of the usual error."""
    name = error_class or CLASSES.get(code, "")
    kind = getattr(sys.modules.get("mcp.shared.exceptions"), name, None)
    module = sys.modules.get("mcp.shared._error_metadata")
    is_error = isinstance(kind, type) and issubclass(kind, Exception)
    return module.ErrorMetadata(error_type=kind) if module and is_error else None
