import errno
import os
import subprocess
import sys
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from llmtape._cassette import cassette_file, disk
from llmtape._cassette.folder.tape_files import TapeFiles
from llmtape._cassette.yaml import writer
from llmtape._errors import CassetteError
from llmtape._http.messages import Answer
from tests.cassette.samples import FINGERPRINT, cassette, edit, replay, save, seeded, values, whole

OLD = Answer(200, {"content-type": "audio/mpeg"}, b"ID3 old")
NEW = Answer(200, {"content-type": "audio/mpeg"}, b"ID3 new")


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def test_unknown_keys_survive_at_every_level(tmp_path):
    path = save(tmp_path / "a.yaml", whole({}))
    edit(path, "request:\n", "owner: {team: search}\nrequest:\n  note: a\n")
    edit(path, "- body: {}\n  metadata:\n", "- body: {}\n  note: b\n  metadata:\n    note: c\n")
    edit(path, "ask}", "ask, note: [d, {e: f}]}")
    before = cassette_file.read(path)
    cassette_file.write(before)
    assert cassette_file.read(path) == before
    assert before.extra == {"owner": {"team": "search"}}
    assert path.read_text().count("note:") == 4
    assert path.read_text().endswith("metadata: {function_name: ask, note: [d, {e: f}]}\n")


@pytest.mark.parametrize("read", [cassette_file.read_shared, cassette_file.read_for_replay])
def test_an_edit_just_after_a_write_is_seen_though_size_and_time_are_the_same(tmp_path, read):
    path = save(tmp_path / "a.yaml", whole({"text": "rain"}), whole({"text": "fog"}))
    assert read(path).responses == cassette_file.read(path).responses
    status = path.stat()
    edit(path, "rain", "snow")
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert read(path).responses[0]["body"] == {"text": "snow"}
    cassette_file.write(cassette_file.read_shared(path))
    assert replay(path) == [whole({"text": "snow"}), whole({"text": "fog"})]
    path.unlink()
    assert read(path) is None


def test_a_cassette_that_was_read_or_written_can_be_changed_in_place_and_written(tmp_path):
    changed, _ = cassette(tmp_path / "a.yaml", whole({"n": 0}), whole({}))
    for number in (1, 2, 3):
        changed.responses[0]["body"]["n"] = number
        cassette_file.write(changed)
        changed.responses[0]["body"]["n"] = "never written"
        assert replay(changed.path) == [whole({"n": number}), whole({})]
        changed = changed if number == 1 else cassette_file.read(changed.path)


@seeded(60)
@given(st.lists(st.tuples(values, st.integers(0, 4), st.booleans()), min_size=2, max_size=6))
def test_a_cassette_that_grows_answer_by_answer_equals_one_written_at_once(tmp_path, steps):
    path, bodies = save(tmp_path / "a.yaml"), []
    for value, at, replaces in steps:
        stored = cassette_file.read_shared(path)
        entries = list(stored.responses)
        entries[at : at + replaces] = bodies[at : at + replaces] = [{"body": value}]
        cassette_file.write(replace(stored, responses=entries))
        assert cassette_file.read_shared(path) == cassette_file.read(path)
    whole_file = {"cassette_version": 4, "provider": "openai", "request": stored.request}
    whole_file |= {"responses": bodies, "metadata": writer.OneLine(stored.metadata)}
    assert path.read_bytes() == writer.dump(whole_file).encode()


def test_each_tape_names_its_own_file_however_often_it_is_asked(tmp_path):
    for folder, stem in [(tmp_path, "a"), (tmp_path, "b.c"), (tmp_path / "file", "a")] * 2:
        assert TapeFiles(folder, stem).path(FINGERPRINT) == folder / f"{stem}_7f7f7f7f7f7f.yaml"


def test_only_side_files_that_no_answer_names_are_removed(tmp_path):
    other = save(tmp_path / "a.b.yaml", OLD)
    path = save(tmp_path / "a.yaml", OLD, NEW)
    kept = cassette_file.read(path)
    del kept.responses[0]
    cassette_file.write(kept)
    assert len(contents(tmp_path)) == 4
    assert (replay(path), replay(other)) == ([NEW], [OLD])


def test_answers_are_copied_with_their_side_files(tmp_path):
    copy = cassette_file.read(save(tmp_path / "a.yaml", OLD))
    files = cassette_file.read_side_files(copy)
    copy.path = tmp_path / "new" / "folder" / "b.yaml"
    cassette_file.write(copy, files)
    assert replay(copy.path) == [OLD]


def test_remove_takes_the_side_files_even_of_a_damaged_cassette(tmp_path):
    path = save(tmp_path / "a.yaml", OLD)
    edit(path, "request:", "<<<<<<< HEAD")
    cassette_file.remove(path)
    assert contents(tmp_path) == {}


@pytest.mark.parametrize("step", range(4))
@pytest.mark.parametrize("error", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left")])
def test_a_write_that_fails_at_any_step_changes_nothing(tmp_path, monkeypatch, step, error):
    path = save(tmp_path / "a.yaml", OLD)
    before = contents(tmp_path)
    steps = iter(range(4))

    def failing(function):
        def call(*arguments):
            if next(steps) == step:
                raise error
            function(*arguments)

        return call

    monkeypatch.setattr(disk, "create", failing(disk.create))
    monkeypatch.setattr(os, "replace", failing(os.replace))
    with pytest.raises((KeyboardInterrupt, CassetteError)) as caught:
        save(path, NEW)
    assert caught.value is error or str(caught.value) == f"Can't write {path}: No space left"
    assert contents(tmp_path) == before


def test_what_a_killed_writer_leaves_is_cleaned_by_the_next(tmp_path):
    path = save(tmp_path / "a.yaml", OLD)
    before = contents(tmp_path)
    code = """
import os, pathlib, sys
from llmtape._cassette import disk, cassette_file
cassette = cassette_file.read(pathlib.Path(sys.argv[1]))
cassette.responses = [{"file": "0123456789ab.bin"}]
replace = os.replace
os.replace = lambda old, new: os._exit(9) if new == cassette.path else replace(old, new)
cassette_file.write(cassette, {"0123456789ab.bin": b"new"})
"""
    assert subprocess.run([sys.executable, "-c", code, path]).returncode == 9
    assert len(contents(tmp_path)) == len(before) + 2
    assert list(tmp_path.glob("*.yaml")) == [path]
    assert replay(path) == [OLD]
    save(path, OLD)
    assert contents(tmp_path) == before


def test_a_folder_that_cannot_be_made_is_a_clear_error(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(CassetteError, match=r"Can't write .*a.yaml: \w"):
        save(tmp_path / "file" / "a.yaml", OLD)


def test_files_get_the_usual_permissions(tmp_path):
    (tmp_path / "usual").touch()
    save(tmp_path / "a.yaml", OLD)
    assert len({file.stat().st_mode for file in tmp_path.iterdir()}) == 1


def nested(depth):
    value = "x"
    for _ in range(depth):
        value = {"a": value}
    return value


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"fingerprint": "abc"}, "64 hex digits"),
        ({"normalized": nested(199)}, "limit of 200 levels"),
        ({"normalized": nested(5000)}, "limit of 200 levels"),
        ({"normalized": {1: 2}}, "key 1 is not text"),
        ({"normalized": b"bytes"}, "bytes is not JSON"),
    ],
)
def test_what_could_not_be_read_is_not_written(tmp_path, change, cause):
    bad, files = cassette(tmp_path / "a.yaml", OLD)
    bad.request |= change
    with pytest.raises(CassetteError, match=f"Can't write .*{cause}"):
        cassette_file.write(bad, files)
    assert contents(tmp_path) == {}


def test_a_write_waits_for_a_reader_where_that_blocks_it_as_on_windows(tmp_path, monkeypatch):
    refusals, replace = [PermissionError(13, "Access is denied")] * 2, os.replace

    def as_on_windows(draft, path):
        if refusals:
            raise refusals.pop()
        replace(draft, path)

    monkeypatch.setattr(disk, "_PAUSES", (0, 0))
    monkeypatch.setattr(os, "replace", as_on_windows)
    assert replay(save(tmp_path / "a.yaml", whole({"n": 1}))) == [whole({"n": 1})]
    refusals += [PermissionError(13, "Access is denied")] * 3
    with pytest.raises(CassetteError, match="Access is denied"):
        save(tmp_path / "a.yaml", whole({"n": 2}))
    assert replay(tmp_path / "a.yaml") == [whole({"n": 1})]
