"""Clients that may be taped look for credentials at their first live call, not when built.

botocore's search can run a program, sign in, or wait for the instance metadata service.
"""

import os
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
from contextvars import ContextVar
from importlib import import_module
from typing import Any

from llmtape._adapters.aws.bedrock import SERVICES, may_be_service
from llmtape._adapters.sdks.signing_in import note_aws_keys
from llmtape._config.settings import Settings
from llmtape._routing import missing_keys
from llmtape._util.context import assigned

# langchain-aws builds a client for Bedrock's management API beside each model's.
_PUT_OFF_FOR = (*SERVICES, "sagemaker-runtime", "bedrock")
_building: ContextVar[Any] = ContextVar("llmtape aws session", default=None)
# On a session whose search was put off: what that has found, unlike what the app sets later.
# Clients that would get the former are put off too, so they have the same host as in replay.
_FOUND = "_llmtape_found"


class LateCredentials:
    method = "llmtape"

    def __init__(self, look_up: Callable[[], Any], profile: str | None = None) -> None:
        self._look_up, self.profile, self._lock = look_up, profile, threading.Lock()
        self._credentials: Any = None

    def get_deferred_property(self, name: str) -> Callable[[], Any]:
        """With the account's id, botocore would choose a host that replay could not know."""
        return lambda: None if name == "account_id" else getattr(self, name)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        with self._lock:
            self._credentials = self._credentials or _found(self._look_up())
        return getattr(self._credentials, name)


class LateAsyncCredentials:
    method = "llmtape"
    account_id = None

    def __init__(self, look_up: Callable[[], Any], profile: str | None) -> None:
        self._look_up, self.profile = look_up, profile
        self._credentials: Any = None

    def get_deferred_property(self, name: str) -> Callable[[], None]:
        return lambda: None

    async def get_account_id(self) -> None:
        return None

    async def get_frozen_credentials(self) -> Any:
        self._credentials = self._credentials or _found(await self._look_up())
        return await self._credentials.get_frozen_credentials()


def _found(credentials: Any) -> Any:
    if credentials is None:
        raise import_module("botocore.exceptions").NoCredentialsError()
    return credentials


def building_client(session: Any, /, *args: Any, **kwargs: Any) -> AbstractContextManager[None]:
    service = args[0] if args else kwargs.get("service_name")
    is_put_off = (
        not _are_at_hand(session)
        and missing_keys.may_be_missing()
        and (service in _PUT_OFF_FOR or may_be_service() or Settings({}).services)
    )
    return assigned(_building, session if is_put_off else None)


def _are_at_hand(session: Any) -> bool:
    """Those in the environment are taken now, as a test may remove them before the first call."""
    in_environment = os.environ.get("AWS_ACCESS_KEY_ID") and os.environ.get("AWS_SECRET_ACCESS_KEY")
    has_profile = session.instance_variables().get("profile")  # which goes before them
    return bool(_has_own(session) or (in_environment and not has_profile))


def _has_own(session: Any) -> bool:
    held = getattr(session, "_credentials", None)
    return held is not None and held is not vars(session).get(_FOUND)


def noting_keys(wrapped: Any, signer: Any, args: Any, kwargs: Any) -> Any:
    """Other packages sign with botocore too, and with keys that they may have just looked up."""
    result, keys = wrapped(*args, **kwargs), signer.credentials
    note_aws_keys(keys._asdict() if hasattr(keys, "_asdict") else getattr(keys, "__dict__", {}))
    return result


def get_credentials(wrapped: Any, session: Any, args: Any, kwargs: Any) -> Any:
    def search() -> Any:
        if not _has_own(session):
            vars(session)[_FOUND] = wrapped()
        elif not vars(session)[_FOUND]:  # The app has set others since the client was built.
            vars(session)[_FOUND] = session.get_component("credential_provider").load_credentials()
        return vars(session)[_FOUND]

    if _building.get() is session:
        vars(session).setdefault(_FOUND, None)
        return LateCredentials(search, session.profile)
    return search() if _FOUND in vars(session) and not _has_own(session) else wrapped()


async def get_credentials_async(wrapped: Any, session: Any, args: Any, kwargs: Any) -> Any:
    async def search() -> Any:
        if not _has_own(session):
            vars(session)[_FOUND] = await wrapped()
        elif not vars(session)[_FOUND]:
            chain = session.get_component("credential_provider")
            vars(session)[_FOUND] = await chain.load_credentials()
        return vars(session)[_FOUND]

    if _building.get() is session:
        vars(session).setdefault(_FOUND, None)
        return LateAsyncCredentials(search, session.profile)
    return await (search() if _FOUND in vars(session) and not _has_own(session) else wrapped())
