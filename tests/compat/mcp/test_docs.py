from tests.compat.mcp.apps import IS_1
from tests.support.manual import FILE_NAME, ROOT, blocks


def test_the_example_records_and_replays_with_its_server_deleted(project):
    for _, text in blocks(ROOT / "docs/mcp.md"):
        if IS_1:
            text = text.replace("mcpserver import", "fastmcp import FastMCP as")
        if named := FILE_NAME.match(text):
            project.write(named[1], text)
    number, source = project.python("app.py", env={"LLMTAPE_MODE": "record"}).stdout.split()
    (project.root / "dice.py").unlink()
    assert source == "recorded"
    assert project.python("app.py").stdout.split() == [number, "replayed"]
    assert "dice.py/tools/call/roll(sides=1000)" in project.python("-m", "llmtape", "list").stdout
