import pytest

import llmtape


@pytest.fixture
def record_and_replay(set_mode):
    """Runs `program` in a recording tape and then in a replaying one. Returns both results."""

    def run(program, **options):
        results = []
        for mode in "record", None:
            set_mode(mode)
            with llmtape.tape("app", **options):
                results.append(program())
        return results

    return run


@pytest.fixture
def edit(cassettes):
    """`edit(old, new)` changes the one cassette that holds `old`."""

    def edit(old, new):
        [path] = [path for path in cassettes() if old in path.read_text("utf-8")]
        path.write_text(path.read_text("utf-8").replace(old, new), "utf-8")

    return edit
