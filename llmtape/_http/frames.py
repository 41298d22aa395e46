"""A WebSocket's frames, and the `Answer` that holds them.

Its content is an event stream with one event for each frame, so secrets and masked values are
found as in any stream. The audio lies beside that, and a frame has only its number of bytes.
"""

import json
from base64 import b64decode, b64encode, urlsafe_b64encode
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, NamedTuple

from llmtape._http.framing import SSE, compact
from llmtape._http.messages import Answer
from llmtape._http.rewrite import MAX_DEPTH

SWITCHED = 101  # the status of a connection that has opened
DROPPED = 1006  # the code for an end with no close frame
# The kinds of frames. `opening` holds the place of one that is stored in the request.
TEXT, BINARY, CLOSE, CLIENT, OPENING, AUDIO = None, "binary", "close", "client", "opening", "audio"
SENT, RECEIVED = "sent", "recv"  # the two sides' audio, and the extensions of its side files
SIZE = "$audio"


class Frame(NamedTuple):
    kind: str | None
    value: Any  # JSON. Any other text is a string.

    @property
    def is_clients(self) -> bool:
        return self.kind in (CLIENT, OPENING, AUDIO)

    @property
    def size(self) -> int:
        """Of its audio."""
        sizes: list[int] = []
        _map_audio(self.value, lambda marker: sizes.append(marker[SIZE]))
        return sum(sizes)

    @property
    def label(self) -> str:
        """What a frame of audio says around that, such as the rate."""
        return json.dumps(with_size(self.value, 0), sort_keys=True)


def read(data: bytes, is_binary: bool, audio: bytearray) -> Any:
    """A frame's value. Its audio moves to `audio`. A binary frame that is no JSON is all audio."""

    def move(text: str) -> object:
        with suppress(ValueError):
            sound, is_url_safe = b64decode(text, b"-_"), "-" in text or "_" in text
            marker = {SIZE: len(sound)} | ({"url_safe": True} if is_url_safe else {})
            if sound and _base64(sound, marker) == text:
                audio.extend(sound)
                return marker
        return text

    with suppress(ValueError, RecursionError):
        if data.lstrip().startswith((b"{", b"[")):
            return _map_base64(json.loads(data.decode()), move)
    if not is_binary:
        return data.decode(errors="replace")
    audio.extend(data)
    return {SIZE: len(data)}


def write(frame: Frame, audio: memoryview) -> bytes:
    """The data of a server's frame, whose audio is at the start of `audio`."""

    def filled(marker: dict[str, Any]) -> str:
        nonlocal audio
        sound, audio = audio[: marker[SIZE]], audio[marker[SIZE] :]
        return _base64(sound, marker)

    if isinstance(frame.value, str):
        return frame.value.encode(errors="backslashreplace")
    if frame.kind == BINARY and frame.value == {SIZE: frame.size}:
        return bytes(audio[: frame.size])
    return compact(_map_audio(frame.value, filled)).encode()


def is_sound(value: Any) -> bool:
    """Whether a client's frame only streams audio, unlike a message that has some in it."""
    if not isinstance(value, dict):
        return False
    is_input = str(value.get("type")).endswith(".append") or "realtime" in "".join(value)
    return SIZE in value or (is_input and Frame(AUDIO, value).size > 0)


def with_size(value: Any, size: int) -> Any:
    sizes = iter([size])
    return _map_audio(value, lambda marker: {SIZE: next(sizes, 0)})


def as_answer(frames: Iterable[Frame], status: int = 200) -> Answer:
    content = b"".join(SSE.write(compact(frame.value), frame.kind) for frame in frames)
    return Answer(status, {"content-type": SSE.content_type}, content)


def frames_in(content: bytes) -> list[Frame]:
    frames = []
    for event in SSE.events(content):
        try:
            value = json.loads(event.data or "")
        except ValueError:
            value = None
        # Text that was typed into a cassette has no quotes around it.
        is_read = isinstance(value, dict | list | str)
        frames.append(Frame(event.name, value if is_read else event.data or ""))
    return frames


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


def _map_audio(value: Any, change: Callable[[dict[str, Any]], object]) -> Any:
    if isinstance(value, dict):
        if type(value.get(SIZE)) is int:
            return change(value)
        return {name: _map_audio(item, change) for name, item in value.items()}
    return [_map_audio(item, change) for item in value] if isinstance(value, list) else value


def _base64(sound: bytes | memoryview, marker: dict[str, Any]) -> str:
    return (urlsafe_b64encode if marker.get("url_safe") else b64encode)(sound).decode()
