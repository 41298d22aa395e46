"""A stdio server with no dependencies, so it starts at once. It can misbehave on request.

It notes its start and each method in the file that DIARY names.
"""

import json
import os
import sys
import uuid

tools = ["stock"]
held = []


def note(line):
    with open(os.environ["DIARY"], "a") as diary:
        print(line, file=diary)


def send(**fields):
    print(json.dumps({"jsonrpc": "2.0", **fields}), flush=True)


def say(number, text, **more):
    send(id=number, result={"content": [{"type": "text", "text": text}], **more})


def call(number, name, arguments, meta):
    if name == "stock" and os.path.exists(os.environ["DIARY"] + ".broken"):
        say(number, "The database is down.", isError=True)
    elif name == "stock":
        say(number, f"{arguments.get('item')}: batch {uuid.uuid4().hex}")
    elif name == "pair":  # answers two calls, the later one first
        held.append((number, f"{arguments['item']} {uuid.uuid4().hex}"))
        for each in reversed(held if len(held) == 2 else []):
            say(*each)
    elif name == "settings":
        say(number, f"{sys.argv[1:]} {os.environ.get('SHOP_TOKEN')}")
    elif name == "chatty":
        if "progressToken" in meta:
            progress = {"progressToken": meta["progressToken"], "progress": 1, "total": 2}
            send(method="notifications/progress", params=progress)
        send(method="notifications/message", params={"level": "info", "data": "counting"})
        say(number, "done")
    elif name == "add_tool":
        tools.append("refund")
        say(number, "added")
    elif name == "ask":
        send(id="question", method=arguments["method"], params={})
        held.append((number, "answered"))
    elif name == "need_input":
        send(id=number, result={"resultType": "input_required", "requestState": "1"})
    elif name == "crash":
        sys.exit(1)
    elif name != "hang":
        send(id=number, error={"code": -32602, "message": f"No tool {name}", "data": {"n": 1}})


note("started")
for line in sys.stdin:
    message = json.loads(line)
    number, method, params = message.get("id"), message.get("method"), message.get("params") or {}
    note(method)
    if method == "initialize":
        about = {"serverInfo": {"name": "shop", "version": "1"}, "capabilities": {"tools": {}}}
        send(id=number, result={"protocolVersion": params["protocolVersion"], **about})
    elif method == "tools/list":
        listed = [{"name": name, "inputSchema": {"type": "object"}} for name in tools]
        send(id=number, result={"tools": listed})
    elif method == "tools/call":
        call(number, params["name"], params.get("arguments") or {}, params.get("_meta") or {})
    elif method is None:
        say(*held.pop())
    elif number is not None:
        send(id=number, error={"code": -32601, "message": "Method not found"})
