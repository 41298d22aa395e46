"""Other tools that answer requests beneath our hooks. What they answer stays theirs."""

import sys


def will_answer(stack: str) -> bool:
    """`stack` is httpx, urllib3, botocore, aiohttp or urllib."""
    connection = getattr(sys.modules.get("http.client"), "HTTPConnection", None)
    return getattr(connection, "__module__", "").startswith("vcr.")
