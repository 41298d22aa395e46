"""Mocks for the retired google-generativeai SDK.

Its client is replaced, as the real one needs the first test's event loop in every later test.
"""

import json
import warnings
from collections.abc import AsyncIterator
from copy import copy
from importlib import import_module
from typing import Any
from weakref import WeakSet

from llmtape._adapters.grpc import status
from llmtape._adapters.shared.patch import wrap
from llmtape._exchange.exchange import Exchange
from llmtape._http.framing import SSE
from llmtape._http.messages import Answer, SentRequest
from llmtape._tape import scope
from llmtape._tape.session import Session

_SDK = "google.generativeai"
_METHODS = ("generate_content", "generate_content_async", "count_tokens", "count_tokens_async")
_warned_of: WeakSet[object] = WeakSet()


def patch(_: object) -> None:
    model = import_module(f"{_SDK}.generative_models").GenerativeModel
    wrap(model, "__init__", _built)
    for method in _METHODS:
        wrap(model, method, _with_mock_client)


def _built(wrapped: Any, model: Any, args: Any, kwargs: Any) -> None:
    wrapped(*args, **kwargs)
    if scope.mocked():
        _warn_once(model)


def _warn_once(model: object) -> None:
    if model not in _warned_of:
        _warned_of.add(model)
        warnings.warn(
            "google.generativeai support is deprecated: that SDK is retired. Move to google-genai.",
            DeprecationWarning,
            stacklevel=3,
        )


def _with_mock_client(wrapped: Any, model: Any, args: Any, kwargs: Any) -> Any:
    session = scope.mocked()
    if session is None:
        return wrapped(*args, **kwargs)
    _warn_once(model)
    passed = {"model": model.model_name.removeprefix("models/"), **kwargs}
    client = _Client(session, passed | {"contents": args[0]} if args else passed)
    stand_in = copy(model)
    stand_in._client, stand_in._async_client = client, _AsyncClient(client)
    return getattr(wrapped, "__func__", wrapped)(stand_in, *args, **kwargs)


class _Client:
    def __init__(self, session: Session, passed: dict[str, Any]) -> None:
        self._session, self._passed = session, passed
        self._protos = import_module(f"{_SDK}.protos")

    def generate_content(self, request: Any, **_: Any) -> Any:
        return self._generated(self._send(request, "generateContent").content)

    def stream_generate_content(self, request: Any, **_: Any) -> Any:
        events = SSE.events(self._send(request, "streamGenerateContent").content)
        return iter([self._generated(event.data) for event in events])

    def count_tokens(self, request: Any, **_: Any) -> Any:
        answer = self._send(request.generate_content_request, "countTokens")
        return self._protos.CountTokensResponse.from_json(
            answer.content, ignore_unknown_fields=True
        )

    def _generated(self, body: object) -> Any:
        return self._protos.GenerateContentResponse.from_json(body, ignore_unknown_fields=True)

    def _send(self, request: Any, action: str) -> Answer:
        body = type(request).to_dict(
            request, use_integers_for_enums=False, preserving_proto_field_name=False
        )
        path = f"/v1beta/{body.pop('model')}:{action}"
        content = json.dumps(body).encode()
        sent = SentRequest("gemini", "POST", path, path, {}, content, kwargs=self._passed)
        answer = Exchange(self._session, sent).answer()
        assert answer  # A mocked tape sends nothing.
        if answer.exception or answer.failure or answer.status >= 400:
            raise answer.exception or _as_sdk_error(answer)
        return answer


class _AsyncClient:
    def __init__(self, client: _Client) -> None:
        self._client = client

    async def generate_content(self, request: Any, **_: Any) -> Any:
        return self._client.generate_content(request)

    async def stream_generate_content(self, request: Any, **_: Any) -> AsyncIterator[Any]:
        return _one_by_one(self._client.stream_generate_content(request))

    async def count_tokens(self, request: Any, **_: Any) -> Any:
        return self._client.count_tokens(request)


async def _one_by_one(chunks: Any) -> AsyncIterator[Any]:
    for chunk in chunks:
        yield chunk


def _as_sdk_error(answer: Answer) -> Any:
    ended: Any = status.ERRORS.rebuilt(answer)
    if not answer.failure:
        ended = status.read(answer.content.decode(), answer.status)
    return import_module("google.api_core.exceptions").from_grpc_status(ended.code, ended.details)
