"""A stand-in for OpenAI, so that you can follow the tutorial and the guides with no API key.

It is not a model. It makes its answers up from the words in a request, and says so in each.
"""

import json
from http.server import BaseHTTPRequestHandler, HTTPServer


def answer(request):
    return chat(request) if "messages" in request else response(request)


def response(request):
    text = {"type": "output_text", "text": f"A made-up answer to: {request['input']}"}
    message = {"type": "message", "role": "assistant", "content": [text]}
    return {"object": "response", "model": "stand-in", "status": "completed", "output": [message]}


def chat(request):
    prompt, ticket = request["messages"][0]["content"], request["messages"][-1]["content"]
    if "broken" not in ticket:
        action = "reply"
    elif "never refund" in prompt.lower():
        action = "replace"
    else:
        action = "refund"
    message = {"role": "assistant", "content": json.dumps({"action": action, "made_up": True})}
    choice = {"index": 0, "message": message, "finish_reason": "stop"}
    return {"object": "chat.completion", "model": "stand-in", "choices": [choice]}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(answer(request)).encode())


if __name__ == "__main__":
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        url = f"http://127.0.0.1:{server.server_port}/v1"
        print(f"export OPENAI_BASE_URL={url} OPENAI_API_KEY=stand-in", flush=True)
        server.serve_forever()
