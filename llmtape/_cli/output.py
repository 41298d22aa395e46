"""Everything that the commands print. Text from cassettes never acts on the terminal."""

import json
import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NoReturn

import click

# Controls, lone surrogates, and the marks that reorder a line.
_UNSAFE = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_DIFF_COLORS = {"- ": "red", "+ ": "green"}


def say(text: str = "", *, err: bool = False, **style: Any) -> None:
    text = safe(text)
    if any(style.values()) and not os.environ.get("NO_COLOR"):
        text = click.style(text, **style)
    click.echo(text, err=err or prints_json())


def prints_json() -> bool:
    """If so, all else goes to stderr."""
    context = click.get_current_context(silent=True)
    return bool(context and context.params.get("as_json"))


def say_json(value: object) -> None:
    click.echo(json.dumps(value, indent=2))


def say_diff(lines: Iterable[str]) -> None:
    for line in lines:
        say(f"  {line}", fg=_DIFF_COLORS.get(line.lstrip()[:2]))


def say_table(header: Sequence[str], rows: Sequence[Sequence[str]], numbers: set[int]) -> None:
    columns = [
        _aligned(cells, to_the_right=at in numbers)
        for at, cells in enumerate(zip(header, *rows, strict=True))
    ]
    first, *rest = ("  ".join(cells).rstrip() for cells in zip(*columns, strict=True))
    say(first, bold=True)
    say("\n".join(rest))


def _aligned(cells: Sequence[str], *, to_the_right: bool) -> list[str]:
    cells = [cell if cell.isprintable() else safe(cell).replace("\n", " ") for cell in cells]
    widths = [len(cell) if cell.isascii() else _width(cell) for cell in cells]
    widest = max(widths)
    pad = str.rjust if to_the_right else str.ljust
    return [pad(cell, len(cell) + widest - own) for cell, own in zip(cells, widths, strict=True)]


def _width(text: str) -> int:
    from wcwidth import wcswidth  # slow to import

    return wcswidth(text.replace("\t", " "))


def progress(paths: Sequence[Path]) -> Iterable[Path]:
    if len(paths) < 100 or not sys.stderr.isatty():
        return paths
    return _with_bar(paths)


def _with_bar(paths: Sequence[Path]) -> Iterator[Path]:
    with click.progressbar(paths, label="Working", file=sys.stderr) as bar:
        yield from bar
    click.echo("\x1b[F\x1b[K", err=True, nl=False)  # erases the bar's line


def confirm(question: str, yes: bool) -> None:
    if not (yes or ask(question)):
        _give_up()


def ask(question: str) -> bool:
    try:
        return click.confirm(question, err=True)
    except click.Abort:  # Ctrl-C, or nobody to answer
        _give_up()


def _give_up() -> NoReturn:
    say("\nNothing was changed. With --yes there is no question.", err=True)
    raise click.exceptions.Exit(1)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def money(dollars: float | None) -> str:
    if dollars is None:
        return "-"
    return f"${dollars:,.2f}" if dollars >= 1 or not dollars else f"${dollars:.6f}"


def safe(text: str) -> str:
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text)
