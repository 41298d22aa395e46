"""A stand-in for OpenAI, so that you can follow the tutorial and the guides with no API key.

It is not a model. It makes its answers up from the words in a request, and says so in each.
It also stands in for the order service that the agent in agents.md calls.
"""

import json
from http.server import BaseHTTPRequestHandler, HTTPServer


def answer(path, body):
    if path.startswith("/orders/"):
        return {"status": "refunded" if path.endswith("/refund") else "lost"}
    request = json.loads(body)
    if "messages" not in request:
        return response(request)
    return agent_turn(request) if "tools" in request else triage(request)


def response(request):
    text = {"type": "output_text", "text": f"A made-up answer to: {request['input']}"}
    message = {"type": "message", "role": "assistant", "content": [text]}
    return {"object": "response", "model": "stand-in", "status": "completed", "output": [message]}


def triage(request):
    prompt, ticket = request["messages"][0]["content"], request["messages"][-1]["content"]
    if "broken" not in ticket:
        action = "reply"
    elif "never refund" in prompt.lower():
        action = "replace"
    else:
        action = "refund"
    return completion("stop", content=json.dumps({"action": action, "made_up": True}))


def agent_turn(request):
    """Looks up order A7, refunds it if it is lost, and then repeats what the last tool gave."""
    last = request["messages"][-1]
    if last["role"] == "tool" and "lost" not in last["content"]:
        return completion("stop", content=f"A made-up answer to: {last['content']}")
    tool = "refund" if last["role"] == "tool" else "find_order"
    function = {"name": tool, "arguments": '{"order": "A7"}'}
    call = {"id": f"call_{len(request['messages'])}", "type": "function", "function": function}
    return completion("tool_calls", tool_calls=[call])


def completion(finish_reason, **fields):
    message = {"role": "assistant", **fields}
    choice = {"index": 0, "message": message, "finish_reason": finish_reason}
    return {"object": "chat.completion", "model": "stand-in", "choices": [choice]}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        if self.headers["authorization"] == "Bearer revoked":
            self.send_error(401)
            return
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(answer(self.path, body)).encode())

    do_GET = do_POST


if __name__ == "__main__":
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        url = f"http://127.0.0.1:{server.server_port}"
        print(f"export OPENAI_BASE_URL={url}/v1 OPENAI_API_KEY=stand-in SHOP_URL={url}", flush=True)
        server.serve_forever()
