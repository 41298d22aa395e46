"""`serve`, which lets other processes use a tape."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from urllib.request import getproxies_environment

from llmtape._adapters.server.answering import DUMMY_KEY
from llmtape._adapters.server.listener import Listener
from llmtape._adapters.server.upstreams import PROVIDERS, path_for
from llmtape._config.settings import default_mode
from llmtape._errors import ConfigError
from llmtape._tape import scope

# The SDKs would send these too, or in place of the dummy.
_OTHER_KEYS = ("ANTHROPIC_AUTH_TOKEN", "GOOGLE_API_KEY")


@dataclass(frozen=True)
class Server:
    url: str
    #: The providers' base-URL variables, and dummy keys if nothing can go out.
    env: dict[str, str]


@contextmanager
def serve(*, port: int = 0) -> Iterator[Server]:
    """Answer OpenAI's, Anthropic's and Gemini's APIs on a loopback port, from the open tape.

    Give a child process the variables in the result's `env`. Its calls are then recorded, replayed
    or scripted as this process's own would be.

    port: the one to listen on. With 0, a free one is taken.
    """
    if type(port) is not int or not 0 <= port <= 65535:
        raise ConfigError(f"llmtape.serve(): port must be a number up to 65535, not {port!r}.")
    session = scope.active()
    is_offline = session.offline if session else default_mode() == "replay"
    listener = Listener(port)
    env = {each.variable: listener.url + path_for(name) for name, each in PROVIDERS.items()}
    if is_offline:
        names = [each.key_variable for each in PROVIDERS.values()]
        env |= dict.fromkeys([*names, *filter(os.environ.get, _OTHER_KEYS)], DUMMY_KEY)
    env |= _past_the_proxy()
    try:
        yield Server(listener.url, env)
    except BaseException as error:
        listener.stop(error)
        raise
    listener.stop(None)


def _past_the_proxy() -> dict[str, str]:
    """Clients send even a loopback request to their proxy, which can't reach the server."""
    proxies = getproxies_environment()
    if proxies.keys().isdisjoint({"http", "all"}) or proxies.get("no") == "*":
        return {}
    hosts = ",".join(filter(None, [proxies.get("no"), "127.0.0.1"]))
    return {"NO_PROXY": hosts, "no_proxy": hosts}
