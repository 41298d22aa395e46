"""A local server in the place of a model, so that the example needs no key.

Its answers are made up: it calls both tools, and then repeats what they gave.
"""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

CALLS = [
    {"id": name, "type": "function", "function": {"name": name, "arguments": arguments}}
    for name, arguments in [("now", "{}"), ("find_order", '{"id": "A7"}')]
]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        results = [each["content"] for each in request["messages"] if each["role"] == "tool"]
        said = (
            {"content": "At {} I found {}.".format(*results)} if results else {"tool_calls": CALLS}
        )
        answer = {"choices": [{"index": 0, "message": {"role": "assistant", **said}}]}
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    def log_message(self, *args):
        pass


@contextmanager
def serving():
    """Gives the base URL."""
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/v1"
        server.shutdown()
