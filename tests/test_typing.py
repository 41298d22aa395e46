"""Ordinary usage passes a strict type check, and a taped function keeps its signature."""

from pathlib import Path

USAGE = """
    from collections.abc import AsyncIterator

    from typing_extensions import assert_type

    import llmtape


    @llmtape.tape
    def bare(text: str, *, count: int = 1) -> list[str]:
        return [text] * count


    class Bot:
        @llmtape.tape(mask=["uuid"], mode="once")
        async def chunks(self) -> AsyncIterator[str]:
            yield "Hi"


    assert_type(bare("Hi", count=2), list[str])
    assert_type(Bot().chunks(), AsyncIterator[str])
    # In strict mode an ignore that is not needed is an error.
    bare(1)  # type: ignore[arg-type]
    llmtape.tape(masks=["uuid"])  # type: ignore[call-overload]


    @llmtape.tool
    def track(order: str) -> int:
        return len(order)


    class Shop:
        @llmtape.tool(name="search", ignore=["db"])
        async def search(self, db: object, query: str) -> list[str]:
            return [query]


    async def use_tools() -> None:
        assert_type(track(order="A7"), int)
        assert_type(await Shop().search(None, "tea"), list[str])
        assert_type(llmtape.tool(Shop.__name__.upper, name="upper")(), str)
        track(7)  # type: ignore[arg-type]
        await Shop().search(None)  # type: ignore[call-arg]


    script = ["Hi", llmtape.tool_call("weather", city="Oslo"), llmtape.error("rate_limit")]
    with llmtape.tape(script=[*script, llmtape.reply("Bye", thinking="Hm")]) as t:
        assert_type(t.calls[0].text, str)
        assert_type(t.calls[0].tool_calls, list[llmtape.ToolCall])
        assert_type(t.last_call, llmtape.Call | None)
        assert_type(t.usage.total_tokens, int)
        assert_type(t.tool_runs[0].name, str)
        assert_type(t.cost, float | None)
"""


def test_ordinary_usage_type_checks(project):
    checked = project.python(
        *("-m", "mypy", "--strict", "--follow-imports=silent", project.write("usage.py", USAGE)),
        env={"MYPYPATH": str(Path(__file__).parents[1])},
    )
    assert "Success" in checked.stdout
