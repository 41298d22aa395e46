"""A WebSocket connection as a cassette's `transcript`, and back.

Each item is a frame of the client's, a close, or a run of the server's frames, packed as a stream.
"""

import json
import re
from itertools import islice
from pathlib import Path
from typing import Any

from llmtape._cassette import json_text, side_files
from llmtape._cassette.format_error import MAX_BYTES, TOO_LARGE, FormatError, under
from llmtape._cassette.schema import check_shape
from llmtape._cassette.streams import pack, unpack
from llmtape._http import frames
from llmtape._http.frames import AUDIO, BINARY, CLIENT, CLOSE, OPENING, RECEIVED, SENT, TEXT
from llmtape._http.framing import SSE
from llmtape._http.messages import Answer

_SERVER = "server"
_ITEMS = (CLIENT, OPENING, AUDIO, _SERVER, CLOSE)
_ENDS_TURN = re.compile(rb'"type":"response\.(?:done|completed)"|"turnComplete":true')
_LONG = 64 * 1024  # bytes of the server's events, past which they go to a side file
_EVENTS = "json"  # its extension


def encode(answer: Answer) -> tuple[list[dict[str, Any]], dict[str, bytes]]:
    content, files = side_files.extract_base64(answer.content)
    items: list[dict[str, Any]] = []
    run: list[bytes] | None = None
    for event in SSE.events(content):
        if event.name in (TEXT, BINARY) or (event.name == AUDIO and run):
            if run is None:
                items.append({_SERVER: (run := [])})
            run.append(event.raw)
            run = None if _ENDS_TURN.search(event.raw) else run
        else:
            items.append({event.name: frames.frames_in(event.raw)[0].value})
            run = None
    runs = [item for item in items if _SERVER in item]
    packed = [pack.pack(b"".join(item[_SERVER])) for item in runs]
    texts = [{"text": each.pop("text")} if "text" in each else {} for each in packed]
    events = json_text.render(packed)
    for number, item in enumerate(runs):  # Of a long session, people read only the words.
        rest = {"events": number} if len(events) > _LONG else packed[number]
        item[_SERVER] = texts[number] | rest
    named = answer.audio | ({_EVENTS: events} if len(events) > _LONG else {})
    return items, files | {side_files.name_for(data, kind): data for kind, data in named.items()}


def decode(entry: dict[str, Any], path: Path, with_audio: bool) -> tuple[bytes, dict[str, bytes]]:
    """The content, and each side's audio."""
    names, sides = entry.get("files", []), (SENT, RECEIVED) if with_audio else ()
    with under("files"):
        kinds = {name.partition(".")[2]: name for name in names}
        audio = {k: side_files.read(path, kinds[k]) for k in sides if k in kinds}
        try:
            events = json.loads(side_files.read(path, kinds[_EVENTS])) if _EVENTS in kinds else []
        except (ValueError, RecursionError):
            raise FormatError("the side file with the events is damaged; restore it") from None
    blocks, size = [], 0
    for number, item in enumerate(entry["transcript"]):
        with under("transcript", number):
            blocks.append(_block(item, events))
            if (size := size + len(blocks[-1])) > MAX_BYTES:
                raise FormatError(f"the transcript {TOO_LARGE}")
    left = {side: len(audio.get(side, b"")) for side in sides}
    unchecked = iter(frames.shared_frames_in(content := b"".join(blocks)))
    for number, block in enumerate(blocks):
        with under("transcript", number):
            for frame in islice(unchecked, len(SSE.split(block))):
                _check(frame, left)
    if entry.get("status") != frames.SWITCHED:
        raise FormatError("a transcript needs `status: 101`", "transcript")
    with under("files"):
        return side_files.restore_base64(content, names, path), audio


def _block(item: Any, events: Any) -> bytes:
    if type(item) is not dict or len(item) != 1 or next(iter(item)) not in _ITEMS:
        raise FormatError(f"an item of a transcript has exactly one of `{'`, `'.join(_ITEMS)}`")
    [(kind, value)] = item.items()
    with under(kind):
        if kind != _SERVER:
            return SSE.write(json_text.render(value).decode(), kind)
        if type(value) is dict and type(number := value.get("events")) is int:
            try:
                value = value | events[number]
            except (LookupError, TypeError, ValueError):
                raise FormatError(f"no side file has the events number {number}") from None
        return unpack.unpack(value)


def _check(frame: frames.Frame, left: dict[str, int]) -> None:
    if frame.kind not in (TEXT, BINARY, *_ITEMS):
        raise FormatError(f"`event` must be `binary` or `audio`, not {frame.kind!r:.40}")
    if frame.kind == CLOSE:
        check_shape(frame.value, {"code": (int,), "reason": (str,)}, "`close`", ("code",))
        if not 1000 <= frame.value["code"] < 5000:
            raise FormatError("`code` must be from 1000 to 4999", CLOSE, "code")
    elif left and frame.kind in (TEXT, BINARY, AUDIO):
        side = SENT if frame.is_clients else RECEIVED
        left[side] -= frame.size
        if frame.size < 0 or left[side] < 0:
            raise FormatError(f"this needs more audio than a side file *.{side} in `files` has")
