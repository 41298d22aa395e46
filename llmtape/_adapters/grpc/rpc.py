"""One call that a tape has taken: its request, and how its messages and its status are stored."""

import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import quote

from llmtape._adapters.grpc import messages, status
from llmtape._adapters.guard import network
from llmtape._adapters.shared.sdk_call import SdkCall
from llmtape._config.endpoints import OTHER, Address, is_service
from llmtape._errors import CassetteError, TapeUnsupportedError
from llmtape._http.framing import SSE, WHOLE, compact
from llmtape._http.messages import Answer, SentRequest
from llmtape._providers.apis import identify
from llmtape._providers.lenient_json import Json, loads
from llmtape._request.request import map_texts
from llmtape._routing import missing_keys, router, untaped
from llmtape._routing.model_calls import named, provider_of
from llmtape._tape import scope

# How the services of the providers' packages start, each with its provider.
_PACKAGES = {
    **dict.fromkeys(["xai_api.", "collections.Collections"], "xai"),
    **dict.fromkeys(["google.cloud.aiplatform.", "google.ai.generativelanguage."], "gemini"),
}
_UNKNOWN_HOST = (
    "This async gRPC channel is older than the program's first tape, so llmtape can't tell its "
    "host, and refused the call. Make the client inside the tape, or use `llmtape run`."
)
# In Google's requests, the fields that name what a call is about, and what follows that in a path.
_RESOURCES = {"model": ":", "endpoint": ":", "name": "/", "parent": "/"}
_LOOK_UP = re.compile(r"(?i:get(?!completion))|List|Retrieve")
going_out: set["Rpc"] = set()


def as_headers(metadata: Iterable[tuple[str, Any]] | None) -> dict[str, str]:
    return {name.lower(): value for name, value in metadata or () if isinstance(value, str)}


class Rpc:
    call: SdkCall

    def __init__(self, method: Any, address: Address | None, headers: dict[str, str]) -> None:
        self.method, self._headers = method, headers
        self._service, _, self.name = method._method.decode().lstrip("/").partition("/")
        known = (each for start, each in _PACKAGES.items() if self._service.startswith(start))
        self._package, self._address = next(known, ""), address or Address("an-unknown-host", 443)
        self._is_googles = self._service.startswith("google.")
        self.sends_stream = type(method).__name__.lstrip("_").startswith("Stream")
        self.gets_stream = type(method).__name__.endswith("StreamMultiCallable")
        self._framing = SSE if self.gets_stream else WHOLE

    @classmethod
    def if_taken(
        cls, method: Any, address: Address | None, headers: dict[str, str], request: object
    ) -> "Rpc | None":
        """None if the call goes out untaped. A refusal is raised."""
        rpc, session = cls(method, address, headers), scope.active()
        listed = [entry for entry in untaped.endpoints(session) if not entry.startswith("!")]
        if session and session.cassettes and not address and (rpc._package or listed):
            raise session.report(TapeUnsupportedError(_UNKNOWN_HOST))  # Any answer is a guess.
        address, package = rpc._addressed(request)[0], rpc._package
        if not provider_of("POST", address, untaped.endpoints(session), package):
            if session and is_service(named(session.settings.services), address):
                router.refuse_without_adapter("A service's gRPC", address)
        elif rpc.sends_stream and rpc.gets_stream:
            router.refuse_without_adapter("A stream in both directions", address, "", OTHER)
        elif not messages.is_protobuf(method._response_deserializer):
            router.refuse_without_adapter("gRPC without protobuf", address, "", OTHER)
        elif route := router.route("POST", f"https://{address}", package):
            version = f"grpcio=={sys.modules['grpc'].__version__}"
            rpc.call = SdkCall(route.session, route.provider, version, None)
            return rpc
        missing_keys.refuse_placeholder([address.path])  # as Vertex's project
        network.check_look_up(address.host)
        return None

    def _addressed(self, request: object) -> tuple[Address, object]:
        """Google's models are named in the path, as over HTTP. Also returns what has gone there."""
        for field, mark in _RESOURCES.items() if self._is_googles else ():
            if isinstance(resource := getattr(request, field, None), str) and "/" in resource:
                action = self.name[0].lower() + self.name[1:]
                path = f"/{self._service}/{quote(resource, '/@')}{mark}{action}"
                return self._address._replace(path=path), resource
        return self._address._replace(path=f"/{self._service}/{self.name}"), None

    def sent(self, request: Any, timeout: float | None, metadata: Any) -> SentRequest:
        """`request` is a list if the client streams it."""
        address, resource = self._addressed(request)
        if self.sends_stream:
            body = {"requests": [self._as_json(each, True) for each in request]}
        else:
            fields = self._as_json(request, True).items()
            body = {k: v for k, v in fields if not (k in _RESOURCES and v == resource)}
        if self._package == "xai":
            body = map_texts(body, _with_schemas_parsed)
        self.has_api = identify("POST", address.path or "") is not None
        is_providers = self._package or self._is_googles
        is_look_up = is_providers and not self.gets_stream and _LOOK_UP.match(self.name)
        verb = "GET" if is_look_up else "DELETE" if self.name.startswith("Delete") else "POST"
        headers = self._headers | as_headers(metadata) | {"content-type": WHOLE.content_type}
        content = compact(body).encode()
        return self.call.describe(verb, f"https://{address}", headers, content, timeout)

    @contextmanager
    def sending(self) -> Iterator[None]:
        network.check_look_up(self._address.host)
        going_out.add(self)
        try:
            yield
        finally:
            going_out.discard(self)

    def head(self, metadata: Any) -> Answer:
        return Answer(200, as_headers(metadata) | {"content-type": self._framing.content_type})

    def write(self, message: Any) -> bytes:
        return self._framing.write(compact(self._as_json(message)))

    def read(self, head: Answer, chunk: bytes) -> Any:
        """The message in one chunk of an answer. A status is raised as `Ended`."""
        text = head.framing.read(chunk).data or ""
        if head.status >= 400 or (self.gets_stream and status.is_error(text)):
            raise status.read(text, head.status)
        try:
            return messages.from_json(text, self.method._response_deserializer)
        except ValueError as error:
            source = (self.call.attempt and self.call.attempt.cassette) or "The scripted reply"
            problem = CassetteError(f"{source} holds no answer to {self.name}: {error}")
            raise self.call.session.report(problem) from None

    def _as_json(self, message: Any, is_request: bool = False) -> Json:
        """Each provider's fields are spelled as in its HTTP API, so the same rules apply."""
        try:
            return messages.to_json(message, self._is_googles, is_request)
        except ValueError as error:
            raise self.call.session.report(
                TapeUnsupportedError(
                    f"A message of {self.name} can't be written as JSON: {error}. To let the call "
                    f'out, give the tape endpoints=["!{self._address}/{self._service}"].'
                )
            ) from None


def _with_schemas_parsed(text: str, field: str) -> Any:
    """xAI takes a schema as JSON text, in which a miss or `accept` could not find a change."""
    schema = loads(text) if field in ("parameters", "schema") else None
    return schema if isinstance(schema, dict) else text
