"""Top-level `await` in a real Jupyter kernel."""

import pytest
from jupyter_client import KernelManager

SETUP = """
import llmtape, openai
client = openai.AsyncOpenAI(max_retries=0)

async def ask():
    stream = await client.responses.create(model="m", input="Hi", stream=True)
    return "".join([event.delta async for event in stream if event.type.endswith(".delta")])
"""


@pytest.fixture
def cell(provider_env, project):
    """`cell(source)` runs a cell, and returns what it printed or the name of its error."""
    manager = KernelManager(ip="127.0.0.1")
    manager.start_kernel(cwd=str(project.root))
    client = manager.client()
    client.start_channels()

    def cell(source):
        outputs = []
        reply = client.execute_interactive(source, output_hook=outputs.append, timeout=120)
        printed = [out["content"] for out in outputs if out["content"].get("name") == "stdout"]
        return reply["content"].get("ename") or "".join(out["text"] for out in printed).strip()

    try:
        client.wait_for_ready(timeout=120)
        yield cell
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


def test_cells_record_replay_and_script_and_leave_no_tape_behind(cell, provider):
    def taped(options):
        return cell(f"async with llmtape.tape({options}):\n    print(await ask())")

    assert cell(SETUP) == ""
    assert taped("") == "CassetteNotFoundError"
    assert taped("mode='record'") == "Answer 1 to Hi"
    assert taped("mode='record'") == "Answer 2 to Hi"  # each cell is a run of its own
    assert cell("print(llmtape.current(), await ask())") == "None Answer 3 to Hi"
    assert cell("print(await llmtape.tape(mode='record')(ask)())") == "Answer 4 to Hi"
    provider.stop()
    assert taped("") == "Answer 2 to Hi"
    assert cell("print(await llmtape.tape(ask)())") == "Answer 4 to Hi"
    assert taped("script=['Scripted']") == "Scripted"
