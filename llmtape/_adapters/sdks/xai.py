"""Where the xai-sdk package is wrapped. It sends through gRPC."""

import os
from contextlib import AbstractContextManager
from types import ModuleType
from typing import Any

from llmtape._adapters.grpc.hooks import channel_metadata
from llmtape._adapters.sdks import sleeps
from llmtape._adapters.shared.patch import PYTHON, Target, apply, within
from llmtape._routing import missing_keys
from llmtape._util.context import assigned


def patch(_: ModuleType) -> None:
    table = [
        Target("xai_sdk", "{,Async}Client._init", _with_keys, None),
        Target("xai_sdk", "{,Async}Client._make_grpc_channel", _noting_key, None),
        Target(
            "xai_sdk.poll_timer", "PollTimer.sleep_interval_or_raise", sleeps.no_poll_sleep, None
        ),
    ]
    apply(table, PYTHON)


def _with_keys(wrapped: Any, _: Any, args: Any, kwargs: Any) -> Any:
    key, management_key, *rest = args
    if not (key or os.environ.get("XAI_API_KEY")) and missing_keys.may_be_missing():
        key = missing_keys.give_placeholder()
    has_management_key = management_key or os.environ.get("XAI_MANAGEMENT_KEY")
    if not has_management_key and missing_keys.will_be_offline():
        management_key = missing_keys.give_placeholder()
    return wrapped(key, management_key, *rest, **kwargs)


@within
def _noting_key(
    client: object, key: str, host: str, metadata: Any, /, *_: Any, **__: Any
) -> AbstractContextManager[None]:
    return assigned(channel_metadata, [*(metadata or ()), ("authorization", f"Bearer {key}")])
