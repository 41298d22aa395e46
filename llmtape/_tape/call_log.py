"""What a tape tells a test about its calls."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # `off` mode never imports these
    from llmtape._providers.call import Call, ServiceCall
    from llmtape._providers.usage import TokenUsage


class ToolRun:
    """One call of a tool."""

    def __init__(self, name: str, arguments: dict[str, Any]) -> None:
        self.name = name
        #: Those that count, with defaults applied.
        self.arguments = arguments
        #: What it returned, or the exception that it raised.
        self.result: Any = None
        #: "recorded", "replayed" or "scripted", or "live" if it ran and was not stored.
        self.source = "live"

    def __repr__(self) -> str:
        return f"<ToolRun {self.name} {self.source}>"


class CallLog:
    """The calls of one entry into a tape, and of the tapes inside it."""

    __module__, __firstlineno__ = "llmtape", None  # see llmtape/__init__.py

    def __init__(self) -> None:
        self.calls: list[Call] = []
        #: The calls of tools, in the order they began.
        self.tool_runs: list[ToolRun] = []
        #: The requests to what `services` lists, and those that an override has answered.
        self.service_calls: list[ServiceCall] = []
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
        from llmtape._providers.usage import TokenUsage

        return sum((call.usage for call in self.calls), TokenUsage())

    @property
    def cost(self) -> float | None:
        """An estimate in dollars, or None if anything that was used has no known price."""
        from llmtape._providers.call import parsed
        from llmtape._providers.cost import total_cost

        return total_cost(map(parsed, self.calls))
