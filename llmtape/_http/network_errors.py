"""A network's failure as the exception of one HTTP library, whichever library recorded it."""

from collections.abc import Callable, Iterator, Mapping
from types import ModuleType
from typing import NamedTuple

from llmtape._http.messages import Answer

# What builds the exception from a message, and the message to use if none was recorded.
Row = tuple[Callable[[str], Exception], str]
# How the libraries' errors are named when a server has closed the connection without an answer.
_HUNG_UP = ("Remote", "ConnectionReset", "ServerDisconnected")


class NetworkErrors(NamedTuple):
    """Each table has rows for "timeout", "connection" and "cut".

    It may have more exact ones: "connect timeout", "tls", "hung up", or the name of a recorded
    class. So a cassette can't have any other class built.
    """

    caught: tuple[type[Exception], ...]  # what the library raises when the network fails
    table: Mapping[str, Row]
    table_for_body: Mapping[str, Row] | None = None  # if a cut body raises other classes

    def rebuilt(self, answer: Answer) -> Exception:
        """For an answer that has failed or is cut."""
        table = (answer.cut and self.table_for_body) or self.table
        build, usual_message = next(table[key] for key in _keys(answer) if key in table)
        return build((answer.raised and answer.raised[1]) or usual_message)


def own_classes(library: ModuleType, base: type[Exception]) -> dict[str, Row]:
    """The rows that replay each subclass of `base` as itself."""
    classes = {name: kind for name, kind in vars(library).items() if isinstance(kind, type)}
    return {name: (kind, "") for name, kind in classes.items() if issubclass(kind, base)}


def _keys(answer: Answer) -> Iterator[str]:
    """The most exact comes first."""
    name = answer.raised[0] if answer.raised else ""
    yield name
    if answer.failure and name.startswith("Connect") and "Timeout" in name:
        yield "connect timeout"
    if answer.failure == "timeout" or "Timeout" in name:
        yield "timeout"
    if "SSL" in name:
        yield "tls"
    if answer.failure and name.startswith(_HUNG_UP):
        yield "hung up"
    yield "connection" if answer.failure else "cut"
