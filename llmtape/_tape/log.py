"""What a tape saw."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from llmtape._wire.call import Call
    from llmtape._wire.usage import TokenUsage


class CallLog:
    """The calls of one entry into a tape, and of the tapes inside it."""

    def __init__(self) -> None:
        self.calls: list[Call] = []
        #: Errors that are raised again at exit. Clear the list to acknowledge them.
        self.misses: list[Exception] = []

    @property
    def call_count(self) -> int:
        return len(self.calls)

    @property
    def last_call(self) -> Call | None:
        return self.calls[-1] if self.calls else None

    @property
    def usage(self) -> TokenUsage:
        """The tokens of all calls."""
        from llmtape._wire.usage import TokenUsage

        return sum((call.usage for call in self.calls), TokenUsage())

    @property
    def cost(self) -> float | None:
        """An estimate in dollars, or None if the price of a model is unknown."""
        from llmtape._wire.call import interaction_of
        from llmtape._wire.cost import total_cost

        return total_cost(map(interaction_of, self.calls))
