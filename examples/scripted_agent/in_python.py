"""Runs the agent against a script, with no key: python examples/scripted_agent/in_python.py"""

import agent

import llmtape

script = [
    llmtape.reply(
        tool_calls=[
            llmtape.tool_call("weather", city="Oslo"),
            llmtape.tool_call("weather", city="Rome"),
        ]
    ),
    llmtape.error("rate_limit"),
    "Go to Rome. It is raining in Oslo.",
]

with llmtape.tape(script=script) as t:
    print(agent.run("Oslo or Rome this weekend?"))

for call in t.calls:
    print(call.outcome, [tool.arguments["city"] for tool in call.tool_calls])
