"""The life of a project's cassettes, with nothing but the commands that a user types."""

import json
import sys

from tests.support import answers, routes, wire

AGENT = """
    import json, uuid
    from datetime import datetime
    import openai
    import llmtape

    client = openai.OpenAI(max_retries=0)
    TOOL = {"type": "function", "function": {"name": "find", "description": "Finds an order."}}

    def converse(topic):
        order = str(uuid.uuid4())
        messages = [
            {"role": "system", "content": f"It is {datetime.now().isoformat()}."},
            {"role": "user", "content": f"{topic} of {order}"},
        ]
        create = client.chat.completions.create
        reply = create(model="gpt-4o", messages=messages, tools=[TOOL]).choices[0].message
        (call,) = reply.tool_calls
        assert json.loads(call.function.arguments) == {"order": order}
        messages += [reply, {"role": "tool", "tool_call_id": call.id, "content": topic}]
        print(create(model="gpt-4o", messages=messages, tools=[TOOL]).choices[0].message.content)
"""
FUNCTION = """
    @llmtape.tape
    def topic_{0}():
        converse("Topic {0}")

    topic_{0}()
"""


def test_record_mask_accept_and_prune(project, provider):
    def look_up(request):
        order = request.json["messages"][-1]["content"].split()[-1]
        function = {"name": "find", "arguments": json.dumps({"order": order})}
        call = {"id": f"call_x{request.number}", "type": "function", "function": function}
        return wire.whole(answers.chat(None, tool_calls=[call]))

    def write_app(topics, agent=AGENT):
        project.write("app.py", agent + "".join(map(FUNCTION.format, topics)))

    def llmtape(*arguments, check=True, **env):
        env["OPENAI_BASE_URL"] = provider.env["OPENAI_BASE_URL"]
        return project.python("-m", "llmtape", *arguments, env=env, check=check)

    def files():
        return {path.name for path in project.root.glob(".cassettes/app/*")}

    app = "--", sys.executable, "app.py"
    write_app(range(10))
    provider.queue(*[look_up, routes.answer] * 10)
    recorded = llmtape("run", "--mode", "record", *app, **provider.env).stdout
    originals = files()
    assert len(originals) == 20
    provider.stop()

    project.write("pyproject.toml", '[tool.llmtape]\nmask = ["uuid", "datetime"]\n')
    replayed = llmtape("run", *app)
    assert replayed.stdout == recorded
    assert "20 replayed, 0 recorded, 0 missed" in replayed.stderr

    reworded = AGENT.replace("Finds an order.", "Looks an order up.")
    write_app(range(10), reworded)
    missed = llmtape("run", *app, check=False)
    assert missed.returncode == 1
    assert "tools.0.function.description" in missed.stderr
    assert "llmtape accept" in missed.stderr
    assert llmtape("accept", "--yes", *app).stdout.count("Looks an order up.") == 1

    assert llmtape("prune", "--yes", *app).stdout.startswith(recorded)
    copies = files()
    assert (len(copies), copies & originals) == (20, set())

    write_app(range(9), reworded)
    llmtape("prune", "--yes", *app)
    assert files() == copies
    llmtape("prune", "--yes", "--all", *app)
    assert files() == {name for name in copies if not name.startswith("topic_9")}
    llmtape("check")
