"""One request to an MCP server, on its way through a tape.

The server's result or error is stored as it came, with the notifications that came before it.
"""

from typing import Any
from weakref import WeakKeyDictionary

from llmtape._adapters.mcp import messages
from llmtape._adapters.mcp.messages import Fields
from llmtape._adapters.mcp.servers import McpServer
from llmtape._errors import CassetteError, ConfigError, TapeUnsupportedError
from llmtape._exchange.exchange import Exchange
from llmtape._http.messages import SERVER_ARGUMENTS, Answer, SentRequest
from llmtape._providers.errors import is_temporary_status
from llmtape._run.shell_hints import rerun_command
from llmtape._tape import scope
from llmtape._tape.call_log import ToolRun
from llmtape._tape.session import Session
from llmtape._tools import calls
from llmtape._util import log

HANDSHAKE = ("initialize", "server/discover", "logging/setLevel")
_SUBSCRIPTIONS = ("resources/subscribe", "subscriptions/listen")
_NOTIFICATIONS = "mcp/notifications"
_ERROR_CLASS = "mcp/error_class"
_PROGRESS = "notifications/progress"
# mcp's HTTP transport makes these up for a status such as 401, 404 or 503.
_FROM_A_STATUS = ("Server returned an error response", "Session terminated", "Not Found")
_asked_live: WeakKeyDictionary[Session, set[str]] = WeakKeyDictionary()  # by the outermost tape


def taping() -> Session | None:
    """The tape that takes the running code's MCP requests."""
    session = scope.taping()
    return session if session and session.settings.mcp and calls.are_taped(session) else None


def refuse(session: Session, reason: str) -> Exception:
    message = (
        f"llmtape can't tape this MCP session: {reason}. To use the server live, open and use its "
        "session in a tape with mcp=False, or in a function that has @llmtape.tool."
    )
    return calls.fatal(session, TapeUnsupportedError(message))


def log_tool_run(session: Session, request: Fields, source: str) -> ToolRun | None:
    if request.get("method") != "tools/call":
        return None
    run = ToolRun(request["params"]["name"], request["params"].get("arguments") or {})
    run.source = source
    session.add_tool_run(run)
    return run


class Taped:
    def __init__(self, session: Session, server: McpServer, request: Fields) -> None:
        self.session, self._server, self._request = session, server, request
        self.id, self.method = request["id"], request["method"]
        self._params = dict(request.get("params") or {})
        self.progress_token = (self._params.pop("_meta", None) or {}).get("progressToken")
        self._params.pop("clientInfo", None)
        self._params.pop("capabilities", None)  # A server that uses one of them is refused.
        self.run: ToolRun | None = None
        self.error: BaseException | None = None  # ours, for the caller to get
        self.http: Answer | None = None  # the head of the response, where mcp hides that
        self._heard: list[Fields] = []
        try:
            server.check_is_alone(session)
        except ConfigError as error:
            raise calls.fatal(session, error) from None
        if self.method in _SUBSCRIPTIONS:
            raise refuse(session, f"it sends {self.method}, and replay would bring no updates")
        self._asked_live = _asked_live.setdefault(session.chain()[-1], set())
        assert session.cassettes
        session.cassettes.secrets.add(server.secrets)
        self._exchange = Exchange(session, self._outgoing())

    async def replay(self) -> list[Any] | None:
        """The messages for the client, or None if the request must go to the server."""
        answer = await self._exchange.answer_async()
        replies = self._read(answer) if answer else None
        self.run = log_tool_run(self.session, self._request, "replayed" if answer else "recorded")
        if not answer:
            self._asked_live.add(self._server.name)
        if self.run:
            calls.note_source(self.session, self.run.name, is_replayed=bool(answer))
        return replies

    def hear(self, notification: Fields) -> None:
        params = dict(notification.get("params") or {})
        params.pop("progressToken", None)
        self._heard.append({"method": notification["method"], "params": params})

    def save(self, response: Fields, error_class: str | None) -> Any:
        """Returns a message that the client must get in place of the response, if any.

        `error_class` is that of an error which the client's side has made.
        """
        if response.get("result", {}).get("resultType") == "input_required":
            reason = f"{self._server.name} asks for input: sampling, elicitation or roots"
            return self.fail(refuse(self.session, reason))
        try:
            first = self._exchange.save(self._as_answer(response, error_class))
            return first and self._read(first)[-1]
        except Exception as error:
            if error not in self.session.log.misses:
                self._exchange.fail(error)
            self.session.stop_live_calls(error)
            return self.fail(error)

    def fail(self, error: Exception) -> Any:
        """Returns the message that ends the client's wait."""
        self.cancel()
        self.error = error
        return messages.build({"id": self.id, "error": {"code": -32603, "message": str(error)}})

    def cancel(self) -> None:
        self._exchange.cancel()

    def _outgoing(self) -> SentRequest:
        name, arguments = f"{self._server.name}/{self.method}", self._params
        if self.method == "tools/call":
            others = dict(arguments)
            name, arguments = f"{name}/{others.pop('name')}", others.pop("arguments", None) or {}
            arguments = arguments | {f"mcp/{key}": value for key, value in others.items()}
        assert self.session.cassettes
        digest = self._server.digest(self.session.cassettes.rules.mask)
        about = {SERVER_ARGUMENTS: digest} if self._server.options else {}
        sent = calls.outgoing("mcp", name, arguments, **about)
        # Clients send these as often as their caches need. That is no reason to start a server,
        # but one that has run may have something new to list.
        if self.method in (*HANDSHAKE, "ping") or self.method.endswith("/list"):
            sent.may_repeat = self.session.offline or self._server.name not in self._asked_live
        return sent

    def _as_answer(self, response: Fields, error_class: str | None) -> Answer:
        error = response.get("error")
        heard = {_NOTIFICATIONS: self._heard} if self._heard else {}
        value = (error or response["result"]) | heard
        if error and error != messages.LOST and error_class != messages.CLASSES.get(error["code"]):
            value[_ERROR_CLASS] = error_class or "MCPError"
        if error or value.get("isError"):
            is_temporary = bool(error and self._is_temporary(error, error_class))
            answer = calls.raised(value, is_temporary=is_temporary)
        else:
            answer = calls.returned(value)
        if self._exchange.as_replayed(answer).content != answer.content:
            message = "The MCP server %s gave a secret. Replay will give [REDACTED] in its place."
            log.warn_once(("secret result", self._server.name), message, self._server.name)
        return answer

    def _is_temporary(self, error: Fields, error_class: str | None) -> bool:
        if error == messages.LOST or error["code"] in messages.TIMEOUTS:
            return True
        status = self.http.status if self.http else 200
        if self.method == "server/discover":
            # An older server refuses the probe in any other way, and the client goes on.
            return is_temporary_status(status) and status != 500
        is_page = self.http and not self.http.media_type.endswith(("json", "event-stream"))
        is_made_up = error_class or is_page or error["message"] in _FROM_A_STATUS
        is_garbled = error["code"] == messages.PARSE_ERROR or 202 <= status < 400
        return bool(is_made_up or is_garbled or is_temporary_status(status))

    def _read(self, answer: Answer) -> list[Any]:
        if answer.exception:
            raise answer.exception
        try:
            outcome, value = calls.outcome_of(answer)
            heard = [self._addressed(each) for each in value.pop(_NOTIFICATIONS, ())]
            error_class = value.pop(_ERROR_CLASS, None)
            kind = "error" if outcome == "raised" and "isError" not in value else "result"
            last = messages.build({"id": self.id, kind: value}, error_class)
            return [*map(messages.build, filter(None, heard)), last]
        except (ValueError, TypeError, KeyError, AttributeError):
            message = (
                f"Can't replay {self._exchange.cassette}: its `body` is not an MCP server's answer."
                f"\nTo record it again:\n  {rerun_command('record', self.session.settings)}"
            )
            raise self._exchange.fail(CassetteError(message)) from None

    def _addressed(self, notification: Fields) -> Fields | None:
        """Progress goes by this run's token, and only to a caller who has asked for it."""
        if notification["method"] != _PROGRESS:
            return notification
        notification["params"]["progressToken"] = self.progress_token
        return None if self.progress_token is None else notification
