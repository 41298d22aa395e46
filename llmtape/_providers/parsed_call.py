"""A request and its answer, read in terms that name no provider."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any
from urllib.parse import unquote

from llmtape._http.frames import SWITCHED
from llmtape._http.kinds import Kind, kind_of
from llmtape._http.messages import Answer
from llmtape._providers import apis, sockets
from llmtape._providers.api import Api
from llmtape._providers.completeness import Completeness, by_status, completeness
from llmtape._providers.errors import error_in, is_download
from llmtape._providers.lenient_json import Json, as_dict, loads
from llmtape._providers.transcript import Output, Transcript
from llmtape._providers.usage import TokenUsage


@dataclass(eq=False, repr=False)
class ParsedCall:
    """Nothing is parsed until it is read. Users see it through a `Call`."""

    provider: str
    method: str
    path: str
    content: bytes = b""
    content_type: str = ""
    kwargs: dict[str, Any] | None = None
    answer: Answer | None = None
    # Some responses have no place for usage, such as a chat stream that did not ask for it.
    scripted_usage: TokenUsage | None = None
    is_unpriced: bool = False  # by its address or its headers, which are not kept here

    @property
    def kind(self) -> Kind:
        return kind_of(self.provider, self.method)

    @property
    def api(self) -> Api | None:
        if self.kind.is_plain_http:
            return None
        api = apis.identify(self.method, self.path, self.provider)
        if api and apis.shares_its_path(api):  # Only then is the body worth parsing.
            return apis.for_body(api, self.path, self.request)
        return api

    @cached_property
    def request(self) -> Json:
        return {} if "multipart/" in self.content_type else as_dict(loads(self.content))

    @property
    def model(self) -> str | None:
        if self.kind.is_plain_http:
            return None
        model = self.request.get("model") or apis.model_in(unquote(self.path))
        return model if isinstance(model, str) else None

    @property
    def wants_stream(self) -> bool:
        return self.api is not None and self.api.is_stream(self.path, self.request)

    @cached_property
    def transcript(self) -> Transcript:
        return self.api.read_request(self.request) if self.api else Transcript()

    @property
    def output(self) -> Output:
        return Output(outcome=None) if self.answer is None else self._output

    @property
    def usage(self) -> TokenUsage:
        return self.scripted_usage or self.output.usage

    def forget_output(self) -> None:
        vars(self).pop("_output", None)

    def completeness_of(self, answer: Answer) -> Completeness:
        if answer.status == SWITCHED:
            return sockets.judged(answer, self.api)[0]
        if self.kind.is_plain_http:
            return by_status(answer)
        return completeness(answer, self.api, self.method, self.path)

    @cached_property
    def _output(self) -> Output:
        answer, api, output = self.answer, self.api, Output()
        assert answer
        if answer.exception is not None:
            return Output(outcome="exception")
        if answer.status == SWITCHED:
            return sockets.output(answer, api)
        if api and answer.status < 400:
            output = api.read_answer(api.events(answer))
        if answer.cut:
            output.outcome = "connection"
        elif self.kind.is_plain_http and answer.status < 400:
            output.outcome = answer.failure or output.outcome
        elif is_download(self.method, self.path, answer):
            return output
        elif error := error_in(answer, api):
            output.outcome = error.kind
        elif api and self.completeness_of(answer) is Completeness.NO_ANSWER:
            output.outcome = "connection" if answer.framing.is_stream else "server"
        return output
