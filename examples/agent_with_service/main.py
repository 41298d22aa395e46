"""Records the tests into a temporary folder, stops both servers, and runs the tests offline."""

import os
import subprocess
import sys
import tempfile
import threading
from contextlib import contextmanager
from http.server import HTTPServer

import orders
import stand_in


@contextmanager
def serving(handler):
    """Gives the server's URL."""
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def pytest(*flags, **env):
    command = [sys.executable, "-m", "pytest", "-q", *flags]
    here = os.path.dirname(os.path.abspath(__file__))
    if status := subprocess.call(command, cwd=here, env=os.environ | env):
        sys.exit(status)


with tempfile.TemporaryDirectory() as folder:
    os.environ["LLMTAPE_CASSETTE_DIR"] = folder
    os.environ.pop("OPENAI_API_KEY", None)

    with serving(stand_in.Handler) as model, serving(orders.Handler) as shop:
        os.environ.update(OPENAI_BASE_URL=f"{model}/v1", ORDERS_URL=shop)
        print("Recording from the stand-in, whose answers are made up:", flush=True)
        pytest("--llm-record=record-missing", OPENAI_API_KEY="stand-in")

    print("\nReplaying with no key, no model and no service:", flush=True)
    pytest("--llm-record=replay", "--llm-block-network")
