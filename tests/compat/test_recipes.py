"""The examples in docs/compatibility.md record, and then replay with no server."""

from tests.test_docs import BLOCK, ROOT, RUNNER


def test_the_recipes_record_and_replay(project, provider):
    page = (ROOT / "docs/compatibility.md").read_text(encoding="utf-8")
    blocks = [text for language, text in BLOCK.findall(page) if language == "python"]
    recipes = [project.write(f"recipe{number}.py", text) for number, text in enumerate(blocks)]

    def run(mode):
        env = provider.env | {"LLMTAPE_MODE": mode, "LLMTAPE_RUN": mode}
        return project.python(project.write("runner.py", RUNNER), *recipes, env=env).stdout

    recorded = run("record-missing")
    assert len(recorded.splitlines()) == len(recipes)
    assert recorded.count("Answer") == len(provider.requests) > 0
    provider.stop()
    assert run("replay") == recorded
