"""A fake provider for Realtime, Responses and Gemini Live on loopback. It is no model.

It repeats what it is told. Asked about the weather, it calls the tool `weather`. Its ids differ in
each session.
"""

import base64
import contextlib
import datetime
import hashlib
import ipaddress
import json
import logging
import re
import socket
import ssl
import threading
import uuid
from collections import deque

from websockets.exceptions import ConnectionClosed
from websockets.sync.server import serve

from tests.support.provider import KEY

UTTERANCE = 9600  # bytes of audio after which it answers unasked, if `turn_detection` is set
GEMINI = "/ws/google.ai.generativelanguage.v1beta.GenerativeService.BidiGenerateContent"
_QUIET = logging.Logger("fake provider", logging.CRITICAL)


def sound(seed, size=4800):
    return hashlib.shake_256(seed.encode()).digest(size)


def new_id(prefix):
    return f"{prefix}_{uuid.uuid4().hex[:22]}"


class SocketProvider:
    def __init__(self, certificate=None):
        self.requests, self.frames, self._queued = [], [], deque()
        self.refusals = deque()  # the statuses of the next handshakes
        tls = certificate and ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        if tls:
            tls.load_cert_chain(certificate)
        options = {"process_request": self._check, "max_size": None, "compression": None}
        self._server = serve(self._handle, "127.0.0.1", 0, ssl=tls, logger=_QUIET, **options)
        self.port = self._server.socket.getsockname()[1]
        self.url = f"http{'s' * bool(tls)}://127.0.0.1:{self.port}"
        self.ws = self.url.replace("http", "ws")
        self.env = {"OPENAI_BASE_URL": f"{self.url}/v1", "OPENAI_API_KEY": KEY}
        self._thread = threading.Thread(target=self._server.serve_forever, daemon=True)
        self._thread.start()

    def queue(self, *handlers):
        """These serve the next connections, each as a function of a `Line`."""
        self._queued.extend(handlers)

    def stop(self):
        if self._thread.is_alive():
            self._server.shutdown()
            self._thread.join()

    def _check(self, connection, request):
        self.requests.append(request)
        if self.refusals:
            return connection.respond(self.refusals.popleft(), "No such model, or no such key.")
        return None

    def _handle(self, connection):
        path = connection.request.path
        usual = live if "Bidi" in path else responses if "/responses" in path else realtime
        with contextlib.suppress(ConnectionClosed):
            (self._queued.popleft() if self._queued else usual)(Line(connection, self.frames))


class Line:
    def __init__(self, connection, log):
        self.connection, self._log = connection, log

    def __iter__(self):
        return iter(self.read, None)

    def read(self):
        self._log.append(frame := json.loads(self.connection.recv()))
        return frame

    def send(self, type, **fields):
        self.connection.send(json.dumps({"type": type, "event_id": new_id("event"), **fields}))

    def drop(self):
        self.connection.socket.shutdown(socket.SHUT_RDWR)


def answer_to(item):
    """Its words, or None for a call of the tool."""
    if "output" in item:
        return f"The tool says: {item['output']}"
    content = item["content"]
    text = content if isinstance(content, str) else content[0]["text"]
    return None if "weather" in text else f"You said: {text}"


def realtime(line, turns=None):
    line.send("session.created", session={"id": new_id("sess"), "type": "realtime"})
    last, heard, session = {"content": "nothing"}, b"", {}
    while turns != 0:
        frame = line.read()
        kind = frame["type"]
        if kind == "session.update":
            session |= frame["session"]
            line.send("session.updated", session={"type": "realtime"} | session)
        elif kind == "conversation.item.create":
            last = {"id": new_id("item"), "status": "completed"} | frame["item"]
            line.send("conversation.item.added", item=last)
        elif kind == "response.cancel":
            error = {"type": "invalid_request_error", "message": "No active response."}
            line.send("error", error=error | {"event_id": frame.get("event_id")})
        elif kind == "input_audio_buffer.append":
            heard += base64.b64decode(frame["audio"])
        is_over = session.get("turn_detection") and len(heard) >= UTTERANCE
        if is_over or kind == "input_audio_buffer.commit":
            line.send("input_audio_buffer.committed", item_id=new_id("item"))
            last, heard = {"content": f"a sound like {heard[:2].hex()}"}, b""
        if is_over or kind == "response.create":
            respond(line, answer_to(last))
            turns = turns and turns - 1


def respond(line, text, audio=None):
    id, item = new_id("resp"), {"id": new_id("item"), "status": "completed"}
    place = {"response_id": id, "item_id": item["id"], "output_index": 0}
    line.send("response.created", response={"id": id, "status": "in_progress", "output": []})
    if text is None:
        call = {"call_id": new_id("call"), "name": "weather", "arguments": '{"city":"Oslo"}'}
        item |= {"type": "function_call", **call}
        line.send("response.output_item.added", **place, item=item | {"status": "in_progress"})
        line.send("response.function_call_arguments.done", **place, **call)
    else:
        item |= {"type": "message", "role": "assistant", "content": []}
        line.send("response.output_item.added", **place, item=item | {"status": "in_progress"})
        place["content_index"] = 0
        words = re.findall(r"\s*\S{1,12}", text)
        for word, chunk in zip(words, audio or map(sound, words), strict=False):
            line.send("response.output_audio_transcript.delta", **place, delta=word)
            delta = base64.b64encode(chunk).decode()
            line.send("response.output_audio.delta", **place, delta=delta)
        line.send("response.output_audio.done", **place)
        line.send("response.output_audio_transcript.done", **place, transcript=text)
        item["content"] = [{"type": "output_audio", "transcript": text}]
    line.send("response.output_item.done", response_id=id, output_index=0, item=item)
    usage = {"input_tokens": 100, "output_tokens": 50, "total_tokens": 150}
    usage["input_token_details"] = {"text_tokens": 60, "audio_tokens": 40, "cached_tokens": 0}
    usage["output_token_details"] = {"text_tokens": 20, "audio_tokens": 30}
    done = {"id": id, "status": "completed", "output": [item], "usage": usage}
    line.send("response.done", response=done)


def responses(line):
    for frame in line:
        given = frame["input"]
        text = answer_to({"content": given} if isinstance(given, str) else given[-1])
        response = {"id": new_id("resp"), "object": "response", "model": frame["model"]}
        line.send("response.created", response=response | {"status": "in_progress", "output": []})
        item = {"id": new_id("item"), "status": "completed"}
        if text is None:
            item |= {"type": "function_call", "call_id": new_id("call"), "name": "weather"}
            item["arguments"] = '{"city":"Oslo"}'
        else:
            for word in re.findall(r"\s*\S+", text):
                line.send("response.output_text.delta", item_id=item["id"], delta=word)
            part = {"type": "output_text", "text": text, "annotations": []}
            item |= {"type": "message", "role": "assistant", "content": [part]}
        usage = {"input_tokens": 100, "output_tokens": 50, "total_tokens": 150}
        usage["input_tokens_details"] = {"cached_tokens": 0}
        usage["output_tokens_details"] = {"reasoning_tokens": 0}
        response |= {"status": "completed", "output": [item], "usage": usage}
        line.send("response.completed", response=response)


def live(line):
    def send(**fields):
        line.connection.send(json.dumps(fields, indent=2).encode())

    line.read()
    send(setupComplete={})
    for frame in line:
        [(kind, said)] = frame.items()
        if "tool" in kind:
            [result] = said["functionResponses"][0]["response"].values()
            text = answer_to({"output": result})
        elif "turns" in said or "text" in said:
            text = answer_to({"content": said.get("text") or said["turns"][-1]["parts"]})
        elif "audioStreamEnd" in said:
            text = "You made a sound."
        else:
            continue
        if text is None:
            call = {"id": new_id("call"), "name": "weather", "args": {"city": "Oslo"}}
            send(toolCall={"functionCalls": [call]})
            continue
        for word in re.findall(r"\s*\S+", text):
            send(serverContent={"outputTranscription": {"text": word}})
            audio = {
                "mimeType": "audio/pcm",
                "data": base64.urlsafe_b64encode(sound(word)).decode(),
            }
            send(serverContent={"modelTurn": {"role": "model", "parts": [{"inlineData": audio}]}})
        count = "candidates" if "aiplatform" in line.connection.request.path else "response"
        usage = {"promptTokenCount": 100, f"{count}TokenCount": 50, "totalTokenCount": 150}
        send(serverContent={"turnComplete": True}, usageMetadata=usage)


def write_certificate(path):
    """For 127.0.0.1, with its key. Gemini Live insists on TLS."""
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=test")
    now, day = datetime.datetime.now(datetime.timezone.utc), datetime.timedelta(1)
    address = x509.IPAddress(ipaddress.ip_address("127.0.0.1"))
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(x509.SubjectAlternativeName([address]), False)
        .sign(key, hashes.SHA256())
    )
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain)
    path.write_bytes(certificate.public_bytes(pem) + private)
    return path
