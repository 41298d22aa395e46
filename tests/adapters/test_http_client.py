"""What is special to http.client and urllib. `test_stacks.py` has what all clients share."""

import contextlib
import gzip
import http.client
import io
import json
import socket
import subprocess
import sys
import threading
import urllib.error
import urllib.request
import xmlrpc.client
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import pytest

import llmtape
from tests.support import wire
from tests.support.stacks import BODY, PATH

CONTENT = json.dumps(BODY).encode()


@pytest.fixture
def each_mode(set_mode, monkeypatch):
    """Gives a tape that records, and then one that replays with no socket and no look-up."""

    def each_mode(**options):
        set_mode("record")
        yield llmtape.tape("t", **options)
        set_mode("replay")
        with monkeypatch.context() as patches:
            patches.setattr(socket, "getaddrinfo", lambda *_, **__: pytest.fail("a look-up"))
            patches.setattr(socket.socket, "connect", lambda *_: pytest.fail("a connection"))
            yield llmtape.tape("t", **options)

    return each_mode


class Echo(BaseHTTPRequestHandler):
    """Keeps its connections open, and answers with the path."""

    protocol_version = "HTTP/1.1"

    def do_POST(self):
        self.rfile.read(int(self.headers.get("content-length", 0)))
        self.server.ports.append(self.client_address[1])
        name = self.path.rpartition("/")[2]
        status, body = int(name) if name.isdecimal() else 200, json.dumps(name).encode()
        self.send_response(status)
        self.send_header("Content-Type", "text/plain" if name == "text" else "application/json")
        self.send_header("Content-Length", len(body) + (name == "short"))
        self.send_header("Link", "<a>")
        self.send_header("Link", "<b>")
        self.end_headers()
        if status == 200 and self.command != "HEAD":
            self.wfile.write(body)
        self.close_connection = name == "short"

    do_GET = do_HEAD = do_POST

    def log_message(self, *_):
        pass


@pytest.fixture
def echo():
    with ThreadingHTTPServer(("127.0.0.1", 0), Echo) as server:
        server.ports, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def connected(url, kind=http.client.HTTPConnection):
    return contextlib.closing(kind(urlsplit(url).netloc, timeout=5))


def ask(connection, path, method="POST", body=None):
    connection.request(method, path, body)
    return connection.getresponse().read()


def test_one_connection_serves_taped_and_untaped_requests(echo, set_mode):
    for mode, sent in ("record", 5), ("replay", 3):
        set_mode(mode)
        with connected(echo.url) as connection:
            assert ask(connection, "/before") == b'"before"'
            with llmtape.tape("t", endpoints="localhost/taped") as t:
                for path in "/taped/a", "/between", "/taped/b":
                    assert json.loads(ask(connection, path)) == path.rpartition("/")[2]
            assert ask(connection, "/after") == b'"after"'
            assert type(connection.sock) is socket.socket
        assert (t.call_count, len(echo.ports), len(set(echo.ports))) == (2, sent, 1)
        echo.ports.clear()


def test_a_stream_that_is_left_does_not_spoil_the_next_answer(echo, each_mode):
    for tape in each_mode(endpoints="localhost"):
        with tape, connected(echo.url) as connection:
            connection.request("GET", "/text")
            with connection.getresponse() as response:
                assert response.read(2) == b'"t'
            assert ask(connection, "/next") == b'"next"'


@pytest.mark.parametrize(
    ("method", "path", "status"),
    [("HEAD", "/text", 200), ("POST", "/204", 204), ("GET", "/304", 304)],
)
def test_an_answer_with_no_body(method, path, status, echo, each_mode):
    for tape in each_mode(endpoints="localhost", record_errors=True):
        with tape, connected(echo.url) as connection:
            connection.request(method, path)
            response = connection.getresponse()
            assert (response.status, response.read()) == (status, b"")
            assert ask(connection, "/next") == b'"next"'
    assert len(set(echo.ports)) == 1


def test_repeated_headers_stay_apart_while_recording(echo):
    with (
        llmtape.tape(mode="record", endpoints="localhost"),
        urllib.request.urlopen(echo.url) as response,
    ):
        assert response.headers.get_all("link") == ["<a>", "<b>"]


def test_a_body_that_is_shorter_than_its_length_is_cut(echo, each_mode):
    for tape in each_mode(endpoints="localhost", record_errors=True):
        with tape, connected(echo.url) as connection, pytest.raises(http.client.IncompleteRead):
            ask(connection, "/short")


@pytest.mark.parametrize("is_chunked", [False, True])
def test_a_request_that_is_sent_bit_by_bit(is_chunked, public_url, provider, each_mode):
    pieces = [CONTENT[:9], b"\r\n\r\n"[: 4 * is_chunked], CONTENT[9:]]
    header = ("Transfer-Encoding", "chunked") if is_chunked else ("Content-Length", len(CONTENT))
    whole = b"".join(pieces)
    if is_chunked:
        pieces = [b"%x\r\n%b\r\n" % (len(piece), piece) for piece in [*pieces, b""]]
    provider.queue(wire.whole([1]))
    for tape in each_mode():
        with tape, connected(public_url) as connection:
            connection.putrequest("POST", PATH)
            connection.putheader(*header)
            connection.endheaders()
            connection.send(pieces[0][:-2])
            connection.send(io.BytesIO(pieces[0][-2:]))
            connection.send(iter(pieces[1:]))
            assert connection.getresponse().read() == b"[1]"
    assert [seen.body for seen in provider.requests] == [whole]


def test_a_body_that_is_not_whole_is_not_sent(public_url, provider):
    with llmtape.tape(mode="record"), connected(public_url) as connection:
        connection.request("POST", PATH, b"{", {"Content-Length": "2"})
        with pytest.raises(http.client.ResponseNotReady, match="not whole"):
            connection.getresponse()
    assert provider.requests == []


class OwnSocket(http.client.HTTPConnection):
    """As httplib2's connection."""

    def connect(self):
        self.sock = socket.create_connection((self.host, self.port))


@pytest.mark.parametrize("kind", [http.client.HTTPConnection, OwnSocket])
def test_connecting_first_is_put_off(kind, public_url, provider, each_mode, caplog):
    for tape in each_mode(endpoints="provider.test/v1"):
        with tape, connected(public_url, kind) as connection:
            connection.connect()
            connection.sock.settimeout(3)
            assert b"Answer 1" in ask(connection, PATH, body=CONTENT)
    provider.queue(wire.raw("ok"))
    with llmtape.tape(endpoints="provider.test/v1"), connected(public_url, kind) as connection:
        connection.connect()
        assert ask(connection, "/orders") == b"ok"
    assert caplog.messages == []


def test_connecting_to_another_host_is_not_put_off(echo):
    with llmtape.tape(), connected(echo.url) as connection:
        connection.connect()
        assert type(connection.sock) is socket.socket


def test_using_the_socket_itself_is_refused(public_url):
    with (
        pytest.raises(llmtape.TapeUnsupportedError, match="can't be replayed"),
        llmtape.tape(endpoints="provider.test"),
        connected(public_url) as connection,
    ):
        connection.connect()
        connection.sock.sendall(b"GET / HTTP/1.1\r\n\r\n")


def test_urlopen_gives_a_stream_line_by_line(public_url, provider, each_mode):
    provider.queue(stream := wire.stream("data: 1\n\n", "data: 2\n\n"))
    gate = wire.held(stream, after=1)
    url = public_url + "/v1/threads/runs"  # Such events would be no whole answer to a chat.
    for tape in each_mode(endpoints=["provider.test"]):
        with tape, urllib.request.urlopen(url, CONTENT) as response:
            assert response.readline() == b"data: 1\n"
            gate.set()
            assert list(response) == [b"\n", b"data: 2\n", b"\n"]


def test_urlopen_follows_a_redirect_and_raises_its_http_error(public_url, provider, each_mode):
    provider.queue(wire.raw(status=302, headers={"location": "/moved"}), wire.failure(400, "No."))
    for tape in each_mode():
        with tape, pytest.raises(urllib.error.HTTPError) as caught:
            urllib.request.urlopen(public_url + PATH, CONTENT)
        with caught.value as error:
            assert (error.code, error.url) == (400, f"{public_url}/moved")
            assert json.load(error)["error"]["message"] == "No."


@pytest.mark.parametrize("kind", [ConnectionRefusedError, TimeoutError, socket.gaierror])
def test_a_failure_to_connect_is_a_url_error(kind, echo, each_mode, monkeypatch):
    def fail(*_):
        raise kind("It failed")

    monkeypatch.setattr(socket, "create_connection", fail)
    for tape in each_mode(record_errors=True):
        with tape, pytest.raises(urllib.error.URLError, match="It failed") as caught:
            urllib.request.urlopen(echo.url + PATH, CONTENT)
        assert isinstance(caught.value.reason, kind)


def test_a_scripted_exception_is_no_url_error(public_url):
    with llmtape.tape(script=[ConnectionRefusedError()]), pytest.raises(ConnectionRefusedError):
        urllib.request.urlopen(public_url + PATH, CONTENT)


@pytest.mark.parametrize(
    ("encoding", "packed"),
    [
        ("gzip", gzip.compress(b"pla") + gzip.compress(b"in")),
        ("deflate, gzip", gzip.compress(zlib.compress(b"plain"))),
        ("identity", b"plain"),
    ],
    ids=["gzip", "both", "identity"],
)
def test_an_answer_arrives_decompressed(encoding, packed, public_url, provider, each_mode):
    provider.queue(wire.raw(packed, headers={"content-encoding": encoding}))
    for tape in each_mode():
        with tape, urllib.request.urlopen(public_url + PATH, CONTENT) as response:
            assert (response.read(), response.headers["content-encoding"]) == (b"plain", None)


def test_an_encoding_with_no_decoder_is_refused(public_url, provider, cassettes, monkeypatch):
    monkeypatch.setattr("urllib3.HTTPResponse.CONTENT_DECODERS", ["gzip"])
    provider.queue(wire.raw("?", headers={"content-encoding": "br"}))
    with pytest.raises(llmtape.TapeUnsupportedError, match="brotli"), llmtape.tape(mode="record"):
        urllib.request.urlopen(public_url + PATH, CONTENT)
    assert cassettes() == []


def test_xmlrpc(public_url, provider, each_mode):
    answer = gzip.compress(xmlrpc.client.dumps((3,), methodresponse=True).encode())
    provider.queue(wire.raw(answer, content_type="text/xml", headers={"content-encoding": "gzip"}))
    for tape in each_mode(endpoints="provider.test"):
        with tape, xmlrpc.client.ServerProxy(public_url) as server:
            assert server.add(1, 2) == 3


IMPORTED_LATE = """
import sys, llmtape

with llmtape.tape(script=["Scripted"]):
    assert "http.client" not in sys.modules
    from urllib.request import urlopen
    print(urlopen(sys.argv[1], sys.argv[2].encode()).read())
assert "urllib3" not in sys.modules
"""


def test_it_may_first_be_imported_inside_a_tape(provider):
    command = [sys.executable, "-c", IMPORTED_LATE, provider.url + PATH, CONTENT.decode()]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.stderr, "Scripted" in result.stdout) == ("", True)
