"""LLM calls that no tape takes: whether they may go out, and saying that they did."""

import json
import sys
from traceback import walk_stack

from llmtape._config import process
from llmtape._config.endpoints import Address, is_let_out
from llmtape._config.settings import Settings, default_mode, mode_from_environment, project
from llmtape._errors import TapeUnsupportedError
from llmtape._request.redact import redact_text
from llmtape._run.run import current_run
from llmtape._run.shell_hints import running_test
from llmtape._tape import scope
from llmtape._tape.session import Session, open_offline
from llmtape._util import log
from llmtape._util.tracebacks import place_in_app

_STRICTEST_FIRST = ("refuse", "warn", "allow")


def is_watched() -> bool:
    """Whether a call outside any tape matters just now."""
    state = process.state
    is_run = bool(state.mode or process.variable("LLMTAPE_MODE") or state.counts_live)
    return is_run or state.untaped_applies != "nowhere" or bool(open_offline)


def _policy(address: Address | None) -> str:
    """What happens to a call outside any tape."""
    if process.state.offline_for == process.ACCEPT:  # A server on loopback may be a paid gateway.
        return "refuse"
    if tapes := offline_tapes():
        return min((tape.settings.untaped for tape in tapes), key=_STRICTEST_FIRST.index)
    where = "everywhere" if mode_from_environment() else process.state.untaped_applies
    is_spared = where == "beyond loopback" and address and address.is_loopback
    if where == "nowhere" or is_spared or default_mode() != "replay":
        return "allow"
    return str(project().options.get("untaped", Settings.untaped))


def variables() -> dict[str, str]:
    """For a process that gets work from outside any tape, while one replays in another thread."""
    if not offline_tapes() or (policy := _policy(None)) == "allow" or default_mode() == "off":
        return {}
    rules = {"untaped": policy, "endpoints": endpoints(None)}
    return {"LLMTAPE_MODE": "replay", process.RULES: json.dumps(rules)}


def endpoints(session: Session | None) -> tuple[str, ...]:
    if session:
        return session.settings.endpoints
    of_tapes = (entry for tape in offline_tapes() for entry in tape.settings.endpoints)
    return *project().options.get("endpoints", ()), *of_tapes


def check(address: Address | None = None) -> None:
    """For an LLM request that is about to go out. Where a tape takes it, this does nothing."""
    verdict = refuse(address)
    if verdict == "allow":
        count()
    elif verdict == "warn":
        place = place_in_app(walk_stack(sys._getframe())) or "A library's thread"
        count(
            f"{place}: an LLM call went out live, as it is outside any tape. Put "
            '@llmtape.tape on the function that makes it. Or set untaped to "refuse" or "allow".'
        )


def refuse(address: Address | None) -> str | None:
    """The first half of `check`, which counts nothing. Returns the policy, if one applies."""
    if scope.taping() or not is_watched() or (address and address.is_our_server):
        return None
    if scope.active() or default_mode() == "off":
        return "allow" if process.state.counts_live or Session.trial else None
    is_listed = address and is_let_out(endpoints(None), address)
    verdict = "allow" if address and is_listed and may_leave(address) else _policy(address)
    if verdict == "refuse":
        raise _refusal()
    return verdict


def may_leave(address: Address) -> bool:
    """Not every client passes the guard on sockets: gRPC has its own, and a proxy may be local."""
    return not process.state.offline_for or address.is_loopback


def refuse_service(address: Address) -> None:
    """For a call from outside any tape to a service that an open tape replays."""
    if address.path and _policy(address) == "refuse":
        raise TapeUnsupportedError(
            redact_text(
                f"A call to {address} was refused: a tape replays or overrides that service, but "
                "the call was made outside it. Start that thread inside the tape, or give the tape "
                'untaped="allow".'
            )
        )


def count(warning: str | None = None) -> None:
    """Note a live call for the run's summary. Each warning is logged once."""
    refuse_in_sweep()
    if warning := warning and redact_text(warning):
        log.warn_once(warning, "%s", warning)
    current_run().journal.note("live", warning=warning, test=redact_text(running_test()))


def refuse_in_sweep() -> None:
    """Whatever would let the call out: it would go again for each fault."""
    if Session.trial:
        error = TapeUnsupportedError("The sweep sends nothing, but a call here would go out live.")
        Session.trial.note_error(error)
        raise error


def count_if_asked() -> None:
    """For a call that needs no warning."""
    if process.state.counts_live:
        count()


def offline_tapes() -> list[Session]:
    return [tape for tape in (ref() for ref in list(open_offline)) if tape and tape.is_running]


def _refusal() -> TapeUnsupportedError:
    if process.state.offline_for == process.ACCEPT:
        return TapeUnsupportedError("llmtape accept refuses each LLM call outside a tape.")
    if running_test():
        to_tape = "Mark the test @pytest.mark.llm_record"
        to_let_out = "mark it @pytest.mark.llm_untaped"
    else:
        to_tape = "Put @llmtape.tape on the function that makes it"
        to_let_out = 'give the open tape untaped="allow"'
    return TapeUnsupportedError(
        "An LLM call was made outside any tape, and refused because this run only replays. "
        f"{to_tape}, and record it. To let it out, {to_let_out}, or set "
        'untaped = "allow" in llmtape\'s config.'
    )
