"""A packed stream back to bytes. docs/cassettes.md describes the layout.

Each event is serialized once and cut at its `$name` slots. Every part then becomes an iterator,
of the same bytes for ever or of a name's values, so the stream is one pass of `next` over them.
"""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import accumulate, chain, pairwise, repeat
from json.encoder import encode_basestring
from typing import Any

from llmtape._cassette import jsontext, series
from llmtape._cassette.faults import MAX_BYTES, MAX_EVENTS, TOO_LARGE, Fault
from llmtape._cassette.schema import Shape, check_shape

WHOLE = ".all"

_STREAM: Shape = {
    "text": (dict,),
    "events": (list,),
    "newline": (str,),
    "cuts": (dict,),
    "numbers": (dict,),
    "values": (dict,),
}
_EVENT: Shape = {
    "event": (str,),
    "data": (dict, list, str),
    "before": (str,),
    "after": (str,),
    "raw": (str,),
    "times": (int,),
}
_SLOT = re.compile(rb'"\$(?<=[:,\[]"\$)(\w+(?:\.all)?)"(?!:)')
_PART_BYTES = 32  # what a part costs in memory, beside its text

Template = list[bytes | str]  # fixed bytes, and the names of slots


def unpack(stream: dict[str, Any]) -> bytes:
    check_shape(stream, _STREAM, "`stream`", required=("events",))
    texts = stream.get("text", {})
    for name, text in texts.items():
        if type(text) is not str:
            raise Fault(f"the text {name!r:.40} must be text; put it in quotes", "text", name)
    wholes = {name + WHOLE: jsontext.render(text) for name, text in texts.items()}
    names = {*texts, *stream.get("numbers", ()), *stream.get("values", ())}

    runs: list[tuple[Template, list[int]]] = []
    uses: Counter[str] = Counter()
    events = size = 0
    for number, event in enumerate(stream["events"]):
        try:
            template = _template(event, stream.get("newline", "\n"), names, wholes)
            turns = _turns(event)
            times = sum(turns[::2])
            events += max(times, len(turns) // 2)
            size += times * (sum(map(len, template)) + _PART_BYTES * len(template))
            if events > MAX_EVENTS:
                raise Fault(f"the stream is over the limit of {MAX_EVENTS:,} events")
            if size > MAX_BYTES:
                raise Fault(f"the stream {TOO_LARGE}")
        except Fault as fault:
            raise fault.under("events", number) from None
        for part in template:
            if type(part) is str:
                uses[part] += times
        runs.append((template, turns))

    slots = {name: iter(_fillings(stream, name, count)) for name, count in uses.items() if count}
    return b"".join(map(next, chain.from_iterable(_in_order(runs, slots))))


def _template(event: Any, newline: str, names: set[str], wholes: dict[str, bytes]) -> Template:
    check_shape(event, _EVENT, "an event")
    if ("raw" in event) == ("data" in event):
        raise Fault("an event needs either `data` or `raw`")
    if "raw" in event:
        return [_bytes(event["raw"])]
    name_line = f"event: {event['event']}{newline}" if "event" in event else ""
    before = _bytes(event.get("before", name_line + "data: "))
    after = _bytes(event.get("after", newline * 2))
    if type(event["data"]) is str:
        return [before + _bytes(event["data"].replace("\n", f"{newline}data: ")) + after]

    parts: list[Any] = _SLOT.split(jsontext.render(event["data"]))
    for index in range(1, len(parts), 2):
        name = parts[index].decode()
        parts[index] = name if name in names else wholes.get(name, b'"$%s"' % parts[index])
    parts[0] = before + parts[0]
    parts[-1] += after
    return parts


def _bytes(text: str) -> bytes:
    return text.encode(errors="backslashreplace")


def _turns(event: dict[str, Any]) -> list[int]:
    """How many of this event come, then how many of the events below it, and so on."""
    if "turns" in event:
        return series.read(event["turns"], "turns")
    if event.get("times", 1) < 0:
        raise Fault("`times` can't be negative", "times")
    return [event.get("times", 1)]


def _in_order(
    runs: list[tuple[Template, list[int]]], slots: dict[str, Iterator[bytes]]
) -> Iterator[list[Iterator[bytes]]]:
    below: list[list[Iterator[bytes]]] = []  # the first event is last
    for template, turns in reversed(runs):
        if not any(turns[::2]):
            continue
        event = [slots[part] if isinstance(part, str) else repeat(part) for part in template]
        merged = [event] * turns[0]
        for theirs, mine in zip(turns[1::2], turns[2::2], strict=False):
            for _ in range(min(theirs, len(below))):
                merged.append(below.pop())
            merged += [event] * mine
        below += reversed(merged)
    return reversed(below)


def _fillings(stream: dict[str, Any], name: str, count: int) -> list[bytes]:
    """The JSON for each of the `count` slots of one name."""
    if name in stream.get("text", ()):
        cuts = series.read(stream.get("cuts", {}).get(name, ""), "cuts", name)
        return _strings(_cut(stream["text"][name], cuts, count))
    if name in stream.get("numbers", ()):
        section = "numbers"
        numbers = series.read(stream[section][name], section, name)
        fillings = [b"%d" % number for number in numbers[:count]]
    else:
        section = "values"
        values = stream[section][name]
        if type(values) is str:
            fillings = _strings(values.split(" "))
        elif type(values) is list:
            fillings = list(map(jsontext.render, values))
        else:
            raise Fault(f"`{name}` must be a list, or words between spaces", section, name)
    if len(fillings) < count:
        raise Fault(
            f"the events use ${name} {count} times, but it has {len(fillings)}", section, name
        )
    return fillings


def _cut(text: str, lengths: list[int], count: int) -> list[str]:
    """Cut where the provider did. Edited text is spread over the same events, in proportion."""
    if len(lengths) != count or not any(lengths):
        lengths = [1] * count
    ends = list(accumulate(lengths, initial=0))
    if ends[-1] != len(text):
        ends = [-(-end * len(text) // ends[-1]) for end in ends]
    return [text[start:end] for start, end in pairwise(ends)]


def _strings(strings: list[str]) -> list[bytes]:
    return jsontext.to_bytes("\n".join(map(encode_basestring, strings))).split(b"\n")
