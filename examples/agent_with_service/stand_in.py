"""A local server in the place of a model, so that the example needs no key.

Its answers are made up: it looks up order A7, refunds it if it is lost, and then repeats what
the last tool gave.
"""

import json
from http.server import BaseHTTPRequestHandler


def calling(tool):
    function = {"name": tool, "arguments": '{"order": "A7"}'}
    return {"tool_calls": [{"id": tool, "type": "function", "function": function}]}


def turn_after(message):
    if message["role"] != "tool":
        return calling("find_order")
    if "lost" in message["content"]:
        return calling("refund")
    return {"content": f"A made-up answer to: {message['content']}"}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        message = {"role": "assistant", **turn_after(request["messages"][-1])}
        reason = "tool_calls" if "tool_calls" in message else "stop"
        answer = {
            "id": "made-up",
            "object": "chat.completion",
            "created": 1,
            "model": "stand-in",
            "choices": [{"index": 0, "message": message, "finish_reason": reason}],
        }
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    def log_message(self, *args):
        pass
