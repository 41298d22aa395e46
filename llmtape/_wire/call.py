"""One entry of the call log."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

from llmtape._wire.endpoints import Endpoint, identify_for, model_in

if TYPE_CHECKING:
    from llmtape._http.answer import Answer
    from llmtape._wire.terms import Output, ToolCall, Transcript
    from llmtape._wire.usage import TokenUsage


class Call:
    """A request that an SDK sent, and what came back. Nothing is parsed until it is read."""

    source: str | None = None
    """One of "recorded", "replayed" or "scripted"; None if nothing answered."""

    _answer: Answer | None = None
    _parsed: Output | None = None
    # Some responses have no place for usage, such as a chat stream that did not ask for it.
    _scripted_usage: TokenUsage | None = None

    def __init__(
        self,
        provider: str,
        method: str,
        path: str,
        content: bytes,
        content_type: str,
        kwargs: dict[str, Any] | None,
    ) -> None:
        self.provider = provider
        self._method = method
        self._path = path
        self._content = content
        self._content_type = content_type
        self._kwargs = kwargs

    @property
    def endpoint(self) -> str:
        """The API's short name, such as "chat", or the path of one that has none."""
        return self._api.name if self._api else self._path

    @property
    def model(self) -> str | None:
        """The model that was asked for."""
        model = self.request.get("model") or model_in(unquote(self._path))
        return model if isinstance(model, str) else None

    @property
    def kwargs(self) -> dict[str, Any]:
        """The arguments as passed to the SDK's method, or else the body."""
        return self.request if self._kwargs is None else self._kwargs

    @cached_property
    def request(self) -> dict[str, Any]:
        """The JSON body sent in this run. Empty if the body is not a JSON object."""
        from llmtape._wire.read.loose import as_dict, loads

        return {} if "multipart/" in self._content_type else as_dict(loads(self._content))

    def __getitem__(self, key: str) -> Any:
        """A field of the body, or else an argument. "model" works for every provider."""
        if key == "model" and self.model is not None:
            return self.model
        return self.request[key] if key in self.request else self.kwargs[key]

    def __contains__(self, key: object) -> bool:
        if key == "model" and self.model is not None:
            return True
        return key in self.request or key in self.kwargs

    @property
    def text(self) -> str:
        """The text of the answer, without thinking."""
        return self._output.text

    @property
    def tool_calls(self) -> list[ToolCall]:
        """The tool calls in the answer, each with `name`, `arguments` and `id`."""
        return self._output.tool_calls

    @property
    def usage(self) -> TokenUsage:
        """The tokens that the provider reported; zero if it reported none."""
        return self._scripted_usage or self._output.usage

    @property
    def outcome(self) -> str | None:
        """The word "success" or an error kind. None until the answer has arrived."""
        return None if self._answer is None else self._output.outcome

    @property
    def cost(self) -> float | None:
        """The estimated price in dollars, or None for an unknown model."""
        from llmtape._wire.cost import total_cost

        return total_cost([self])

    def __repr__(self) -> str:
        words = [self.provider, self.endpoint, self.model, self.source, self.outcome]
        return f"<Call {' '.join(filter(None, words))}>"

    @property
    def _api(self) -> Endpoint | None:
        return identify_for(self.provider, self._method, self._path)

    @cached_property
    def _transcript(self) -> Transcript:
        from llmtape._wire.read.exchange import read_request

        return read_request(self._api, self.request)

    @property
    def _output(self) -> Output:
        from llmtape._wire.read.exchange import read_answer
        from llmtape._wire.terms import Output

        if self._parsed is None and self._answer is not None:
            self._parsed = read_answer(self._api, self._answer)
        return self._parsed or Output()
