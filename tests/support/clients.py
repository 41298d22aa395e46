"""Real SDK clients that talk to the fake provider. An SDK is imported when first needed."""

import asyncio
import functools
import importlib
import inspect

from tests.support.provider import KEY

SDKS = ("openai", "anthropic", "gemini")


@functools.cache
def http_library(sdk):
    """httpx2 or httpx: whichever this release of the SDK is built on."""
    if sdk == "gemini":
        from google import genai

        # Releases differ in which they take where both are installed.
        gemini = genai.Client(api_key=KEY)
        with gemini._api_client._httpx_client as built:
            client = type(built)
    else:
        client = importlib.import_module(sdk).DefaultHttpxClient
    packages = [base.__module__.partition(".")[0] for base in client.__mro__]
    return importlib.import_module(next(name for name in packages if name.startswith("httpx")))


class Clients:
    """Keyword arguments go to the SDK's constructor. Retries are off unless they turn them on."""

    def __init__(self, url):
        self.url = url
        self._closers = []

    def make(self, sdk, **options):
        return getattr(self, sdk)(**options)

    def make_async(self, sdk, **options):
        return getattr(self, f"async_{sdk}")(**options)

    def openai(self, **options):
        return self._build("openai", "OpenAI", f"{self.url}/v1", options)

    def async_openai(self, **options):
        return self._build("openai", "AsyncOpenAI", f"{self.url}/v1", options)

    def anthropic(self, **options):
        return self._build("anthropic", "Anthropic", self.url, options)

    def async_anthropic(self, **options):
        return self._build("anthropic", "AsyncAnthropic", self.url, options)

    def gemini(self, *, http_options=None, **options):
        from google import genai

        http_options = {"base_url": self.url, **(http_options or {})}
        client = genai.Client(**{"api_key": KEY, **options}, http_options=http_options)
        self._closers.append(lambda: _close_gemini(client))
        return client

    def async_gemini(self, *, aiohttp=True, http_options=None, **options):
        """A client's `.aio`. The SDK sends through aiohttp unless it is given a transport."""
        http_options = dict(http_options or {})
        if not aiohttp:
            transport = http_library("gemini").AsyncHTTPTransport()
            http_options["async_client_args"] = {"transport": transport}
        return self.gemini(http_options=http_options, **options).aio

    def close(self):
        loop = asyncio.new_event_loop()
        for close in self._closers:
            if inspect.isawaitable(closing := close()):
                loop.run_until_complete(closing)
        loop.close()

    def _build(self, sdk, name, base_url, options):
        defaults = {"api_key": KEY, "base_url": base_url, "max_retries": 0}
        client = getattr(importlib.import_module(sdk), name)(**{**defaults, **options})
        self._closers.append(client.close)
        return client


async def _close_gemini(client):
    # Old releases have no close(), and new ones skip the sessions of an event loop that has ended.
    api = client._api_client
    api._httpx_client.close()
    if api._async_httpx_client:
        await api._async_httpx_client.aclose()
    for session in getattr(api, "_aiohttp_sessions", {}).values():
        await session.close()
