"""Carrying a person's comments over to the file that replaces theirs."""

from collections import defaultdict
from collections.abc import Callable

from llmtape._cassette.yaml import fast_reader, reader


def carried(old: bytes, new: bytes) -> bytes:
    """`new`, with each comment of `old` above the value that it was on or above.

    If that value is gone, the comment goes above the nearest one around it.
    """
    if not old or fast_reader.load(old):  # which reads no file that has a comment
        return new
    # Reversed, so that a line stands for the outermost value that starts on it.
    starts = {line: keys for keys, line in reversed(reader.lines_of(old).items())}
    new_lines, rows = reader.lines_of(new), [*new.decode().splitlines(keepends=True), ""]
    above: dict[int, list[str]] = defaultdict(list)
    waiting: list[str] = []
    for number, comment in enumerate(_comments(old.decode()), 1):
        waiting += [comment] if comment else []
        if waiting and number in starts:
            above[reader.nearest_line(new_lines, starts[number])] += waiting
            waiting = []
    above[len(rows)] += waiting
    for number, comments in above.items():
        row = rows[number - 1]
        indent = " " * (len(row) - len(row.lstrip(" ")))
        rows[number - 1] = "".join(f"{indent}{comment}\n" for comment in comments) + row
    return "".join(rows).encode()


def changed(data: bytes, change: Callable[[str], str]) -> bytes:
    """`data`, with `change` made to each of its comments."""
    for comment in filter(None, _comments(data.decode())):
        data = data.replace(comment.encode(), change(comment).encode())
    return data


def _comments(text: str) -> list[str]:
    """One for each line, often empty. Any # that is in no scalar starts one."""
    rows = [*text.splitlines(), ""]
    rests = rows.copy()
    for event in reader.events(text):
        if type(event).__name__ == "ScalarEvent":
            start, end = event.start_mark, event.end_mark
            rests[start.line : end.line] = [""] * (end.line - start.line)
            rests[end.line] = rows[end.line][end.column :]
            if event.style in ("|", ">"):  # Its text starts on the next line.
                rests[start.line] = rows[start.line][start.column :]
    return ["".join(rest.partition("#")[1:]).rstrip() for rest in rests]
