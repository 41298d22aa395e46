"""`llm_server`, and misses in child processes."""

CHILD = """
    import sys, httpx2, llmtape, os

    body = {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}
    try:
        with llmtape.tape("worker"):
            httpx2.post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", json=body)
    except llmtape.LLMTapeError:
        pass
"""


def test_each_request_goes_to_the_running_test(suite):
    source = """
        from tests.adapters.server.talking import chat

        @pytest.fixture(scope="session")
        def url(llm_server):
            return llm_server.url

        @pytest.mark.llm_record
        def test_taped(url, llm_recorder):
            assert chat(url, "taped") == "Answer 1 to taped"
            assert llm_recorder.call_count == 1

        def test_mocked(url, mock_openai):
            mock_openai.add_response("mocked")
            assert chat(url) == "mocked"

        def test_with_a_block(url):
            with llmtape.tape(script=["scripted"]):
                assert chat(url) == "scripted"

        def test_with_no_tape(url):
            assert "No tape is open" in chat(url)
    """
    suite.write("test_a.py", source)
    assert suite.run("--llm-record=record", passed=4).sent == ["taped"]
    assert suite.cassettes() == ["test_a/test_taped"]
    assert suite.run("--llm-block-network", "--llm-allowed-hosts=127.0.0.1", passed=4).sent == []


def test_a_miss_fails_its_test_though_the_client_swallows_it(suite):
    source = """
        from tests.adapters.server.talking import chat

        @pytest.mark.llm_record
        def test_a(llm_server):
            chat(llm_server.url)
    """
    suite.write("test_a.py", source)
    assert "pytest test_a.py::test_a --llm-record=record-missing" in suite.run(failed=1).text


def test_the_summary_names_a_miss_in_a_child_process(suite):
    suite.write("worker.py", CHILD, prelude="")
    source = """
        import subprocess, sys

        def test_a():
            subprocess.run([sys.executable, "worker.py"], check=True)
    """
    suite.write("test_a.py", source, prelude="")
    text = suite.run(fresh=True, passed=1).text
    assert "In the child process `python worker.py`, started in test_a.py::test_a:" in text
    assert "  No answer for worker: nothing recorded." in text


def test_a_mode_in_a_marker_says_why_the_key_is_a_dummy(suite):
    source = """
        from tests.adapters.server.talking import chat

        @pytest.mark.llm_record(mode="record")
        def test_a(llm_server):
            chat(llm_server.url, authorization="Bearer " + llm_server.env["OPENAI_API_KEY"])
    """
    suite.write("test_a.py", source)
    run = suite.run(failed=1)
    assert "Set the mode before the server starts" in run.text and run.sent == []
