"""The processes that a test starts."""

import pytest

MODES = """
    import os, subprocess, sys

    def childs_mode():
        code = "import os; print(os.environ.get('LLMTAPE_MODE', 'unset'))"
        return subprocess.check_output([sys.executable, "-Sc", code], text=True).strip()

    @pytest.fixture(autouse=True)
    def show(request):
        yield
        print("MODE", request.node.name[5:], childs_mode())

    @pytest.mark.llm_replay
    def test_replay(): pass
    @pytest.mark.llm_record(mode="none")
    def test_pinned(): pass
    @pytest.mark.llm_record(mode="once")
    def test_once(): pass
    def test_mocked(mock_openai): pass
    def test_taped(llm_recorder): pass
    def test_plain(): pass
"""


def test_the_flag_records_a_spawned_workers_tape(suite):
    suite.use_no_sdk()
    suite.write("job.py", "@llmtape.tape\ndef work(prompt): return ask(prompt)")
    source = """
        import multiprocessing, job
        def test_a():
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                assert pool.map(job.work, ["work"]) == ["Answer 1 to work"]
    """
    suite.write("test_a.py", source)
    assert suite.run("--llm-record=new_episodes", passed=1).sent == ["work"]
    assert suite.run(passed=1).sent == []


@pytest.mark.parametrize(
    ("flags", "modes"),
    [
        ([], "replay replay once replay replay unset"),
        (["--llm-record"], "replay replay record replay record record"),
        (["--llm-record=off"], "replay off off replay off off"),
    ],
)
def test_a_child_has_its_tests_mode_and_replays_under_a_mock(suite, flags, modes):
    suite.write("test_a.py", MODES)
    lines = suite.run("-s", *flags, passed=6).outlines
    assert [line.split()[-1] for line in lines if "MODE " in line] == modes.split()


def test_a_spawned_worker_has_the_tests_tape_and_its_named_masks(suite):
    suite.use_no_sdk()
    hook = "def pytest_llmtape_configure(registry): registry.register_mask('order', r'A[0-9]+')"
    suite.write("conftest.py", hook)
    suite.write("job.py", "")
    source = """
        import multiprocessing, job

        @pytest.mark.llm_record(mask=["order"])
        def test_a():
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                assert pool.apply(job.ask, ["ORDER"]) == "Answer 1 to ORDER"
    """
    suite.write("test_a.py", source.replace("ORDER", "A1001"))
    assert suite.run("--llm-record", passed=1).sent == ["A1001"]
    suite.write("test_a.py", source.replace("ORDER", "A2002"))
    assert suite.run(passed=1).sent == []
    assert suite.cassettes() == ["test_a/test_a"]
