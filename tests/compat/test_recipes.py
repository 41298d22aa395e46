"""The examples in docs/frameworks.md record, and then replay with no server."""

from tests.support.manual import ROOT, RUNNER, blocks


def test_the_recipes_record_and_replay(project, provider):
    page = ROOT / "docs/frameworks.md"
    texts = [text for language, text in blocks(page) if language == "python"]
    recipes = [project.write(f"recipe{number}.py", text) for number, text in enumerate(texts)]

    def run(mode):
        runner = project.write("runner.py", RUNNER)
        return project.python(runner, mode, *recipes, env=provider.env).stdout

    recorded = run("record-missing")
    assert len(recorded.splitlines()) == len(recipes)
    assert recorded.count("Answer") == len(provider.requests) > 0
    provider.stop()
    assert run("replay") == recorded
