"""Clients that have no key: when one may be built, and keeping it from sending."""

from collections.abc import Iterable
from traceback import walk_stack

from llmtape._config import process
from llmtape._config.settings import default_mode
from llmtape._errors import LLMTapeError
from llmtape._tape import scope

PLACEHOLDER = "llmtape-no-key-was-given"  # long enough to be redacted as a real key would be
placeholder_given = False


def missing_key() -> LLMTapeError:
    return LLMTapeError(
        "The API key is missing: this client was built without one, which is enough only for "
        "replay. Nothing was sent. Set the provider's key, such as OPENAI_API_KEY, "
        "ANTHROPIC_API_KEY, GEMINI_API_KEY or CO_API_KEY, for a live call."
    )


def refuse_placeholder(texts: Iterable[object]) -> None:
    """For what is about to go out live: a request's URL and headers, or a client's key."""
    if any(isinstance(text, str) and PLACEHOLDER in text for text in texts):
        raise missing_key()


def give_placeholder() -> str:
    """For a client to keep."""
    global placeholder_given
    placeholder_given = True
    return PLACEHOLDER


def may_be_missing() -> bool:
    return scope.taping() is not None or _may_be_missing_outside_tapes()


def is_offline() -> bool:
    session = scope.active()
    return bool(session and session.offline)


def will_be_offline() -> bool:
    """For a client that is being built."""
    if scope.active():
        return is_offline()
    return _may_be_missing_outside_tapes() and default_mode() == "replay"


def _may_be_missing_outside_tapes() -> bool:
    if process.state.missing_keys != "allowed during imports":
        return process.state.missing_keys == "allowed"
    # Not in a test's own code, which may well expect an SDK to refuse a missing key.
    is_importing = any(frame.f_code.co_name == "exec_module" for frame, _ in walk_stack(None))
    return is_importing and default_mode() != "off"
