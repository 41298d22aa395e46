"""A side file that is not the one that was recorded."""

import pytest

import llmtape

POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 10241\n"


@pytest.fixture
def speak(client, record):
    @llmtape.tape("speech")
    def speak():
        return client.audio.speech.create(model="tts", voice="alloy", input="Hi").content

    record(speak)
    return speak


@pytest.fixture
def side_file(speak, cassette_dir):
    [path] = cassette_dir.glob("*.bin")
    return path


@pytest.mark.parametrize(("content", "cause"), [(b"", "is empty"), (POINTER, "git lfs pull")])
def test_one_that_holds_no_data_is_an_error(content, cause, speak, side_file, cli):
    side_file.write_bytes(content)
    with pytest.raises(llmtape.CassetteError, match=cause):
        speak()
    assert cause in cli("check", code=1).out


def test_one_that_was_replaced_replays_with_a_warning(speak, side_file, caplog, cli):
    side_file.write_bytes(b"another sound")
    assert speak() == b"another sound"
    assert f"{side_file} has changed" in caplog.text
    cli("check")


def test_a_cassette_that_is_an_lfs_pointer_says_so(speak, cassettes):
    cassettes()[0].write_bytes(POINTER)
    with pytest.raises(llmtape.CassetteError, match="git lfs pull"):
        speak()
