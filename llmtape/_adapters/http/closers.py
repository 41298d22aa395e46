"""Wrappers for a client's `close`, which would cut the streams that are still being recorded."""

import sys
from typing import Any

from llmtape._exchange import streams


def close(wrapped: Any, client: Any, args: Any, kwargs: Any) -> Any:
    streams.finish_all(lambda stream: stream.client is client, sys.exc_info()[1])
    return wrapped(*args, **kwargs)


async def close_async(wrapped: Any, client: Any, args: Any, kwargs: Any) -> Any:
    try:
        await streams.finish_all_async(lambda stream: stream.client is client, sys.exc_info()[1])
    finally:
        result = await wrapped(*args, **kwargs)
    return result
