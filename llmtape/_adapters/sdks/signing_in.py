"""Wrappers that let a client do without a key, and fetch no token while nothing may go out."""

from collections.abc import Mapping
from string import digits
from typing import Any

from llmtape._adapters.shared.patch import skipped_when
from llmtape._request.credentials import LONG, is_ordinary
from llmtape._routing import missing_keys
from llmtape._tape import scope

no_token = skipped_when(missing_keys.is_offline, missing_keys.PLACEHOLDER)
_skipped_offline = skipped_when(missing_keys.is_offline)
_AWS_KEYS = ("access_key", "secret_key", "token")  # how their names end


def note_aws_keys(held: Mapping[str, object]) -> None:
    """From attributes or arguments. The secret key only signs, so no request shows it to a tape."""
    if (session := scope.active()) and (cassettes := session.nearest_cassettes):
        keys = {v for k, v in held.items() if k.endswith(_AWS_KEYS) and isinstance(v, str)}
        # A local stand-in takes `test`, `minio123` or `123456`.
        dummies = {key for key in keys if len(key) < LONG and is_ordinary(key.rstrip(digits))}
        cassettes.secrets.add(keys - dummies, dummies)


def no_signing(wrapped: Any, client: Any, args: Any, kwargs: Any) -> Any:
    """anthropic's clients hold their keys. openai's leave them to the signer of a `provider=`."""
    sign = getattr(getattr(client, "_provider_runtime", None), "prepare_request", None)
    note_aws_keys(vars(getattr(getattr(sign, "__self__", None), "_config", client)))
    return _skipped_offline(wrapped, client, args, kwargs)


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
