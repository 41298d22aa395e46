"""Opening a tape, and making the process ready for one."""

from typing import TYPE_CHECKING

from llmtape._tape import process, scope
from llmtape._tape.log import CallLog
from llmtape._tape.options import Options
from llmtape._tape.origin import Origin
from llmtape._tape.session import Session
from llmtape._tape.settings import default_mode

if TYPE_CHECKING:
    from llmtape._script.script import Script


def open_session(
    options: Options, origin: Origin, log: CallLog | None = None, mocks: "Script | None" = None
) -> Session:
    outer, only_replays = scope.around_new_tape()
    session = Session(options, outer, log)
    if only_replays:
        session.settings.pin()
    if mocks:
        session.use_mocks(mocks)
    if session.intercepts:
        install_adapters()
        if not session.scripts:
            session.load_cassettes(options.get("name"), origin)
    return session


def install_adapters() -> None:
    from llmtape._adapters.install import install  # which `off` mode never imports

    install()


def allow_missing_keys() -> None:
    """Let SDK clients be built without a key from now on, so that replay needs none.

    Call it before clients that are built at import time. Such a client sends nothing: a live
    call through it raises an error that says the key is missing. Does nothing in `off` mode.
    """
    if default_mode() != "off":
        process.change(missing_keys="allowed")
        process.share_run()
        install_adapters()


def refuse_untaped_in_replay() -> None:
    """For each Python that `llmtape run` starts. Its parent may have given it another mode."""
    if default_mode() == "replay":
        process.change(refuses_untaped=True)
        allow_missing_keys()
