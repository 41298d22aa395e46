"""Whether a connection that a tape has taken is scripted, replayed or recorded."""

from llmtape._cassette import age, answers
from llmtape._cassette.folder.tape_files import TapeFiles
from llmtape._errors import LLMTapeError, ScriptError
from llmtape._exchange.sockets.connection import Connection
from llmtape._exchange.sockets.live import Live
from llmtape._exchange.sockets.offline import Offline
from llmtape._exchange.sockets.replaying import Replaying
from llmtape._http.messages import SentRequest
from llmtape._providers.lenient_json import dig
from llmtape._routing import untaped
from llmtape._tape.session import Session
from llmtape._tape.session_cassettes import SessionCassettes


def connect(session: Session, sent: SentRequest) -> Live | Offline | None:
    """None if it goes out and is not recorded."""
    is_service = sent.kind.is_plain_http
    cassettes = session.nearest_cassettes if is_service else session.cassettes
    if is_service and (session.settings.run_tools or session.is_in_tool):
        if cassettes and session.settings.run_tools:
            cassettes.note_ran_tools()
        untaped.refuse_in_sweep()
        return None
    if session.beneath_mocks and any(Connection(session, sent, session.beneath_mocks).openings()):
        cassettes = session.beneath_mocks.replaying()
    probe = Connection(session, sent, cassettes)
    waiting = [] if is_service else [each for some in session.numbering for each in some.waiting()]
    if cassettes and (waiting or not probe.api):  # `review --live` replays these.
        probe.cassettes = cassettes = cassettes.for_apps_own
    try:
        is_replay = not cassettes or cassettes.mode == "replay"
        script = cassettes.handwritten_script() if cassettes else session.scripts
        is_scripted = bool(probe.api and is_replay and script)
        # Once it is live, nothing could hold an overridden call back.
        if waiting and not (is_scripted or (probe.api and any(probe.openings()))):
            raise ScriptError(
                f"The connection to {sent.path} was refused, as {waiting[0]} is still waiting. "
                "That needs a script or a recording of Realtime, Responses or Gemini Live. Record "
                "the run without the override first."
            )
        if cassettes and not waiting and _is_to_record(probe, cassettes):
            return Live(session, sent, cassettes)
    except LLMTapeError as error:
        raise session.report(error) from None
    if cassettes or session.scripts:
        return (Offline if is_scripted else Replaying)(session, sent, cassettes)
    untaped.refuse_in_sweep()
    return None


def _is_to_record(probe: Connection, cassettes: SessionCassettes) -> bool:
    """It is decided before the first frame, so only the URL can tell."""
    if cassettes.mode in ("replay", "record"):
        return cassettes.mode == "record"
    settings = cassettes.settings
    old = [
        (each.path, entry)
        for each in probe.openings()
        for slot, entry in enumerate(each.entries())
        if TapeFiles.of(each.path) not in cassettes.own_tapes  # but one of `also`
        or not cassettes.run.is_marked("recorded", each.path, slot)
    ]
    own = [(path, entry) for path, entry in old if not answers.is_edited(entry, path)]
    if cassettes.mode == "refresh" and any(
        answers.is_carried_over(entry) or age.is_stale(path, entry, settings.max_age_days)
        for path, entry in own
    ):
        return True
    failures = [entry for _, entry in own if dig(entry, "metadata", "ask_again")]
    return not old or (len(failures) == len(old) and not settings.record_errors)
