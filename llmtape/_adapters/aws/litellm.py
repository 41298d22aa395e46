"""LiteLLM finds AWS credentials and signs by itself, before httpx sends to Bedrock."""

from functools import partial
from importlib import import_module
from types import ModuleType
from typing import Any

from llmtape._adapters.aws.credentials import LateCredentials
from llmtape._adapters.sdks.signing_in import note_aws_keys
from llmtape._adapters.shared.patch import Package, Target, apply, wrap
from llmtape._routing import missing_keys, router


def _get_credentials(wrapped: Any, owner: Any, args: Any, kwargs: Any) -> Any:
    """Its loggers for S3 and SQS have the same base class, and keep their credentials."""
    note_aws_keys(kwargs)
    if not (
        missing_keys.is_offline() and type(owner).__module__.startswith("litellm.llms.bedrock.")
    ):
        return wrapped(*args, **kwargs)
    wrap(import_module("botocore.auth").SigV4Auth, "add_auth", _add_auth)
    return LateCredentials(partial(wrapped, *args, **kwargs))


def _add_auth(wrapped: Any, signer: Any, args: Any, kwargs: Any) -> Any:
    request = args[0] if args else kwargs["request"]
    is_late = isinstance(signer.credentials, LateCredentials)
    if is_late and missing_keys.is_offline() and router.would_take(request.method, request.url):
        return None
    return wrapped(*args, **kwargs)


def patch(module: ModuleType) -> None:
    target = Target(module.__name__, "BaseAWSLLM.get_credentials", _get_credentials, None)
    apply([target], Package("litellm", "0"))
