"""Wrappers that let a client do without a key, and fetch no token while nothing may go out."""

from typing import Any

from llmtape._adapters.shared.patch import skipped_when
from llmtape._routing import missing_keys

no_token = skipped_when(missing_keys.is_offline, missing_keys.PLACEHOLDER)
no_signing = skipped_when(missing_keys.is_offline)


def constructor(wrapped: Any, _: Any, args: Any, kwargs: Any) -> Any:
    """The SDK alone knows all the places where a key may be, so let it look first."""
    try:
        return wrapped(*args, **kwargs)
    except Exception as error:
        is_about_key = "api key" in str(error).lower().replace("_", " ")
        is_absent = any(word in str(error).lower() for word in ("missing", "must be set", "no api"))
        if kwargs.get("api_key") or not (
            is_about_key and is_absent and missing_keys.may_be_missing()
        ):
            raise
    return wrapped(*args, **kwargs | {"api_key": missing_keys.give_placeholder()})


def no_azure_token(wrapped: Any, client: Any, args: Any, kwargs: Any) -> Any:
    if client._azure_ad_token_provider is None:
        return wrapped(*args, **kwargs)
    return no_token(wrapped, client, args, kwargs)
