"""Overrides in markers, and mocks in a test that has a tape of its own."""

import pytest

BRANCHES = """
def talk():
    return ask(ask("first"))

{head}
{indent}@pytest.mark.llm_record
{indent}def test_base({self}): assert talk().endswith("to first")

{indent}@pytest.mark.llm_record(also=["test_base"], override={{1: "other"}})
{indent}def test_branch({self}): assert talk().endswith("to other")

{indent}@pytest.mark.llm_record(also=["test_base"], override={{2: "last"}})
{indent}def test_last({self}): assert talk() == "last"
"""


@pytest.mark.parametrize("mode", ["record", "record-missing"])
@pytest.mark.parametrize("in_class", [False, True])
def test_a_branch_reads_a_test_of_its_module_by_name(suite, mode, in_class):
    parts = ("class TestChat:", "    ", "self") if in_class else ("", "", "")
    suite.write("test_a.py", BRANCHES.format(head=parts[0], indent=parts[1], self=parts[2]))
    sent = suite.run(f"--llm-record={mode}", passed=3).sent
    assert sent == ["first", "Answer 1 to first", "other"]
    assert suite.run(passed=3).sent == []


def test_prune_keeps_the_answer_that_an_override_replaces(suite):
    suite.write("test_a.py", "@pytest.mark.llm_record\ndef test_a(): ask()")
    suite.run("--llm-record", passed=1)
    suite.write("test_a.py", "@pytest.mark.llm_record(override={1: 'x'})\ndef test_a(): ask()")
    suite.run("--llm-prune", passed=1)
    assert len(list(suite.root.rglob(".cassettes/**/*.yaml"))) == 1


def test_an_unused_one_fails_its_test_and_a_wider_fixture_gets_none(suite):
    suite.write(
        "test_a.py",
        """
        pytestmark = pytest.mark.llm_record(override={1: "by hand"})

        @pytest.fixture(scope="module")
        def wide(): return "set up"

        def test_used(wide): assert ask() == "by hand"
        def test_unused(wide): pass
        """,
    )
    result = suite.run()
    assert result.ret == 1 and "override for call 1" in result.text
    assert [line for line in result.outlines if line.startswith(("ERROR", "FAILED"))] == [
        line for line in result.outlines if "test_a.py::test_unused -" in line
    ]


MOCKED = """
@llmtape.tape
def taped(): return ask("in a function")

@pytest.mark.llm_record
def test_a({fixture}):
    {first}
    assert ask("second").startswith("Answer") and taped().startswith("Answer")
"""


def test_a_mock_with_nothing_queued_leaves_the_call_to_the_cassettes(suite):
    suite.write("test_a.py", MOCKED.format(fixture="", first="pass"))
    suite.run("--llm-record", passed=1)
    first = "mock_openai.add_response('mocked'); assert ask('first') == 'mocked'"
    suite.write("test_a.py", MOCKED.format(fixture="mock_openai", first=first))
    assert suite.run(passed=1).sent == suite.run("--llm-record", passed=1).sent == []


def test_nothing_is_recorded_under_a_mock_and_a_caught_miss_fails(suite):
    suite.write(
        "test_a.py",
        """
        @pytest.mark.llm_record
        def test_a(mock_openai):
            with pytest.raises(Exception): ask()
        """,
    )
    result = suite.run("--llm-record", failed=1)
    assert result.sent == [] and "nothing is recorded under a mock" in result.text
