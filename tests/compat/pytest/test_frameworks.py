"""The fixtures with LangChain, the retired Gemini SDK and FastAPI."""

from pathlib import Path

import pytest


@pytest.mark.parametrize("file", ["langchain_mocks.py", "legacy_gemini_mocks.py"])
def test_a_suite_of_mocked_tests_passes(suite, file):
    suite.run_whole(Path(__file__).with_name("suites") / file)


def test_a_test_client_that_outlives_its_tests_uses_the_tape_of_each(suite):
    suite.write(
        "test_a.py",
        """
        import fastapi, openai
        from fastapi.testclient import TestClient
        from tests.support.calls import ask_async

        app = fastapi.FastAPI()
        app.get("/sync")(ask)

        @app.get("/async")
        async def asynchronous(prompt):
            async with openai.AsyncOpenAI() as client:
                return await ask_async(client, prompt)

        @pytest.fixture(scope="module")
        def web():
            with TestClient(app) as client:
                yield lambda prompt: [
                    client.get(f"{path}?prompt={prompt}").json() for path in ("/sync", "/async")
                ]

        def test_a(web, llm_recorder): assert web("a") == ["Answer 1 to a", "Answer 2 to a"]
        def test_b(web, llm_recorder): assert web("b") == ["Answer 3 to b", "Answer 4 to b"]
        def test_mocked(web, mock_openai):
            mock_openai.add_responses("one", "two")
            assert web("c") == ["one", "two"]
        """,
    )
    suite.run("--llm-record", "--llm-block-network", passed=3)
    assert suite.cassettes() == ["test_a/test_a"] * 2 + ["test_a/test_b"] * 2
    suite.drop_keys()
    assert suite.run("--llm-block-network", passed=3).sent == []
