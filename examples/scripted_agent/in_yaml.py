"""The same script, from a file: python examples/scripted_agent/in_yaml.py"""

from pathlib import Path

import agent

import llmtape

with llmtape.tape(script=Path(__file__).with_name("weekend.yaml")) as t:
    print(agent.run("Oslo or Rome this weekend?"))

for call in t.calls:
    print(call.outcome, [tool.arguments["city"] for tool in call.tool_calls])
