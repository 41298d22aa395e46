"""Clients with no key, and no token fetched while nothing may go out."""

import inspect
from collections.abc import Callable
from typing import Any

from llmtape._errors import LLMTapeError, TapeUnsupportedError
from llmtape._sdk.patch import Wrapper
from llmtape._tape import process, scope
from llmtape._tape.settings import default_mode

PLACEHOLDER = "llmtape-no-key-was-given"  # long enough to be redacted as a real key would be
placeholder_given = False


def missing_key() -> LLMTapeError:
    return LLMTapeError(
        "The API key is missing: this client was built without one, which is enough only for "
        "replay. Nothing was sent. Set the provider's key, such as OPENAI_API_KEY, "
        "ANTHROPIC_API_KEY or GEMINI_API_KEY, for a live call."
    )


def refuse_placeholder(client: object) -> None:
    if placeholder_given and PLACEHOLDER in (
        getattr(client, "api_key", None),
        getattr(client, "project", None),
    ):
        raise missing_key()


def refuse_to_send(request: Any) -> None:
    """The last look at a request that goes out live, for a placeholder that was passed on."""
    if any(PLACEHOLDER in text for text in (str(request.url), *request.headers.values())):
        raise missing_key()


def give_placeholder() -> str:
    """For a client to keep."""
    global placeholder_given
    placeholder_given = True
    return PLACEHOLDER


def refuse_if_untaped() -> None:
    if process.untaped_refused:
        raise TapeUnsupportedError(
            "An LLM call was made outside any tape, and refused because this run only replays. "
            "Put @llmtape.tape on the function that makes it, and record it."
        )


def may_be_missing() -> bool:
    session = scope.active()
    return process.missing_keys_allowed or bool(session and session.intercepts)


def is_offline() -> bool:
    session = scope.active()
    return bool(session and session.offline)


def will_be_offline() -> bool:
    """For a client that is being built."""
    session = scope.active()
    if session:
        return session.offline
    return process.missing_keys_allowed and default_mode() == "replay"


def constructor(wrapped: Any, _: Any, args: Any, kwargs: Any) -> Any:
    """The SDK alone knows all the places where a key may be, so let it look first."""
    try:
        return wrapped(*args, **kwargs)
    except Exception as error:
        is_about_key = "api key" in str(error).lower().replace("_", " ")
        is_absent = any(word in str(error).lower() for word in ("missing", "must be set", "no api"))
        if kwargs.get("api_key") or not (is_about_key and is_absent and may_be_missing()):
            raise
    return wrapped(*args, **kwargs | {"api_key": give_placeholder()})


def skipped_when(condition: Callable[[], bool], result: object = None) -> Wrapper:
    """A wrapper for a sync or async function, which gives `result` in place of calling it."""

    async def ready() -> object:
        return result

    def wrapper(wrapped: Any, _: Any, args: Any, kwargs: Any) -> Any:
        if not condition():
            return wrapped(*args, **kwargs)
        return ready() if wrapped.__code__.co_flags & inspect.CO_COROUTINE else result

    return wrapper


no_token = skipped_when(is_offline, PLACEHOLDER)
no_signing = skipped_when(is_offline)


def no_azure_token(wrapped: Any, client: Any, args: Any, kwargs: Any) -> Any:
    if client._azure_ad_token_provider is None:
        return wrapped(*args, **kwargs)
    return no_token(wrapped, client, args, kwargs)
