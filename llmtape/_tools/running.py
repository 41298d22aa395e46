"""One call of a decorated function inside a tape."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property, partial
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from llmtape._cassette.python_values.reader import UNREADABLE
from llmtape._cassette.python_values.writer import Unstorable, Writer
from llmtape._config import owner
from llmtape._errors import CassetteError, ConfigError
from llmtape._exchange.exchange import Exchange
from llmtape._http.messages import Answer
from llmtape._request.redact import redactor_for
from llmtape._run.shell_hints import rerun_command
from llmtape._tape.call_log import ToolRun
from llmtape._tape.scope import InTape
from llmtape._tape.session import Session, ToolSession
from llmtape._tools import calls, results
from llmtape._tools.classes import Classes, noting_imports
from llmtape._tools.signature import Signature
from llmtape._util import log

# By the outermost tape: the objects that each cassette has served.
_owners: WeakKeyDictionary[Session, dict[Path, list[object]]] = WeakKeyDictionary()


class Tool:
    def __init__(self, function: Callable[..., Any], name: str, ignore: Sequence[str]) -> None:
        self.function, self.name, self.signature = function, name, Signature(function, ignore)

    @cached_property
    def classes(self) -> Classes:
        return Classes(self.signature.classes, owner.of_function(self.function).imported_as)

    def call(self, session: Session, args: Any, kwargs: Any) -> Any:
        arguments = partial(self.signature.arguments, args, kwargs)
        if override := session.override_of_tool(self.name, arguments):
            return calls.overridden_sync(session, self.name, arguments(), override)
        call = _Call(self, session, args, kwargs)
        if not (call.exchange and call.replays(call.exchange.answer())):
            with call.running():
                call.run.result = self.function(*args, **kwargs)
        return call.outcome()

    async def call_async(self, session: Session, args: Any, kwargs: Any) -> Any:
        arguments = partial(self.signature.arguments, args, kwargs)
        if override := session.override_of_tool(self.name, arguments):
            return await calls.overridden_async(session, self.name, arguments(), override)
        call = _Call(self, session, args, kwargs)
        if not (call.exchange and call.replays(await call.exchange.answer_async())):
            with call.running():
                call.run.result = await self.function(*args, **kwargs)
        return call.outcome()


class _Call:
    def __init__(self, tool: Tool, session: Session, args: Any, kwargs: Any) -> None:
        self._tool, self._session = tool, session
        self._holders = tool.signature.holders(args, kwargs)
        self._call_id = tool.signature.call_id(args, kwargs)
        self._answer: Answer | None = None  # from a cassette
        self.run = ToolRun(tool.name, tool.signature.arguments(args, kwargs))
        self.exchange = None
        if calls.are_taped(session):
            self._sent = self._arguments()
            sent = calls.outgoing("tool", tool.name, self._sent)
            sent.hidden = *self._holders, *tool.signature.contexts(args, kwargs)
            self.exchange = Exchange(session, sent)
        elif session.settings.run_tools and (cassettes := session.cassettes):
            cassettes.note_ran_tools()

    def replays(self, answer: Answer | None) -> bool:
        """Notes what the exchange has answered. With None, the tool must run."""
        if answer and answer.exception:
            raise answer.exception
        self._check_owner()
        self._answer = answer
        if answer:
            self._log("replayed")
        calls.note_source(self._session, self.run.name, is_replayed=bool(answer))
        return bool(answer)

    @contextmanager
    def running(self) -> Iterator[None]:
        self._log("recorded" if self.exchange else "live")
        session, at_end = self._session, ExitStack()
        if calls.uses_cassettes(session) and not session.is_in_tool:
            session = ToolSession(session)
            at_end.callback(setattr, session, "has_returned", True)
        try:
            with at_end, InTape(session), noting_imports():
                yield
        except BaseException as error:
            self.run.result = error
            if not self._save(session, error):
                raise
        else:
            self._save(session, None)

    def outcome(self) -> Any:
        if self._answer is None:
            return self.run.result
        assert self.exchange
        try:
            self.run.result = results.read(self._answer, self._tool.classes, self._call_id)
        except UNREADABLE as reason:
            message = (
                f"Can't replay the tool {self.run.name} from {self.exchange.cassette}: {reason}."
                f"\nTo record it again:\n  {rerun_command('record', self._session.settings)}"
            )
            raise self.exchange.fail(CassetteError(message)) from None
        if isinstance(self.run.result, Exception):
            raise self.run.result
        return self.run.result

    def _log(self, source: str) -> None:
        self.run.source = source
        self._session.add_tool_run(self.run)

    def _arguments(self) -> dict[str, Any]:
        stored = {}
        for name, value in self.run.arguments.items():
            try:
                stored[name] = _as_argument(value, name)
            except Unstorable as reason:
                if not self._tool.signature.is_default(name, value):  # such as a sentinel
                    way_out = f'If it need not count, use @llmtape.tool(ignore=["{name}"])'
                    raise self._unstorable(f"its argument {reason}. {way_out}") from None
        return stored

    def _check_arguments_are_unchanged(self) -> None:
        for name, before in self._sent.items():
            with suppress(Unstorable, RuntimeError):  # Another thread may be changing it.
                if _as_argument(self.run.arguments[name], name) == before:
                    continue
            raise Unstorable(
                f"its argument `{name}` changed while it ran, and replay would not change it. "
                f'Return the new value instead, or use @llmtape.tool(ignore=["{name}"])'
            )

    def _check_owner(self) -> None:
        """Replay could not tell whose answer is whose."""
        assert self.exchange and self.exchange.cassette and self._session.cassettes
        owners = _owners.setdefault(self._session.chain()[-1], {})
        first = owners.setdefault(self.exchange.cassette, self._holders)
        # Each entry into a tape may make its closures and instances anew, from the same code.
        function = self._tool.signature.unbound
        code = getattr(function, "__code__", type(function))
        first_code = self._session.cassettes.run.tools.setdefault(self.exchange.cassette, code)
        if list(map(id, first)) != list(map(id, self._holders)) or first_code != code:
            message = (
                f"Two functions or objects are called as the tool {self.run.name} with the same "
                "arguments, so replay could mix up their results. Give each its own name, as in "
                'llmtape.tool(shop.search, name="shop_search").'
            )
            raise calls.fatal(self._session, ConfigError(message), self.exchange)

    def _save(self, inside: Session, error: BaseException | None) -> Answer | None:
        """Returns another recorder's answer, if that one came first."""
        if self.exchange is None:
            return None
        assert inside.cassettes
        # What a tool makes of a miss or a refusal inside it is not its real result.
        if inside.log.misses or (error and results.passes_through(error)):
            self.exchange.cancel()
            return None
        try:
            self._check_arguments_are_unchanged()
            answer = self._as_answer(error, inside.cassettes.has_failed_call())
        except Unstorable as reason:
            raise self._unstorable(str(reason)) from error
        except BaseException:
            self.exchange.cancel()
            raise
        self._answer = self.exchange.save(answer, inside=set(inside.cassettes.used))
        if self._answer and self._answer.exception:
            self._session.stop_live_calls(self._answer.exception)
            raise self._answer.exception
        return self._answer

    def _as_answer(self, error: BaseException | None, had_failure: bool) -> Answer:
        assert self.exchange
        if isinstance(error, Exception):
            is_temporary = had_failure or results.is_temporary(error)
            if is_temporary and not self._session.settings.record_errors:
                return calls.raised(str(error), is_temporary=True)  # It won't be saved.
            answer = results.of_error(error, self._tool.classes, is_temporary)
        else:
            answer = results.of_result(self.run.result, self._tool.classes, self._call_id)
        if (replayed := self.exchange.as_replayed(answer)).content != answer.content:
            try:
                results.read(replayed, self._tool.classes)
            except UNREADABLE:
                raise Unstorable("`redact` would change a name in its result. Narrow it") from None
            message = "The tool %s gave a secret. Replay will give [REDACTED] in its place."
            log.warn_once(("secret result", self.run.name), message, self.run.name)
        return answer

    def _unstorable(self, reason: str) -> Exception:
        message = f"Can't store the call of the tool {self.run.name}: {reason}."
        redactor = redactor_for(self._session.settings.redact, "", {})
        return calls.fatal(self._session, CassetteError(redactor.text(message)), self.exchange)


def _as_argument(value: object, name: str) -> Any:
    return Writer(lambda cls: cls.__name__, is_request=True).write(value, name)
