"""aws-sdk-bedrock-runtime, which frameworks use for Bedrock's bidirectional streams.

It sends those through native code, which no other hook sees.
"""

from types import ModuleType
from typing import Any

from llmtape._adapters.aws.bedrock import refuse_two_way
from llmtape._adapters.shared.patch import wrap
from llmtape._routing import router

_METHOD = "invoke_model_with_bidirectional_stream"


async def _two_way(wrapped: Any, client: Any, args: Any, kwargs: Any) -> Any:
    if router.is_watching():
        config, given = getattr(client, "_config", None), args[0] if args else kwargs["input"]
        uri, region = (getattr(config, name, None) for name in ("endpoint_uri", "region"))
        usual = f"https://bedrock-runtime.{region or 'us-east-1'}.amazonaws.com"
        base = uri.rstrip("/") if isinstance(uri, str) else usual
        refuse_two_way(f"{base}/model/{given.model_id}/invoke-with-bidirectional-stream")
    return await wrapped(*args, **kwargs)


def patch(module: ModuleType) -> None:
    for client in vars(module).values():  # Its name has changed between releases.
        if isinstance(client, type) and hasattr(client, _METHOD):
            wrap(client, _METHOD, _two_way)
