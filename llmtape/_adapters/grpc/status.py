"""How a call ended. An error is stored in the form that Google's HTTP APIs give it."""

from contextlib import suppress
from functools import partial
from importlib import import_module
from typing import Any, NamedTuple
from urllib.parse import unquote_to_bytes

from llmtape._adapters.grpc import messages
from llmtape._http.framing import SSE, WHOLE, compact
from llmtape._http.messages import Answer
from llmtape._http.network_errors import NetworkErrors
from llmtape._providers.lenient_json import Json, as_dict, dicts, dig, loads, string
from llmtape._request.credentials import is_credential_header

# The HTTP status of each code, which decides whether the error is saved.
_STATUSES = {
    **dict.fromkeys(["INVALID_ARGUMENT", "FAILED_PRECONDITION", "OUT_OF_RANGE"], 400),
    "UNAUTHENTICATED": 401,
    "PERMISSION_DENIED": 403,
    "NOT_FOUND": 404,
    "DEADLINE_EXCEEDED": 408,
    "ABORTED": 409,
    "ALREADY_EXISTS": 409,
    "RESOURCE_EXHAUSTED": 429,
    "CANCELLED": 499,
    "UNIMPLEMENTED": 501,
    "UNAVAILABLE": 503,
    **dict.fromkeys(["INTERNAL", "UNKNOWN", "DATA_LOSS"], 500),
}
_DETAILS = "grpc-status-details-bin"  # a google.rpc.Status, which must repeat the message exactly


class Metadatum(NamedTuple):
    key: str
    value: str | bytes


class Ended(Exception):
    """A call's status. The app gets it in the class that its kind of call raises."""

    def __init__(self, name: str, details: str = "") -> None:
        self.code, self.details = import_module("grpc").StatusCode[name], details
        self.trailers: list[Metadatum] = []


ERRORS = NetworkErrors(
    (),  # gRPC reports a network's failure as a status too.
    {
        "timeout": (partial(Ended, "DEADLINE_EXCEEDED"), "Deadline Exceeded"),
        "connection": (partial(Ended, "UNAVAILABLE"), "failed to connect to all addresses"),
        "cut": (partial(Ended, "UNAVAILABLE"), "Socket closed"),
    },
)


def write(error: Any, in_stream: bool) -> bytes:
    name, trailers = error.code().name, dict(tuple(error.trailing_metadata() or ()))
    fields: Json = {"code": _STATUSES[name], "status": name, "message": error.details() or ""}
    if packed := trailers.pop(_DETAILS, None):
        with suppress(Exception):  # Its types may not be installed. The status holds without them.
            fields["details"] = messages.to_json(_rich().FromString(packed), True)["details"]
    for key, value in trailers.items():
        if not is_credential_header(key.removesuffix("-bin")):
            text = value if isinstance(value, str) else messages.as_text(value)
            fields.setdefault("trailers", {})[key] = text
    return (SSE if in_stream else WHOLE).write(compact({"error": fields}))


def head(error: Any) -> Answer:
    """For an error that came before any message."""
    return Answer(_STATUSES[error.code().name], {"content-type": WHOLE.content_type})


def metadata_of(head: Answer) -> tuple[Metadatum, ...]:
    return tuple(Metadatum(*each) for each in head.headers.items() if each[0] != "content-type")


def is_error(text: str) -> bool:
    event = loads(text) if '"error"' in text else None
    has_name = string(event, "error", "status") in _STATUSES
    return has_name and len(as_dict(event)) == 1 and type(dig(event, "error", "code")) is int


def read(text: str, http_status: int) -> Ended:
    error = as_dict(dig(loads(text), "error"))
    by_status = (name for name, status in _STATUSES.items() if status == http_status)
    name = string(error, "status")
    name = name if name in _STATUSES else next(by_status, "UNKNOWN")
    ended = Ended(name, string(error, "message"))
    for key, stored in as_dict(error.get("trailers")).items():
        value = unquote_to_bytes(str(stored)) if key.endswith("-bin") else str(stored)
        ended.trailers.append(Metadatum(key, value))
    if details := dicts(error.get("details")):
        rich = {"code": ended.code.value[0], "message": ended.details, "details": details}
        with suppress(ImportError, ValueError):
            packed = messages.from_json(compact(rich), _rich().FromString).SerializeToString()
            ended.trailers.append(Metadatum(_DETAILS, packed))
    return ended


def _rich() -> Any:
    import_module("google.rpc.error_details_pb2")  # which tells protobuf the usual types
    return import_module("google.rpc.status_pb2").Status
