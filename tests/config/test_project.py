"""The project root, its config files and module names, which are settled at import."""

import pytest

import llmtape

ENTER = """
    import llmtape
    with llmtape.tape():
        pass
"""
GREETER = """
    import os, httpx2, llmtape

    def say():
        body = {"model": "gpt-test", "messages": [{"role": "user", "content": "Hi"}]}
        answer = httpx2.post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", json=body)
        return answer.json()["choices"][0]["message"]["content"]

    @llmtape.tape
    def greet():
        return say()

    if __name__ == "__main__":
        print(greet())
"""


def cassette_names(project):
    paths = project.root.rglob("*.yaml")
    return sorted(path.relative_to(project.root).as_posix().rpartition("_")[0] for path in paths)


def test_a_file_has_the_same_cassettes_whether_run_or_imported(project, provider):
    project.write("shop/__init__.py", "")
    project.write("shop/greeter.py", GREETER)
    project.python("greeter.py", cwd="shop", env={**provider.env, "LLMTAPE_MODE": "record"})
    assert cassette_names(project) == [".cassettes/shop.greeter/greet"]
    source = "import os, shop.greeter; os.chdir('..'); print(shop.greeter.greet())"
    assert project.python("-c", source, env=provider.env).stdout == "Answer 1 to Hi\n"
    assert len(provider.requests) == 1


def test_code_beats_llmtape_toml_which_beats_pyproject_key_by_key(project, provider):
    project.write("app/pyproject.toml", '[tool.llmtape]\nmode = "record"\ncassette_dir = "lost"')
    project.write("app/.llmtape.toml", 'cassette_dir = "tapes"')
    project.write("app/src/greeter.py", GREETER)
    source = """if True:
        import llmtape, greeter

        @llmtape.tape
        def fileless():
            greeter.say()

        greeter.greet()
        fileless()
        llmtape.tape("moved", cassette_dir="mine")(greeter.say)()
        llmtape.tape("unsaved", mode="off")(greeter.say)()
    """
    project.python("-c", source, cwd="app/src", env=provider.env)
    assert cassette_names(project) == [
        "app/mine/moved",
        "app/tapes/__main__/fileless",
        "app/tapes/greeter/greet",
    ]


@pytest.mark.parametrize(
    ("file", "text", "named"),
    [
        (".llmtape.toml", 'casette_dir = "tapes"', "casette_dir"),
        (".llmtape.toml", 'name = "chat"', "name"),
        (".llmtape.toml", 'mode = "recrod"', "record-missing"),
        (".llmtape.toml", 'repeat = "false"', "repeat"),
        (".llmtape.toml", "max_age_days = true", "max_age_days"),
        (".llmtape.toml", "\nmode = record", "line 2"),
        (".llmtape.toml", "repeat =\xa0true", "no-break spaces"),
        ("pyproject.toml", "[tool.llmtape]\nmax-age = 3", "max-age"),
        ("pyproject.toml", "[tool.llmtape]\nredact = [1]", "redact"),
        ("pyproject.toml", "[tool]\nllmtape = 1", "llmtape"),
        (
            "pyproject.toml",
            "[llmtape]\nrepeat = true",
            "[llmtape] is not read. Write [tool.llmtape]",
        ),
        ("pyproject.toml", "[tool.LLM-tape]\nrepeat = true", "Write [tool.llmtape]"),
        ("pyproject.toml", "[tools.llmtape]\nrepeat = true", "Write [tool.llmtape]"),
        ("pyproject.toml", "[tool.pytest.llmtape]\nrepeat = true", "Write [tool.llmtape]"),
        (".llmtape.toml", "[tool.llm_tape]\nrepeat = true", "Write [tool.llmtape]"),
    ],
)
def test_a_mistake_in_a_config_file_is_named_with_the_file(project, file, text, named):
    project.write(file, text)
    error = project.run(ENTER, check=False).stderr.rpartition("ConfigError: ")
    assert error[1]
    assert file in error[2]
    assert named in error[2]


def test_a_repositorys_redact_holds_for_a_package_in_it(project, provider):
    project.write("pyproject.toml", '[tool.llmtape]\nredact = ["content"]')
    project.write("api/pyproject.toml", '[project]\nname = "api"')
    project.write("api/greeter.py", GREETER.replace('"Hi"', '"MARKER-1"'))
    project.python("greeter.py", cwd="api", env={**provider.env, "LLMTAPE_MODE": "record"})
    assert cassette_names(project) == ["api/.cassettes/greeter/greet"]
    assert not any("MARKER" in path.read_text() for path in project.root.rglob("*.yaml"))


def test_a_config_file_that_lacks_its_dot_is_named(project):
    project.write("llmtape.toml", "repeat = true")
    project.write("pyproject.toml", "")
    assert "Rename it to .llmtape.toml" in project.run(ENTER, check=False).stderr


def test_a_table_about_the_package_is_left_alone(project):
    tables = '[tool.uv.sources]\nllmtape = {path = ".."}\n[tool.template]\nmode = "x"'
    project.write("pyproject.toml", tables)
    project.run(ENTER)


def test_a_config_file_saved_by_notepad_is_read(project):
    (project.root / ".llmtape.toml").write_bytes(
        b'\xef\xbb\xbf# caf\xc3\xa9\r\nmode = "recrod"\r\n'
    )
    assert "recrod" in project.run(ENTER, check=False).stderr


@pytest.mark.parametrize(
    "options",
    [{"repeat": "no"}, {"pace": "fast"}, {"pace": -1}, {"redact": [1]}, {"cassette_dir": 1}],
    ids=str,
)
def test_a_wrong_option_in_code_is_named(options):
    with pytest.raises(llmtape.ConfigError, match=next(iter(options))), llmtape.tape(**options):
        pass


@pytest.mark.parametrize(
    ("mode", "code", "is_named"),
    [
        ("", "", False),
        ("", "llmtape.tape(print)", True),
        ("record", "", True),
        ("off", "llmtape.tape(print)()", False),
    ],
)
def test_the_run_is_named_in_the_environment_only_where_children_need_it(
    project, mode, code, is_named
):
    source = f"import os, llmtape\n{code}\nprint('LLMTAPE_RUN' in os.environ)"
    assert project.run(source, env={"LLMTAPE_MODE": mode}).stdout.split() == [str(is_named)]
