"""A packed stream back to bytes. docs/contributing/format.md describes the layout.

Each entry of `events` is serialized once, with `%b` at its `$name` slots. Each event of the
stream is then one `%` of that template.
"""

import re
from collections.abc import Callable, Container, Iterator, Mapping
from io import StringIO
from itertools import accumulate, islice, pairwise, repeat
from json.encoder import encode_basestring
from string import ascii_letters, digits
from typing import Any, NamedTuple

from llmtape._cassette import json_text
from llmtape._cassette.format_error import MAX_BYTES, MAX_EVENTS, TOO_LARGE, FormatError, under
from llmtape._cassette.schema import Shape, check_shape, check_spelling
from llmtape._cassette.streams.layouts import LAYOUTS, Form, Layout, encoded

WHOLE = ".all"
PADDING = ascii_letters + digits  # Bedrock pads each event with a start of this

_STREAM: Shape = {
    "framing": (str,),
    "text": (dict,),
    "events": (list,),
    "newline": (str,),
    "cuts": (dict,),
    "numbers": (dict,),
    "values": (dict,),
    "padding": (dict,),
}
_EVENT: Shape = {
    "event": (str,),
    "exception": (str,),
    "headers": (dict,),
    "data": (dict, list, str),
    "spelling": (str,),
    "before": (str,),
    "after": (str,),
    "raw": (str,),
    "times": (int,),
}
_SLOT = re.compile(rb'"\$(?<=[:,\[\0]"\$)(\w+(?:\.all)?)"(?!:)')
_SLOT_BYTES = 64  # what a slot costs in memory, beside its text
_DIGITS = {str(number): number for number in range(100)}  # a look-up is faster than int()
_TERM = re.compile(r"([0-9]{1,18})(?:(\*|\.\.)([0-9]{1,18}))?")

_Finish = Callable[[bytes], bytes] | None


class _Run(NamedTuple):
    """The events that one entry of `events` stands for."""

    template: bytes
    names: list[str]  # of its slots
    turns: list[int]
    finish: _Finish

    def blocks(self, fillings: Mapping[str, Iterator[bytes]]) -> Iterator[bytes]:
        """Runs share `fillings`, so each block must be taken when its turn comes."""
        slots = [fillings[name] for name in self.names]
        filled = map(self.template.__mod__, zip(*slots, strict=False) if slots else repeat(()))
        return map(self.finish, filled) if self.finish else filled


def layout_of(stream: dict[str, Any]) -> Layout:
    if stream.get("framing") not in LAYOUTS:
        raise FormatError("`framing` must be `aws` or `lines`", "framing")
    return LAYOUTS[stream.get("framing")]


def unpack(stream: dict[str, Any]) -> bytes:
    check_shape(stream, _STREAM, "`stream`", required=("events",))
    check_spelling(stream, _STREAM)
    layout, newline = layout_of(stream), stream.get("newline", "\n")
    if newline not in ("\n", "\r\n"):
        raise FormatError(r'`newline` must be "\n" or "\r\n"', "newline")
    texts = stream.get("text", {})
    for name, text in texts.items():
        if type(text) is not str:
            raise FormatError(f"the text {name!r:.40} must be text; put it in quotes", "text", name)
    for name in stream.get("cuts", ()):
        if name not in texts:
            raise FormatError(f"`cuts` has {name!r:.40}, but `text` doesn't", "cuts", name)
    wholes = {name + WHOLE: json_text.render(text) for name, text in texts.items()}
    # How many bytes a slot of each name adds, beyond those that the file itself holds.
    costs = dict.fromkeys([*texts, *stream.get("numbers", ()), *stream.get("values", ())], 0)
    costs |= dict.fromkeys(stream.get("padding", ()), len(PADDING))
    costs |= {name: len(whole) for name, whole in wholes.items()}

    runs: list[_Run] = []
    uses: dict[str, int] = {}
    events = size = 0
    for number, event in enumerate(stream["events"]):
        with under("events", number):
            template, names, finish = _template(event, layout, newline, costs)
            turns = _turns(event)
            times = sum(turns[::2])
            events += max(times, len(turns) // 2)
            size += (times or 1) * (len(template) + sum(costs[n] + _SLOT_BYTES for n in names))
            if finish:  # what goes around the data, such as a frame's headers
                size += times * sum(len(str(event[key])) for key in event if key != "data")
            size += sum(turns[1::2])  # the work of putting them in order
            if events > MAX_EVENTS:
                raise FormatError(f"the stream is over the limit of {MAX_EVENTS:,} events")
            if size > MAX_BYTES:
                raise FormatError(f"the stream {TOO_LARGE}")
        if times:
            runs.append(_Run(template, names, turns, finish))
            for name in names:
                uses[name] = uses.get(name, 0) + times

    fillings = {
        name: repeat(wholes[name]) if name in wholes else iter(_fillings(stream, name, count))
        for name, count in uses.items()
    }
    blocks = [run.blocks(fillings) for run in runs]
    order = _order([run.turns for run in runs])
    return b"".join(map(next, map(blocks.__getitem__, order)))


def _template(
    event: Any, layout: Layout, newline: str, known: Container[str]
) -> tuple[bytes, list[str], _Finish]:
    check_shape(event, _EVENT, "an event")
    check_spelling(event, _EVENT, "turns")
    if ("raw" in event) == ("data" in event):
        raise FormatError("an event needs either `data` or `raw`")
    form = Form(b"", encoded(event["raw"]), b"") if "raw" in event else layout.form(event, newline)
    names = []

    def open_slot(match: re.Match[bytes]) -> bytes:
        if (name := match[1].decode()) not in known:
            return match[0]
        names.append(name)
        return b"%b"

    before, data, after = (part.replace(b"%", b"%%") for part in form[:3])
    data = _SLOT.sub(open_slot, data) if form.has_slots else data
    return before + data + after, names, form.finish


def _turns(event: dict[str, Any]) -> list[int]:
    """How many of this event come, then how many of the events below it, and so on."""
    if "turns" in event:
        if "times" in event:
            raise FormatError("an event has `times` or `turns`, not both", "times")
        return _read_series(event["turns"], 2 * MAX_EVENTS + 2, "turns")
    if event.get("times", 1) < 0:
        raise FormatError("`times` can't be negative", "times")
    return [event.get("times", 1)]


def _order(turns_of_runs: list[list[int]]) -> list[int]:
    """The number of the run that each event of the stream comes from."""
    below: list[int] = []  # backwards, so that the next event is at the end
    for number, turns in reversed(list(enumerate(turns_of_runs))):
        merged = [number] * turns[0]
        for theirs, mine in zip(turns[1::2], turns[2::2], strict=False):
            start = max(0, len(below) - theirs)
            merged += reversed(below[start:])
            del below[start:]
            merged += [number] * mine
        below += reversed(merged)
    return below[::-1]


def _fillings(stream: dict[str, Any], name: str, count: int) -> list[bytes]:
    """The JSON for each of the `count` slots of one name."""
    if name in stream.get("text", ()):
        cuts = _read_series(stream.get("cuts", {}).get(name, ""), count + 1, "cuts", name)
        pieces = map(encode_basestring, _cut(stream["text"][name], cuts, count))
        return json_text.to_bytes("\n".join(pieces)).split(b"\n")
    if name in stream.get("padding", ()):  # An event that was added by hand gets none.
        lengths = _read_series(stream["padding"][name], count, "padding", name)
        padding = PADDING.encode()
        return [b'"%b"' % padding[:length] for length in lengths] + [b'""'] * (count - len(lengths))
    if name in stream.get("numbers", ()):
        section = "numbers"
        numbers = _read_series(stream[section][name], count, section, name)
        fillings = [b"%d" % number for number in numbers]
    else:
        section = "values"
        values = stream[section][name]
        if type(values) is str:
            fillings = json_text.render(values).replace(b" ", b'" "').split(b" ")
        elif type(values) is list:
            fillings = list(map(json_text.render, values))
        else:
            raise FormatError(f"`{name}` must be a list, or words between spaces", section, name)
    if len(fillings) < count:
        raise FormatError(
            f"the events use ${name} {count} times, but it has {len(fillings)}", section, name
        )
    return fillings


def _cut(text: str, lengths: list[int], count: int) -> Iterator[str]:
    """Cut where the provider did. Edited text is spread over the same events, in proportion."""
    if len(lengths) != count or not any(lengths):
        lengths = [1] * count
    total = sum(lengths)
    if total != len(text):
        ends = [-(-end * len(text) // total) for end in accumulate(lengths, initial=0)]
        lengths = [end - start for start, end in pairwise(ends)]
    return map(StringIO(text, newline="").read, lengths)


def _read_series(series: object, most: int, *keys: str | int) -> list[int]:
    """Up to `most` numbers of a series. `keys` say where it stands, for errors."""
    numbers: list[int] = []
    for term in str(series).split()[:most]:
        if term in _DIGITS:
            numbers.append(_DIGITS[term])
            continue
        match = _TERM.fullmatch(term)
        if not match:
            raise FormatError(f"expected numbers such as `7 4..6 9*3`, not {term!r:.40}", *keys)
        first, last = int(match[1]), int(match[3] or 1)
        terms = range(first, last + 1) if match[2] == ".." else repeat(first, last)
        numbers += islice(terms, max(0, most - len(numbers)))
    return numbers[:most]
