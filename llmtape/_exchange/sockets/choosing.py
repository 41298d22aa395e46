"""Whether a connection that a tape has taken is scripted, replayed or recorded."""

from llmtape._errors import LLMTapeError
from llmtape._exchange.sockets.connection import Connection
from llmtape._exchange.sockets.live import Live, is_to_record
from llmtape._exchange.sockets.offline import Offline
from llmtape._exchange.sockets.replaying import Replaying
from llmtape._http.messages import SentRequest
from llmtape._tape.session import Session


def connect(session: Session, sent: SentRequest) -> Live | Offline | None:
    """None if it goes out and is not recorded."""
    is_service, cassettes = sent.kind.is_plain_http, session.cassettes
    if is_service:
        cassettes = session.nearest_cassettes
        if session.settings.run_tools or session.is_in_tool:
            if cassettes and session.settings.run_tools:
                cassettes.note_ran_tools()
            return None
    if not (cassettes or session.scripts):
        return None
    probe = Connection(session, sent, cassettes)
    if cassettes and not probe.api:  # `review --live` asks only the APIs that llmtape knows.
        probe.cassettes = cassettes = cassettes.for_apps_own
    try:
        is_scripted = not is_service and (not cassettes or cassettes.handwritten_script())
        is_replay = not cassettes or cassettes.mode == "replay"
        if cassettes and is_to_record(probe):
            return Live(session, sent, cassettes)
    except LLMTapeError as error:
        raise session.report(error) from None
    kind = Offline if probe.api and is_scripted and is_replay else Replaying
    offline = kind(session, sent, cassettes)
    offline.start()
    return offline
