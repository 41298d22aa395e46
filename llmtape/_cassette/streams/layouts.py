"""What differs between the framings of a packed stream: how one event is stored and rebuilt."""

import json
import re
from binascii import a2b_base64, b2a_base64
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from llmtape._cassette import json_text
from llmtape._cassette.format_error import FormatError
from llmtape._http.framing import AWS, JSON_LINES, SSE, Framing, compact

Entry = dict[str, Any]

_DATA_LINE = re.compile(r"data:(?<![^\r\n]data:) ?([^\r\n]*)")
_GAP = b"\0"  # marks what goes into base64. No JSON holds it.


def _as_go_does(data: bytes) -> bytes:
    return data.replace(b"<", rb"\u003c").replace(b">", rb"\u003e").replace(b"&", rb"\u0026")


# Each turns compact JSON into what some server sends.
_SPELLINGS: dict[str | None, Callable[[bytes], bytes]] = {
    None: bytes,
    "go": _as_go_does,
    "ascii": lambda data: compact(json.loads(data)).encode(),
    "python": lambda data: json.dumps(json.loads(data)).encode(),
}


class Form(NamedTuple):
    """An entry, ready to be sent."""

    before: bytes
    data: bytes
    after: bytes
    has_slots: bool = False
    finish: Callable[[bytes], bytes] | None = None  # makes the block from the three, filled in


class Layout:
    framing: Framing
    name: str | None = None  # the stream's `framing`

    def entries(self, blocks: list[bytes], newline: str) -> list[Entry]:
        """Raises ValueError for a block that no entry can stand for."""
        raise NotImplementedError

    def form(self, entry: Entry, newline: str) -> Form:
        raise NotImplementedError


class _ServerSentEvents(Layout):
    framing = SSE

    def entries(self, blocks: list[bytes], newline: str) -> list[Entry]:
        return [self._entry(block.decode(), newline) for block in blocks]

    def form(self, entry: Entry, newline: str) -> Form:
        name_line = f"event: {entry['event']}{newline}" if "event" in entry else ""
        before = encoded(entry.get("before", name_line + "data: "))
        after = encoded(entry.get("after", newline * 2))
        if type(entry["data"]) is str:
            return Form(before, encoded(entry["data"].replace("\n", f"{newline}data: ")), after)
        return Form(before, json_text.render(entry["data"]), after, has_slots=True)

    def _entry(self, block: str, newline: str) -> Entry:
        lines = list(_DATA_LINE.finditer(block))
        if len(lines) != 1:
            return {"raw": block}
        before, data, after = block[: lines[0].start(1)], lines[0][1], block[lines[0].end() :]
        entry: Entry = {}
        if named := re.fullmatch(f"event: ([^\r\n]*){newline}data: ", before):
            entry["event"] = named[1]
        elif before != "data: ":
            entry["before"] = before
        entry["data"] = _parsed(data)
        if after != newline * 2:
            entry["after"] = after
        return entry


class _JsonLines(Layout):
    framing, name = JSON_LINES, "lines"

    def entries(self, blocks: list[bytes], newline: str) -> list[Entry]:
        lines = [block.rstrip(b"\r\n") for block in blocks]
        entries = []
        for block, line, (data, spelling) in zip(blocks, lines, _exactly(lines), strict=True):
            after = block[len(line) :].decode()
            entries.append(
                {"data": data} | spelling | ({} if after == newline else {"after": after})
            )
        return entries

    def form(self, entry: Entry, newline: str) -> Form:
        after = encoded(entry.get("after", newline))
        if type(entry["data"]) is str:
            return Form(b"", encoded(entry["data"]), after)
        spell = _spelling_of(entry)
        return Form(
            b"", json_text.render(entry["data"]), b"", True, lambda data: spell(data) + after
        )


class _AwsFrames(Layout):
    """The base64 under a payload's `bytes` is stored as the JSON or the text that it holds."""

    framing, name = AWS, "aws"

    def entries(self, blocks: list[bytes], newline: str) -> list[Entry]:
        frames = list(map(AWS.unframe, blocks))
        opened = [self._opened(payload) for _, payload in frames]
        said = _exactly([inner for _, inner in opened])
        entries = []
        for (headers, payload), (wrapper, _), (data, spelling) in zip(
            frames, opened, said, strict=True
        ):
            if wrapper:
                data = wrapper | {"bytes": data}
            elif type(data) is dict and "bytes" in data:  # It would be taken for a wrapper.
                data, spelling = payload.decode(), {}
            entries.append(self._heading(AWS.read_headers(headers)) | {"data": data} | spelling)
        return entries

    def form(self, entry: Entry, newline: str) -> Form:
        frame, data = partial(AWS.frame, self._headers(entry)), entry["data"]
        if type(data) is str:
            return Form(b"", encoded(data), b"", finish=frame)
        spell = _spelling_of(entry)
        if type(data) is not dict or "bytes" not in data:
            finish = frame if spell is bytes else lambda payload: frame(spell(payload))
            return Form(b"", json_text.render(data), b"", True, finish)

        def wrap(filled: bytes) -> bytes:
            head, inner, tail = filled.split(_GAP)
            inner = encoded(json.loads(inner)) if inner.startswith(b'"') else spell(inner)
            return frame(b'%b"%b"%b' % (head, b2a_base64(inner, newline=False), tail))

        fields = (
            (b"%b:\0%b\0" if key == "bytes" else b"%b:%b")
            % (json_text.render(str(key)), json_text.render(value))
            for key, value in data.items()
        )
        return Form(b"", b"{%b}" % b",".join(fields), b"", True, wrap)

    def _opened(self, payload: bytes) -> tuple[dict[str, Any] | None, bytes]:
        """The JSON around the base64 if there is any, and what it holds or else the payload."""
        if b'"bytes"' in payload:
            with suppress(ValueError, LookupError, TypeError):
                wrapper = json_text.parse(payload.decode())
                inner = a2b_base64(wrapper["bytes"])
                again = wrapper | {"bytes": b2a_base64(inner, newline=False).decode()}
                if json_text.render(again) == payload:
                    return wrapper, inner.decode().encode()
        return None, payload

    def _heading(self, headers: dict[str, str]) -> Entry:
        for kind in ("event", "exception"):
            name = headers.get(f":{kind}-type", "")
            if list(headers.items()) == list(AWS.usual_headers(kind, name).items()):
                return {kind: name}
        return {"headers": headers}

    def _headers(self, entry: Entry) -> bytes:
        kinds = [kind for kind in ("event", "exception", "headers") if kind in entry]
        if len(kinds) != 1:
            raise FormatError(
                "an AWS event needs exactly one of `event`, `exception` and `headers`"
            )
        kind = kinds[0]
        headers = entry[kind] if kind == "headers" else AWS.usual_headers(kind, entry[kind])
        try:
            return AWS.write_headers(headers)
        except (AttributeError, OverflowError, ValueError):
            raise FormatError("a frame's header must be a short text", kind) from None


LAYOUTS = {each.name: each for each in (_ServerSentEvents(), _JsonLines(), _AwsFrames())}


def layout_for(framing: Framing) -> Layout:
    return next(each for each in LAYOUTS.values() if each.framing is framing)


def encoded(text: str) -> bytes:
    return text.encode(errors="backslashreplace")


def _parsed(text: str) -> Any:
    try:
        return json_text.parse(text) if text.lstrip().startswith(("{", "[")) else text
    except ValueError:
        return text


def _exactly(texts: list[bytes]) -> list[tuple[Any, Entry]]:
    """Each text as JSON, with the `spelling` that gives its bytes back. As text if none does."""
    values = [_parsed(text.decode()) for text in texts]
    fits = [
        [] if type(value) is str else _spellings_that_give(text, json_text.render(value))
        for text, value in zip(texts, values, strict=True)
    ]
    # Events that share a spelling can share an entry.
    ranks = {name: sum(name in names for names in fits) for name in _SPELLINGS}
    results: list[tuple[Any, Entry]] = []
    for text, value, names in zip(texts, values, fits, strict=True):
        best = max(names, key=ranks.__getitem__, default=None)
        results.append((value if names else text.decode(), {"spelling": best} if best else {}))
    return results


def _spellings_that_give(text: bytes, rendered: bytes) -> list[str | None]:
    return [name for name, spell in _SPELLINGS.items() if spell(rendered) == text]


def _spelling_of(entry: Entry) -> Callable[[bytes], bytes]:
    if entry.get("spelling") not in _SPELLINGS:
        raise FormatError("`spelling` must be `go`, `ascii` or `python`", "spelling")
    return _SPELLINGS[entry.get("spelling")]
