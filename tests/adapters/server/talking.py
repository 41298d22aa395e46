"""A client of the server that shares nothing with this process's tapes: a bare socket."""

import json
import socket
from contextlib import contextmanager
from http.client import HTTPResponse
from urllib.parse import urlsplit

from tests.support.provider import KEY

CHAT = "/llmtape/openai/v1/chat/completions"


def question(prompt="Hi", **more):
    return {"model": "gpt-test", "messages": [{"role": "user", "content": prompt}], **more}


@contextmanager
def sending(url, body, path=CHAT, method="POST", **headers):
    """Gives the response, before its body is read. A header that is None is left out."""
    address = urlsplit(url)
    content = body if isinstance(body, bytes) else json.dumps(body).encode()
    usual = {"host": address.netloc, "content-type": "application/json"}
    usual |= {"content-length": len(content), "authorization": f"Bearer {KEY}"}
    given = usual | {name.replace("_", "-"): value for name, value in headers.items()}
    lines = [f"{name}: {value}" for name, value in given.items() if value is not None]
    with socket.create_connection((address.hostname, address.port), timeout=30) as connection:
        head = "\r\n".join([f"{method} {path} HTTP/1.1", *lines, "", ""])
        connection.sendall(head.encode() + content)
        with HTTPResponse(connection) as response:
            response.begin()
            yield response


def post(url, body, *args, **headers):
    with sending(url, body, *args, **headers) as response:
        return response.status, json.loads(response.read())


def chat(url, prompt="Hi", **headers):
    """The answer's text, or the error's message."""
    status, body = post(url, question(prompt), **headers)
    return body["choices"][0]["message"]["content"] if status == 200 else body["error"]["message"]
