"""One entry of the call log."""

from typing import Any
from urllib.parse import parse_qs

from llmtape._http.kinds import SERVICE
from llmtape._providers.cost import total_cost
from llmtape._providers.lenient_json import loads
from llmtape._providers.parsed_call import ParsedCall
from llmtape._providers.transcript import ToolCall
from llmtape._providers.usage import TokenUsage


class Call:
    """A request that an SDK sent, and what came back. Nothing is parsed until it is read."""

    __module__, __firstlineno__ = "llmtape", None  # see llmtape/__init__.py

    source: str | None = None
    """One of "recorded", "replayed", "scripted" or "live"; None if nothing answered."""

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
        self._read = ParsedCall(provider, method, path, content, content_type, kwargs)

    @property
    def endpoint(self) -> str:
        """The API's short name, such as "chat", or the path of one that has none."""
        return self._read.api.name if self._read.api else self._read.path

    @property
    def model(self) -> str | None:
        """The model that was asked for."""
        return self._read.model

    @property
    def kwargs(self) -> dict[str, Any]:
        """The arguments as passed to the SDK's method, or else the body."""
        return self.request if self._read.kwargs is None else self._read.kwargs

    @property
    def request(self) -> dict[str, Any]:
        """The JSON body sent in this run. Empty if the body is not a JSON object."""
        return self._read.request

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
        return self._read.output.text

    @property
    def tool_calls(self) -> list[ToolCall]:
        """The tool calls in the answer, each with `name`, `arguments` and `id`."""
        return self._read.output.tool_calls

    @property
    def usage(self) -> TokenUsage:
        """The tokens that the provider reported; zero if it reported none."""
        return self._read.usage

    @property
    def outcome(self) -> str | None:
        """The word "success" or an error kind. None until the answer has arrived."""
        return self._read.output.outcome

    @property
    def cost(self) -> float | None:
        """The estimated price in dollars, or None if any part of it is unknown."""
        return total_cost([self._read])

    def __repr__(self) -> str:
        words = [self.provider, self.endpoint, self.model, self.source, self.outcome]
        return f"<Call {' '.join(filter(None, words))}>"


class ServiceCall:
    """A request to one of the app's services, and what came back."""

    def __init__(self, method: str, url: str, path: str, content: bytes, content_type: str) -> None:
        self.method, self.url = method, url
        #: "recorded", "replayed" or "scripted", or "live" if it was sent and not stored.
        self.source: str | None = None
        self._read = ParsedCall(SERVICE, method, path, content, content_type)

    @property
    def request(self) -> Any:
        """The body: JSON as its value, a form as a dict, or else text or bytes. None if empty."""
        return _body(self._read.content, self._read.content_type)

    @property
    def status(self) -> int | None:
        """None until the answer has arrived, and if none did."""
        answer = self._read.answer
        return None if not answer or answer.failure or answer.exception else answer.status

    @property
    def response(self) -> Any:
        """The answer's body, in the same forms as `request`."""
        answer = self._read.answer
        return answer and _body(answer.content, answer.media_type)

    def __repr__(self) -> str:
        return f"<ServiceCall {self.method} {self._read.path} {self.source} {self.status}>"


def _body(content: bytes, content_type: str) -> Any:
    try:
        text = content.decode()
    except UnicodeDecodeError:
        return content
    if content_type.startswith("application/x-www-form-urlencoded"):
        fields = parse_qs(text, keep_blank_values=True)
        return {name: items[0] if len(items) == 1 else items for name, items in fields.items()}
    value = loads(text) if "json" in content_type or not content_type else None
    return text or None if value is None else value


def parsed(call: Call | ServiceCall) -> ParsedCall:
    """What llmtape itself reads and fills in. It is no attribute, which users would come to use."""
    return call._read
