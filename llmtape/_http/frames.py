"""A WebSocket's frames, and the `Answer` that holds them.

Its content is an event stream with one event for each frame, so secrets and masked values are
found as in any stream. The audio lies beside that, and a frame has only its number of bytes.
"""

import json
import re
from base64 import b64decode, b64encode, urlsafe_b64encode
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import lru_cache
from io import BytesIO
from typing import Any

from llmtape._http.framing import SSE, compact
from llmtape._http.messages import Answer
from llmtape._http.rewrite import MAX_DEPTH

SWITCHED = 101  # the status of a connection that has opened
DROPPED = 1006  # the code for an end with no close frame
# The kinds of frames. `opening` holds the place of one that is stored in the request.
TEXT, BINARY, CLOSE, CLIENT, OPENING, AUDIO = None, "binary", "close", "client", "opening", "audio"
SENT, RECEIVED = "sent", "recv"  # the two sides' audio, and the extensions of its side files
SIZE = "$audio"
_MARKER = re.compile(r'\{\s*"\$audio":\s*(-?\d+)(?:,\s*"url_safe":\s*(\w+))?\s*}')
_with_sorted_keys = lru_cache(lambda text: json.dumps(json.loads(text), sort_keys=True))


class Frame:
    def __init__(self, kind: str | None, value: Any, text: str = "", audio: Any = b"") -> None:
        """`value` is JSON, or a string for other text. `audio` is given only to play the frame."""
        self.kind, self.value, self.text, self.audio = kind, value, text or compact(value), audio
        self.is_clients = kind in (CLIENT, OPENING, AUDIO)
        self.size = sum(int(size) for size, _ in _MARKER.findall(self.text))  # of its audio

    def with_size(self, size: int) -> "Frame":
        sizes = iter([size])
        text = _MARKER.sub(lambda _: f'{{"{SIZE}":{next(sizes, 0)}}}', self.text)
        return Frame(self.kind, json.loads(text), text)

    @property
    def label(self) -> str:
        """What a frame of audio says around that, such as the rate."""
        return _with_sorted_keys(_MARKER.sub(f'{{"{SIZE}":0}}', self.text))


def read(data: bytes, is_binary: bool, audio: bytearray) -> Any:
    """A frame's value. Its audio moves to `audio`. A binary frame that is no JSON is all audio."""

    def move(text: str) -> object:
        with suppress(ValueError):
            sound, is_url_safe = b64decode(text, b"-_"), "-" in text or "_" in text
            if sound and _base64(sound, is_url_safe) == text:
                audio.extend(sound)
                return {SIZE: len(sound)} | ({"url_safe": True} if is_url_safe else {})
        return text

    with suppress(ValueError, RecursionError):
        if data.lstrip().startswith((b"{", b"[")):
            return _map_base64(json.loads(data.decode()), move)
    if not is_binary:
        return data.decode(errors="replace")
    audio.extend(data)
    return {SIZE: len(data)}


def write(frame: Frame) -> bytes:
    """The data of a server's frame."""

    def filled(marker: re.Match[str]) -> str:
        return f'"{_base64(audio.read(int(marker[1])), marker[2] == "true")}"'

    audio = BytesIO(frame.audio)
    if isinstance(frame.value, str):
        return frame.value.encode(errors="backslashreplace")
    if frame.kind == BINARY and frame.value == {SIZE: frame.size}:
        return audio.read()
    return _MARKER.sub(filled, frame.text).encode()


def is_sound(frame: Frame) -> bool:
    """Whether a client's frame only streams audio, unlike a message that has some in it."""
    value = frame.value if isinstance(frame.value, dict) else {}
    is_input = str(value.get("type")).endswith(".append") or "realtime" in "".join(value)
    return SIZE in value or (is_input and frame.size > 0)


def as_answer(frames: Iterable[Frame], status: int = 200) -> Answer:
    content = b"".join(SSE.write(frame.text, frame.kind) for frame in frames)
    return Answer(status, {"content-type": SSE.content_type}, content)


def frames_in(content: bytes) -> list[Frame]:
    return [_parse(event.name, event.data or "") for event in SSE.events(content)]


# For a transcript, which is checked, looked into and played. No caller may change these in place.
shared_frames_in = lru_cache(1)(frames_in)


def _parse(kind: str | None, text: str) -> Frame:
    with suppress(ValueError):
        if isinstance(value := json.loads(text), (dict, list, str)):
            return Frame(kind, value, text if text.isascii() else "")
    return Frame(kind, text)  # Text that was typed into a cassette has no quotes around it.


def _map_base64(value: Any, change: Callable[[str], object], depth: int = 0) -> Any:
    """Changes the audio in place, in each field where an API has some."""
    if depth > MAX_DEPTH // 2:
        raise RecursionError
    if isinstance(value, dict):
        media = str(value.get("mimeType") or value.get("mime_type"))
        for name, item in value.items():
            is_audio = (
                name == "audio"
                or (name == "data" and media.startswith("audio/"))
                or (name == "delta" and str(value.get("type")).endswith("audio.delta"))
            )
            is_moved = is_audio and isinstance(item, str)
            value[name] = change(item) if is_moved else _map_base64(item, change, depth + 1)
    elif isinstance(value, list):
        value[:] = [_map_base64(item, change, depth + 1) for item in value]
    return value


def _base64(sound: bytes, is_url_safe: bool) -> str:
    return (urlsafe_b64encode if is_url_safe else b64encode)(sound).decode()
