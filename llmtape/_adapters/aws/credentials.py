"""Clients that may be taped look for credentials at their first live call, not when built.

botocore's search can run a program, sign in, or wait for the instance metadata service.
"""

import os
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
from contextvars import ContextVar
from functools import partial
from importlib import import_module
from typing import Any

from llmtape._adapters.aws.bedrock import SERVICES, found_late, may_be_service
from llmtape._adapters.sdks.signing_in import note_aws_keys
from llmtape._config.settings import Settings
from llmtape._routing import missing_keys
from llmtape._util.context import assigned

# langchain-aws builds a client for Bedrock's management API beside each model's.
_PUT_OFF_FOR = (*SERVICES, "sagemaker-runtime", "bedrock")
_building: ContextVar[Any] = ContextVar("llmtape aws session", default=None)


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
            self._credentials = self._credentials or _found(self._look_up(), self.profile)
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
        self._credentials = self._credentials or _found(await self._look_up(), self.profile)
        return await self._credentials.get_frozen_credentials()


def _look_up(get_credentials: Callable[[], Any], session: Any) -> Any:
    """Those that the app has given the session since are not for a client that was built before."""
    if session._credentials is None or session._credentials in found_late:
        return get_credentials()
    return session.get_component("credential_provider").load_credentials()


def _found(credentials: Any, profile: str | None) -> Any:
    if credentials is None:
        raise import_module("botocore.exceptions").NoCredentialsError()
    found_late[credentials] = {"profile": profile}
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
    return bool(getattr(session, "_credentials", None) or (in_environment and not has_profile))


def noting_keys(wrapped: Any, signer: Any, args: Any, kwargs: Any) -> Any:
    """Other packages sign with botocore too, and with keys that they may have just looked up."""
    result, keys = wrapped(*args, **kwargs), signer.credentials
    note_aws_keys(keys._asdict() if hasattr(keys, "_asdict") else getattr(keys, "__dict__", {}))
    return result


def get_credentials(wrapped: Any, session: Any, args: Any, kwargs: Any) -> Any:
    if _building.get() is session:
        return LateCredentials(partial(_look_up, wrapped, session), session.profile)
    return wrapped(*args, **kwargs)


async def get_credentials_async(wrapped: Any, session: Any, args: Any, kwargs: Any) -> Any:
    if _building.get() is session:
        return LateAsyncCredentials(partial(_look_up, wrapped, session), session.profile)
    return await wrapped(*args, **kwargs)
