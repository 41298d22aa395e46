import runpy
import sys
from pathlib import Path

import anthropic
import pytest

import llmtape
from llmtape import error, reply, tool_call
from llmtape._providers.call import parsed
from tests.script.apis import STATUS_ERRORS, status_of
from tests.support.results import done, every

EXAMPLE = Path(__file__).parents[2] / "examples" / "scripted_agent"
BOTH = [tool_call("weather", city="Oslo"), tool_call("weather", city="Tromsø")]
ANSWER = "It is raining in both."


def three_steps(**error_options):
    return [reply(tool_calls=BOTH), error("rate_limit", **error_options), ANSWER]


def weather(city: str) -> str:
    """The weather in a city."""
    return f"Rain in {city}"


def assert_three_steps(t):
    assert [call.outcome for call in t.calls] == ["success", "rate_limit", "success"]
    assert t.calls[0].tool_calls == BOTH
    assert t.last_call.text == ANSWER
    results = [text for m in parsed(t.last_call).transcript.messages for text in m.tool_results]
    assert len(results) == 2
    assert "Rain in Oslo" in results[0]
    assert "Rain in Tromsø" in results[1]


async def test_one_script_drives_an_agent_loop_on_every_api_in_every_style(talk):
    statuses, ids = [], set()
    with llmtape.tape(script=three_steps()) as t:
        talk.say("Where is it dry?")
        for _ in range(3):
            try:
                turn = await talk.turn(**talk.tools("weather"))
            except STATUS_ERRORS as failure:
                statuses.append(status_of(failure))
                continue
            talk.give([(id, name, weather(**arguments)) for id, name, arguments in turn.tool_calls])
            ids.update(id for id, _, _ in turn.tool_calls)

    assert (turn.text, turn.tool_calls, statuses) == (ANSWER, [], [429])
    assert ids == {call.id for call in t.calls[0].tool_calls}
    assert len(ids) == 2
    assert_three_steps(t)


@pytest.mark.skipif(not hasattr(anthropic, "beta_tool"), reason="this SDK has no tool runner")
async def test_the_script_drives_anthropics_tool_runner(clients, streamed, is_async):
    async def async_weather(city: str) -> str:
        return weather(city)

    if is_async:
        client = clients.async_anthropic(max_retries=1)
        tool = anthropic.beta_async_tool(async_weather, name="weather")
    else:
        client, tool = clients.anthropic(max_retries=1), anthropic.beta_tool(weather)
    with llmtape.tape(script=three_steps(retry=True)) as t:
        runner = client.beta.messages.tool_runner(
            model="claude-haiku-4-5",
            max_tokens=99,
            tools=[tool],
            messages=[{"role": "user", "content": "Where is it dry?"}],
            stream=streamed,
        )
        final = await done(runner.until_done())

    assert final.content[0].text == ANSWER
    assert_three_steps(t)


async def test_the_script_drives_geminis_automatic_function_calling(clients, streamed, is_async):
    make = clients.async_gemini if is_async else clients.gemini
    client = make(http_options={"retry_options": {"attempts": 2}})
    chat = client.chats.create(model="gemini-2.5-flash", config={"tools": [weather]})
    with llmtape.tape(script=three_steps(retry=True)) as t:
        if streamed:
            chunks = await every(chat.send_message_stream("Where is it dry?"))
        else:
            chunks = [await done(chat.send_message("Where is it dry?"))]

    parts = [part for chunk in chunks for part in chunk.candidates[0].content.parts]
    assert "".join(part.text or "" for part in parts) == ANSWER
    assert_three_steps(t)


@pytest.mark.parametrize("name", ["in_python.py", "in_yaml.py"])
def test_the_example_runs_with_no_key(name, monkeypatch, capsys, provider):
    monkeypatch.setenv("OPENAI_BASE_URL", f"{provider.url}/v1")
    monkeypatch.syspath_prepend(EXAMPLE)
    try:
        runpy.run_path(str(EXAMPLE / name))
    finally:
        sys.modules.pop("agent", None)

    assert capsys.readouterr().out.splitlines() == [
        "Go to Rome. It is raining in Oslo.",
        "success ['Oslo', 'Rome']",
        "rate_limit []",
        "success []",
    ]
