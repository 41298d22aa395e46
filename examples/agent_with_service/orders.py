"""The shop's REST service. `python orders.py` serves it on the port that the agent expects."""

import json
from http.server import BaseHTTPRequestHandler, HTTPServer

ANSWERS = {
    "GET /orders/A7": {"id": "A7", "status": "lost"},
    "POST /orders/A7/refund": {"refunded": 25},
    "POST /orders/A7/escalate": {"ticket": 101},
}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.rfile.read(int(self.headers.get("content-length", 0)))
        answer = ANSWERS.get(f"{self.command} {self.path}")
        self.send_response(200 if answer else 404)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    do_POST = do_GET

    def log_message(self, *args):
        pass


if __name__ == "__main__":
    HTTPServer(("127.0.0.1", 8001), Handler).serve_forever()
