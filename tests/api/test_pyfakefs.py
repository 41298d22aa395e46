"""Under pyfakefs a tape replays the cassettes that it is shown, and refuses to record."""

import pytest

from tests.support.clients import http_library

APP = """
    import llmtape

    def ask():
        import {library}  # which pyfakefs drops again after the test

        answer = {library}.post("{url}/v1/chat/completions", json={{"prompt": "Hi"}})
        return answer.json()["choices"][0]["message"]["content"]
"""
SUITE = """
    import llmtape, os, pytest, sysconfig
    from app import ask

    @pytest.fixture
    def fs(fs):
        fs.add_real_paths([os.environ["SSL_CERT_FILE"], sysconfig.get_path("purelib")])
        return fs

    def test_recording_is_refused(fs):
        with pytest.raises(llmtape.CassetteError, match="pyfakefs.*Nothing was sent"):
            llmtape.tape("new", mode="record-missing")(ask)()

    def test_the_advice_in_the_miss_works(fs):
        with pytest.raises(llmtape.CassetteNotFoundError, match="pyfakefs") as caught:
            llmtape.tape("chat")(ask)()
        [advice] = (line for line in str(caught.value).splitlines() if "fs.add" in line)
        exec(advice.strip())
        assert llmtape.tape("chat")(ask)() == "Answer 1 to Hi"

    @pytest.mark.llm_replay
    def test_a_marker_and_a_script(fs):
        assert llmtape.tape(script=["Scripted"])(ask)() == "Scripted"

    def test_recording_while_it_is_paused(fs):
        fs.pause()
        assert llmtape.tape("paused", mode="record")(ask)() == "Answer 2 to Hi"

    def test_real_files_afterwards():
        assert llmtape.tape("chat")(ask)() == "Answer 1 to Hi"
        assert llmtape.tape("later", mode="record")(ask)() == "Answer 3 to Hi"
"""


@pytest.fixture
def app(project, provider):
    project.write(".llmtape.toml", 'cassette_dir = "tapes"')
    project.write("app.py", APP.format(library=http_library("openai").__name__, url=provider.url))
    project.python("-c", "import app; app.llmtape.tape('chat', mode='record')(app.ask)()")


def test_a_suite_whose_first_tape_is_under_pyfakefs(project, provider, app):
    project.write("test_app.py", SUITE)
    assert "5 passed" in project.python("-m", "pytest", "-p", "no:randomly").stdout
    names = [path.name.partition("_")[0] for path in (project.root / "tapes").iterdir()]
    assert (sorted(names), len(provider.requests)) == (["chat", "later", "paused"], 3)


def test_a_program_that_fakes_its_files_without_pytest(project, provider, app):
    source = """
        import llmtape, os
        from app import ask
        from pyfakefs.fake_filesystem_unittest import Patcher

        scripted = llmtape.tape(script=["Scripted"])(ask)
        with Patcher():
            try:
                scripted()
            except llmtape.TapeUnsupportedError as error:
                advice = str(error).split("`")[1]
        exec(advice)
        scripted()  # which imports the HTTP library
        for _ in range(2):
            with Patcher() as patcher:
                patcher.fs.add_real_file(os.environ["SSL_CERT_FILE"])
                print(scripted())
                try:
                    llmtape.tape("new", mode="record")(ask)()
                except llmtape.CassetteError as error:
                    print("pyfakefs" in str(error))
        print(llmtape.tape("chat")(ask)())
    """
    ran = project.python(project.write("main.py", source))
    assert ran.stdout.splitlines() == [*["Scripted", "True"] * 2, "Answer 1 to Hi"]
    assert len(provider.requests) == 1
