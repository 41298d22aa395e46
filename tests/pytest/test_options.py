"""Where a test's cassettes lie, and where its options come from."""

import re

import pytest
import yaml


def test_names_come_from_the_file_the_class_and_the_test(suite):
    source = """
        def test_a(llm_recorder): ask()
        class TestUser:
            def test_a(self, llm_recorder): ask()
    """
    suite.write("tests/one/test_users.py", source)
    suite.write("tests/two/test_users.py", source)
    suite.run("--llm-record", "--import-mode=importlib", passed=4)
    assert suite.cassettes() == [
        f"tests.{folder}.test_users/{name}"
        for folder in ("one", "two")
        for name in ("TestUser.test_a", "test_a")
    ]


def test_any_id_gives_a_short_distinct_name_inside_the_folder(suite):
    key = "sk-proj-" + "a1B2" * 12
    ids = ["org/model:tag", "org_model_tag", "../x", "x" * 400, "x" * 401, "Case", "case", "a.B"]
    ids += ["a.b", "é", "", "a::b", key]
    suite.write(
        "test_a.py",
        f"""
        @pytest.mark.parametrize("number, id", [*enumerate({ids}, 1)], ids={ids})
        def test_a(llm_recorder, number, id):
            assert ask() == f"Answer {{number}} to Hi"
        """,
    )
    suite.run("--llm-record", passed=len(ids))
    assert suite.run(passed=len(ids)).sent == []
    names = suite.cassettes()
    assert len({name.lower() for name in names}) == len(ids)
    assert all(re.fullmatch(r"test_a/test_a[\w.-]{1,70}", name) for name in names)
    assert "a1B2" not in "".join(names)


SECRET_IN_ID = """
@pytest.mark.llm_record(redact=[{rules}])
@pytest.mark.parametrize("number, {name}", [(1, {value!r}), (2, {value!r} + "1")])
def test_a(number, {name}):
    assert ask() == f"Answer {{number}} to Hi"
"""


@pytest.mark.parametrize(
    ("rules", "name", "value"),
    [
        (r"re.compile(r'\w+@example')", "to", "hunter2@example.com"),
        (r"re.compile(r'^hunter2é\d?$')", "word", "hunter2é"),
        ("'pin'", "pin", "hunter2"),
        ("", "api_key", "hunter2"),
        ("", "url", "postgres://ada:hunter2@db/shop"),
    ],
)
def test_a_secret_in_an_id_is_not_stored_and_each_case_keeps_its_answer(suite, rules, name, value):
    source = SECRET_IN_ID.format(rules=rules, name=name, value=value)
    suite.write("test_a.py", "import re" + source)
    suite.run("--llm-record", passed=2)
    assert "Removed 0" in suite.run("--llm-prune", passed=2).text
    files = list((suite.root / ".cassettes").rglob("*.yaml"))
    assert len(files) == 2
    assert not any("hunter" in file.name + file.read_text() for file in files)


def test_cassettes_that_are_filed_under_such_an_id_go_on_replaying(suite):
    suite.write("test_a.py", SECRET_IN_ID.format(rules="", name="pin", value="hunter2"))
    suite.run("--llm-record", passed=2)
    names = suite.cassettes()
    assert all("hunter2" in name for name in names)
    suite.write("test_a.py", SECRET_IN_ID.format(rules="'pin'", name="pin", value="hunter2"))
    assert suite.run("--llm-record=record-missing", "--llm-prune", passed=2).sent == []
    assert suite.cassettes() == names
    for path in (suite.root / ".cassettes").rglob("*.yaml"):
        assert yaml.safe_load(path.read_text())["metadata"]["function_name"] == "test_a.test_a"


def test_a_marker_on_one_case_tapes_no_other(suite):
    suite.write(
        "test_a.py",
        """
        marked = pytest.param(True, marks=pytest.mark.llm_record)
        @pytest.mark.parametrize("is_taped", [marked, False])
        def test_a(is_taped):
            assert (llmtape.current() is not None) == is_taped
        """,
    )
    suite.run(passed=2)


def test_name_and_also_give_a_custom_name_and_extra_cassettes_that_are_only_read(suite):
    suite.write("test_a.py", "@pytest.mark.llm_record(name='common/ip')\ndef test_a(): ask('ip')")
    suite.run("--llm-record", passed=1)
    (path,) = (suite.root / ".cassettes").rglob("*.yaml")
    suite.write(
        "test_a.py",
        f"""
        @pytest.mark.llm_record(also=["common/ip"])
        def test_by_name(): ask("ip"), ask("own")
        @pytest.mark.llm_record(also=[{str(path)!r}])
        def test_by_path(): ask("ip")
        """,
    )
    assert suite.run("--llm-record=new_episodes", passed=2).sent == ["own"]
    assert suite.cassettes() == ["common/ip", "test_a/test_by_name"]


def test_folders_start_at_rootdir_wherever_pytest_is_started(suite, monkeypatch):
    suite.write("sub/test_a.py", "def test_a(llm_recorder): ask(), llmtape.tape(ask)()")
    monkeypatch.chdir(suite.root / "sub")
    own, functions = "sub.test_a/test_a", "test_a/ask"
    suite.ini("llm_cassette_dir = from_ini")
    suite.run("--llm-record", passed=1)
    assert (suite.cassettes("from_ini"), suite.cassettes()) == ([own], [functions])
    monkeypatch.setenv("LLMTAPE_CASSETTE_DIR", "from_variable")
    suite.run("--llm-record", "--llm-cassette-dir", "from_flag", passed=1)
    assert suite.cassettes("from_flag") == [own, functions]


@pytest.mark.parametrize("scope", ["session", "package", "module", "function"])
def test_markers_override_llmtape_config_from_broadest_to_narrowest(suite, scope):
    suite.write(
        "test_a.py",
        f"""
        @pytest.fixture(scope="{scope}")
        def llmtape_config():
            return {{"mode": "all", "cassette_dir": "tapes", "name": "config"}}

        def test_config(llm_recorder): ask()

        @pytest.mark.llm_record(name="class")
        class TestA:
            def test_class(self): ask()

            marked = pytest.param(2, marks=pytest.mark.llm_record("case"))
            @pytest.mark.llm_record(name="function")
            @pytest.mark.parametrize("_", [1, marked])
            def test_function(self, _): ask()
        """,
    )
    suite.run(passed=4)
    assert suite.cassettes("tapes") == ["case", "class", "config", "function"]


def test_the_hook_adds_named_masks_and_normalizers_for_one_session(suite):
    conftest = suite.write(
        "tests/deep/conftest.py",
        r"""
        def pytest_llmtape_configure(config, registry):
            registry.register_mask("order", r"ORD-\d+")
            registry.register_normalizer("any_prompt", lambda body: body | {"messages": []})
        """,
    )
    source = """
        @pytest.mark.llm_record(mask=["order"])
        def test_mask(): ask("ORD-{0}")
        @pytest.mark.llm_record(normalize="any_prompt")
        def test_normalizer(): ask("{0}")
    """
    suite.write("tests/deep/test_a.py", source.format(1))
    suite.run("--llm-record", passed=2)
    suite.write("tests/deep/test_a.py", source.format(2))
    assert suite.run(passed=2).sent == []
    conftest.unlink()
    assert "no normalizer is named 'any_prompt'" in suite.run(failed=1, errors=1).text


def test_a_markers_script_answers_and_must_be_used_up(suite):
    suite.write(
        "test_a.py",
        """
        pytestmark = pytest.mark.llm_record(script=["scripted"])
        def test_used(): assert ask() == "scripted"
        def test_before_a_mock(mock_openai): assert (ask(), ask()[:4]) == ("scripted", "Mock")
        def test_unused(): pass
        """,
    )
    assert "replies that no call used" in suite.run(passed=3, errors=1).text


def test_a_wrong_option_is_one_error_that_names_its_source(suite):
    suite.write(
        "test_a.py",
        """
        @pytest.mark.llm_record(masks=["uuid"])
        def test_typo(tmp_path): pass
        @pytest.mark.llm_record("a.yaml", "b.yaml")
        def test_two_names(tmp_path): pass
        @pytest.mark.llm_record(script="absent.yaml")
        def test_no_script(tmp_path): pass
        @pytest.mark.parametrize("llmtape_config", [None, {"filter_headers": []}])
        def test_config(llm_recorder, llmtape_config): pass
        def test_after(tmp_path): assert llmtape.current() is None
        """,
    )
    suite.run(errors=5, passed=1).stdout.fnmatch_lines(
        [
            "E*llm_record: unknown key 'masks'. Did you mean 'mask'?",
            "E*Further tapes go in also=*",
            "E*absent.yaml*",
            "E*llmtape_config fixture must return a dict, not None.",
            "E*llmtape_config: unknown key 'filter_headers'. Take it out*",
        ]
    )


def test_with_no_config_file_a_subfolder_finds_the_same_cassettes(suite, monkeypatch):
    (suite.root / "pytest.ini").unlink()
    monkeypatch.setenv("HOME", str(suite.root.parent))
    suite.write("tests/test_a.py", "def test_a(llm_recorder): ask(), llmtape.tape(ask)()")
    suite.run("--llm-record", "-pno:asyncio", passed=1)
    monkeypatch.chdir(suite.root / "tests")
    suite.run("-pno:asyncio", passed=1)
    monkeypatch.setenv("HOME", str(suite.root))  # Its cassettes are no project's.
    suite.run("-pno:asyncio", failed=1)
