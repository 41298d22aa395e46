"""Sets up each Python that `llmtape run` starts, or pytest with `untaped = "refuse"`.

Its folder is on PYTHONPATH. It waits for the first import of an SDK or an HTTP client,
so other programs pay nothing.
"""

import os
import sys

_WATCHED = {
    *("openai", "anthropic", "google.genai", "ollama", "cohere", "voyageai", "dspy"),
    *("httpx", "httpx2", "urllib3", "aiohttp", "botocore", "aiobotocore", "grpc"),
}


class _Watcher:
    has_fired = False

    def find_spec(self, name: str, path: object = None, target: object = None) -> object:
        if self.has_fired or name not in _WATCHED:
            return None
        self.has_fired = True
        try:
            from llmtape._api.tape import watch_untaped
        except ImportError:  # another Python, which has no llmtape
            return None
        from importlib.util import find_spec

        watch_untaped()
        # Start this import's search again, so that it meets the hooks that are now in place.
        return find_spec(name)


def _run_the_one_that_this_hides() -> None:
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != here]
    this = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, this)


sys.meta_path.insert(0, _Watcher())  # type: ignore[arg-type]
_run_the_one_that_this_hides()
